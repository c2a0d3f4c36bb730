"""The columns that a model takes: how any input becomes one table, and how that table is handed to the model."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import FeatureUnion, Pipeline

from whybox.core.errors import InputError, listed
from whybox.core.frames import FrameKind, as_pandas
from whybox.trees import threads
from whybox.trees.ensemble import numbers, with_codes
from whybox.trees.libraries import library_of

MAX_CHECKED_ROWS = 256
COPIED_ROWS = 4000  # at a time


@dataclass(frozen=True)
class Columns:
    features: tuple[str, ...]
    labels: tuple[Hashable, ...]  # the same, as the model expects them: a frame's labels need not be text
    form: Literal["frame", "array", "sparse", "text"]  # what the model is called with
    named: bool  # False where the names were made up, so that later input can only be matched by position
    frame_kind: FrameKind | None = None  # where the model takes frames of another library than pandas

    @classmethod
    def learn(cls, first_step: Any, given: Any) -> Columns:
        """From what the model's first step remembers of its training data, and else from the given rows."""
        X = as_pandas(given)
        if _takes_text(first_step):
            name = str(_text_frame(X).columns[0])
            return cls((name,), (name,), "text", named=isinstance(X, pd.DataFrame))
        is_frame = isinstance(X, pd.DataFrame)
        labels = _trained_labels(first_step, list(X.columns) if is_frame else [])
        if labels is not None:
            return cls(tuple(map(str, labels)), tuple(labels), "frame", True, FrameKind.of(given))
        columns = (X if is_frame else _as_frame(X)).columns
        width = getattr(first_step, "n_features_in_", None)
        if width and width != len(columns):
            raise InputError(f"The model takes {width} columns, but the table has {len(columns)}.")
        if not is_frame:
            made_up = tuple(f"x{position}" for position in range(len(columns)))
            return cls(made_up, made_up, "sparse" if sparse.issparse(X) else "array", named=False)
        # scikit-learn warns when a model that was fitted without names is given some. Only plain text is a name to it.
        if width and all(type(label) is str for label in columns):
            return cls(tuple(columns), tuple(columns), "array", named=True)
        return cls(tuple(map(str, columns)), tuple(columns), "frame", True, FrameKind.of(given))

    @cached_property
    def _labels(self) -> pd.Index | None:
        """None where the labels are the features' names themselves."""
        plain = all(type(label) is str for label in self.labels)
        as_given = object if any(isinstance(label, str) for label in self.labels) else None
        return None if plain else pd.Index(self.labels, dtype=as_given)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.features)

    def table(self, X: Any) -> pd.DataFrame:
        X = _text_frame(as_pandas(X), self.features[0]) if self.form == "text" else as_pandas(X)
        by_name = isinstance(X, pd.DataFrame | pd.Series) and self.named
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.shape[1] == len(self.features):
            return _copied(X, self._index)  # for one row, naming its columns anew costs more than SHAP
        table = _as_frame(X)
        if len(table) == 0:
            raise InputError("The table has no rows. Give at least one.")
        if not by_name:
            if table.shape[1] != len(self.features):
                raise InputError(f"The model takes {len(self.features)} columns, but the table has {table.shape[1]}.")
            return table.set_axis(list(self.features), axis=1).reset_index(drop=True)
        names = [str(label) for label in table.columns.tolist()]
        if names != table.columns.tolist():
            table = table.set_axis(names, axis=1)
        if tuple(names) != self.features:
            present = set(names)
            if absent := [name for name in self.features if name not in present]:
                raise InputError(f"The model needs the columns {listed(absent)}. The table has {listed(names)}.")
            table = table[list(self.features)]
        if not table.columns.is_unique:
            repeated = table.columns[table.columns.duplicated()].unique()
            raise InputError(f"The table has more than one column named {listed(repeated)}. Rename them.")
        return table.reset_index(drop=True)

    def view(self, table: pd.DataFrame) -> Any:
        """The table in the model's form, sharing its memory. Never give this to the model."""
        if self.form == "frame":
            return table if self._labels is None else table.set_axis(self._labels, axis=1)
        if self.form == "text":
            return table.iloc[:, 0]
        return sparse.csr_matrix(table.to_numpy()) if self.form == "sparse" else table.to_numpy()

    def for_model(self, table: pd.DataFrame) -> Any:
        """A copy to hand over. Copy-on-write is no guard: scikit-learn's `copy=False` writes to the arrays beneath."""
        X = self.view(table)
        X = X.copy(order="K") if isinstance(X, np.ndarray) else X.copy()
        return X if self.frame_kind is None else self.frame_kind.restored(X)


def _takes_text(step: Any) -> bool:
    """Whether the step takes one column of documents, and no table."""
    if isinstance(step, Pipeline | FeatureUnion):
        return _takes_text((step.steps if isinstance(step, Pipeline) else step.transformer_list)[0][1])
    return isinstance(step, CountVectorizer | HashingVectorizer)


def _text_frame(X: Any, name: str | None = None) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        documents = X if isinstance(X, pd.Series) else pd.Series(np.ravel(np.asarray(X, dtype=object)))
        return documents.to_frame(name or ("text" if documents.name is None else documents.name))
    if X.shape[1] == 1:
        return X if name is None else X.set_axis([name], axis=1)
    if name not in X.columns:
        raise InputError(
            f"The model takes one column of text, but the table has {listed(X.columns)}. Give just that one."
        )
    return X


def _copied(X: np.ndarray, names: pd.Index) -> pd.DataFrame:
    """Results keep the table, so it may not share the caller's array. A large one is copied on all threads."""
    if type(X) is not np.ndarray or len(X) <= COPIED_ROWS:
        return pd.DataFrame(X, columns=names)
    copy = np.empty_like(X, order="F")
    threads.mapped(lambda rows: np.copyto(copy[rows], X[rows]), threads.blocks(len(X), COPIED_ROWS, COPIED_ROWS))
    return pd.DataFrame(copy, columns=names, copy=False)


def _as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame().T.infer_objects()
    array = X.toarray() if sparse.issparse(X) else np.asarray(X)
    if array.ndim != 2:
        raise InputError(f"Expected a table of rows and columns, but got shape {array.shape}. For one row use X[[i]].")
    return pd.DataFrame(array)


def trained_names(step: Any) -> list[str] | None:
    """The names of the columns that the step was fitted on, as it spells them."""
    labels = _trained_labels(step, [])
    return None if labels is None else [str(label) for label in labels]


def _trained_labels(step: Any, given: Sequence[Hashable]) -> list[Hashable] | None:
    """The columns that the step was fitted on. Libraries store them as text, so the `given` labels are preferred."""
    library = library_of(step)
    names: Sequence[Hashable] | None
    if library == "lightgbm":
        names, placeholder = getattr(step, "booster_", step).feature_name(), "Column_{}"
    elif library == "catboost":
        names, placeholder = step.feature_names_, "{}"
    else:
        names, placeholder = getattr(step, "feature_names_in_", None), "{}"
        if names is None and library == "xgboost":
            names = getattr(step, "feature_names", None)
    if names is None:
        return None
    # A wrapper takes its names from the model inside, which may be LightGBM's.
    spelt = {_spelling(label, speller): label for speller in ("lightgbm", library) for label in given}
    numbered = all(name == placeholder.format(position) for position, name in enumerate(names))
    if numbered and not all(name in spelt for name in names):
        return None
    return [spelt.get(str(name), str(name) if isinstance(name, str) else name) for name in names]


def _spelling(label: Hashable, library: str | None) -> str:
    if library == "xgboost" and isinstance(label, tuple):
        return " ".join(map(str, label))
    return re.sub(r"\s", "_", str(label)) if library == "lightgbm" else str(label)


def dense(X: Any) -> np.ndarray:
    """Any table as float64. A column of labels gives their codes."""
    try:
        return numbers(X, np.float64)
    except TypeError, ValueError:  # some columns hold labels, which the estimator encodes itself
        X = pd.DataFrame(X).infer_objects()
    labelled = [place for place, dtype in enumerate(X.dtypes) if not pd.api.types.is_numeric_dtype(dtype)]
    return numbers(
        with_codes(X, {place: X.iloc[:, place].astype("category").cat.categories for place in labelled}), np.float64
    )


def stacked(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """One table under the other. Categorical columns stay so, matched by label, where their levels differ."""
    both = pd.concat([first, second], ignore_index=True)
    for name, dtype in first.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and both[name].dtype != dtype:
            new = pd.Index(second[name].dropna().unique().tolist()).difference(dtype.categories)
            levels = dtype.categories.append(new) if len(new) else dtype.categories
            both[name] = pd.Categorical(both[name], levels, ordered=dtype.ordered)
    return both


def mixed(table: pd.DataFrame, sources: np.ndarray) -> pd.DataFrame:
    """New rows whose cell (r, c) is that of the table's row `sources[r, c]`. Every dtype is kept."""
    return pd.DataFrame(
        {
            name: pd.Series(column.array.take(sources[:, position]), dtype=column.dtype, copy=False)
            for position, (name, column) in enumerate(table.items())
        },
        copy=False,
    )


def with_replaced(
    table: pd.DataFrame, rows: np.ndarray, columns: Sequence[str], replacements: pd.DataFrame, indices: np.ndarray
) -> pd.DataFrame:
    """These rows of the table, of which the n-th takes `columns` from replacement `indices[n]`."""
    changed = table.take(rows).reset_index(drop=True)
    for name in columns:
        changed[name] = replacements[name].take(indices).reset_index(drop=True)
    return changed


def rows_to_check(
    table: pd.DataFrame,
) -> pd.DataFrame:
    """Rows on which to check an engine: each column's first missing value and rarest levels, then evenly spaced."""
    if len(table) <= MAX_CHECKED_ROWS:
        return table
    wanted = table.isna().to_numpy().argmax(axis=0).tolist()
    for name, dtype in table.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            codes = pd.factorize(table[name], use_na_sentinel=False)[0]
            wanted += [int((codes == code).argmax()) for code in np.bincount(codes).argsort(kind="stable")[:3]]
    spaced = np.linspace(0, len(table) - 1, MAX_CHECKED_ROWS, dtype=int).tolist()
    return table.take(list(dict.fromkeys(wanted + spaced))[:MAX_CHECKED_ROWS]).reset_index(drop=True)


def completed(replacements: pd.DataFrame, columns: Sequence[str], example: pd.DataFrame) -> pd.DataFrame:
    """Whole rows that a pipeline can encode: the replacements' `columns`, and the example's first row elsewhere."""
    whole = example.take(np.zeros(len(replacements), dtype=np.intp)).reset_index(drop=True)
    for name in columns:
        whole[name] = replacements[name].reset_index(drop=True)
    return whole
