"""Making a model that was trained elsewhere take whybox's cleaned columns and give probabilities and decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from whybox.core.decisions import likeliest_class
from whybox.core.errors import InputError, listed
from whybox.core.metrics import all_classes
from whybox.core.stored import stored
from whybox.data.cleaning import find_levels, token
from whybox.data.dataset import Schema


@stored("model_input")
@dataclass(frozen=True)
class Input:
    """How the model wants one feature."""

    name: str  # as the model calls it
    dtype: str  # a NumPy dtype; "object" or "category" for text; "whole" for int64 wherever nothing is lost by it
    spellings: dict[
        str, Any
    ]  # for each level, the value that the model stores, or else that pandas reads from the file
    level_dtype: str | None = None  # of a category's whole numbers, which XGBoost wants exactly as in training


class AsTrained(TransformerMixin, BaseEstimator):
    """Undoes the cleaning, column by column."""

    def __init__(self, inputs: dict[str, Input]) -> None:
        self.inputs = inputs
        self.feature_names_in_ = np.array(list(inputs), object)
        self.n_features_in_ = len(inputs)
        self.encoded_from_ = list(inputs)

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        return self

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return np.array([wanted.name for wanted in self.inputs.values()], object)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({wanted.name: _restore(X[name], wanted) for name, wanted in self.inputs.items()})


def _restore(column: pd.Series, wanted: Input) -> pd.Series:
    if wanted.spellings:
        levels = column.astype("category").array
        values = np.array([*(wanted.spellings.get(level, level) for level in levels.categories), np.nan], object)
        column = pd.Series(values[levels.codes], column.index, object)
    if wanted.dtype == "category":
        known = sorted(wanted.spellings.values())
        return column.where(column.isin(known)).astype(pd.CategoricalDtype(pd.Index(known, dtype=wanted.level_dtype)))
    if wanted.dtype == "whole":
        return column.astype("int64") if (column % 1 == 0).all() else column
    if wanted.dtype.startswith(("int", "bool")):
        if column.isna().any():
            return column.astype(float)
        return (column.astype(float).round() if wanted.dtype != "bool" else column).astype(wanted.dtype)
    return column.astype(wanted.dtype)


def class_places(labels: Sequence[object], names: Sequence[str]) -> list[int]:
    """Where each label stands among the names, or -1. A model's 1 need not mean "yes", so it does not match."""
    places = zip(labels, find_levels(labels, names), strict=True)
    return [place if place >= 0 and token(label) == token(names[place]) else -1 for label, place in places]


class PyfuncRegressor:
    def __init__(self, pyfunc: Any) -> None:
        self.pyfunc = pyfunc

    def fit(self, X: pd.DataFrame, y: object) -> Self:
        raise InputError("A pyfunc model cannot be refitted.")

    def __sklearn_tags__(self) -> Any:
        return BaseEstimator().__sklearn_tags__()

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.pyfunc.predict(X)).reshape(len(X), -1)


class PyfuncClassifier(PyfuncRegressor):
    """Reads what a pyfunc gives: a probability per class or that of the second class alone, labels, or both."""

    def __init__(self, pyfunc: Any, schema: Schema) -> None:
        super().__init__(pyfunc)
        self.classes_ = np.arange(len(schema.classes))
        self.class_names = schema.class_names

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        probabilities, decisions = self._answer(X)
        return likeliest_class(probabilities.to_numpy(float)) if decisions is None else decisions

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        probabilities = self._answer(X)[0]
        if probabilities.empty:
            raise NotImplementedError("The model gives classes, and no probabilities.")
        return all_classes(probabilities.to_numpy(float))

    def _answer(self, X: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray | None]:
        """The columns of probabilities in the order of the classes, and the decisions if a column holds them."""
        answer, count = pd.DataFrame(self.pyfunc.predict(X)), len(self.class_names)
        floats = np.array([dtype.kind == "f" for dtype in answer.dtypes])
        if floats.tolist() == [True]:  # labels may be floats too
            floats[0] = count == 2 and answer.iloc[:, 0].between(0, 1).all()
        elif answer.shape[1] == count and all(dtype.kind in "biu" for dtype in answer.dtypes):  # an indicator per class
            floats[:] = True
        probabilities, others = answer.loc[:, floats], answer.loc[:, ~floats]
        decisions = self._positions(others.iloc[:, 0]) if others.shape[1] == 1 else None
        if (others.shape[1] and decisions is None) or probabilities.shape[1] not in (0, count, count == 2):
            raise InputError(
                f"The model gives {answer.shape[1]} column(s) with values such as {listed(answer.iloc[0], 3)}, which "
                f"are neither probabilities nor the classes {listed(self.class_names)}. For a model of amounts, pass "
                "--task regression."
            )
        named = class_places(list(probabilities), self.class_names)
        if sorted(named) == list(range(count)):
            probabilities = probabilities.iloc[:, np.argsort(named)]
        return probabilities, decisions

    def _positions(self, column: pd.Series) -> np.ndarray | None:
        codes, labels = pd.factorize(column, use_na_sentinel=False)
        for known in (self.class_names, [str(at) for at in self.classes_], ["False", "True"]):
            if min(places := class_places(list(labels), known)) >= 0:
                return np.array(places)[codes]
        return None


def adapted(model: Any, inputs: dict[str, Input], schema: Schema, is_pyfunc: bool) -> Pipeline:
    """The model as a function of the schema's features. Its classes are in the schema's order."""
    if is_pyfunc:
        model = PyfuncClassifier(model, schema) if schema.classes else PyfuncRegressor(model)
    return Pipeline([("as_trained", AsTrained(inputs)), ("model", model)])
