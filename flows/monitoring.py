"""Watching a version between retrains."""

from pathlib import Path
from typing import Any

from pydantic import SecretStr

from whybox.config import Config, as_config
from whybox.core.errors import InputError
from whybox.core.summary_types import MonitorSummary
from whybox.flows.lifecycle import conclude_batch, mlflow_run, revealed, whybox_flow
from whybox.pipeline import outputs
from whybox.pipeline.monitoring import publish_batch, watch_batch
from whybox.tasks import steps
from whybox.tasks.fan_out import workers
from whybox.tracking.store import require_answer


@whybox_flow("monitor")
def monitor(
    model_uri: str,
    rows: Any = None,
    config: Config | str | Path | None = None,
    out: str | Path | None = None,
    reference_rows: str | SecretStr | None = None,
    skip_unchanged: bool = False,
    dask: str | None = None,
) -> MonitorSummary:
    """Judge a batch of rows that need no labels, estimate the model's score on them, and say why its predictions moved.

    `rows` is a path, a URL or a DataFrame.
    Gives the summary, or raises `whybox.Rejected` if the rows are not sound. The config gives `read`, `audit`,
    `reference_rows` and `dask`, and its `data` stands in for `rows`. With `skip_unchanged`, the same batch as last
    time is not recorded again, and sends no second event. With `dask`, the workers read the rows.
    Pass a URL that holds a secret as a `pydantic.SecretStr`.
    """
    settings = as_config(config) if config else None
    source = revealed(rows) or (settings.data if settings else None)
    if source is None:
        raise InputError("No rows are named. Pass `rows`, or a config whose `data` names them.")
    outputs.prepare(None, *(Path(out, name) for name in ("monitor.html", "monitor.json") if out))
    require_answer()
    with workers(dask or (settings.dask if settings else None)) as runner:
        batch = watch_batch(model_uri, source, settings, revealed(reference_rows), runner)
    if skip_unchanged and (earlier := steps.same_batch(batch, out)):
        return conclude_batch(earlier | {"unchanged": True})
    with mlflow_run(batch.monitored.name, "monitor", registers=False) as active:
        summary = publish_batch(batch, active, out)
    return conclude_batch(summary)
