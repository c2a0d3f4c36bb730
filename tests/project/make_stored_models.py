"""Writes the models of format-1.tar.xz again in format 2, for `test_stored_formats.py` to open on other Pythons.

On Python 3.11, at commit 70416e5: python tests/project/make_stored_models.py
"""

import tarfile
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from make_stored_runs import RUNS, customers
from tables import ingest

from whybox.config import load_config
from whybox.tracking.packaging import read_model, read_schema, save_model

HERE = Path(__file__).parent

with TemporaryDirectory() as scratch, tarfile.open(HERE / "format-2-models.tar.xz", "w:xz") as packed:
    with tarfile.open(HERE / "format-1.tar.xz") as old:
        old.extractall(scratch, filter="data")
    for name, (target, _, _) in RUNS.items():
        run = Path(scratch, name)
        rows = ingest(load_config(run / "config.yaml"), table=customers(target))
        save_model(read_model(run / "model"), replace(rows, schema=read_schema(run / "model")), run / "new")
        packed.add(run / "new", f"{name}/model")
