"""SHAP values and their interactions."""

from whybox.explain.adapter import ModelAdapter
from whybox.explain.shapley.methods import shap, shap_interactions
from whybox.explain.shapley.results import ShapInteractions, ShapValues

__all__ = ["ShapInteractions", "ShapMethods", "ShapValues"]


class ShapMethods(ModelAdapter):
    """SHAP values and their interactions."""

    shap = shap
    shap_interactions = shap_interactions
