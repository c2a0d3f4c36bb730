"""What an explainer says of itself."""

from collections import Counter
from typing import Any

from whybox.core.formatting import counted
from whybox.explain.adapter import ModelAdapter
from whybox.explain.engines.functions import is_function
from whybox.explain.engines.predictor import members_of, unwrap
from whybox.trees.read import is_trees


def outline(model: Any, depth: int = 3) -> str:
    """Such as "StandardScaler → CalibratedClassifierCV(5 × LGBMClassifier)"."""
    if is_function(model):
        return f"the function {getattr(model, '__name__', type(model).__name__)}"
    steps, estimator = unwrap(model)
    members = Counter(
        outline(member, depth - 1) for member in (members_of(estimator) if depth and not is_trees(estimator) else ())
    )
    inside = ", ".join(name if count == 1 else f"{count} × {name}" for name, count in members.items())
    last = type(estimator).__name__ + (f"({inside})" if inside else "")
    return " → ".join([*(type(step).__name__ for step in steps), last])


def description(model: Any, adapter: ModelAdapter | None) -> str:
    if adapter is None:
        return f"{outline(model)}: no background, so the first rows will choose the path"
    engine, background = adapter.engine, adapter.background
    parts = [
        counted(len(engine.features), "feature"),
        "no background" if background is None else counted(len(background), "background row"),
        f"SHAP values in {adapter.raw_scale}",
        f"{engine.path} path" + (f", because {engine.reason}" if engine.reason else ""),
    ]
    return f"{outline(model)}: {', '.join(parts)}"
