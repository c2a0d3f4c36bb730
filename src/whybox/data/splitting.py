"""Which rows are held out, and the folds of the rest. Hashes decide, so there is no seed."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed
from whybox.core.findings import Finding, Severity
from whybox.data.dataset import Dataset
from whybox.data.hashing import mix, occurrence, uniform
from whybox.data.settings import DataSettings

Fold = tuple[np.ndarray, np.ndarray]

HELD_OUT_FOLDS = ("test", "held_out", "held-out", "holdout")
_COMMON_SHARE, _COMMON_ROWS = 0.01, 10  # a combination of features past both is a common case, not a copied row


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    train: Dataset  # both sides are shuffled, so that their first rows are a fair sample
    held_out: Dataset
    folds: list[Fold]  # positions in `train` to fit on, and to score; a row is scored at most once
    method: str
    findings: tuple[Finding, ...]

    def first_training_rows(self, count: int) -> Dataset:
        """With a row of each class that those lack, so that a fit on them has the same outputs."""
        firsts = np.unique(self.train.y, return_index=True)[1] if self.train.schema.classes else np.empty(0, int)
        return self.train.take(np.union1d(np.arange(min(count, len(self.train))), firsts))


def split(dataset: Dataset, settings: DataSettings) -> Split:
    """Hold rows out and make folds. Every class is on the fitting side of every fold."""
    share, findings = settings.split.held_out, list[Finding]()
    placement = dataset.placement
    units = placement["group"].to_numpy() if "group" in placement else _units(dataset, findings)
    marked = placement["fold"].str.lower().isin(HELD_OUT_FOLDS).to_numpy() if "fold" in placement else np.False_
    if "test" in placement:
        held, method = placement["test"].to_numpy() | marked, "The rows of the test file are held out"
    elif marked.any():
        held, method = marked, f"The rows marked in {settings.split.fold!r} are held out"
    elif "time" in placement:
        held, method = _latest(dataset, share), f"The latest rows by {settings.split.time!r} are held out"
    else:
        held = _by_hash(units, share, findings)
        by = dataset.schema.group or dataset.schema.id
        method = f"Rows are held out by a hash of {repr(by) if by else 'their features'}"
    held = _keep_classes_in_training(dataset, held, units, findings)
    if held.all() or not held.any():
        raise InputError(f"The split leaves one side of {dataset.source} empty. Add rows, or change `split`.")
    findings += _on_balance(dataset, held, units)

    order = np.argsort(mix(dataset.keys + mix(occurrence(dataset.keys)), "order"), kind="stable")
    training = order[~held[order]]
    train, held_out = dataset.take(training), dataset.take(order[held[order]]).evenly_sampled()
    folds, how = _folds(train, units[training], settings, findings)
    return Split(
        train=train,
        held_out=held_out,
        folds=_keep_classes_in_folds(train, folds, units[training], findings),
        method=f"{method} ({len(held_out):,} of {len(dataset):,}); the rest form {len(folds)} {how}.",
        findings=tuple(findings),
    )


def _units(dataset: Dataset, findings: list[Finding]) -> np.ndarray:
    """A hash that is shared by the rows that must stay together."""
    keys = dataset.keys
    codes = pd.factorize(keys)[0]
    common = np.bincount(codes)[codes] > max(_COMMON_ROWS, _COMMON_SHARE * len(keys))
    if dataset.schema.id or not common.any():
        return keys
    # Rows of one such case differ only in their targets. Numbering those that agree keeps the split stable.
    alike = dataset.digests[common]
    units = keys.copy()
    units[common] = mix(alike + mix(occurrence(alike)), "copy")
    message = (
        f"{common.mean():.0%} of the rows share just {len(pd.unique(keys[common]))} combination(s) of features. "
        "These are split row by row, because keeping each together would unbalance the sides."
    )
    findings.append(Finding("few_distinct_rows", "note", message))
    return units


def _by_hash(units: np.ndarray, share: float, findings: list[Finding]) -> np.ndarray:
    draws = uniform(units, "side")
    held = draws < share
    if share / 2 <= held.mean() <= min(2 * share, (1 + share) / 2):
        return held
    message = (
        f"With so few rows or groups the hashes would hold out {held.mean():.0%}, so the cut was moved towards "
        f"{share:.0%}. A held-out row may then return to training when the data grows."
    )
    findings.append(Finding("split_rebalanced", "note", message))
    return _first(draws, share)


def _first(values: np.ndarray, share: float) -> np.ndarray:
    """The smallest values, as near to this share as is possible without parting equal ones or taking all."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1:
        return np.zeros(len(values), dtype=bool)
    return values <= distinct[np.abs(np.cumsum(counts)[:-1] - share * len(values)).argmin()]


def _latest(dataset: Dataset, share: float) -> np.ndarray:
    return ~_first(dataset.placement["time"].to_numpy(), 1 - share)


def _keep_classes_in_training(
    dataset: Dataset, held: np.ndarray, units: np.ndarray, findings: list[Finding]
) -> np.ndarray:
    if not dataset.schema.classes:
        return held
    absent = np.setdiff1d(dataset.y[held], dataset.y[~held])
    if not len(absent) or held.all():
        return held
    moved = held & _one_unit_each(dataset, absent, units)
    names = listed(dataset.schema.class_names[position] for position in absent)
    message = (
        f"All rows of {names} were held out. {moved.sum():,} went to training, so that the model knows every class."
    )
    findings.append(Finding("class_moved_to_training", "warning", message, (dataset.schema.target,)))
    return held & ~moved


def _one_unit_each(dataset: Dataset, classes: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The rows of one unit for each of these classes: the earliest where time matters."""
    rank = dataset.placement["time"].to_numpy() if "time" in dataset.placement else units
    members = (np.flatnonzero(dataset.y == position) for position in classes)
    return np.isin(units, [units[rows[rank[rows].argmin()]] for rows in members])


def _on_balance(dataset: Dataset, held: np.ndarray, units: np.ndarray) -> list[Finding]:
    findings = []
    if "test" in dataset.placement and (shared := int(np.isin(units[held], units[~held]).sum())):
        share = f"share their {dataset.schema.group!r} with" if dataset.schema.group else "also occur in"
        message = f"{shared:,} row(s) of the test file {share} the training data, which flatters the score."
        severity: Severity = "warning" if shared > 0.01 * held.sum() else "note"
        findings.append(Finding("test_rows_in_training", severity, message, value=shared))
    y = dataset.y
    outcomes = [y == position for position in range(len(dataset.schema.classes))] or [y > np.median(y)]
    for position, outcome in enumerate(outcomes):
        inside, outside, rate = outcome[held].mean(), outcome[~held].mean(), outcome.mean()
        noise = np.sqrt(rate * (1 - rate) * (1 / held.sum() + 1 / (~held).sum()))
        if abs(inside - outside) > max(4 * noise, 0.1):
            what = repr(dataset.schema.class_names[position]) if dataset.schema.classes else "above the target's median"
            message = (
                f"{inside:.0%} of the held-out rows are {what}, but {outside:.0%} of the training rows. "
                "Expect the held-out score to differ from the cross-validated one."
            )
            return [*findings, Finding("unbalanced_split", "warning", message, (dataset.schema.target,))]
    return findings


def _folds(
    train: Dataset, units: np.ndarray, settings: DataSettings, findings: list[Finding]
) -> tuple[list[Fold], str]:
    wanted = settings.split.folds
    if "time" in train.placement:
        times = train.placement["time"].to_numpy()
        cuts = np.sort(times)[np.arange(1, wanted + 1) * len(times) // (wanted + 1)]
        periods = np.searchsorted(np.unique(cuts), times, side="right")
        folds = [(np.flatnonzero(periods < n), np.flatnonzero(periods == n)) for n in np.unique(periods)[1:]]
        how = "folds, each scored on the period after its training rows"
    else:
        given = "fold" in train.placement
        numbers = train.placement["fold"].cat.codes.to_numpy() if given else _deal(train, units, wanted)
        folds = [(np.flatnonzero(numbers != n), np.flatnonzero(numbers == n)) for n in np.unique(numbers)]
        how = f"folds given by {settings.split.fold!r}" if given else "folds with a like mix of the target"
        wanted = len(folds) if given else wanted
        if len(folds) > 50:
            raise InputError(f"{settings.split.fold!r} names {len(folds):,} folds, over 50. Is it a `split.group`?")
    if len(folds) < 2:
        raise InputError(
            f"The training rows of {train.source} do not make two folds: they have too few different rows, groups, "
            "dates or fold names. Add rows, or change `split`."
        )
    if len(folds) < wanted:
        message = f"There are only enough different groups or dates for {len(folds)} folds, not {wanted}."
        findings.append(Finding("fewer_folds", "note", message, value=len(folds), limit=wanted))
    return folds, how


def _deal(train: Dataset, units: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold. Units are dealt out like cards, sorted by target so that every fold gets the same mix."""
    distinct, codes, sizes = np.unique(units, return_inverse=True, return_counts=True)
    outcome = np.bincount(codes, train.y) / sizes
    order = np.lexsort((mix(distinct, "fold"), outcome))
    folds = np.empty(len(distinct), dtype=np.int64)
    folds[order] = np.arange(len(distinct)) % count
    totals = np.bincount(folds, sizes, minlength=count)
    if totals.max() > 1.25 * totals.min() + 1:  # large groups: the largest first, each to the smallest fold
        totals[:] = 0
        for unit in order[np.argsort(-sizes[order], kind="stable")]:
            folds[unit] = totals.argmin()
            totals[folds[unit]] += sizes[unit]
    return folds[codes]


def _keep_classes_in_folds(train: Dataset, folds: list[Fold], units: np.ndarray, findings: list[Finding]) -> list[Fold]:
    if not train.schema.classes:
        return folds
    absent = np.unique(np.concatenate([np.setdiff1d(train.y, train.y[fit]) for fit, _ in folds]))
    if not len(absent):
        return folds
    pinned = np.flatnonzero(_one_unit_each(train, absent, units))
    names = listed(train.schema.class_names[position] for position in absent)
    message = f"So that every fold knows {names}, {len(pinned):,} row(s) are always fitted on and never scored."
    findings.append(Finding("class_kept_in_folds", "note", message, (train.schema.target,)))
    folds = [(np.union1d(fit, pinned), np.setdiff1d(score, pinned)) for fit, score in folds]
    folds = [(fit, score) for fit, score in folds if len(score)]
    if len(folds) < 2:
        raise InputError(f"Too few groups of {train.source} hold {names} to make folds. Add rows, or change `split`.")
    return folds
