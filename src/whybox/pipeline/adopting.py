"""Getting existing models ready to be explained or judged."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from whybox.audit.judge import Version
from whybox.config import Config
from whybox.core.errors import InputError, WhyboxError
from whybox.core.findings import Finding
from whybox.core.formatting import joined
from whybox.data.ingest import ingest
from whybox.explain.engines.predictor import CannotPredict, unwrap
from whybox.explain.run.context import schema_adapter
from whybox.models.foreign import adapted
from whybox.models.wrappers import without_decision, without_rescaling
from whybox.pipeline import hyperparameters, preparing
from whybox.pipeline.explaining import with_reference
from whybox.pipeline.foreign_inputs import describe
from whybox.pipeline.given_model import GivenModel
from whybox.pipeline.scan_jobs import on_threads
from whybox.pipeline.state import RunState
from whybox.system.secrets import redact
from whybox.tracking import registry
from whybox.tracking.flavours import Foreign
from whybox.tracking.loading import fetch_model, load_version, require_version, with_reference_rows
from whybox.tracking.location import tracking_uri

log = logging.getLogger("whybox")


def load_champion(config: Config, may_be_absent: bool) -> tuple[registry.Entry | None, Version | None]:
    name = config.model_name
    entry = registry.aliased(name)
    if entry:
        return entry, with_reference_rows(require_version(entry.uri), config.reference_rows, config.read)
    if may_be_absent:
        return None, None
    raise InputError(
        f"The model {name!r} has no @champion in MLflow at {redact(tracking_uri())}. Check --name and the store. To "
        f"set one, use `whybox promote {name} VERSION`, or add --first-champion to let this version become it."
    )


def version_at(uri: str, config: Config) -> Version:
    """A model with its stored reference. Where it has none, one is made from the config's data."""
    if version := load_version(uri):
        return with_reference_rows(version, config.reference_rows, config.read)
    return with_reference(preparing.split(adopt(GivenModel(uri, redact(uri)), config))).version(uri)


def adopt(given: GivenModel, config: Config) -> RunState:
    """Load a model, and read the config's data as that model takes it."""
    if not given.is_new:
        log.info("Loading %s", given.label)
    found = fetch_model(given.uri)
    findings: list[Finding] = []
    mismatch, twin, settings = "", None, {}
    if isinstance(found, Foreign):
        mismatch = found.mismatch
        with _naming_the_model(given.label, mismatch):
            schema, inputs, findings = describe(found, config)
        if mismatch:
            message = f"The model may not predict as it did when it was logged. {mismatch}"
            findings.append(Finding("library_version_differs", "warning", message))
        if unused := [f"`{key}`" for key in ("decision", "calibrate", "derive") if getattr(config, key)]:
            message = f"The model is taken as it is, so the config's {joined(unused)} will not change what it predicts."
            findings.append(Finding("settings_not_applied", "warning", message))
        model = adapted(found.model, inputs, schema, found.is_pyfunc)
        family = "pyfunc" if found.is_pyfunc else type(unwrap(model)[1]).__name__
        settings = {family: hyperparameters.of_estimator(unwrap(model)[1])}
    else:
        (model, schema, twin), inputs = found, None
        family = type(without_rescaling(without_decision(model[-1]))[0]).__name__
    dataset = ingest(config, schema, spread=on_threads)
    # Columns that are new to the model are no features of it.
    ours = dataset.schema.model_copy(update={key: getattr(schema, key) for key in ("features", "derived", "sources")})
    dataset = replace(dataset, schema=ours, X=dataset.X[list(schema.features)], findings=(*dataset.findings, *findings))
    config.check_against(dataset.schema)
    with _naming_the_model(given.label, mismatch):
        schema_adapter(model, dataset.X.iloc[:256], dataset.schema)
    return replace(
        RunState.of(config, dataset).recording({}, [], hyperparameters=settings),
        model=model,
        twin=twin,
        family=family,
        inputs=inputs,
        model_folder=Path(given.uri) if given.is_new else None,
        memory=given.earlier.memory if given.earlier else None,
    )


@contextmanager
def _naming_the_model(uri: str, mismatch: str) -> Iterator[None]:
    """A model that another version of its library saved may lack any attribute, so that is named as the cause."""
    try:
        yield
    except CannotPredict as error:
        raise InputError(f"{uri} cannot predict the data's rows ({error.cause}). {mismatch or error.remedy}") from error
    except WhyboxError, MemoryError:
        raise
    except Exception as error:
        if not mismatch:
            raise
        raise InputError(f"{uri} cannot be read ({type(error).__name__}: {error}). {mismatch}") from error
