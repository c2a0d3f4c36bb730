"""Fitting LightGBM or XGBoost to rows that lie on a Dask cluster's workers, through the library's own interface."""

import sys
import warnings
from concurrent.futures import Future
from contextlib import redirect_stdout
from dataclasses import dataclass
from operator import attrgetter
from threading import Thread
from typing import Any

import numpy as np

from whybox.core.errors import Unavailable
from whybox.models.candidates import ROUNDS

BOOSTERS = ("lightgbm", "xgboost")
_WATCH_SECONDS = 1


@dataclass(frozen=True, eq=False, repr=False)
class Encoded:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray


def fit_across(client: Any, name: str, like: Any, rounds: int, parts: list[tuple[Any, int]]) -> Any:
    """A plain estimator with the settings of `like`. A part is the future of an `Encoded`, and its number of rows.

    Each part must hold every class, because LightGBM numbers the classes on each worker anew.
    """
    import dask.array

    def array(field: str, *width: int) -> Any:
        pieces = [
            dask.array.from_delayed(dask.delayed(attrgetter(field))(part), (rows, *width), np.float32)
            for part, rows in parts
        ]
        return dask.array.concatenate(pieces)

    params = {key: value for key, value in like.get_params().items() if key not in ROUNDS[name]}
    data = array("X", like.n_features_in_), array("y"), array("weights")
    fit = _lightgbm if name == "lightgbm" else _xgboost
    params["n_estimators"] = rounds
    with redirect_stdout(sys.stderr):  # LightGBM prints its progress
        return _unless_a_worker_is_lost(client, lambda: fit(client, type(like), params, *data))


def _lightgbm(client: Any, kind: Any, params: dict[str, Any], X: Any, y: Any, weights: Any) -> Any:
    import lightgbm

    across = getattr(lightgbm, f"Dask{kind.__name__}")(client=client, **params)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parameter n_jobs will be ignored")  # each worker uses its own threads
        model = across.fit(X, y, sample_weight=weights).to_local()
    for added in ("num_threads", "time_out", "tree_learner"):  # a later fit of a copy is a local one
        model._other_params.pop(added, None)
    return model.set_params(n_jobs=params["n_jobs"])


def _xgboost(client: Any, kind: Any, params: dict[str, Any], X: Any, y: Any, weights: Any) -> Any:
    import xgboost.dask

    params = params | {"early_stopping_rounds": None}
    across = getattr(xgboost.dask, f"Dask{kind.__name__}")(**params | {"n_jobs": None})
    across.client = client
    model = kind(**params)
    model.load_model(bytearray(across.fit(X, y, sample_weight=weights).get_booster().save_raw("ubj")))
    return model


def _unless_a_worker_is_lost(client: Any, fit: Any) -> Any:
    """Both libraries would wait for it without end."""
    workers, outcome = set(client.nthreads()), Future[Any]()

    def run() -> None:
        try:
            with client.as_current():
                outcome.set_result(fit())
        except Exception as error:  # noqa: BLE001  (`result` raises it again)
            outcome.set_exception(error)

    (thread := Thread(target=run, daemon=True)).start()
    while thread.is_alive():
        thread.join(_WATCH_SECONDS)
        has_succeeded = outcome.done() and not outcome.exception()
        if not has_succeeded and (lost := workers.difference(client.nthreads())):
            raise Unavailable(
                f"The Dask worker {min(lost)} was lost during the fit on all rows, which cannot go on without it. "
                "See that the workers have enough memory, restart them all, and run again: the other fits are kept."
            )
    return outcome.result()
