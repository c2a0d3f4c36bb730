"""The config: its keys, and reading it from YAML."""

import io
import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from whybox.audit.settings import AuditSettings
from whybox.core.errors import InputError, suggest
from whybox.core.settings import Settings
from whybox.core.stored import FORMAT_VERSION
from whybox.data.settings import DataSettings, GivenSource
from whybox.explain.settings import ExplainSettings
from whybox.explain.wording import Wordings, possible_reasons
from whybox.models.settings import BUILT_IN, Calibrate, DecisionSettings, ModelSettings
from whybox.system.secrets import is_secret_name, redact, redact_data

if TYPE_CHECKING:
    from whybox.data.dataset import Schema

MAX_CONFIG_BYTES = 1_000_000
MAX_CONFIG_VALUES = 200_000  # after YAML aliases are expanded
SUFFIXES = (".yaml", ".yml")


class CardSettings(Settings):
    """What only people know of a model. The report's model card states it."""

    owner: str | None = Field(None, description="Who answers for the model.")
    intended_use: str | None = Field(None, description="What it is meant for.")
    limits: str | None = Field(None, description="Where it must not be relied on.")

    def stated(self) -> dict[str, str]:
        return {key: redact(text.strip()) for key, text in self if text and text.strip()}


class Config(DataSettings):
    """Every setting of a run. Only `data` and `target` are required.

    >>> Config(data="loans.csv", target="paid back", models=["linear", "lightgbm"]).model_name
    'paid-back'
    """

    format_version: int = Field(
        FORMAT_VERSION, ge=1, le=FORMAT_VERSION, description="The version of this config format."
    )
    name: str | None = Field(None, description="The registered model's name. Default: made from the target's.")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds every model and every sample.")
    metric: str | None = Field(None, description="What candidates are ranked by. Default: roc_auc, log_loss or rmse.")
    models: tuple[ModelSettings, ...] = Field(
        tuple(ModelSettings(name=name) for name in BUILT_IN), min_length=1, description="The candidates."
    )
    race: bool = Field(True, description="Whether candidates that trail on the first folds are dropped.")
    selection_rows: int = Field(40_000, ge=100, description="The most training rows that candidates are compared on.")
    calibrate: Calibrate = Field(False, description="Whether the model's probabilities are calibrated, or how.")
    decision: DecisionSettings | None = Field(None, description="A binary model's threshold, or the costs that set it.")
    reasons: Wordings = Field({}, description="By column: its code and wording as a reason.")
    explain: ExplainSettings = Field(ExplainSettings(), description="What is explained.")
    audit: AuditSettings = Field(AuditSettings(), description="The policy that a retrain must meet.")
    card: CardSettings = Field(CardSettings(), description="The owner, intended use and limits, for the model card.")
    reference_rows: str | None = Field(None, description="A file of rows for a champion that stores none.")
    trained_on: GivenSource | None = Field(None, description="The rows that a model from elsewhere was trained on.")
    dask: str | None = Field(None, description="A Dask scheduler's address, or `local`, for fits and row blocks.")
    fit_all_rows: bool = Field(
        False, description="Whether `dask` fits a winning booster to rows outside the sample too."
    )

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        for key in ("data", "target"):
            if getattr(self, key) is None:
                raise ValueError(f"`{key}` is required.")
        return self

    @model_validator(mode="after")
    def _can_keep_rows_out(self) -> Self:
        if self.fit_all_rows and not self.store_rows:
            raise ValueError("`fit_all_rows` cannot meet `store_rows: false`, as boosters copy values from their rows.")
        return self

    @field_validator("name")
    @classmethod
    def _name_fits_a_uri(cls, name: str) -> str:
        if not re.fullmatch(r"\w([\w .-]{0,198}\w)?", name):
            raise ValueError(
                f"{name!r} cannot name a model. Use letters, digits, spaces, dots, hyphens and underscores."
            )
        return name

    @field_validator("audit")
    @classmethod
    def _codes_exist(cls, audit: AuditSettings) -> AuditSettings:
        for code in audit.codes:
            from whybox.audit.rules import all_rules  # only where it is needed, since it imports the model libraries

            if code not in all_rules():
                raise ValueError(f"unknown check {code!r}. {suggest(code, all_rules())}")
        return audit

    @field_validator("models")
    @classmethod
    def _names_differ(cls, models: tuple[ModelSettings, ...]) -> tuple[ModelSettings, ...]:
        name, count = Counter(model.name for model in models).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{name!r} is listed {count} times. To try several settings, use its `search`.")
        return models

    @model_serializer(mode="wrap", when_used="json")
    def _without_secrets(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """Prefect shows a flow's parameters in this form, and runs store it."""
        return redact_data(serialize(self), by_name=False)

    @property
    def model_name(self) -> str:
        return self.name or "-".join(re.findall(r"\w+", str(self.target)))[:200].strip("-") or "model"

    def check_against(self, schema: Schema) -> None:
        """Refuse, before any training, the settings that do not fit the data."""
        from whybox.core.metrics import metric_for

        metric_for(schema.task, self.metric)
        held = f"{len(schema.classes):,} classes" if schema.classes else "amounts"
        if self.decision and schema.task != "binary":
            raise InputError(
                f"`decision` needs two classes, but {schema.target!r} holds {held}. Remove it, or set `task`."
            )
        if self.calibrate and schema.task == "regression":
            raise InputError(
                f"`calibrate` needs classes, but {schema.target!r} holds amounts. Remove it, or set `task`."
            )
        columns = [name for name in schema.columns if name != schema.target]
        for name in self.reasons:
            if name not in columns:
                raise InputError(f"`reasons` names {name!r}, which is not a feature. {suggest(name, schema.features)}")
        if self.reasons and schema.features and not possible_reasons(schema.features, self.reasons):
            raise InputError("`reasons` omits every feature, which leaves no reason to give. Keep at least one.")
        drawn = [*self.explain.features, *(name for pair in self.explain.pairs for name in pair)]
        for name in drawn:
            if name not in schema.features:
                raise InputError(f"`explain` names {name!r}, which is not a feature. {suggest(name, schema.features)}")
        for name in (*self.audit.forbidden, *self.audit.directions):
            # A required column that is absent fails the audit, but a misspelt forbidden one would pass it.
            if name not in schema.columns:
                raise InputError(f"`audit` names {name!r}, which is not a column. {suggest(name, schema.columns)}")
        self.explain.check_fixed(schema.columns)
        self.audit.fairness.check_against(self.segments, schema.class_names)

    def to_yaml(self) -> str:
        given = self.model_dump(mode="json", exclude_defaults=True)
        return to_yaml({"format_version": self.format_version, "name": self.model_name, "seed": self.seed, **given})


def to_yaml(value: Any, inline: bool = False) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.sort_base_mapping_type_on_output, writer.width = inline, False, 10**6  # type: ignore[assignment]
    writer.dump(value, text)
    return text.getvalue()


def make_config(given: dict[str, Any], origin: str = "The options") -> Config:
    try:
        return Config.model_validate(given)
    except ValidationError as error:
        # A list whose only item is wrong is also "too short", which would mislead.
        problems = [problem for problem in error.errors() if problem["type"] != "too_short"] or error.errors()
        raise InputError(f"{origin}: " + " ".join(map(_describe, problems[:5]))) from None


def _describe(problem: Any) -> str:
    place = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "missing":
        return f"`{place}` is required."
    message = problem["msg"].removeprefix("Value error, ").replace("valid tuple", "list, such as [a, b]")
    if problem["type"] != "value_error":
        secret = any(map(is_secret_name, problem["loc"]))
        message += f", not {repr(redact_data(problem['input'], by_name=True, secret=secret))[:80]}."
    return f"in `{place}`, {message[0].lower()}{message[1:]}" if place else message


def load_config(path: str | Path, **overrides: Any) -> Config:
    """The config in a YAML file. Paths in it are relative to that file."""
    path = Path(path)
    given = _read_yaml(path)
    sources = [(given, key) for key in ("data", "reference_rows", "trained_on")]
    for holder, key in [*sources, (given.get("split"), "test_data")]:
        if isinstance(holder, dict) and isinstance(holder.get(key), str) and "://" not in holder[key]:
            holder[key] = os.path.normpath(path.parent / Path(holder[key]).expanduser())
    config = make_config(given | overrides, str(path))
    for model in config.models:
        if model.estimator:
            model._folder = path.parent.resolve()
    return config


def as_config(config: Config | str | Path) -> Config:
    return config if isinstance(config, Config) else load_config(config)


def _read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no config file {str(path)!r}. `whybox init DATA --target COL` writes one.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is larger than the {MAX_CONFIG_BYTES:,} bytes that a config may have.")
    try:
        # YAML 1.2, in which Yes and No are words and a repeated key is an error.
        given = YAML(typ="safe", pure=True).load(path.read_bytes())
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{path}{place} is not valid YAML: {problem}. Save it as UTF-8, indented by spaces.") from None
    if not isinstance(given, dict):
        raise InputError(f"{path} holds no settings. It needs at least the lines `data: FILE` and `target: COLUMN`.")
    pending: list[Any] = [given]
    for value in pending:
        if len(pending) > MAX_CONFIG_VALUES:
            raise InputError(f"{path} holds more than {MAX_CONFIG_VALUES:,} values once its aliases are expanded.")
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return given
