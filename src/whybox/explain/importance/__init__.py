"""What matters, how sure that is, and how good the model is."""

from whybox.explain.importance.association import Correlations, correlations
from whybox.explain.importance.builtin import ModelImportance, model_importance
from whybox.explain.importance.diagnostics import (
    Calibration,
    Confusion,
    Residuals,
    ThresholdCurves,
    calibration,
    confusion,
    curves,
    residuals,
)
from whybox.explain.importance.inflation import VarianceInflation, vif
from whybox.explain.importance.levels import LevelCorrelations, level_correlations
from whybox.explain.importance.magnitudes import ShapImportance, shap_importance
from whybox.explain.importance.overview import Importance, importance
from whybox.explain.importance.permutation import (
    PermutationImportance,
    conditional_importance,
    permutation_importance,
    replacement_importance,
)
from whybox.explain.importance.scoring import Scores, SegmentScores, scores, segment_scores
from whybox.explain.importance.shares import R2Shares, r2_shares
from whybox.explain.importance.slopes import Coefficients, coefficients
from whybox.explain.subject import Subject

__all__ = [
    "Calibration",
    "Coefficients",
    "Confusion",
    "Correlations",
    "Importance",
    "ImportanceMethods",
    "LevelCorrelations",
    "ModelImportance",
    "PermutationImportance",
    "R2Shares",
    "Residuals",
    "Scores",
    "SegmentScores",
    "ShapImportance",
    "ThresholdCurves",
    "VarianceInflation",
    "correlations",
    "level_correlations",
    "vif",
]


class ImportanceMethods(Subject):
    """What matters, how sure that is, and how good the model is."""

    importance = importance
    permutation_importance = permutation_importance
    conditional_importance = conditional_importance
    replacement_importance = replacement_importance
    shap_importance = shap_importance
    model_importance = model_importance
    coefficients = coefficients
    r2_shares = r2_shares

    scores = scores
    segment_scores = segment_scores
    curves = curves
    calibration = calibration
    confusion = confusion
    residuals = residuals
