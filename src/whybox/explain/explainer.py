"""The public face of every method."""

from whybox.explain.effects import EffectMethods
from whybox.explain.importance import ImportanceMethods
from whybox.explain.local import LocalMethods
from whybox.explain.shapley import ShapMethods


class Explainer(ShapMethods, ImportanceMethods, EffectMethods, LocalMethods):
    """Explains a fitted estimator or Pipeline in the columns that it was given.

    The background is used whole, so sample it first. Without one, SHAP values are path-dependent, which needs a tree
    model.
    """
