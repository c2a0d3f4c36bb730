"""Working out which columns and classes a model from elsewhere has, from itself and from a file of its data."""

import re
from typing import Any

import pandas as pd

from whybox.config import Config
from whybox.core.errors import InputError, listed, suggest
from whybox.core.findings import Finding
from whybox.data.cleaning import PANDAS_NA, normalize_name, parse_numbers, tidy_text, token
from whybox.data.dataset import Column, Schema
from whybox.data.ingest import ingest, read_cells
from whybox.data.labels import labels_of, sort_levels
from whybox.data.request import Request
from whybox.data.settings import FrameSource
from whybox.explain.engines.input_columns import trained_names
from whybox.explain.engines.levels import trained_levels
from whybox.explain.engines.predictor import Predictor
from whybox.models.foreign import Input, class_places
from whybox.tracking.flavours import Foreign

NOT_AN_INPUT = "not an input of the model"


def describe(foreign: Foreign, config: Config) -> tuple[Schema, dict[str, Input], list[Finding]]:
    """A schema whose features are exactly the model's inputs, with no value cleaned away that the model has learnt."""
    predictor = None if foreign.is_pyfunc else Predictor(foreign.model)
    if predictor and not config.task:
        config = config.model_copy(update={"task": predictor.task})
    inferred = _as_read(ingest(config).schema, config)
    cells = read_cells(config, Request(config.read, expected=(inferred.target,), keep_spaces=True))[0].tables[0]
    names, findings = _input_names(foreign, predictor, inferred, config)
    by_place = trained_levels(predictor, cells[list(names)]) if predictor else {}
    stored = {name: by_place[place] for place, name in enumerate(names) if place in by_place}
    takes_categories = foreign.flavour in ("lightgbm", "xgboost") or bool(
        predictor and predictor.library in ("lightgbm", "xgboost") and not predictor.steps
    )
    keeps_words = not isinstance(config.data, str) or bool(re.search(r"\.(parquet|pq|feather|arrow)$", config.data))
    frame = config.data.frame if isinstance(config.data, FrameSource) else None
    categorical = set(frame.select_dtypes("category")) if isinstance(frame, pd.DataFrame) else set()

    columns = {
        name: column if name == inferred.target else Column(kind=column.kind, left_out=column.left_out or NOT_AN_INPUT)
        for name, column in inferred.columns.items()
    }
    inputs = {}
    for name, called in names.items():
        if predictor and name in stored:
            columns[name], spellings = _column_of_levels(cells[name], stored[name])
            held = pd.Index(stored[name]).dtype
            level_dtype = held.name if held.kind in "iu" else None
            inputs[name] = Input(called, "object" if predictor.steps else "category", spellings, level_dtype)
            continue
        declared = foreign.signature.get(called) or ("category" if name in categorical else None)
        columns[name], spellings = _column(cells[name], inferred.columns[name], declared, keeps_words)
        if spellings:
            dtype = (
                "category" if takes_categories and declared != "bool" and _all_text(spellings) else declared or "object"
            )
        else:
            dtype = (
                "datetime64[ns]"
                if columns[name].kind == "datetime"
                else "whole"
                if foreign.flavour == "catboost"
                else "float64"
            )
            dtype = (declared or dtype) if foreign.is_pyfunc else dtype
        inputs[name] = Input(called, dtype, spellings)

    order, class_findings = _class_order(predictor, inferred, config)
    schema = inferred.model_copy(
        update={
            "features": tuple(names),
            "columns": columns,
            "classes": tuple(inferred.classes[at] for at in order),
            "class_names": tuple(inferred.class_names[at] for at in order),
        }
    )
    return schema, inputs, findings + class_findings


def _all_text(spellings: dict[str, Any]) -> bool:
    return all(isinstance(value, str) for value in spellings.values())


def _as_read(schema: Schema, config: Config) -> Schema:
    """Without the derived columns: whoever calls a model from elsewhere has only those of the file to give it."""
    columns = {name: column for name, column in schema.columns.items() if name not in config.derive}
    features = tuple(name for name in schema.features if name in columns)
    return schema.model_copy(update={"features": features, "columns": columns, "derived": {}, "sources": {}})


def _input_names(
    foreign: Foreign, predictor: Predictor | None, schema: Schema, config: Config
) -> tuple[dict[str, str], list[Finding]]:
    """The file's name for each input, and the model's."""
    available = [name for name in schema.columns if name != schema.target]
    called = (predictor and trained_names([*predictor.steps, predictor.estimator][0])) or list(foreign.signature)
    if called:
        # LightGBM writes the spaces in names as underscores.
        spelt = {normalize_name(name).replace(" ", "_"): name for name in available} | {
            name: name for name in available
        }
        names = {}
        for name in called:
            found = spelt.get(name) or spelt.get(normalize_name(name).replace(" ", "_"))
            if found is None:
                raise InputError(f"The model needs a column {name!r}, which the data lacks. {suggest(name, available)}")
            names[found] = name
        return names, []
    unused = {normalize_name(name) for name in (*config.drop, config.id, config.weights) if name}
    used = [name for name in available if normalize_name(name) not in unused]
    width = getattr(foreign.model, "n_features_in_", None)
    if width and width != len(used):
        raise InputError(
            f"The model takes {width} unnamed columns, but the data has {len(used)} to give: {listed(used)}. "
            "Put them in the model's order, and name the others with --drop."
        )
    message = f"The model does not name its inputs, so it is given the file's columns in their order: {listed(used)}."
    return {name: name for name in used}, [Finding("inputs_assumed", "warning", message)]


def _column(
    cells: pd.Series, inferred: Column, declared: str | None, keeps_words: bool
) -> tuple[Column, dict[str, Any]]:
    """The column as pandas would have handed it to the model's author, and the value behind each of its levels."""
    if cells.dtype.kind == "M" or declared == "datetime64[ns]":
        return Column(kind="datetime", date_format=inferred.date_format), {}
    values = cells.dropna().unique().tolist()
    words = [value for value in values if token(value) in PANDAS_NA]
    values = [value for value in values if value not in words]
    truths = {token(value) for value in values} <= {"True", "False"}
    if declared != "object" and not truths:
        if inferred.kind == "numeric":
            return inferred.model_copy(update={"left_out": None}), {}
        if not pd.isna(parse_numbers(pd.Series(values, dtype="str").str.strip(), {})).any():
            return Column(kind="numeric"), {}
    # pandas blanks a word such as None in a text file, but not in a typed one.
    missing_level = words[0] if keeps_words and words and not cells.isna().any() else None
    spellings = _by_label(values, cells.name)
    if truths and declared != "object":
        spellings = {label: label == "True" for label in spellings}
    spellings |= {missing_level: missing_level} if missing_level else {}
    return Column(kind="categorical", levels=tuple(sorted(spellings)), missing_level=missing_level), spellings


def _column_of_levels(cells: pd.Series, levels: list[Any]) -> tuple[Column, dict[str, Any]]:
    """A column with the model's own levels, also those that this file lacks."""
    spellings = _by_label(levels, cells.name)
    # A level such as None can be told from a missing value only where the file has no other.
    blanks = {token(value) for value in cells.astype(object).fillna("").unique()} & PANDAS_NA
    missing_level = blanks.pop() if len(blanks) == 1 and blanks <= set(spellings) - {""} else None
    labels = sort_levels(label for label in spellings if label not in PANDAS_NA or label == missing_level)
    return Column(kind="categorical", levels=tuple(labels), missing_level=missing_level), spellings


def _by_label(values: list[Any], name: object) -> dict[str, Any]:
    """Each value under the label that cleaning gives it."""
    labels = labels_of(map(str, values))
    by_text: dict[str, Any] = {}
    for value in values:
        if (other := by_text.setdefault(tidy_text(value), value)) != value:
            raise InputError(
                f"{name!r} has the levels {other!r} and {value!r}, which the model tells apart, but which whybox reads "
                "as one. Explain the model in Python, with whybox.Explainer."
            )
    return {labels[str(value)]: value for value in values}


def _class_order(predictor: Predictor | None, schema: Schema, config: Config) -> tuple[list[int], list[Finding]]:
    """The schema's classes in the order of the model's outputs."""
    if predictor and predictor.task != schema.task:
        raise InputError(f"The model's task is {predictor.task}, but {schema.target!r} gives a {schema.task} one.")
    ours = schema.class_names
    places = class_places(predictor.classes, ours) if predictor else []
    if sorted(places) == list(range(len(ours))):
        return places, []
    theirs = [token(label) for label in predictor.classes] if predictor else None
    if theirs is not None and theirs not in ([str(at) for at in range(len(ours))], ["False", "True"][: len(ours)]):
        raise InputError(f"The model's classes are {listed(theirs)}, but {schema.target!r} holds {listed(ours)}.")
    if config.positive_class is not None:
        return list(range(len(ours))), []
    order = sorted(range(len(ours)), key=lambda at: schema.classes[at])
    message = (
        "Where the model numbers its classes, they are taken in sorted order: "
        f"{listed(schema.class_names[at] for at in order)}. For two classes, `positive_class` names the second."
    )
    return order, [Finding("classes_assumed", "note", message, (schema.target,))]
