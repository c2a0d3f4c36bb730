"""Gathering what the stages found into one record."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whybox.audit.reference import Reference
from whybox.config import Config
from whybox.core.findings import Finding, worst_first
from whybox.core.result import Result
from whybox.data.dataset import Dataset
from whybox.data.splitting import Split
from whybox.data.validation import Validation
from whybox.models.foreign import Input
from whybox.storage.record import Record
from whybox.system.provenance import library_versions
from whybox.tasks.checkpoints import Checkpoints
from whybox.tasks.explanation import Explained
from whybox.tasks.training import Comparison


@dataclass(frozen=True)
class Outcome:
    """A record, and with it the model unless the data failed validation."""

    record: Record
    model: Any = None
    reference: Reference | None = None
    split: Split | None = None
    checkpoints: Checkpoints | None = None
    inputs: dict[str, Input] | None = None  # of a model trained elsewhere


def data_record(config: Config, dataset: Dataset) -> Record:
    facts = {"source": dataset.source, "fingerprint": dataset.fingerprint, "seed": str(config.seed)}
    return Record(
        name=config.model_name,
        schema=dataset.schema,
        rows=len(dataset),
        findings=tuple(worst_first(dataset.findings)),
        results={},
        provenance=facts | library_versions(),
        config=config.to_yaml(),
    )


def extended(record: Record, results: dict[str, Result], findings: list[Finding], **fields: Any) -> Record:
    merged = tuple(worst_first(dict.fromkeys([*findings, *record.findings])))
    return replace(record, results=record.results | results, findings=merged, **fields)


def refused(config: Config, dataset: Dataset, validation: Validation) -> Outcome:
    return Outcome(extended(data_record(config, dataset), {"validation": validation}, list(validation.findings)))


def trained(
    config: Config,
    dataset: Dataset,
    validation: Validation,
    split: Split,
    comparison: Comparison,
    explained: Explained,
    saved: Checkpoints,
) -> Outcome:
    board = comparison.choice.leaderboard
    record = extended(
        with_explanation(refused(config, dataset, validation).record, split, explained),
        {"leaderboard": board},
        comparison.choice.findings,
        winner=board.winner,
        beats_baseline=board.beats_baseline,
    )
    return Outcome(record, explained.model, explained.reference, split, saved)


def adopted(
    record: Record, split: Split, explained: Explained, family: str, inputs: dict[str, Input] | None
) -> Outcome:
    """The outcome for a model that whybox did not fit in this run."""
    score = explained.results["scores"].frame().set_index("metric").loc[explained.case.metric.name]
    beats = score["low"] > score["constant"] if score["greater_is_better"] else score["high"] < score["constant"]
    message = "whybox cannot tell which of these rows the model was trained on. Any such rows make its scores too good."
    findings = [Finding("training_rows_unknown", "note", message)]
    record = extended(
        with_explanation(record, split, explained), {}, findings, winner=family, beats_baseline=bool(beats)
    )
    return Outcome(record, explained.model, explained.reference, split, inputs=inputs)


def with_explanation(record: Record, split: Split, explained: Explained) -> Record:
    case, scores = explained.case, explained.results["scores"].frame().set_index("metric")
    background = min(case.settings.background, len(split.train))
    facts = {"split": split.method, "background": f"{background:,} training rows, drawn with the seed"}
    return extended(
        record,
        explained.results,
        [*split.findings, *explained.findings],
        provenance=record.provenance | facts,
        metric=case.metric.name,
        holdout={name: float(score) for name, score in scores["value"].items() if np.isfinite(score)},
        baseline=float(scores.loc[case.metric.name, "constant"]),
        out_of_fold=case.out_of_fold,
    )
