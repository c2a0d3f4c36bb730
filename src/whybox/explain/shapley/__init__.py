"""SHAP values and their interactions."""

from whybox.explain.shapley.methods import shap, shap_interactions
from whybox.explain.shapley.results import ShapInteractions, ShapValues
from whybox.explain.subject import Subject

__all__ = ["ShapInteractions", "ShapMethods", "ShapValues"]


class ShapMethods(Subject):
    """SHAP values and their interactions."""

    shap = shap
    shap_interactions = shap_interactions
