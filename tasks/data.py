"""Reading, validating and splitting."""

from dataclasses import replace

import numpy as np

from whybox.config import Config
from whybox.data import ingest as ingesting
from whybox.data import splitting, validation
from whybox.data.dataset import Dataset, Schema
from whybox.tasks.stage import log, patient_stage, stage


@patient_stage
def ingest(config: Config, trained: Schema | None = None, champion: Schema | None = None) -> Dataset:
    dataset = ingesting.ingest(config, trained, champion=champion)
    config.check_against(dataset.schema)
    log.info("Read %s rows: %d features, %s", f"{len(dataset):,}", len(dataset.schema.features), dataset.schema.task)
    return dataset


@stage
def validate(config: Config, dataset: Dataset) -> validation.Validation:
    log.info("Validating")
    return validation.validate(dataset, config)


@stage
def split(config: Config, dataset: Dataset) -> splitting.Split:
    return splitting.split(dataset, config)


@stage
def whole(config: Config, dataset: Dataset) -> splitting.Split:
    """The split for a model that exists already. Nothing is fitted, so every row is scored unless the config splits."""
    sides = splitting.split(dataset, config)
    if "split" in config.model_fields_set:
        return sides
    shuffled = dataset.take(np.random.default_rng(config.seed).permutation(len(dataset)))
    return replace(sides, held_out=shuffled, method="None: every row is scored and explained.", findings=())
