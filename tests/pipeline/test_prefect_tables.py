"""The database that whybox makes for a local Prefect server."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

BOTH_WAYS = """
import asyncio, pathlib
from prefect.server.database import provide_database_interface
from whybox.cli.prefect_tables import make_tables

make_tables(pathlib.Path("ours.db"))
asyncio.run(provide_database_interface().create_db())
"""


def contents(file):
    """SQLAlchemy writes a table's constraints in no fixed order, and the first rows have new ids and times."""
    with closing(sqlite3.connect(file)) as database:
        schema = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL").fetchall()
        tables = [name for kind, name, _ in schema if kind == "table"]
        return (
            {name: sorted(re.split(r",? *\n\s*", sql)) for _, name, sql in schema},
            {name: database.execute(f'SELECT count(*) FROM "{name}"').fetchone() for name in tables},
            database.execute("SELECT * FROM alembic_version").fetchall(),
        )


@pytest.mark.slow
def test_it_is_the_one_that_prefect_makes(tmp_path):
    environment = os.environ | {"PREFECT_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", BOTH_WAYS], cwd=tmp_path, env=environment, check=True)
    ours = contents(tmp_path / "ours.db")
    assert "flow_run" in ours[1]
    assert ours == contents(tmp_path / "prefect.db")
