"""How features act, alone and together."""

from whybox.explain.effects import accumulated, pairs, pdp
from whybox.explain.subject import Subject


class EffectMethods(Subject):
    """How features act, alone and together."""

    partial_dependence = pdp.partial_dependence
    partial_dependences = pdp.partial_dependences
    ale = accumulated.ale
    ales = accumulated.ales
    pair_dependence = pairs.pair_dependence
    pair_ale = pairs.pair_ale
