"""From a data file to an explained, registered model version."""

from pathlib import Path

from whybox.config import Config, as_config
from whybox.core.summary_types import Summary
from whybox.flows.lifecycle import conclude, mlflow_run, whybox_flow
from whybox.pipeline import outputs
from whybox.pipeline.explaining import explain
from whybox.pipeline.publishing import publish
from whybox.pipeline.state import RunState
from whybox.pipeline.training import train
from whybox.report.page import bundle_early
from whybox.tasks import steps
from whybox.tasks.fan_out import workers
from whybox.tasks.scanning import on_workers


@whybox_flow("run")
def run(config: Config | str | Path, out: str | Path | None = None) -> Summary:
    """Validate, compare the candidates, explain the winner and register it. `out` gets a copy of the artifacts.

    Gives the summary, or raises `whybox.Rejected` if the data fails validation. It never moves an alias.
    """
    config = as_config(config)
    outputs.prepare(out)
    state = steps.ingest(config, spread=on_workers(config.dask))
    with mlflow_run(config.model_name, "run") as active:
        state = learn(state)
        summary = publish(state, active, out)
    return conclude(state.record, summary)


def learn(state: RunState) -> RunState:
    """Everything between reading the data and storing the result."""
    state = steps.validate(state)
    if not state.valid:
        return state
    state = steps.split(state)
    with workers(state.config.dask) as runner:
        state = train(state, runner, resumable=True)
        state = steps.learning_curve(state) if state.dataset.whole else state
        state = steps.fit_all_rows(state, runner) if state.config.fit_all_rows else state
        bundle_early()  # unlike the fits, explaining leaves a core idle
        return explain(state, runner)
