"""Explaining a model that exists already."""

from functools import partial
from pathlib import Path

from prefect import flow
from pydantic import SecretStr

from whybox.config import Config, as_config
from whybox.core.metrics import metric_for
from whybox.data.settings import ReadSettings
from whybox.flows.ending import conclude
from whybox.storage.summary import Summary
from whybox.tasks import data, explanation, outputs, publishing, versions
from whybox.tasks.attempt import recorded
from whybox.tasks.outcome import adopted, refused
from whybox.tasks.workers import workers
from whybox.tracking import registry
from whybox.tracking.loading import model_tag
from whybox.tracking.reasons import write_reasons


@flow(name="whybox-explain", persist_result=False)
def explain(model_uri: str, config: Config | str | Path, out: str | Path | None = None) -> Summary:
    """Explain a model that was trained elsewhere on the config's data, and link the report to its version.

    Loading a model runs its author's code.
    """
    config = as_config(config)
    outputs.prepare(out)
    if entry := registry.resolve(model_uri):
        model_uri, config = entry.uri, config.model_copy(update={"name": entry.name})
    found = versions.adopt(model_uri, config)
    dataset = found.dataset
    with recorded(config.model_name, "explain") as attempt:
        validation = data.validate(config, dataset)
        outcome = refused(config, dataset, validation)
        if validation.passed:
            split, metric = data.whole(config, dataset), metric_for(dataset.schema.task, config.metric)
            with workers(config.dask) as pool:
                explained = explanation.explain(config, found.model, split, metric, pool)
            outcome = adopted(outcome.record, split, explained, found.family, found.inputs)
            attempt.tags |= model_tag(model_uri)
        summary = publishing.publish_explanation(config, attempt, outcome, model_uri, out)
    return conclude(outcome.record, summary)


@flow(name="whybox-why", persist_result=False)
def why(
    model_uri: str,
    rows: str | Path | SecretStr,
    out: str | Path,
    top: int = 3,
    reference_rows: str | SecretStr | None = None,
    read: ReadSettings | None = None,
    dask: str | None = None,
) -> Summary:
    """Write each row's prediction and main reasons to a file, a task per block of rows.

    Prefect shows a flow's parameters, so pass a URL that holds a secret as a `pydantic.SecretStr`.
    """
    rows = rows.get_secret_value() if isinstance(rows, SecretStr) else rows
    reference_rows = reference_rows.get_secret_value() if isinstance(reference_rows, SecretStr) else reference_rows
    with workers(dask) as pool:
        explain_blocks = partial(explanation.reasons_by_block, pool)
        return write_reasons(model_uri, str(rows), out, top, reference_rows, read, explain_blocks)
