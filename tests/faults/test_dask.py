from contextlib import ExitStack

import numpy as np
import pandas as pd
from commands import QUICK, finish, loans, read_until, saved, start
from distributed import Client
from services import Service, free_port, listening

import whybox


def numbers(summary):
    return [{**row, "fit_seconds": None} for row in summary["leaderboard"]], summary["holdout"], summary["importance"]


def test_a_cluster_gives_the_local_numbers_even_when_a_worker_is_killed(cli):
    words = ["run", saved(loans(3000)), *QUICK[:-1], "linear,random_forest,lightgbm,xgboost", "--json"]
    local = cli(*words).json
    cli("why", "models:/loans/1", "loans.csv", "--out", "local.csv")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as exits:
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        scheduler = exits.enter_context(Service(["dask", "scheduler", "--port", port, *options], "scheduler.log"))
        scheduler.until(lambda: listening(port), "the scheduler")
        worker = ["dask", "worker", address, "--nthreads", 1, "--no-nanny", *options]
        workers = [exits.enter_context(Service(worker, f"worker{at}.log")) for at in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            process = start(*words, "--dask", address)
            read_until(process, "xgboost done")
            assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
            workers[0].kill()
            assert numbers(finish(process).json) == numbers(local)
            assert len(client.nthreads()) == 1
        cli("why", "models:/loans/2", "loans.csv", "--out", "cluster.csv", "--dask", address)
    np.testing.assert_array_equal(*(whybox.load(f"models:/loans/{number}")["shap"].values for number in (1, 2)))
    pd.testing.assert_frame_equal(pd.read_csv("local.csv"), pd.read_csv("cluster.csv"))
