"""Judging one version against another."""

from pathlib import Path
from typing import Any

from whybox.config import Config, as_config
from whybox.core.summary_types import Summary
from whybox.flows.explaining import study
from whybox.flows.lifecycle import conclude, mlflow_run, unchanged, whybox_flow
from whybox.flows.training import learn
from whybox.pipeline import outputs
from whybox.pipeline.given_model import model_to_judge
from whybox.pipeline.publishing import publish, publish_verdict, write_locally
from whybox.pipeline.unchanged_audit import audit_tags
from whybox.tasks import steps
from whybox.tasks.fan_out import TaskRunner
from whybox.tasks.scanning import on_workers
from whybox.tracking.store import require_answer


@whybox_flow("audit")
def audit(
    config: Config | str | Path,
    out: str | Path | None = None,
    promote: bool = False,
    first_champion: bool = False,
    skip_unchanged: bool = False,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
    model: Any = None,
) -> Summary:
    """Do all that `run` does, and judge the new version against @champion.

    Gives the summary, or raises `whybox.Rejected` if the verdict is "fail". `promote` moves @champion on a pass.
    `first_champion` allows that there is no champion yet, and then makes one on a pass. `skip_unchanged` repeats the
    last verdict without training when nothing that it rests on has changed, and `promote` then applies to the version
    that got it. `junit` and `markdown` name files for CI. With `model` nothing is trained, and that model gets the
    verdict: a registered version by its URI, or a fitted model, which is registered as a new one.
    """
    config = as_config(config)
    outputs.prepare(out, junit, markdown)
    require_answer()
    given = None if model is None else model_to_judge(model)
    config = given.named(config) if given else config
    entry, champion = steps.load_champion(config, first_champion)
    promote = promote or entry is None
    if given and not given.is_own:
        state = steps.adopt(given, config)
    else:
        state = steps.ingest(config, None, champion.reference.schema if champion else None, on_workers(config.dask))
    inputs = "" if given else steps.inputs_key(config, state.dataset)
    if skip_unchanged and inputs and (earlier := steps.same_audit(config.model_name, inputs, entry)):
        return unchanged(steps.promote_earlier(earlier, entry, promote))
    with mlflow_run(config.model_name, "audit") as active:
        if given and given.entry and given.is_own:
            state = steps.judge_again(steps.validate(state), champion, given.entry)
        else:
            state = steps.judge(study(state) if given else learn(state), champion)
        if given and given.entry:
            summary = publish_verdict(state, active, given.entry, out, entry, promote)
        else:
            summary = publish(state, active, out, champion=entry, promote=promote)
            active.tags |= audit_tags(inputs, entry, summary)
    outputs.write_for_ci(state.record, summary, junit, markdown)
    return conclude(state.record, summary)


@whybox_flow("compare")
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
    first, second = (steps.version_at(uri, config) for uri in (champion, challenger))
    state = steps.ingest(config, second.reference.schema, spread=on_workers(config.dask))
    state = steps.compare(state, first, second)
    summary = write_locally(state, TaskRunner(), out)
    outputs.write_for_ci(state.record, summary, junit, markdown)
    return conclude(state.record, summary)
