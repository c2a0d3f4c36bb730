"""Explaining a model that exists already."""

from pathlib import Path

from prefect import flow
from pydantic import SecretStr

from whybox.config import Config, as_config
from whybox.core.summary_types import Summary, WhySummary
from whybox.data.settings import ReadSettings
from whybox.flows.lifecycle import conclude, mlflow_run, revealed
from whybox.pipeline import explaining, outputs
from whybox.pipeline.publishing import publish_explanation
from whybox.pipeline.reasons import write_reasons
from whybox.tasks import steps
from whybox.tasks.fan_out import workers
from whybox.tracking import registry
from whybox.tracking.loading import model_tag


@flow(name="whybox-explain", persist_result=False)
def explain(model_uri: str, config: Config | str | Path, out: str | Path | None = None) -> Summary:
    """Explain a model that was trained elsewhere on the config's data, and link the report to its version.

    Loading a model runs its author's code.
    """
    config = as_config(config)
    outputs.prepare(out)
    if entry := registry.resolve(model_uri):
        model_uri, config = entry.uri, config.model_copy(update={"name": entry.name})
    state = steps.adopt(model_uri, config)
    with mlflow_run(config.model_name, "explain") as active:
        state = steps.validate(state)
        if state.valid:
            state = steps.hold_out_all(state)
            with workers(config.dask) as runner:
                state = explaining.explain(state, runner)
            active.tags |= model_tag(model_uri)
        summary = publish_explanation(state, active, model_uri, out)
    return conclude(state.record, summary)


@flow(name="whybox-why", persist_result=False)
def why(
    model_uri: str,
    rows: str | Path | SecretStr,
    out: str | Path,
    top: int = 3,
    reference_rows: str | SecretStr | None = None,
    read: ReadSettings | None = None,
    dask: str | None = None,
) -> WhySummary:
    """Write each row's prediction and main reasons to a file, a task per block of rows.

    Prefect shows a flow's parameters, so pass a URL that holds a secret as a `pydantic.SecretStr`.
    """
    with workers(dask) as runner:
        return write_reasons(model_uri, str(revealed(rows)), out, top, revealed(reference_rows), read, runner)
