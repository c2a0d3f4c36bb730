"""The new data against the champion's: its columns, a Great Expectations suite, and each column's distribution."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from whybox.audit.associations import slots_of
from whybox.audit.comparison import Comparison
from whybox.audit.reference import class_positions, target_for, with_target
from whybox.audit.results import Check, OverlaidShares
from whybox.audit.wording import against_limits, breaches, held, percent
from whybox.core.errors import listed
from whybox.data.profile import PROBABILITIES, ColumnProfile
from whybox.data.settings import Expectation
from whybox.data.validation import run_expectations

SCHEMA_CODES = ("target_changed", "column_dropped", "column_added", "kind_changed")
SUITE_CODES = ("gaps_increased", "out_of_range", "new_levels")
SHIFT_CODES = ("column_shifted", "target_shifted")

# Each limit is an allowance for ordinary drift, plus SIGMAS standard errors of sampling.
SIGMAS = 4.0
MORE_GAPS = 0.05
STRANGERS = 0.02  # the share of values that may be out of range, or new levels
RANGE_MARGIN = 0.25  # of the champion's range, on each side
SHIFT = 0.25  # the population stability index that is commonly read as a major shift
MAX_LEVELS = 20
MAX_PICTURES = 4


def check_schema(pair: Comparison) -> Iterator[Check]:
    old, new = pair.old.schema, pair.new.schema
    classes_differ = len(old.classes) != len(new.classes) or (class_positions(old, new) < 0).any()
    if old.target != new.target or classes_differ:
        before, after = (f"{s.target!r} ({listed(s.class_names) if s.classes else 'a number'})" for s in (old, new))
        yield Check(
            "target_changed", "failed", f"The champion predicts {before}, the challenger {after}.", (new.target,)
        )
    else:
        yield Check("target_changed", "passed", f"Both versions predict {old.target!r}.")

    dropped, changed = [], []
    for name in old.features:
        was, column = old.columns[name].kind, new.columns.get(name)
        now = column.kind if column else None
        values = pair.sample.X.get(name)
        # Read with the champion's kinds, a constant column is still a feature. A nearly constant one may be so by luck.
        if values is not None and values.nunique(dropna=False) == 1 and _varied(pair, name) * len(values) > 10:
            now = "constant"
        minor = pair.is_slight(name) or name in pair.policy.forbidden
        share = f"It held {percent(pair.old_shares[name])} of the champion's reliance."
        if now and now != was and (name in new.features or now in ("constant", "id", "text")):
            message = f"{name!r} was {was} and is now {now}. {share}"
            reordered = {was, now} == {"categorical", "ordinal"}
            changed.append(Check("kind_changed", "warned" if minor or reordered else "failed", message, (name,)))
        elif name not in new.features:
            message = f"{name!r} is {'left out of the challenger' if column else 'missing from the new data'}. {share}"
            dropped.append(Check("column_dropped", "warned" if minor else "failed", message, (name,)))
    yield from breaches("column_dropped", dropped, f"All {len(old.features)} of the champion's features are there.")
    yield from breaches("kind_changed", changed, "Every column has the kind that it had.")
    added = [Check("column_added", "failed", f"{name!r} is a new feature.", (name,)) for name in pair.added]
    yield from breaches("column_added", added, "The challenger has no feature that the champion lacks.")


def _varied(pair: Comparison, name: str) -> float:
    """The share of the champion's rows that did not have the column's commonest value."""
    column = pair.old.profile.columns[name]
    commonest = max(column.shares, default=0.0)
    if column.quantiles:
        commonest = pd.Series(column.quantiles).value_counts().max() / (len(PROBABILITIES) - 1)
    return 1 - max(column.missing_rate, commonest * (1 - column.missing_rate))


def _comparable(pair: Comparison) -> pd.DataFrame:
    """The new data in the champion's kinds, for those of its features that are still there."""
    X = pair.sample.features_for(pair.old.schema)
    return X[[name for name in X if name in pair.sample.schema.columns or X[name].notna().any()]]


def _share_limit(expected: float, allowance: float, old_rows: float, new_rows: float) -> float:
    share = min(1.0, expected + allowance)
    return min(1.0, share + SIGMAS * np.sqrt(share * (1 - share) * (1 / max(old_rows, 1) + 1 / max(new_rows, 1))))


def check_suite(pair: Comparison) -> Iterator[Check]:
    """Expectations learnt from the champion's training data. Dates move on, so only their gaps are checked."""
    X, rows = _comparable(pair), pair.old.profile.rows
    suite: list[tuple[str, str, float, str, Expectation]] = []

    def expect(code: str, name: str, limit: float, wording: str, kind: str, **arguments: object) -> None:
        given = {"type": f"expect_column_values_to_{kind}", "column": name, "mostly": 1 - limit, **arguments}
        suite.append((code, name, limit, wording, Expectation.model_validate(given)))

    for name, values in X.items():
        column, present = pair.old.profile.columns[name], values.count()
        had = rows * (1 - column.missing_rate)
        limit = _share_limit(column.missing_rate, MORE_GAPS, rows, len(X))
        expect(
            "gaps_increased", name, limit, f"are missing, against {percent(column.missing_rate)} before", "not_be_null"
        )
        if present and column.levels:
            # Fresh rows bring unseen levels about as often as the old ones had a level to themselves (Good 1953).
            unseen = 1 - sum(share for share in column.shares if share * had > 1.5)
            limit = _share_limit(max(unseen, 0), STRANGERS, had, present)
            wording = "are levels that the champion never saw"
            expect("new_levels", name, limit, wording, "be_in_set", value_set=list(column.levels))
        elif present and column.quantiles and column.kind == "numeric":
            low, high = column.quantiles[0], column.quantiles[-1]
            margin, limit = RANGE_MARGIN * (high - low), _share_limit(0, STRANGERS, had, present)
            usual = f"{column.show(column.quantile(0.01))} to {column.show(column.quantile(0.99))}"
            wording = f"lie far outside the champion's range (mostly {usual})"
            expect("out_of_range", name, limit, wording, "be_between", min_value=low - margin, max_value=high + margin)

    checks: dict[str, list[Check]] = {code: [] for code in SUITE_CODES}
    for (code, name, limit, wording, _), outcome in zip(
        suite, run_expectations(X, [e[-1] for e in suite]), strict=True
    ):
        share = outcome.unexpected_share
        if share is None:
            raise RuntimeError(f"{outcome.expectation} on {name!r}: {outcome.observed}")
        message = f"{percent(share)} of the values of {name!r} {wording}. The limit is {percent(limit)}."
        checks[code].append(held(code, share, limit, message, (name,), code, pair.is_slight(name)))
    for code, found in checks.items():
        title = {"gaps_increased": "Missing values", "out_of_range": "Values out of range", "new_levels": "New levels"}
        if found:
            pair.evidence[code] = against_limits(found, title[code], "share of values", len(X))
        yield from breaches(code, found, "Every column that this applies to meets it.", code)


def check_shift(pair: Comparison) -> Iterator[Check]:
    """The population stability index of each column's values, over the champion's levels or quantiles."""
    schema = pair.old.schema
    table = with_target(_comparable(pair), target_for(pair.sample, schema), schema)
    found = []
    for name, values in table.items():
        column = pair.old.profile.columns[name]
        if column.kind == "datetime" or not column.distinct or not values.count():
            continue
        shares = _shares(column, values.dropna())
        counts = np.array([pair.old.profile.rows * (1 - column.missing_rate), values.count()])
        # An empty bin counts as half a row of the smaller sample.
        old, new = (shares[side].clip(lower=max(0.5 / counts.min(), 0.0005)) for side in ("champion", "challenger"))
        index, freedom = float(((new - old) * np.log(new / old)).sum()), len(shares) - 1
        limit = SHIFT + (freedom + SIGMAS * np.sqrt(2 * freedom)) * (1 / counts).sum()
        most = shares.loc[(shares["challenger"] - shares["champion"]).abs().idxmax()]
        message = (
            f"The values of {name!r} have shifted: {most['label']!r} went from {percent(most['champion'])} to "
            f"{percent(most['challenger'])} of the rows. The stability index is {index:.2f}; the limit is {limit:.2f}."
        )
        code = SHIFT_CODES[name == schema.target]
        found.append(
            (
                held(code, index, limit, message, (name,), "shift", code == "column_shifted" and pair.is_slight(name)),
                shares,
            )
        )
    found.sort(key=lambda one: -one[0].excess)
    checks = [check for check, _ in found]
    if checks:
        pair.evidence["shift"] = against_limits(
            checks, "Shift in each column", "population stability index", len(table)
        )
    for at, (check, shares) in enumerate(found[:MAX_PICTURES]):
        if check.status != "passed":
            checks[at] = replace(check, picture=(key := f"shift/{check.features[0]}"))
            pair.evidence[key] = OverlaidShares(
                method="distribution",
                scale="share of rows",
                rows=len(table),
                title=f"Values of {check.features[0]}",
                table=shares,
            )
    for code in SHIFT_CODES:
        own = [check for check in checks if check.code == code]
        if code == "target_shifted" and not own:
            yield Check(code, "unchecked", "The new data does not have the champion's target.")
        else:
            yield from breaches(code, own, "No shift is over its limit.", "shift")


def _shares(column: ColumnProfile, values: pd.Series) -> pd.DataFrame:
    if column.quantiles:
        quantiles = np.array(column.quantiles)
        edges = np.unique(quantiles[[2, *range(10, 100, 10), 95, 98]])
        reached = np.minimum((np.searchsorted(quantiles, edges, "right") - 0.5) / (len(quantiles) - 1), 1)
        old, slots = np.diff([0, *reached, 1]), np.searchsorted(edges, values.to_numpy(float))
        shown = [column.show(edge) for edge in edges]
        labels = [f"up to {shown[0]}", *(f"{a} to {b}" for a, b in pairwise(shown)), f"over {shown[-1]}"]
    else:
        # Rare levels are pooled: each alone says little, and may be one person's.
        kept = [at for at in np.sort(np.argsort(column.shares)[-MAX_LEVELS:]) if column.shares[at] >= 0.005]
        levels, shares = tuple(column.levels[at] for at in kept), [column.shares[at] for at in kept]
        old, slots, labels = (
            np.array([*shares, max(0, 1 - sum(shares))]),
            slots_of(values, levels),
            [*levels, "(other)"],
        )
    table = pd.DataFrame(
        {"label": labels, "champion": old, "challenger": np.bincount(slots, None, len(old)) / len(slots)}
    )
    return table[(table["champion"] > 1e-9) | (table["challenger"] > 0)].reset_index(drop=True)
