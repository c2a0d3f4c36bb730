"""Reading, validating and splitting the data."""

import logging
from dataclasses import replace

import numpy as np

from whybox.config import Config
from whybox.data import ingest as ingesting
from whybox.data import splitting, validation
from whybox.data.dataset import Schema
from whybox.pipeline.state import RunState

log = logging.getLogger("whybox")


def ingest(config: Config, trained: Schema | None = None, champion: Schema | None = None) -> RunState:
    dataset = ingesting.ingest(config, trained, champion=champion)
    config.check_against(dataset.schema)
    log.info("Read %s rows: %d features, %s", f"{len(dataset):,}", len(dataset.schema.features), dataset.schema.task)
    return RunState.of(config, dataset)


def validate(state: RunState) -> RunState:
    log.info("Validating")
    checked = validation.validate(state.dataset, state.config)
    return replace(state, valid=checked.passed).recording({"validation": checked}, checked.findings)


def split(state: RunState) -> RunState:
    return replace(state, split=splitting.split(state.dataset, state.config))


def hold_out_all(state: RunState) -> RunState:
    """The split for a model that exists already. Nothing is fitted, so every row is scored unless the config splits."""
    config, dataset = state.config, state.dataset
    sides = splitting.split(dataset, config)
    if "split" not in config.model_fields_set:
        shuffled = dataset.take(np.random.default_rng(config.seed).permutation(len(dataset)))
        sides = replace(sides, held_out=shuffled, method="None: every row is scored and explained.", findings=())
    return replace(state, split=sides)
