"""The monitor's three answers for one batch: whether it is sound, how good the model is on it, and why it moved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import numpy as np
import pandas as pd

from whybox.audit.judge import Version
from whybox.audit.reference import Reference
from whybox.audit.results import Audit
from whybox.audit.settings import AuditSettings
from whybox.core.errors import InputError
from whybox.core.findings import Finding, has_errors, worst_first
from whybox.core.formatting import number
from whybox.core.metrics import METRICS, Metric, cost_metric
from whybox.core.result import TableResult
from whybox.core.weighting import MIN_INTERVAL_ROWS, Z95
from whybox.explain.adapter import ModelAdapter
from whybox.explain.run.context import schema_adapter
from whybox.monitor.estimation import MIN_LABELLED_ROWS, Estimate, Predicted, estimate
from whybox.monitor.sample import Sample
from whybox.monitor.shift import Shift, shift_of
from whybox.monitor.soundness import soundness

CANNOT_SEE = "The estimate cannot see a change in how the target follows from the features. Only labels can."
OF_TWIN = "The estimate is that of the version's twin, which has not seen the latest rows."
NO_ROWS = "was stored without rows. Name a file like its training data with --reference-rows."


@dataclass(frozen=True, kw_only=True, eq=False)
class Watched:
    """What is known of one batch. Nothing here belongs to a single row."""

    rows: int
    fingerprint: str
    end: float | None  # its latest time
    audit: Audit
    findings: tuple[Finding, ...]
    metric: Metric
    held_out: float  # the version's own score
    estimated: Estimate | None = None
    real: Estimate | None = None
    estimated_cost: Estimate | None = None  # per row, for a version that has costs
    real_cost: Estimate | None = None
    is_of_twin: bool = False  # the estimates and `held_out`, but not the real scores
    labelled: int = 0
    shift: Shift | None = None
    mean_predictions: tuple[float, float] | None = None  # of the shift's output: on the held-out rows, and on these

    @property
    def period(self) -> str:
        return self.audit.challenger

    @property
    def verdict(self) -> str:
        return "fail" if has_errors(self.findings) else "pass"

    @property
    def scores(self) -> dict[str, dict[str, Estimate]]:
        """Those that it has under "estimated" and "real", by the metric's name."""
        every = {"estimated": (self.estimated, self.estimated_cost), "real": (self.real, self.real_cost)}
        names = self.metric.name, "cost"
        return {kind: {name: one for name, one in zip(names, pair, strict=True) if one} for kind, pair in every.items()}

    @property
    def caveats(self) -> list[str]:
        """What the estimate cannot tell."""
        unsound = ["The estimate takes the rows to be sound, so the real score is probably worse."] * (
            self.verdict == "fail"
        )
        return [CANNOT_SEE, *[OF_TWIN] * self.is_of_twin, *unsound] if self.estimated else []


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Batches(TableResult):
    """A version's batches in order. Columns: batch, rows, verdict, alarm, estimated, low, high and real."""

    held_out: float


def watch(version: Version, sample: Sample, found: Sequence[Finding], policy: AuditSettings, today: date) -> Watched:
    """`found` is what reading the batch has found."""
    reference = version.reference
    absent = [name for finding in found if finding.code == "feature_absent" for name in finding.features]
    audit = soundness(reference, sample, policy, today, absent)
    if audit is None:
        raise InputError(f"{version.label} {NO_ROWS}")
    alarmed = {name for finding in audit.findings for name in finding.features}
    findings = [
        *audit.findings,
        *(one for one in found if one.code != "column_all_missing" or alarmed.isdisjoint(one.features)),
    ]
    watched = Watched(
        rows=sample.rows,
        fingerprint=sample.fingerprint,
        end=None if sample.times is None else float(np.nanquantile(sample.times, 0.99)),
        audit=audit,
        findings=(),
        metric=METRICS[reference.metric],
        held_out=reference.score,
    )
    if len(sample.X) < sample.rows:
        message = f"The figures are from a random {len(sample.X):,} of the {sample.rows:,} rows."
        findings.append(Finding("batch_sampled", "note", message))
    if not absent:  # or the model would not predict at all
        watched = _with_scores(watched, version, sample)
        findings += _on_estimate(watched, version)
    return replace(watched, findings=tuple(worst_first(findings)))


def _with_scores(watched: Watched, version: Version, sample: Sample) -> Watched:
    reference, metric = version.reference, watched.metric
    background = sample.X[:256] if reference.background is None else reference.background
    adapter = schema_adapter(version.model, background, reference.schema)
    cost = cost_metric(*reference.costs) if reference.costs else None
    predicted = partial(_predicted, with_decisions=metric.uses_decisions or cost is not None)
    batch, labelled = predicted(adapter, sample.X), ~np.isnan(sample.y)
    watched = replace(
        watched,
        real=_real(metric, batch, sample.y, labelled),
        real_cost=_real(cost, batch, sample.y, labelled) if cost else None,
        labelled=round(labelled.mean() * sample.rows),
    )
    if reference.rows is None:
        return watched
    known = predicted(adapter, reference.rows.X)
    before, after = known.response.mean(axis=0), batch.response.mean(axis=0)
    output = int(np.abs(after - before).argmax())
    if version.twin is not None:  # the model itself has learnt from the labelled rows
        twin = schema_adapter(version.twin, background, reference.schema)
        known, batch = predicted(twin, known.X), predicted(twin, batch.X)
    given = (
        known,
        reference.rows.y,
        batch,
        sample.rows,
        ageing_at(reference, sample.times),
        _design_effect(reference, known),
    )
    return replace(
        watched,
        estimated=estimate(metric, *given),
        estimated_cost=estimate(cost, *given) if cost else None,
        is_of_twin=version.twin is not None,
        shift=shift_of(adapter, known.X, batch.X, sample.rows, output),
        mean_predictions=(float(before[output]), float(after[output])),
    )


def _design_effect(reference: Reference, known: Predicted) -> float:
    """The stored rows lack their groups, but the version's standard error allowed for them."""
    if reference.schema.group is None or reference.rows is None:
        return 1.0
    influence = METRICS[reference.metric].measure(reference.rows.y, known.response, None, known.decisions)[1]
    return float(np.fmax(1, reference.score_error**2 / (np.sum(influence**2) or np.nan)))


def _predicted(adapter: ModelAdapter, X: pd.DataFrame, with_decisions: bool) -> Predicted:
    response = adapter.response(X)
    return Predicted(X, response, adapter.decisions(X, response) if with_decisions else None)


def _real(metric: Metric, batch: Predicted, y: np.ndarray, labelled: np.ndarray) -> Estimate | None:
    decisions = None if batch.decisions is None else batch.decisions[labelled]
    score, influence = metric.measure(y[labelled], batch.response[labelled], None, decisions)
    if labelled.sum() < MIN_INTERVAL_ROWS or np.isnan(score):
        return None
    reach = Z95 * float(np.linalg.norm(influence))
    return Estimate(score, max(score - reach, metric.bounds[0]), min(score + reach, metric.bounds[1]))


def ageing_at(reference: Reference, times: np.ndarray | None) -> float:
    """How much further from a perfect score the model should be on rows of these times than on its own.

    Rows of no known time are taken to lie as far ahead as those on which the ageing was measured.
    """
    if reference.ageing is None or reference.history is None:
        return 1.0
    ahead = None if times is None else float(np.nanmedian(times)) - reference.history.end
    return reference.ageing.factor(ahead)


def _on_estimate(watched: Watched, version: Version) -> list[Finding]:
    reference = version.reference
    if reference.rows is None:
        return [Finding("score_not_estimated", "warning", f"The score was not estimated: {version.label} {NO_ROWS}")]
    if watched.estimated is None:
        message = (
            f"The score was not estimated: that needs {MIN_LABELLED_ROWS} held-out rows that define the "
            f"{watched.metric.label}, and {version.label} stores {len(reference.rows):,}."
        )
        return [Finding("score_not_estimated", "warning", message)]
    findings = []
    if reference.memory is None:
        message = "The estimate takes the rows given to `whybox explain` to be new to the model, or it is too good."
        findings.append(Finding("training_rows_unknown", "note", message))
    real, expected, label = watched.real, watched.estimated, watched.metric.label
    if real and (real.high < expected.low if watched.metric.greater_is_better else real.low > expected.high):
        message = (
            f"The real {label} is {number(real.value)}, clearly worse than the {number(expected.value)} that the "
            "features lead one to expect."
        )
        findings.append(Finding("score_below_estimate", "warning", message, (reference.schema.target,), real.value))
    return findings
