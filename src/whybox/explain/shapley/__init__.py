"""SHAP values and their interactions."""

from whybox.explain.subject import Subject


class ShapMethods(Subject):
    """SHAP values and their interactions."""
