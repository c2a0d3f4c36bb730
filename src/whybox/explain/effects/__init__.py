"""How features act, alone and together."""

from whybox.explain.subject import Subject


class EffectMethods(Subject):
    """How features act, alone and together."""
