"""Getting existing models ready to be explained or judged."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from whybox.audit.judge import Version
from whybox.audit.reference import make_reference
from whybox.config import Config
from whybox.core.errors import InputError, WhyboxError
from whybox.core.findings import Finding
from whybox.data.dataset import Dataset
from whybox.data.ingest import ingest
from whybox.data.splitting import split
from whybox.explain.arguments import chosen_metric
from whybox.explain.cases import SchemaExplainer, background_of
from whybox.explain.engines.predictor import CannotPredict, unwrap
from whybox.explain.importance import correlations
from whybox.models.foreign import Input, adapted
from whybox.models.wrappers import without_rescaling
from whybox.system.secrets import redact
from whybox.tasks.adopting import describe
from whybox.tasks.stage import log, patient_stage
from whybox.tracking import registry
from whybox.tracking.flavours import Foreign
from whybox.tracking.loading import fetch_model, load_version, require_version, with_reference_rows
from whybox.tracking.location import tracking_uri
from whybox.tracking.store import require_answer


@dataclass(frozen=True)
class Adopted:
    """An existing model, with the config's data read as that model takes it."""

    model: Any
    family: str
    dataset: Dataset
    inputs: dict[str, Input] | None  # None for one of whybox's own


def champion(config: Config, may_be_absent: bool) -> tuple[registry.Entry | None, Version | None]:
    require_answer()
    return load_champion(config, may_be_absent)


@patient_stage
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


@patient_stage
def version_at(uri: str, config: Config) -> Version:
    """A model with its stored reference. Where it has none, one is made from the config's data."""
    if version := load_version(uri):
        return with_reference_rows(version, config.reference_rows, config.read)
    found = adopt.fn(uri, config)
    sides = split(found.dataset, config)
    background = background_of(sides.train, config.explain.background, config.seed)
    reference = make_reference(
        found.model,
        None,
        sides,
        background=background,
        clusters=correlations(sides.train.X).clusters,
        metric=chosen_metric(SchemaExplainer(found.model, background, sides.train.schema), config.metric).name,
        seed=config.seed,
    )
    return Version(uri, found.model, reference)


@patient_stage
def adopt(uri: str, config: Config) -> Adopted:
    log.info("Loading %s", uri)
    found = fetch_model(uri)
    findings: list[Finding] = []
    mismatch = ""
    if isinstance(found, Foreign):
        mismatch = found.mismatch
        with _naming_the_model(uri, mismatch):
            schema, inputs, findings = describe(found, config)
        if mismatch:
            message = f"The model may not predict as it did when it was logged. {mismatch}"
            findings.append(Finding("library_version_differs", "warning", message))
        model = adapted(found.model, inputs, schema, found.is_pyfunc)
        family = "pyfunc" if found.is_pyfunc else type(unwrap(model)[1]).__name__
    else:
        (model, schema), inputs = found, None
        family = type(without_rescaling(model[-1])[0]).__name__
    dataset = ingest(config, schema)
    # Columns that are new to the model are no features of it.
    ours = dataset.schema.model_copy(update={"features": schema.features})
    dataset = replace(dataset, schema=ours, X=dataset.X[list(schema.features)], findings=(*dataset.findings, *findings))
    config.check_against(dataset.schema)
    with _naming_the_model(uri, mismatch):
        SchemaExplainer(model, dataset.X.iloc[:256], dataset.schema)
    return Adopted(model, family, dataset, inputs)


@contextmanager
def _naming_the_model(uri: str, mismatch: str) -> Iterator[None]:
    """A model that another version of its library saved may lack any attribute, so that is named as the cause."""
    try:
        yield
    except CannotPredict as error:
        raise InputError(f"{uri} cannot predict the data's rows ({error.cause}). {mismatch or error.remedy}") from error
    except (WhyboxError, MemoryError):
        raise
    except Exception as error:
        if not mismatch:
            raise
        raise InputError(f"{uri} cannot be read ({type(error).__name__}: {error}). {mismatch}") from error
