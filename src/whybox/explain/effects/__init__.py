"""How features act, alone and together."""

from whybox.explain.effects import accumulated, dependence, diagram, interactions, marginal, pairs, pdp
from whybox.explain.subject import Subject


class EffectMethods(Subject):
    """How features act, alone and together."""

    partial_dependence = pdp.partial_dependence
    partial_dependences = pdp.partial_dependences
    ale = accumulated.ale
    ales = accumulated.ales
    typical_row = marginal.typical_row
    marginal_effects = marginal.marginal_effects
    marginal_means = marginal.marginal_means
    shap_dependence = dependence.shap_dependence
    tree_diagram = diagram.tree_diagram
    interaction_strength = interactions.interaction_strength
    pair_dependence = pairs.pair_dependence
    pair_ale = pairs.pair_ale
    interaction_dependence = dependence.interaction_dependence
