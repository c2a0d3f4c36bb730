"""Driving whybox as its users do, on small generated tables."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from whybox.cli.entry import execute
from whybox.tracking.location import tracking_uri

WHYBOX = [sys.executable, "-m", "whybox"]
QUICK = ["--target", "repaid", "--name", "loans", "--models", "linear"]


def loans(rows=1500, seed=0):
    """Repayment depends on income, age and plan, in that order, and not on the rest."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer_id": [f"C{seed}-{number:06}" for number in random.permutation(rows)],
            "income": random.normal(50, 15, rows).round(2),
            "age": random.integers(18, 80, rows),
            "plan": random.choice(["basic", "plus"], rows),
            "noise": random.normal(size=rows).round(3),
        }
    )
    odds = (table.income - 50) / 10 + (table.age - 48) / 20 + 1.5 * (table.plan == "plus") - 0.75
    return table.assign(repaid=np.where(random.logistic(size=rows) < odds, "yes", "no"))


def saved(table, name="loans.csv"):
    table.to_csv(name, index=False)
    return str(name)


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def codes(self, severity=None):
        return {found["code"] for found in self.json["findings"] if severity in (None, found["severity"])}


class Commands:
    def __init__(self, capfd):
        self.capfd = capfd

    def __call__(self, *words, status=0):
        self.capfd.readouterr()
        done = Done(execute([str(word) for word in words]), *self.capfd.readouterr())
        assert status in (None, done.status), done.err + done.out
        return done


def mlflow():
    from mlflow import MlflowClient

    return MlflowClient(tracking_uri())


def version_numbers(name="loans"):
    return sorted(int(version.version) for version in mlflow().search_model_versions(f"name = '{name}'"))


def champion(name="loans"):
    number = mlflow().get_registered_model(name).aliases.get("champion")
    return number and int(number)


def served(uri):
    """The registered model, loaded as anyone would."""
    from mlflow.pyfunc import load_model

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
        return load_model(uri)


def start(*words, env=None, **options):
    """whybox as a process of its own. A variable set to None is removed."""
    env = {key: value for key, value in {**os.environ, **(env or {})}.items() if value is not None}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job ignores Ctrl-C, and its children would too. A handler is reset for them instead.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen([*WHYBOX, *map(str, words)], env=env, **pipes | options)


def finish(process, status=0):
    # Not `communicate`, which would miss what `read_until` has buffered. Standard output is far smaller than a pipe.
    with process:
        err, out = process.stderr.read(), process.stdout.read()
    assert status is None or process.returncode == status, err
    return Done(process.returncode, out, err)


def read_until(process, words):
    """Wait for a line of progress, and give the progress so far."""
    seen = ""
    for line in process.stderr:
        seen += line
        if words in line:
            return seen
    raise AssertionError(f"whybox ended without saying {words!r}:\n{seen}")
