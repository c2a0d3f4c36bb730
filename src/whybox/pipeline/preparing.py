"""Reading, validating and splitting the data."""

import logging
from dataclasses import replace

from whybox.config import Config
from whybox.data import ingest as ingesting
from whybox.data import splitting, validation
from whybox.data.dataset import Schema
from whybox.data.scanning import Spread
from whybox.pipeline.scan_jobs import on_threads
from whybox.pipeline.state import RunState

log = logging.getLogger("whybox")


def ingest(
    config: Config, trained: Schema | None = None, champion: Schema | None = None, spread: Spread = on_threads
) -> RunState:
    dataset = ingesting.ingest(config, trained, champion, spread)
    config.check_against(dataset.schema)
    log.info(
        "Read %s rows: %d features, %s", f"{dataset.all_rows:,}", len(dataset.schema.features), dataset.schema.task
    )
    return RunState.of(config, dataset)


def validate(state: RunState) -> RunState:
    log.info("Validating")
    checked = validation.validate(state.dataset, state.config)
    return replace(state, valid=checked.passed).recording({"validation": checked}, checked.findings)


def split(state: RunState) -> RunState:
    return replace(state, split=splitting.split(state.dataset, state.config))
