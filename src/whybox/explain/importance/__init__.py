"""What matters, how sure that is, and how good the model is."""

from whybox.explain.importance.association import Correlations, correlations
from whybox.explain.importance.inflation import VarianceInflation, vif
from whybox.explain.importance.levels import LevelCorrelations, level_correlations
from whybox.explain.importance.permutation import (
    PermutationImportance,
    conditional_importance,
    permutation_importance,
    replacement_importance,
)
from whybox.explain.subject import Subject

__all__ = [
    "Correlations",
    "ImportanceMethods",
    "LevelCorrelations",
    "PermutationImportance",
    "VarianceInflation",
    "correlations",
    "level_correlations",
    "vif",
]


class ImportanceMethods(Subject):
    """What matters, how sure that is, and how good the model is."""

    permutation_importance = permutation_importance
    conditional_importance = conditional_importance
    replacement_importance = replacement_importance
