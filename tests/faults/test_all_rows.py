"""The final fit on all rows of a table over the memory budget, on real Dask workers."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import loans, served
from distributed import Client, LocalCluster
from lightgbm import LGBMRegressor
from services import eventually
from sklearn.metrics import log_loss

from whybox.config import Config
from whybox.core.errors import Unavailable
from whybox.data import row_groups
from whybox.data.training_rows import TrainingRowHashes
from whybox.models.distributed import Encoded, fit_across
from whybox.pipeline import preparing
from whybox.pipeline.all_rows import fit_all_rows
from whybox.pipeline.runner import Runner
from whybox.pipeline.training import train
from whybox.tasks.fan_out import TaskRunner
from whybox.tracking.loading import require_version

ROWS, BUDGET = 40_000, 0.003


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def table():
    table = loans(ROWS)
    return table.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS) // 100, "D"), site="north")


@pytest.fixture
def configured(tmp_path, monkeypatch):
    monkeypatch.setattr(row_groups, "PARTITION_ROWS", ROWS // 4)

    def configured(table, model="lightgbm", **settings):
        table.to_parquet(tmp_path / "loans.parquet", row_group_size=ROWS // 4)
        usual = {"target": "repaid", "name": "loans", "memory_gb": BUDGET, "fit_all_rows": True, "selection_rows": 1000}
        return Config(data=str(tmp_path / "loans.parquet"), models=[model], **usual | settings)

    return configured


def trained(config):
    return train(preparing.split(preparing.ingest(config)), Runner())


def finding(state, code):
    (found,) = (one for one in state.record.findings if one.code == code)
    return found


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("lightgbm", {}),
        ("xgboost", {"id": "customer_id", "calibrate": True}),
        ("xgboost", {"split": {"group": "shop"}, "target": "turnover"}),
        ("lightgbm", {"split": {"fold": "part"}, "weights": "age", "target": "turnover"}),
        ("lightgbm", {"split": {"time": "day"}}),
    ],
)
def test_the_fit_takes_the_rows_that_a_table_in_memory_trains_on(client, table, configured, model, settings):
    table = table.assign(shop=np.arange(ROWS) // 20, part=np.resize(["a", "b", "c", "test"], ROWS))
    table["turnover"] = 1e9 + table["income"] + table["noise"].sample(frac=1, random_state=0).to_numpy()
    config = configured(table, model, **settings)
    before = trained(config)
    after = fit_all_rows(before, TaskRunner(cluster=client))
    in_memory = preparing.split(preparing.ingest(config.model_copy(update={"memory_gb": 1}))).split
    rows = finding(after, "fitted_on_all_rows").value
    assert len(before.split.train) < rows / 3
    assert rows == pytest.approx(len(in_memory.train), abs=1000 if config.split.time else 0)
    assert f"{rows:,} rows" in after.record.provenance["fitted_on"]
    assert (type(after.model[-1]), after.twin is None) == (type(before.model[-1]), before.twin is None)

    def loss(state):
        rows, scored = in_memory.held_out, state.twin or state.model
        if rows.schema.classes:
            return log_loss(rows.y, scored.predict_proba(rows.X))
        return np.mean((scored.predict(rows.X) - rows.y) ** 2)

    assert loss(after) < loss(before)


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
def test_a_class_that_one_worker_lacks_keeps_its_place(client, table, configured, model):
    table.loc[: ROWS // 4 - 1, "repaid"] = table["repaid"].mask(table["income"] > 65, "early")
    state = fit_all_rows(trained(configured(table, model)), TaskRunner(cluster=client))
    rows = state.split.held_out
    assert finding(state, "fitted_on_all_rows")
    assert (state.model.predict(rows.X) == rows.y).mean() > 0.7


def test_what_stands_in_the_way_is_named_and_the_samples_model_stays(client, table, configured):
    few_distinct = trained(configured(table[["plan", "repaid"]], memory_gb=BUDGET / 3))
    for state, runner, words in (
        (few_distinct, Runner(), "`dask` is not set"),
        (few_distinct, TaskRunner(cluster=client), "too many rows or groups are alike"),
        (trained(configured(table, "linear")), TaskRunner(cluster=client), "the winner is linear"),
    ):
        after = fit_all_rows(state, runner)
        assert after.model is state.model
        assert words in finding(after, "not_fitted_on_all_rows").message
    with pytest.raises(ValueError, match="store_rows"):
        configured(table, store_rows=False)


def test_a_memory_of_some_training_rows_doubts_rows_among_which_it_finds_any(table, configured):
    split = preparing.split(preparing.ingest(configured(table, memory_gb=1))).split
    memory = replace(TrainingRowHashes.of(split.train.take(slice(3200))), share=0.1)
    assert memory.doubt(split.held_out) is None
    assert "only 10" in memory.doubt(split.train.take(slice(None, None, 5)))
    assert "only 10" in memory.doubt(split.held_out.take(slice(50)))


def test_such_a_version_is_served_and_audited_like_any_other(cli, client, table, configured):
    config = configured(table.drop(columns="day"), dask=client.scheduler.address)
    Path("loans.yaml").write_text(config.to_yaml())
    assert "fitted_on_all_rows" in cli("audit", "loans.yaml", "--first-champion", "--json").codes()
    assert require_version("models:/loans/1").reference.memory.share < 0.4
    assert (served("models:/loans/1").predict(table[:2000]) == table["repaid"][:2000]).mean() > 0.7
    configured(table.drop(columns="day").assign(noise=table["noise"].round(1)))  # which moves every key
    # An unfair score counts only if it goes against the version that it favours, so either verdict may follow.
    found = {one["code"]: one["message"] for one in cli("audit", "loans.yaml", "--json", status=None).json["findings"]}
    assert "remembers only" in found["score_not_fair"]


def test_a_worker_lost_during_the_fit_ends_it_with_a_message(client):
    """Last in this file, since the other worker may be left waiting."""
    X = np.random.default_rng(0).random((20_000, 5), np.float32)
    part = Encoded(X, X[:, 0] + X[::-1, 1], np.ones(len(X), np.float32))
    parts = [(client.scatter(part, workers=[worker], hash=False), len(X)) for worker in client.nthreads()]
    like, (victim, _) = LGBMRegressor(n_estimators=1, verbose=-1).fit(X, part.y), client.run(os.getpid).values()
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(fit_across, client, "lightgbm", like, 1_000_000, parts)
        try:
            eventually(
                lambda: fit.done() or all("train_part" in str(own) for own in client.processing().values()), "the fit"
            )
        finally:
            os.kill(victim, signal.SIGKILL)
        with pytest.raises(Unavailable, match="was lost during the fit"):
            fit.result()
