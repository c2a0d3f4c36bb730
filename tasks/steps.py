"""Each step that Prefect shows as a task, and which of them are retried."""

import logging
import os
from collections.abc import Callable
from typing import Any

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import TaskRun

from whybox.audit.forward import forward_score
from whybox.audit.reference import make_reference
from whybox.core.errors import Unavailable
from whybox.core.formatting import shortened
from whybox.explain.run.effects import compute_effects
from whybox.explain.run.fairness import compute_fairness
from whybox.explain.run.importance import compute_collinearity, compute_importance, compute_performance
from whybox.explain.run.rows import compute_rows
from whybox.monitor.watch import watch
from whybox.pipeline import (
    adopting,
    all_rows,
    explaining,
    foreign_split,
    judging,
    monitoring,
    preparing,
    publishing,
    reasons,
    rejudging,
    scan_jobs,
    selecting,
    spreading,
    training,
    unchanged_audit,
)
from whybox.pipeline import learning_curve as curves
from whybox.pipeline.parts_folder import PartsFolder
from whybox.tracking import batches, cards, promotion, registry, runs

TASKS: dict[Callable[..., Any], Task] = {}  # by the function that each runs
# The waits between tries after a fault that may pass: about two minutes in all.
RETRY_SECONDS = [float(wait) for wait in os.environ.get("WHYBOX_RETRY_SECONDS", "2,5,10,30,60").split(",")]

log = logging.getLogger("whybox")
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)  # so that PREFECT_LOGGING_EXTRA_LOGGERS=whybox shows the progress in Prefect


def _task[Step: Callable[..., Any]](step: Step, name: str | None = None, **options: Any) -> Step:
    # Prefect's cache would hash whole tables, and its results would store them. Fits have checkpoints instead.
    options.setdefault("task_run_name", name or step.__name__.replace("_", " "))  # or it gets a random ending
    TASKS[step] = task(step, name=name, cache_policy=NO_CACHE, persist_result=False, **options)
    return TASKS[step]


def _retrying_task[Step: Callable[..., Any]](step: Step) -> Step:
    return _task(step, retries=len(RETRY_SECONDS), retry_delay_seconds=RETRY_SECONDS, retry_condition_fn=_may_pass)


def _may_pass(task: Task, task_run: TaskRun, state: State) -> bool:
    error = state.result(raise_on_failure=False)
    if isinstance(error, Unavailable):
        log.warning("%s Trying again.", error)
    return isinstance(error, Unavailable)


def _fit_name(parameters: dict[str, Any]) -> str:
    """The parameters tell the trials of a search apart. A candidate holds them without secrets."""
    candidate = parameters["candidate"]
    settings = shortened(", ".join(f"{key}={value}" for key, value in candidate.params.items()), 80)
    return f"fit {candidate.name}, fold {parameters['fold'] + 1}" + (f" ({settings})" if settings else "")


# Flows call these.
ingest = _retrying_task(preparing.ingest)
validate = _task(preparing.validate)
split = _task(preparing.split)
learning_curve = _task(curves.learning_curve)
fit_all_rows = _task(all_rows.fit_all_rows)
split_for = _retrying_task(foreign_split.split_for)
adopt = _retrying_task(adopting.adopt)
load_champion = _retrying_task(adopting.load_champion)
version_at = _retrying_task(adopting.version_at)
judge = _task(judging.judge)
check_policy = _task(judging.check_policy)
judge_again = _retrying_task(rejudging.judge_again)
compare = _task(judging.compare)
inputs_key = _task(unchanged_audit.inputs_key)
same_audit = _retrying_task(unchanged_audit.same_audit)
promote_earlier = _retrying_task(unchanged_audit.promote_earlier)
same_batch = _retrying_task(monitoring.same_batch)
find_run = _retrying_task(runs.find_run)

# Other steps run these, through a `TaskRunner`.
_task(selecting.fit, task_run_name=_fit_name)
_task(training.refit, task_run_name="refit {winner.name}")
_retrying_task(scan_jobs.scan_partition)
_task(explaining.shap_block)
_task(reasons.reasons_block)
_task(watch, "judge the batch")
_task(compute_collinearity, "collinearity")
_task(compute_importance, "importance")
_task(compute_performance, "performance")
_task(compute_effects, "effects")
_task(compute_rows, "single rows")
_task(compute_fairness, "fairness")
_task(make_reference, "retraining noise")
_task(forward_score, "forward score")
_task(publishing.write_files)
_retrying_task(spreading.list_partitions)
_retrying_task(spreading.first_block)
_retrying_task(spreading.count_rows)
_retrying_task(monitoring.monitored_version)
_retrying_task(monitoring.sample_partition)
_retrying_task(reasons.explained_version)
_retrying_task(reasons.write_file)
_retrying_task(reasons.write_part)
_retrying_task(PartsFolder.old_files)
_retrying_task(PartsFolder.publish)
_retrying_task(runs.start_run)
_retrying_task(runs.log_record)
_retrying_task(runs.upload)
_retrying_task(runs.end_run)
_retrying_task(batches.log_batch)
_retrying_task(batches.link_batch)
_retrying_task(registry.register)
_retrying_task(registry.attach)
_retrying_task(registry.set_tags)
_retrying_task(promotion.promote_over)
_retrying_task(cards.complete_card)
