"""The findings that collinearity and importance give rise to. docs/findings/ lists their codes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from whybox.core.errors import listed
from whybox.core.findings import Finding, Severity
from whybox.core.formatting import number
from whybox.explain.correlation import Correlations, LevelCorrelations
from whybox.explain.importance.overview import Importance
from whybox.explain.importance.permutation import PermutationImportance
from whybox.explain.vif import VarianceInflation

HIGH_VIF = 10.0
MAX_OF_A_KIND = 6
Message = tuple[tuple[str, ...], str]  # the features, and what is said of them


def collinearity_findings(
    related: Correlations, inflation: VarianceInflation, levels: LevelCorrelations
) -> Iterator[Finding]:
    categorical = set(np.array(related.features)[related.categorical])
    if inflation.too_few_rows:
        message = f"{inflation.rows:,} rows are too few to tell {len(related.features):,} columns apart."
        yield Finding("more_columns_than_rows", "warning", f"{message} Any of them may stand in for the others.")
    among_levels = [each for each in inflation.dependencies if categorical.issuperset(each.features)]
    messages: list[Message] = []
    for each in inflation.dependencies:
        # One that holds all the columns of an earlier one only says that again in a longer way.
        if not categorical.issuperset(each.features) and not any(
            set(said) <= set(each.features) for said, _ in messages
        ):
            messages.append(
                (
                    each.features,
                    f"{each.equation}. So the way that importance is split among these columns is arbitrary.",
                )
            )
    yield from _few("exact_dependency", "warning", messages)
    messages = []
    for group in _connected(each.features for each in among_levels):
        example = min((each.equation for each in among_levels if each.features[0] in group), key=len)
        messages.append((group, f"Levels of {listed(group)} determine each other exactly. For example, {example}."))
    yield from _few("dependent_levels", "note", messages)

    table = inflation.table
    high = table[np.isfinite(table["vif"]) & (table["vif_per_df"] >= HIGH_VIF)].sort_values("vif_per_df")[::-1]
    if len(high):
        names, worst = tuple(high["feature"]), float(high["vif_per_df"].iloc[0])
        message = (
            f"{listed(names)} can be predicted closely from the other columns (VIF up to {worst:,.0f}), so importance "
            "is shared with those columns."
        )
        yield Finding("high_vif", "warning", message, names, worst, HIGH_VIF)

    matrix = related.matrix()
    weakest = {group: float(matrix.loc[list(group), list(group)].min().min()) for group in related.clusters}
    messages = [
        (group, f"{listed(group)} carry much the same information (association {weakest[group]:.2f}).")
        for group in sorted(weakest, key=lambda group: -weakest[group])
    ]
    yield from _few("correlated_features", "note", messages)

    pairs, messages = levels.table, []
    for group in _connected(zip(pairs["feature"], pairs["other"], strict=True)):
        if not any(set(group) <= set(cluster) for cluster in related.clusters):
            top = pairs[pairs["feature"].isin(group)].iloc[0]
            message = (
                f"{top.feature} = {top.level} goes {'with' if top.correlation > 0 else 'against'} "
                f"{top.other} = {top.other_level} (correlation {top.correlation:.3f})"
            )
            others = [name for name in group if name not in (top.feature, top.other)]
            messages.append((group, message + (f", and so do levels of {listed(others)}." if others else ".")))
    yield from _few("correlated_levels", "note", messages)


def importance_findings(
    overview: Importance, single: PermutationImportance, grouped: PermutationImportance | None
) -> Iterator[Finding]:
    table = overview.table
    groups = table[:0] if grouped is None else grouped.table[grouped.table["above_noise"]]
    matters_together = table["cluster"].isin(groups["feature"])
    messages = []
    for _, members in table[matters_together].groupby("cluster", sort=False):
        together, names = members["cluster_permutation"].iloc[0], tuple(members["feature"])
        if together >= 1.5 * members["permutation"].max():
            message = (
                f"{listed(names)} stand in for each other: shuffled together, the {overview.scale} is "
                f"{number(together)}, but for any one alone it is at most {number(members['permutation'].max())}."
            )
            messages.append((names, message))
    yield from _few("shared_credit", "note", messages)

    unclear = ~table["above_noise"] & ~matters_together
    is_used = table["feature"].isin(single.unsteady) | table["cluster"].isin(grouped.unsteady if grouped else ())
    if unsteady := tuple(table["feature"][unclear & is_used]):
        message = f"This fit relies on {listed(unsteady)}, but its refits differ too much to say how far."
        yield Finding("unsteady_reliance", "note", message, unsteady)
    if unclear.all():
        message = (
            f"No feature's importance is clearly above zero on {overview.rows:,} rows, so their order means little."
        )
        yield Finding("no_clear_feature", "warning", message)
    elif noise := tuple(table["feature"][unclear & ~is_used]):
        yield Finding("noise_features", "note", f"The importance of {listed(noise)} is not clearly above zero.", noise)
    if (disputed := tuple(table["feature"][table["methods_disagree"]])) and not unclear.all():
        ranks = overview.by_method.query("method != 'conditional'")
        ranks = ranks[ranks["feature"] == disputed[0]].dropna().sort_values("rank", kind="stable")
        best, worst = ranks.iloc[0], ranks.iloc[-1]
        message = (
            f"The measures disagree on {listed(disputed)}: {disputed[0]!r} has rank {best['rank']:.0f} by "
            f"{best['method']} and {worst['rank']:.0f} by {worst['method']}."
        )
        yield Finding("methods_disagree", "note", message, disputed)


def _few(code: str, severity: Severity, messages: Sequence[Message]) -> Iterator[Finding]:
    """A finding for each of the first messages, and one for all the rest."""
    shown = len(messages) if len(messages) <= MAX_OF_A_KIND + 1 else MAX_OF_A_KIND
    for features, message in messages[:shown]:
        yield Finding(code, severity, message, features)
    if rest := messages[shown:]:
        names = tuple(dict.fromkeys(name for features, _ in rest for name in features))
        yield Finding(code, severity, f"The same holds for {len(rest)} more groups, among {listed(names)}.", names)


def _connected(groups: Iterable[Sequence[str]]) -> list[tuple[str, ...]]:
    """The groups, with those that share a name joined."""
    joined: list[tuple[str, ...]] = []
    for group in groups:
        touching = [other for other in joined if not set(other).isdisjoint(group)]
        place = joined.index(touching[0]) if touching else len(joined)
        joined = [other for other in joined if other not in touching]
        joined.insert(place, tuple(dict.fromkeys(name for part in (*touching, group) for name in part)))
    return joined
