"""`why --counterfactual`: for each row, the smallest change that alters the model's answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from whybox.audit.reference import Reference
from whybox.core.errors import InputError, suggest
from whybox.explain.adapter import ModelAdapter
from whybox.explain.counterfactuals.answers import counterfactuals
from whybox.explain.counterfactuals.goal import Goal
from whybox.explain.counterfactuals.schema_limits import limits_for
from whybox.explain.counterfactuals.space import Limits
from whybox.explain.engines.input_columns import stacked

MAX_CHANGES = 3


@dataclass(frozen=True, repr=False)
class RowChanges:
    """New values come from the version's stored rows, so a row's answer does not depend on the rest of its file."""

    to: Any
    limits: Limits
    data: pd.DataFrame

    @classmethod
    def of(cls, reference: Reference, to: str | None, fixed: Sequence[str]) -> Self:
        """What the version's config fixed, or omitted from the reasons, is fixed too."""
        schema, stored = reference.schema, reference.rows
        assert stored is not None
        assert reference.background is not None
        for name in fixed:
            if name not in schema.columns:
                raise InputError(f"--fixed names {name!r}, which is not a column. {suggest(name, schema.features)}")
        omitted = [name for name, wording in reference.wordings.items() if wording.omit]
        limits = limits_for(schema, [*fixed, *reference.fixed, *omitted])
        return cls(_goal(to, schema.class_names), limits, stacked(stored.X, reference.background))

    def columns(self, adapter: ModelAdapter, X: pd.DataFrame) -> dict[str, Any]:
        lines = counterfactuals(Goal.of(adapter, self.to, None), X, self.data, self.limits, 1, MAX_CHANGES).table
        found = {"counterfactual": lines["change"].fillna(lines["outcome"])}
        if adapter.class_names:
            found["counterfactual_prediction"] = lines["decision_after"]
        found[f"counterfactual_{'probability' if adapter.class_names else 'prediction'}"] = lines["after"]
        return {name: column.array for name, column in found.items()}


def _goal(to: str | None, classes: Sequence[str]) -> Any:
    if classes and (to is None or to in classes):
        return to
    if classes:
        raise InputError(f"--to {to!r} is no class of the model. {suggest(str(to), classes)}")
    try:
        low, high = (float(end) if end.strip() else None for end in str(to).split(".."))
    except ValueError:
        raise InputError(
            "The model predicts amounts, so --to must give a range: 200.. is at least 200, and ..200 at most."
        ) from None
    return low, high
