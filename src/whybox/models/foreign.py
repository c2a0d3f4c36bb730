"""Making a model that was trained elsewhere take whybox's cleaned columns and give class probabilities."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from whybox.data.cleaning import token
from whybox.data.dataset import Schema
from whybox.errors import InputError, listed


@dataclass(frozen=True)
class Input:
    """How the model wants one feature."""

    name: str  # as the model calls it
    dtype: str  # a NumPy dtype; "object" or "category" for text; "whole" for int64 wherever nothing is lost by it
    spellings: dict[str, Any]  # for each level, the value that pandas reads from the file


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
        return column.astype(pd.CategoricalDtype(sorted(wanted.spellings.values())))
    if wanted.dtype == "whole":
        return column.astype("int64") if (column % 1 == 0).all() else column
    if wanted.dtype.startswith(("int", "bool")):
        if column.isna().any():
            return column.astype(float)
        return (column.astype(float).round() if wanted.dtype != "bool" else column).astype(wanted.dtype)
    return column.astype(wanted.dtype)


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
    """Reads what a pyfunc gives: a probability per class, that of the second class alone, or labels."""

    def __init__(self, pyfunc: Any, schema: Schema) -> None:
        super().__init__(pyfunc)
        self.classes_ = np.arange(len(schema.classes))
        self.positions = {token(name): at for at, name in enumerate(schema.class_names)}

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        answer = pd.DataFrame(self.pyfunc.predict(X))
        named = [token(name) for name in answer.columns]
        if set(named) == set(self.positions):
            return answer.iloc[:, [named.index(name) for name in self.positions]].to_numpy(float)
        if answer.shape[1] == len(self.classes_):
            return answer.to_numpy(float)
        single = answer.iloc[:, 0]
        if answer.shape[1] == 1 and len(self.classes_) == 2 and single.dtype.kind == "f" and single.between(0, 1).all():
            return np.column_stack([1 - single, single])
        codes, labels = pd.factorize(single)
        for known in (self.positions, {str(at): at for at in self.positions.values()}):
            if answer.shape[1] == 1 and all(token(label) in known for label in labels):
                return np.eye(len(self.classes_))[np.array([known[token(label)] for label in labels])[codes]]
        raise InputError(
            f"The model gives {answer.shape[1]} column(s) with values such as {listed(labels, 3)}, which are neither "
            f"probabilities nor the classes {listed(self.positions)}. For a model of amounts, pass --task regression."
        )


def adapted(model: Any, inputs: dict[str, Input], schema: Schema, is_pyfunc: bool) -> Pipeline:
    """The model as a function of the schema's features. Its classes are in the schema's order."""
    if is_pyfunc:
        model = PyfuncClassifier(model, schema) if schema.classes else PyfuncRegressor(model)
    return Pipeline([("as_trained", AsTrained(inputs)), ("model", model)])
