"""SHAP values and SHAP interaction values, with each of the user's columns as one player."""

from typing import Any

import pandas as pd

from whybox.errors import InputError
from whybox.explain.engines.interface import Game
from whybox.explain.shapley.results import ShapInteractions, ShapValues
from whybox.explain.subject import Subject

MOST_INTERACTION_BYTES = 8 * 2**30


def shap(subject: Subject, X: Any, *, seed: int = 0) -> ShapValues:
    """Each feature's share of each row's prediction: `.values` is (rows, features, outputs).

    A share is the Shapley value of the game in which a coalition of features is worth the expected prediction when
    only they are known (Lundberg and Lee 2017). With a background the unknown features take its rows' values
    (interventional). Without one they follow the training rows' shares at each split (path-dependent, trees only).
    `seed` matters only where `.method` says that the values are estimated.
    """
    table = subject.table(X)
    game = subject.game(seed)
    return ShapValues(
        values=game.values(table),
        method=game.method,
        seed=game.seed,
        notes=_path_notes(subject) + game.notes,
        **_shared_fields(subject, game, table),
    )


def shap_interactions(subject: Subject, X: Any) -> ShapInteractions:
    """Each pair's share of each row's prediction: `.values` is (rows, features, features, outputs).

    Off the diagonal stands half the Shapley interaction index, and on it what is left of the feature's SHAP value
    (Lundberg et al. 2020). The game is that of `shap`. The values are always exact.
    """
    table = subject.table(X)
    row_bytes = 8 * table.shape[1] ** 2 * len(subject.outputs)
    if len(table) * row_bytes > MOST_INTERACTION_BYTES:
        raise InputError(
            f"Interaction values of {len(table):,} rows and {table.shape[1]:,} features would take "
            f"{len(table) * row_bytes / 2**30:,.0f} GB. Give at most {MOST_INTERACTION_BYTES // row_bytes:,} rows."
        )
    game = subject.game()
    definition = "path-dependent" if subject.background is None else "interventional"
    return ShapInteractions(
        values=game.interactions(table),
        method=f"exact {definition} SHAP interactions ({subject.engine.path} path)",
        notes=_path_notes(subject),
        **_shared_fields(subject, game, table),
    )


def _path_notes(subject: Subject) -> tuple[str, ...]:
    reason = subject.engine.reason
    return (f"The slower general path was taken, because {reason}.",) if reason else ()


def _shared_fields(subject: Subject, game: Game, table: pd.DataFrame) -> dict[str, Any]:
    return {
        "base_values": game.base.copy(),
        "feature_names": subject.engine.features,
        "output_names": subject.outputs,
        "data": table,
        "background_rows": 0 if subject.background is None else len(subject.background),
        "scale": subject.raw_scale,
        "rows": len(table),
    }
