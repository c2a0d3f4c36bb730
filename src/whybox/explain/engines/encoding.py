"""Looking through a Pipeline: which of the user's columns each encoded column comes from.

What scikit-learn's own steps do is traced, which holds for all rows. A fitted transformer can declare it too, in an
attribute `encoded_from_` that holds the name of the input column for each of its outputs. Any other step is probed.
"""

import copy
import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from whybox.explain.engines.crossings import MAX_SOURCES
from whybox.explain.engines.input_columns import dense
from whybox.explain.engines.predictor import Predictor
from whybox.explain.engines.probing import Probe
from whybox.models.wrappers import without_decision
from whybox.trees.libraries import Unsupported

# scikit-learn's transformers whose outputs depend only on the inputs that they are named after.
_NAMED_AFTER_INPUTS = {
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PowerTransformer", "QuantileTransformer"),
    *("Binarizer", "KBinsDiscretizer", "SplineTransformer", "PolynomialFeatures", "SimpleImputer", "MissingIndicator"),
    *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"),
}


class Encoding:
    """The map from the user's columns to the final estimator's. Raises Unsupported where a column mixes many.

    `owners` gives each encoded column's place in `groups`, which lists the features that it is made of. The single
    features stand first, so the owner of a column of one feature is that feature's position.
    """

    def __init__(self, predictor: Predictor, rows: pd.DataFrame) -> None:
        self._predictor = predictor
        self.estimator = without_decision(predictor.estimator)
        # Calibration stands between that estimator and the model's probabilities.
        self.is_calibrated = self.estimator is not predictor.estimator and bool(predictor.estimator.curves)
        features = predictor.columns.features
        self.groups: list[tuple[int, ...]] = [(position,) for position in range(len(features))]
        self.probe: Probe | None = None
        if len(features) == 1:
            self.owners = np.zeros(np.shape(predictor.transform(rows[:2]))[-1], dtype=np.int64)
            return
        self.owners = np.arange(len(features))
        for count, step in enumerate(predictor.steps, 1):
            try:
                self.owners = _through([step], self.owners, features if count == 1 else None)
            except Unsupported:
                self._probe(count, rows)

    def _probe(self, steps: int, rows: pd.DataFrame) -> None:
        """The first steps as a whole, since only the user's own columns can be mixed into rows that make sense."""
        name = type(self._predictor.steps[steps - 1]).__name__
        self.probe = Probe(partial(self._predictor.after, steps), rows, name)
        sources = [tuple(np.flatnonzero(own).tolist()) for own in self.probe.depends]
        if (most := max(map(len, sources), default=0)) > MAX_SOURCES:
            raise Unsupported(f"{name} mixes {most} columns into one, and the limit is {MAX_SOURCES}")
        self.groups = list(dict.fromkeys([*self.groups, *sources]))
        places = {group: place for place, group in enumerate(self.groups)}
        self.owners = np.array([places[group] for group in sources], dtype=np.int64)

    @property
    def by_column(self) -> bool:
        """Whether every encoded column is known to come from just one feature."""
        return bool((self.owners < len(self._predictor.columns.features)).all())

    def mixing(self, owners: np.ndarray) -> list[tuple[int, ...]]:
        """Those of these owners' groups that hold several features."""
        return [self.groups[owner] for owner in np.unique(owners) if len(self.groups[owner]) > 1]

    def counterexamples(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.iloc[:0] if self.probe is None else self.probe.counterexamples(X)

    def made_of(self, positions: Sequence[int]) -> np.ndarray:
        """Per group, whether it holds one of these features."""
        features = len(self._predictor.columns.features)
        chosen = np.zeros(len(self.groups), dtype=bool)
        chosen[list(positions)] = True
        chosen[features:] = [not set(group).isdisjoint(positions) for group in self.groups[features:]]
        return chosen

    def is_mixed_in(self, owners: np.ndarray, positions: Sequence[int]) -> bool:
        """Whether one of these features enters a column together with others, so cannot be encoded by itself."""
        return self.probe is not None and any(
            feature in positions for group in self.mixing(owners) for feature in group
        )

    def is_unprobed(self, X: pd.DataFrame, columns: Sequence[str], replacements: pd.DataFrame | None) -> bool:
        """Whether the replacements have values that the checked rows lack, and that may so reach any column."""
        if self.probe is None or replacements is None:
            return False
        return not all(replacements[name].isin(X[name].unique()).all() for name in columns)

    def encode(self, X: pd.DataFrame) -> np.ndarray:
        """(rows, encoded columns), dense float64. A column that reaches the estimator as labels gives their codes."""
        return dense(self._predictor.transform(X))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The encoded columns' names; where the last transformer gives none, the feature's with a counter."""
        features = self._predictor.columns.features
        if names := output_names(self._predictor.steps, features, len(self.owners)):
            return names
        counts = np.bincount(self.owners, minlength=len(features))
        within = pd.Series(self.owners).groupby(self.owners).cumcount()
        return tuple(
            features[owner] if counts[owner] == 1 else f"{features[owner]}[{number}]"
            for owner, number in zip(self.owners, within, strict=True)
        )


def output_names(steps: Sequence[Any], features: Sequence[str], width: int) -> tuple[str, ...] | None:
    """What the steps call the columns that they give, if they have a name for each."""
    if not steps or not all(hasattr(step, "get_feature_names_out") for step in steps):
        return None
    names: Any = None if hasattr(steps[0], "feature_names_in_") else np.array(features, dtype=object)
    try:
        for step in steps:
            names = step.get_feature_names_out(names)
    except AttributeError:  # how scikit-learn says that a nested transformer has no names
        return None
    return tuple(map(str, names)) if len(names) == width else None


def _through(steps: Sequence[Any], owners: np.ndarray, names: Sequence[str] | None = None) -> np.ndarray:
    for step in steps:
        try:
            owners, names = _trace(step, owners, names), None
        except AttributeError as error:  # as in a step that another version of its library has saved
            raise Unsupported(f"the columns of {type(step).__name__} cannot be traced ({error})") from error
    return owners


def _trace(step: Any, owners: np.ndarray, names: Sequence[str] | None) -> np.ndarray:
    """The owner of each output of a fitted transformer, given the owner of each input."""
    kind = type(step).__name__
    if step is None or isinstance(step, str):
        return owners[:0] if step == "drop" else owners
    if (declared := _declared_inputs(step)) is not None:
        inputs = pd.Index(getattr(step, "feature_names_in_", [] if names is None else names))
        positions = inputs.get_indexer(declared)
        if (positions < 0).any():
            raise Unsupported(f"`encoded_from_` of {kind} names columns that are not among its inputs")
        return owners[positions]
    if isinstance(step, Pipeline):
        return _through([inner for _, inner in step.steps], owners, names)
    if isinstance(step, FeatureUnion):
        return np.concatenate([_trace(inner, owners, names) for _, inner in step.transformer_list])
    if isinstance(step, ColumnTransformer):
        return _trace_columns(step, owners)
    if isinstance(step, FunctionTransformer) and (step.func is None or _is_elementwise(step.func)):
        return owners
    if hasattr(step, "get_support"):
        return owners[step.get_support()]
    if kind in _NAMED_AFTER_INPUTS and type(step).__module__.startswith("sklearn."):
        return _trace_names(step, owners)
    raise Unsupported(f"{kind} may mix several columns")


def _declared_inputs(step: Any) -> list[str] | None:
    if hasattr(step, "output_to_input_"):  # skrub's way of saying it
        return [step.output_to_input_.get(name) for name in step.all_outputs_]
    return list(step.encoded_from_) if hasattr(step, "encoded_from_") else None


def _is_elementwise(function: Any) -> bool:
    return isinstance(function, np.ufunc) and function.signature is None


def _trace_columns(step: ColumnTransformer, owners: np.ndarray) -> np.ndarray:
    parts = [owners[:0]]
    for name, inner, _ in step.transformers_:
        outputs = step.output_indices_[name]
        if width := outputs.stop - outputs.start:
            inputs = owners[step._transformer_to_input_indices[name]]
            # Whatever is made of one column alone belongs to that column.
            parts.append(np.full(width, inputs[0]) if len(set(inputs)) == 1 else _trace(inner, inputs, None))
    return np.concatenate(parts)


def _trace_names(step: Any, owners: np.ndarray) -> np.ndarray:
    """Name each input after its owner, in marks that no level contains, and read the outputs' names."""
    nameless = copy.copy(step)
    vars(nameless).pop("feature_names_in_", None)
    if getattr(nameless, "indicator_", None) is not None:
        nameless.indicator_ = copy.copy(nameless.indicator_)
        vars(nameless.indicator_).pop("feature_names_in_", None)
    traced = []
    for name in nameless.get_feature_names_out([f"\x02{owner}\x03{place}" for place, owner in enumerate(owners)]):
        found = set(re.findall("\x02(\\d+)\x03", name))
        if len(found) > 1 or (not found and name != "1"):
            raise Unsupported(f"{type(step).__name__} mixes several columns")
        traced.append(int(found.pop()) if found else owners[0])  # a constant column may belong to any feature
    return np.array(traced, dtype=np.int64)
