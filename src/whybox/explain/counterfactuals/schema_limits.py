"""The limits that keep a version's derived features true to the columns that they are computed from."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from whybox.data.dataset import Schema
from whybox.data.deriving import derived_column
from whybox.explain.counterfactuals.space import Limits


def limits_for(schema: Schema, fixed: Iterable[str]) -> Limits:
    """A derived feature follows its sources. To fix it is to fix them.

    It cannot follow a source that is no feature. Then it changes by itself if nothing else rests on its sources, and
    otherwise stays as it is, with them.
    """
    held, following = set(fixed), {}
    uses = Counter([*schema.features, *(name for one in schema.derived.values() for name in one.sources)])
    for name, one in schema.derived.items():
        if schema.sources.keys().isdisjoint(one.sources):
            following[name] = partial(derived_column, tree=one.tree, is_flag=one.is_flag)
        elif any(uses[source] > 1 or source in held for source in one.sources):
            held.add(name)
        if name in held:
            held.update(one.sources)
    return Limits([name for name in schema.features if name in held and name not in following], derived=following)
