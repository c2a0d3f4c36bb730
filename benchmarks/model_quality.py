"""How good is the model that a default run picks, against the libraries' defaults and FLAML?

    pip install --no-deps --target /tmp/flaml flaml==2.8.0
    PYTHONPATH=/tmp/flaml OMP_NUM_THREADS=1 python benchmarks/model_quality.py judging --cache /tmp/quality

Every side learns from the same cleaned rows on one thread, and is scored on the same held-out third. The loss is that
of whybox's default metric: 1 - ROC AUC, log loss or RMSE. `adult` compares cross-validated scores with handwritten.py.
"""

import argparse
import logging
import pickle
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from common import print_row
from lightgbm import LGBMClassifier, LGBMRegressor
from quality_tables import ADULT, JUDGING, TUNING, Table
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import whybox
from whybox.core.metrics import METRICS, metric_for
from whybox.data.dataset import Dataset
from whybox.data.splitting import Split
from whybox.pipeline import preparing, training
from whybox.pipeline.runner import Runner
from whybox.pipeline.state import RunState
from whybox.trees import threads

LIBRARIES = ("LightGBM", "XGBoost", "CatBoost", "forest", "linear")
TOLERANCE, SIGMAS = 0.03, 2


@dataclass(frozen=True)
class Fit:
    response: np.ndarray  # on the held-out rows
    seconds: float  # of CPU time


def prepared(table: Table, held_out: float = 1 / 3) -> RunState:
    config = whybox.Config(data=table.read(), target=table.target, split={"held_out": held_out})
    return preparing.split(preparing.ingest(config))


def response_of(model: Any, X: pd.DataFrame, task: str) -> np.ndarray:
    if task == "regression":
        return np.asarray(model.predict(X), float)[:, None]
    return np.asarray(model.predict_proba(X), float)[:, int(task == "binary") :]


def for_peers(rows: Dataset) -> pd.DataFrame:
    """Plain column names, and a missing level as a level, which every library takes."""
    X = rows.X.set_axis([f"x{at}" for at in range(rows.X.shape[1])], axis=1)
    for name in X.select_dtypes("category"):
        X[name] = X[name].cat.add_categories("(missing)").fillna("(missing)").cat.as_unordered()
    return X


def one_hot() -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=levels)


def library_default(library: str, split: Split) -> Fit:
    """The boosters use their own handling of categories."""
    task, X = split.train.schema.task, for_peers(split.train)
    regression, levels = task == "regression", list(X.select_dtypes("category"))
    model = {
        "LightGBM": (LGBMRegressor if regression else LGBMClassifier)(verbose=-1, n_jobs=1),
        "XGBoost": (XGBRegressor if regression else XGBClassifier)(enable_categorical=True, n_jobs=1),
        "CatBoost": (CatBoostRegressor if regression else CatBoostClassifier)(
            cat_features=levels, verbose=0, allow_writing_files=False, thread_count=1
        ),
        "forest": make_pipeline(
            one_hot(), (RandomForestRegressor if regression else RandomForestClassifier)(random_state=0)
        ),
        "linear": make_pipeline(one_hot(), Ridge() if regression else LogisticRegression(max_iter=2000)),
    }[library]
    start = time.process_time()
    model.fit(X, split.train.y)
    seconds = time.process_time() - start
    return Fit(response_of(model, for_peers(split.held_out), task), seconds)


def _logistic(penalty: str, n_jobs: int, **params: Any) -> LogisticRegression:
    """FLAML passes two arguments that scikit-learn 1.10 no longer takes."""
    return LogisticRegression(l1_ratio=float(penalty == "l1"), **params)


def flaml(split: Split, budget: int) -> Fit:
    from flaml import AutoML

    task, model, start = split.train.schema.task, AutoML(), time.process_time()
    # Its clock is made the CPU clock, so that other work on the machine takes nothing from its budget.
    with patch("time.time", time.process_time), patch("flaml.automl.model.LogisticRegression", _logistic):
        model.fit(
            for_peers(split.train),
            split.train.y,
            task="regression" if task == "regression" else "classification",
            metric=metric_for(task).name,
            time_budget=budget,
            n_jobs=1,
            seed=0,
            verbose=0,
            mlflow_logging=False,
        )
    seconds = time.process_time() - start
    return Fit(response_of(model, for_peers(split.held_out), task), seconds)


def cached(file: Path, fit: Callable[[], Fit]) -> Fit:
    if not file.exists():
        file.write_bytes(pickle.dumps(vars(fit())))
    return Fit(**pickle.loads(file.read_bytes()))


def loss_of(fit: Fit, rows: Dataset, name: str | None = None) -> tuple[float, np.ndarray]:
    """The loss, and each row's influence on its logarithm."""
    metric = metric_for(rows.schema.task, name)
    value, influence = metric.measure(rows.y, fit.response, np.ones(len(rows)))
    loss = 1 - value if metric is METRICS["roc_auc"] else value
    return loss, -metric.sign * influence / loss


def compare(table: Table, cache: Path) -> dict[str, Any]:
    state, start = prepared(table), time.process_time()
    state = training.train(state, Runner())
    seconds, split = time.process_time() - start, state.split
    rows, task, budget = split.held_out, split.train.schema.task, int(np.ceil(seconds))
    ours = Fit(response_of(state.model, rows.X, task), seconds)
    peers = {name: cached(cache / f"{table.name} {name}", partial(library_default, name, split)) for name in LIBRARIES}
    # The shortest earlier run that had at least whybox's time will do.
    earlier = [Fit(**pickle.loads(file.read_bytes())) for file in cache.glob(f"{table.name} FLAML *")]
    enough = sorted((fit for fit in earlier if fit.seconds >= seconds), key=lambda fit: fit.seconds)
    peers["FLAML"] = (
        enough[0] if enough else cached(cache / f"{table.name} FLAML {budget}", partial(flaml, split, budget))
    )
    loss, influence = loss_of(ours, rows)
    found = {"table": table.name, "task": task, "rows": len(state.dataset), "winner": state.choice.winner.name}
    found |= {"loss": loss, "seconds": seconds, "FLAML seconds": peers["FLAML"].seconds}
    for name, fit in peers.items():
        their_loss, their_influence = loss_of(fit, rows)
        found |= {name: loss / their_loss, f"{name} error": np.linalg.norm(influence - their_influence)}
        if task == "binary":
            found[f"{name} log loss"] = loss_of(ours, rows, "log_loss")[0] / loss_of(fit, rows, "log_loss")[0]
    return found


def geometric_mean(ratios: pd.Series) -> str:
    logs = np.log(ratios.dropna())
    return f"{np.exp(logs.mean()):.3f} ± {logs.sem():.3f}"


def report(found: pd.DataFrame) -> None:
    """A ratio is whybox's loss over the peer's, so the best peer has the largest."""
    best = np.log(found[list(LIBRARIES)]).mean().idxmax()
    print_row("Table", "Task", "Rows", "Winner", best, "Table's best default", "FLAML", "CPU: whybox", "FLAML")
    print_row(*["---"] * 9)
    for _, row in found.iterrows():
        strict = row[list(LIBRARIES)].astype(float).idxmax()
        cells = [f"{row[name]:.3f} ± {row[f'{name} error']:.3f}" for name in (best, strict, "FLAML")]
        cells[1] += f" ({strict})"
        times = (f"{row[side]:.1f} s" for side in ("seconds", "FLAML seconds"))
        print_row(row["table"], row["task"], f"{row['rows']:,}", row["winner"], *cells, *times)
    means = (found[best], found[list(LIBRARIES)].max(axis=1), found["FLAML"])
    totals = (f"{found[side].sum():.0f} s" for side in ("seconds", "FLAML seconds"))
    print_row("Geometric mean, or total", "", "", "", *map(geometric_mean, means), *totals)
    for name in (*LIBRARIES, "FLAML"):
        behind = found["table"][np.log(found[name] / (1 + TOLERANCE)) > SIGMAS * found[f"{name} error"]]
        print(
            f"{name}: {geometric_mean(found[name])}; binary log loss {geometric_mean(found[f'{name} log loss'])}; "
            f"over {TOLERANCE:.0%} behind it beyond noise: {', '.join(behind) or 'none'}"
        )


def adult() -> None:
    """handwritten.py's best model is CatBoost on one-hot columns. Each side is scored on the folds of both."""
    state, rows = prepared(ADULT, held_out=0.2), ADULT.read().assign(fold="test")
    kept = train_test_split(rows, test_size=0.2, random_state=0)[0]
    for fold, (_, scored) in enumerate(StratifiedKFold().split(kept, kept[ADULT.target])):
        rows.loc[kept.index[scored], "fold"] = str(fold)
    given = preparing.split(preparing.ingest(whybox.Config(data=rows, target=ADULT.target, split={"fold": "fold"})))
    train = given.split.train
    # These folds are random, like whybox's own, so they are raced alike.
    their_split = replace(given.split, train=replace(train, placement=train.placement[[]]))
    by_hand = make_pipeline(one_hot(), CatBoostClassifier(verbose=0, allow_writing_files=False, thread_count=1))
    print_row("Folds", "By hand", "whybox", "Winner", "CPU time of its fits and the refit")
    print_row(*["---"] * 5)
    for name, split in (("whybox's", state.split), ("The script's", their_split)):
        start = time.process_time()
        board = training.train(replace(state, split=split), Runner()).choice.leaderboard
        seconds = time.process_time() - start
        scores = cross_val_score(by_hand, for_peers(split.train), split.train.y, scoring="roc_auc", cv=split.folds)
        print_row(name, f"{scores.mean():.5f}", f"{board.scores[0].mean():.5f}", board.winner, f"{seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["judging", "tuning", "adult"])
    parser.add_argument("--cache", type=Path, required=True, help="a folder for the peers' predictions")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    threads.set_count(1)
    if arguments.study == "adult":
        adult()
    else:
        tables = JUDGING if arguments.study == "judging" else TUNING
        report(pd.DataFrame([compare(table, arguments.cache) for table in tables]))
