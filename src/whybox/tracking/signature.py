"""The MLflow signature of a registered model."""

from collections.abc import Iterable

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec
from mlflow.types import Schema as MlflowSchema
from mlflow.types.schema import AnyType

from whybox.data.cleaning import find_columns, normalize_name
from whybox.data.dataset import Schema

_TYPES = {"b": "boolean", "i": "long", "f": "double"}


def signature_of(schema: Schema, headers: Iterable[str]) -> ModelSignature:
    """The features come first, in their order. `headers` are the training data's column names as written."""
    others = _other_spellings(schema, headers)
    respelt = set(others.values())
    # Any narrower type refuses whole numbers either with missing values or without. The model checks values itself.
    inputs = [ColSpec(AnyType(), name, required=name not in respelt) for name in schema.features]
    inputs += [ColSpec(AnyType(), name, required=False) for name in others]
    output = _TYPES.get(pd.Series(schema.classes).dtype.kind, "string") if schema.classes else "double"
    return ModelSignature(
        inputs=MlflowSchema(inputs),
        outputs=MlflowSchema([ColSpec(output)]),
        params=ParamSchema([ParamSpec("output", "string", "prediction")]),
    )


def _other_spellings(schema: Schema, headers: Iterable[str]) -> dict[str, str]:
    """Each with its feature. MLflow hands the model only the columns that its signature names, letter for letter."""
    by_fold: dict[str, list[str]] = {}
    for name in schema.columns:
        by_fold.setdefault(normalize_name(name), []).append(name)
    features, spellings = set(schema.features), {}
    for written in [*headers, *schema.features]:
        alike = by_fold.get(normalize_name(written), [])
        # Where only the letter case tells columns apart, no other case can stand for any of them.
        cases = (str, str.lower, str.upper, str.title, str.capitalize) if len(alike) == 1 else (str,)
        name = next(iter(find_columns([written], alike)), None)
        if name in features:
            spellings |= {case(written): name for case in cases}
    return {spelling: name for spelling, name in spellings.items() if spelling not in schema.columns}
