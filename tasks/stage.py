"""How a function becomes a Prefect task."""

import logging
import os
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from whybox.core.errors import Unavailable

log = logging.getLogger("whybox")
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)  # so that PREFECT_LOGGING_EXTRA_LOGGERS=whybox shows the progress in Prefect

# The waits between tries after a fault that may pass: about two minutes in all.
RETRY_SECONDS = [float(wait) for wait in os.environ.get("WHYBOX_RETRY_SECONDS", "2,5,10,30,60").split(",")]


def _may_pass(task: Any, task_run: Any, state: Any) -> bool:
    error = state.result(raise_on_failure=False)
    if isinstance(error, Unavailable):
        log.warning("%s Trying again.", error)
    return isinstance(error, Unavailable)


# Prefect's cache would hash whole tables, and its results would store them. Fits have their own, in checkpoints.py.
stage = task(cache_policy=NO_CACHE, persist_result=False)
patient_stage = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=len(RETRY_SECONDS),
    retry_delay_seconds=RETRY_SECONDS,
    retry_condition_fn=_may_pass,
)
