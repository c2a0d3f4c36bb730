"""Making the database of a local Prefect server.

The server would run its migrations through an asynchronous driver, which changes threads at each of their 8,000
statements. The same migrations take half as long on a plain connection.
"""

import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import sqlalchemy
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from prefect.server.database import provide_database_interface
from prefect.server.database.alembic_commands import alembic_config


def make_tables(file: Path) -> None:
    database = provide_database_interface()
    scripts = ScriptDirectory.from_config(alembic_config())
    scripts.version_locations = [str(database.orm.versions_dir)]
    options = {"transactional_ddl": True, "target_metadata": database.Base.metadata}  # which names the constraints
    with closing(sqlite3.connect(":memory:")) as draft, closing(sqlite3.connect(file)) as stored:
        with sqlalchemy.create_engine("sqlite://", creator=lambda: draft).connect() as connection:
            context = MigrationContext.configure(connection, opts=options)
            # As Prefect does: SQLAlchemy warns of each index on an expression.
            quiet = warnings.catch_warnings(action="ignore", category=sqlalchemy.exc.SAWarning)
            with quiet, Operations.context(context), context.begin_transaction():
                for revision in reversed(list(scripts.walk_revisions())):
                    revision.module.upgrade()
                context.stamp(scripts, "head")
        draft.backup(stored)
