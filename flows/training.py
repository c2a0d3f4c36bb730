"""From a data file to an explained, registered model version."""

from pathlib import Path

from prefect import flow

from whybox.config import Config, as_config
from whybox.core.metrics import metric_for
from whybox.data.dataset import Dataset
from whybox.flows.ending import conclude
from whybox.storage.summary import Summary
from whybox.tasks import data, explanation, outputs, publishing, training
from whybox.tasks.attempt import recorded
from whybox.tasks.checkpoints import Checkpoints
from whybox.tasks.outcome import Outcome, refused, trained
from whybox.tasks.workers import workers


@flow(name="whybox-run", persist_result=False)
def run(config: Config | str | Path, out: str | Path | None = None) -> Summary:
    """Validate, compare the candidates, explain the winner and register it. `out` gets a copy of the artifacts.

    Gives the summary, or raises `whybox.Rejected` if the data fails validation. It never moves an alias.
    """
    config = as_config(config)
    outputs.prepare(out)
    dataset = data.ingest(config)
    with recorded(config.model_name, "run") as attempt:
        outcome = learn(config, dataset)
        summary = publishing.publish(config, attempt, outcome, out)
    return conclude(outcome.record, summary)


def learn(config: Config, dataset: Dataset) -> Outcome:
    """Everything between reading the data and storing the result."""
    metric = metric_for(dataset.schema.task, config.metric)
    validation = data.validate(config, dataset)
    if not validation.passed:
        return refused(config, dataset, validation)
    split = data.split(config, dataset)
    saved = Checkpoints(config, dataset.fingerprint, split)
    with workers(config.dask) as pool:
        comparison = training.cross_validate(config, split, metric, pool, saved)
        model = training.refit(config, comparison.choice.winner, split, saved)
        explained = explanation.explain(config, model, split, metric, pool, comparison)
    return trained(config, dataset, validation, split, comparison, explained, saved)
