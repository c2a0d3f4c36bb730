"""SHAP values and SHAP interaction values, with each of the user's columns as one player."""

from typing import Any

import pandas as pd

from whybox.core.errors import InputError
from whybox.explain.adapter import ModelAdapter
from whybox.explain.engines.interface import Game
from whybox.explain.shapley.results import ShapInteractions, ShapValues

MAX_INTERACTION_BYTES = 8 * 2**30


def shap(adapter: ModelAdapter, X: Any, *, seed: int = 0) -> ShapValues:
    """Each feature's share of each row's prediction: `.values` is (rows, features, outputs).

    A share is the Shapley value of the game in which a coalition of features is worth the expected prediction when
    only they are known (Lundberg and Lee 2017). With a background the unknown features take its rows' values
    (interventional). Without one they follow the training rows' shares at each split (path-dependent, trees only).
    `seed` matters only where `.method` says that the values are estimated.
    """
    table = adapter.table(X)
    game = adapter.game(seed)
    return ShapValues(
        values=game.values(table),
        method=game.method,
        seed=game.seed,
        notes=_path_notes(adapter) + game.notes,
        **_shared_fields(adapter, game, table),
    )


def shap_interactions(adapter: ModelAdapter, X: Any) -> ShapInteractions:
    """Each pair's share of each row's prediction: `.values` is (rows, features, features, outputs).

    Off the diagonal stands half the Shapley interaction index, and on it what is left of the feature's SHAP value
    (Lundberg et al. 2020). The game is that of `shap`. The values are always exact.
    """
    table = adapter.table(X)
    row_bytes = 8 * table.shape[1] ** 2 * len(adapter.outputs)
    if len(table) * row_bytes > MAX_INTERACTION_BYTES:
        raise InputError(
            f"Interaction values of {len(table):,} rows and {table.shape[1]:,} features would take "
            f"{len(table) * row_bytes / 2**30:,.0f} GB. Give at most {MAX_INTERACTION_BYTES // row_bytes:,} rows."
        )
    game = adapter.game()
    definition = "path-dependent" if adapter.background is None else "interventional"
    return ShapInteractions(
        values=game.interactions(table),
        method=f"exact {definition} SHAP interactions ({adapter.engine.path} path)",
        notes=_path_notes(adapter),
        **_shared_fields(adapter, game, table),
    )


def _path_notes(adapter: ModelAdapter) -> tuple[str, ...]:
    reason = adapter.engine.reason
    return (f"The slower general path was taken, because {reason}.",) if reason else ()


def _shared_fields(adapter: ModelAdapter, game: Game, table: pd.DataFrame) -> dict[str, Any]:
    return {
        "base_values": game.base.copy(),
        "feature_names": adapter.engine.features,
        "output_names": adapter.outputs,
        "data": table,
        "background_rows": 0 if adapter.background is None else len(adapter.background),
        "scale": adapter.raw_scale,
        "rows": len(table),
    }
