"""A Pipeline cut in two after a named step."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from whybox.core.errors import InputError, suggest
from whybox.explain.engines.encoding import output_names
from whybox.explain.engines.predictor import Predictor, chain, layers_of


class Halves(NamedTuple):
    whole: Predictor
    steps: int  # that make up the first half

    def transform(self, table: pd.DataFrame) -> Any:
        return self.whole.transformed(table, self.steps)

    def names(self, transformed: Any) -> tuple[str, ...] | None:
        """Of the columns between the halves."""
        return output_names(self.whole.steps[: self.steps], self.whole.columns.features, np.shape(transformed)[1])

    @property
    def rest(self) -> Any:
        return chain(self.whole.steps[self.steps :], self.whole.estimator)


def split_after(predictor: Predictor, step: str) -> Halves:
    pipelines = [layer for layer in layers_of(predictor.model) if isinstance(layer, Pipeline)]
    names = [name for layer in pipelines for name, own in layer.steps[:-1] if hasattr(own, "transform")]
    if not names:
        raise InputError(f"A {type(predictor.model).__name__} is no Pipeline with steps before its model.")
    if step not in names:
        raise InputError(f"The Pipeline has no step {step!r} before its model. {suggest(str(step), names)}")
    return Halves(predictor, names.index(step) + 1)
