"""Judging one version against another."""

from pathlib import Path

from prefect import flow

from whybox.config import Config, as_config
from whybox.flows.ending import conclude, unchanged
from whybox.flows.training import learn
from whybox.storage.summary import Summary
from whybox.tasks import data, judging, outputs, publishing, repeating, versions
from whybox.tasks.attempt import recorded


@flow(name="whybox-audit", persist_result=False)
def audit(
    config: Config | str | Path,
    out: str | Path | None = None,
    promote: bool = False,
    first_champion: bool = False,
    skip_unchanged: bool = False,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
) -> Summary:
    """Do all that `run` does, and judge the new version against @champion.

    Gives the summary, or raises `whybox.Rejected` if the verdict is "fail". `promote` moves @champion on a pass.
    `first_champion` allows that there is no champion yet, and then makes one on a pass. `skip_unchanged` repeats the
    last verdict without training when nothing that it rests on has changed, and `promote` then applies to the version
    that got it. `junit` and `markdown` name files for CI.
    """
    config = as_config(config)
    outputs.prepare(out, junit, markdown)
    entry, champion = versions.champion(config, first_champion)
    dataset = data.ingest(config, champion=champion.reference.schema if champion else None)
    inputs, promote = repeating.inputs_key(config, dataset), promote or entry is None
    if skip_unchanged and (earlier := repeating.same_audit(config.model_name, inputs, entry)):
        return unchanged(repeating.promote_earlier(earlier, entry, promote))
    with recorded(config.model_name, "audit") as attempt:
        outcome = judging.judge(config, learn(config, dataset), dataset, champion)
        summary = publishing.publish(config, attempt, outcome, out, champion=entry, promote=promote)
        attempt.tags |= repeating.audit_tags(inputs, entry, summary)
    outputs.write_for_ci(outcome.record, summary, junit, markdown)
    return conclude(outcome.record, summary)


@flow(name="whybox-compare", persist_result=False)
def compare(
    champion: str,
    challenger: str,
    config: Config | str | Path,
    out: str | Path | None = None,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
) -> Summary:
    """Judge the second model against the first on the config's data, without training. MLflow is only read."""
    config = as_config(config)
    outputs.prepare(out, junit, markdown)
    first, second = (versions.version_at(uri, config) for uri in (champion, challenger))
    dataset = data.ingest(config, second.reference.schema)
    record = judging.compare(config, first, second, dataset)
    summary = publishing.write_locally(config, record, out)
    outputs.write_for_ci(record, summary, junit, markdown)
    return conclude(record, summary)
