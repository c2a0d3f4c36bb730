"""Explaining a model that exists already."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from whybox.config import Config, as_config
from whybox.core.summary_types import Summary, WhySummary
from whybox.data.settings import ReadSettings
from whybox.flows.lifecycle import conclude, mlflow_run, revealed, whybox_flow
from whybox.pipeline import explaining, outputs
from whybox.pipeline.given_model import given_model
from whybox.pipeline.publishing import publish, publish_explanation
from whybox.pipeline.reasons import write_reasons
from whybox.pipeline.state import RunState
from whybox.report.page import bundle_early
from whybox.tasks import steps
from whybox.tasks.fan_out import workers
from whybox.tracking.loading import model_tag


@whybox_flow("explain")
def explain(model_uri: Any, config: Config | str | Path, out: str | Path | None = None) -> Summary:
    """Explain a model that was trained elsewhere on the config's data, and link the report to its version.

    A fitted model in place of the URI is registered as a new version. Raises `whybox.Rejected` if the data fails
    validation or the model breaks the config's policy. Loading a model runs its author's code.
    """
    config = as_config(config)
    outputs.prepare(out)
    given = given_model(model_uri, may_be_damaged=True)
    state = steps.adopt(given, given.named(config))
    with mlflow_run(state.config.model_name, "explain", registers=given.is_new) as active:
        state = steps.check_policy(study(state))
        if state.valid:
            active.tags |= model_tag(given.uri)
        summary = publish(state, active, out) if given.is_new else publish_explanation(state, active, given.uri, out)
    return conclude(state.record, summary)


def study(state: RunState) -> RunState:
    """For a model that exists already, everything between reading the data and storing the result."""
    state = steps.validate(state)
    if not state.valid:
        return state
    state = steps.split_for(state)
    bundle_early()
    with workers(state.config.dask) as runner:
        return explaining.explain(state, runner)


@whybox_flow("why")
def why(
    model_uri: str,
    rows: Any,
    out: str | Path | SecretStr,
    top: int = 3,
    reference_rows: str | SecretStr | None = None,
    read: ReadSettings | None = None,
    dask: str | None = None,
    counterfactual: bool = False,
    to: str | None = None,
    fixed: Sequence[str] = (),
) -> WhySummary:
    """Write each row's prediction and main reasons to a file, or to a folder of Parquet parts.

    `rows` is a path, a URL or a DataFrame. `out` is a folder if it has no extension or ends in `/`, and may then be a
    URL; with `dask`, the workers then read and write for themselves.
    `counterfactual` adds the smallest change that alters each decision, or
    that reaches `to`: a class, or a range of amounts such as "200..". The `fixed` columns do not change.
    Prefect shows a flow's parameters, so pass a URL that holds a secret as a `pydantic.SecretStr`.
    """
    rows, target, reference = map(revealed, (rows, out, reference_rows))
    with workers(dask) as runner:
        return write_reasons(model_uri, rows, target, top, reference, read, runner, counterfactual, to, fixed)
