"""What matters, how sure that is, and how good the model is."""

from whybox.explain.adapter import ModelAdapter
from whybox.explain.collinearity.association import Correlations, correlations
from whybox.explain.collinearity.level_correlations import LevelCorrelations, level_correlations
from whybox.explain.collinearity.vif import VarianceInflation, vif
from whybox.explain.evaluation.diagnostics import (
    Calibration,
    Confusion,
    Residuals,
    ThresholdCurves,
    calibration,
    confusion,
    curves,
    residuals,
)
from whybox.explain.evaluation.scores import Scores, SegmentScores, scores, segment_scores
from whybox.explain.importance.builtin import ModelImportance, model_importance
from whybox.explain.importance.magnitudes import ShapImportance, shap_importance
from whybox.explain.importance.overview import Importance, importance
from whybox.explain.importance.permutation import (
    PermutationImportance,
    conditional_importance,
    permutation_importance,
    replacement_importance,
)
from whybox.explain.linear.coefficients import Coefficients, coefficients
from whybox.explain.linear.r2_shares import R2Shares, r2_shares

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


class ImportanceMethods(ModelAdapter):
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
