"""How features act, alone and together."""

from whybox.explain.adapter import ModelAdapter
from whybox.explain.effects import ale as local_effects
from whybox.explain.effects import dependence, diagram, interactions, marginal, pairs, pdp


class EffectMethods(ModelAdapter):
    """How features act, alone and together."""

    partial_dependence = pdp.partial_dependence
    partial_dependences = pdp.partial_dependences
    ale = local_effects.ale
    ales = local_effects.ales
    typical_row = marginal.typical_row
    marginal_effects = marginal.marginal_effects
    marginal_means = marginal.marginal_means
    shap_dependence = dependence.shap_dependence
    tree_diagram = diagram.tree_diagram
    interaction_strength = interactions.interaction_strength
    pair_dependence = pairs.pair_dependence
    pair_ale = pairs.pair_ale
    interaction_dependence = dependence.interaction_dependence
