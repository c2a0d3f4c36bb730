"""What a run knows so far. Each step takes a state and gives the next."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from whybox.audit.judge import Version
from whybox.audit.reference import Reference
from whybox.config import Config
from whybox.core.findings import Finding, worst_first
from whybox.core.result import Result
from whybox.data.dataset import Dataset
from whybox.data.splitting import Split
from whybox.data.training_rows import TrainingRowHashes
from whybox.models.crossvalidation import Folds
from whybox.models.foreign import Input
from whybox.models.leaderboard import Choice
from whybox.pipeline.checkpoints import Checkpoints
from whybox.storage.record import Record
from whybox.system.versions import library_versions


@dataclass(frozen=True, repr=False)
class RunState:
    """A field keeps its default until the step that is named beside it has run."""

    config: Config
    dataset: Dataset
    record: Record  # what will be reported and stored; most steps add to it
    valid: bool = False  # validate
    split: Split | None = None  # split
    model: Any = None  # train or adopt; it takes cleaned columns
    twin: Any = None  # train or adopt: where `model` has learnt from the held-out rows too, the fit that has not
    choice: Choice | None = None  # train: the leaderboard and its winner
    folds: Folds | None = None  # train
    fold_models: tuple[Any, ...] = ()  # train: the winner, as fitted for each fold
    checkpoints: Checkpoints | None = None  # train
    family: str | None = None  # adopt: the model's class
    model_folder: Path | None = None  # adopt: a fitted model that is yet to be registered, as an MLflow model
    inputs: dict[str, Input] | None = None  # adopt: how a model from elsewhere takes each column
    memory: TrainingRowHashes | None = None  # split_for or fit_all_rows: the training rows, unless the split tells
    is_own_data: bool = True  # split_for: whether the model learnt from the split's training side
    reference: Reference | None = None  # explain: what later audits need of the model

    @classmethod
    def of(cls, config: Config, dataset: Dataset) -> Self:
        facts = {"source": dataset.source, "fingerprint": dataset.fingerprint, "seed": str(config.seed)}
        record = Record(
            name=config.model_name,
            schema=dataset.schema,
            rows=dataset.all_rows,
            findings=tuple(worst_first(dataset.findings)),
            results={},
            provenance=facts | library_versions(),
            config=config.to_yaml(),
            card=config.card.stated(),
        )
        return cls(config, dataset, record)

    def version(self, label: str = "this version") -> Version:
        assert self.reference
        return Version(label, self.model, self.reference, self.twin)

    def recording(self, results: dict[str, Result], findings: Iterable[Finding], **fields: Any) -> Self:
        """With more in its record. Within a severity, the new findings come first."""
        merged = tuple(worst_first(dict.fromkeys([*findings, *self.record.findings])))
        record = replace(self.record, results=self.record.results | results, findings=merged, **fields)
        return replace(self, record=record)
