"""The rows of a SQL query, on a connection that cannot write."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from whybox.core.errors import InputError
from whybox.data.files import SourceUnavailable
from whybox.data.settings import SqlSource
from whybox.data.sources import describe
from whybox.system.secrets import redact

_SQL_ROWS = 50_000
_CONNECT_SECONDS = 10
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    **dict.fromkeys(("postgresql", "redshift", "cockroachdb", "oracle"), "SET TRANSACTION READ ONLY"),
    # A change of schema ends the transaction there, so the whole session must be read-only.
    **dict.fromkeys(("mysql", "mariadb"), "SET SESSION TRANSACTION READ ONLY"),
}
_REFUSALS = ("authentication", "access denied", "does not exist", "unknown database", "unable to open database file")
# Connection, deadlock, resources, shutdown or timeout, I/O, and a lock that was not granted.
_TRANSIENT_STATES = ("08", "40", "53", "57", "58", "55P03")
_TRANSIENT_MYSQL_CODES = (1205, 1213)  # a lock that was not granted, a deadlock
_ONLY_SELECT = "`data.query` must be one SELECT statement: whybox does not write to a database."


def query_chunks(source: SqlSource) -> Iterator[pd.DataFrame]:
    """The query's rows, a block at a time. Its transaction is never committed."""
    from sqlalchemy import exc

    _require_one_select(source.query)
    engine = _engine(source)

    def cause(error: exc.DBAPIError) -> str:
        return redact(" ".join(str(error.orig).split()))

    try:
        connection = engine.connect()
    except exc.DBAPIError as error:
        problem = InputError if any(words in cause(error).lower() for words in _REFUSALS) else SourceUnavailable
        raise problem(f"Cannot connect to the database in ${source.url_env}: {cause(error)}") from None
    try:
        with connection:
            if engine.name in _READ_ONLY:
                connection.exec_driver_sql(_READ_ONLY[engine.name])
            # Passed on as written, so that % and : keep their meaning in SQL.
            rows = connection.execution_options(no_parameters=True, stream_results=True).exec_driver_sql(source.query)
            if not rows.returns_rows:
                raise InputError(_ONLY_SELECT)
            names = list(rows.keys())
            yield pd.DataFrame(columns=names)
            for block in rows.partitions(_SQL_ROWS):
                yield pd.DataFrame([tuple(row) for row in block], columns=names, dtype=object)
    except exc.DBAPIError as error:
        problem = SourceUnavailable if error.connection_invalidated or _is_transient(error.orig) else InputError
        raise problem(f"Cannot run {describe(source)}: {cause(error)}") from None


def _require_one_select(query: str) -> None:
    """A second statement could end the read-only transaction, and some databases have no such thing."""
    import sqlparse
    from sqlparse.tokens import Comment, Keyword, Punctuation, Whitespace

    starts = []
    for statement in sqlparse.split(query):
        tokens = sqlparse.lexer.tokenize(statement)
        starts += [
            token for token in tokens if not any(token[0] in kind for kind in (Comment, Punctuation, Whitespace))
        ][:1]
    if len(starts) != 1 or (starts[0][0] in (Keyword.DML, Keyword.DDL) and starts[0][1].upper() != "SELECT"):
        raise InputError(_ONLY_SELECT)


def _is_transient(error: Any) -> bool:
    """By the driver's code, since its text repeats names from the query."""
    if name := getattr(error, "sqlite_errorname", None):
        return bool(name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")))
    state = getattr(error, "pgcode", None) or getattr(error, "sqlstate", None) or ""
    code = error.args[0] if error.args else None  # MySQL's drivers put a number there, and ODBC's the state
    return state.startswith(_TRANSIENT_STATES) or code in (*_TRANSIENT_MYSQL_CODES, "40001")


def _engine(source: SqlSource) -> Any:
    import sqlalchemy

    if not os.environ.get(source.url_env):
        raise InputError(f"The environment variable {source.url_env} is not set. Set it to the database's URL.")
    try:
        url = sqlalchemy.make_url(os.environ[source.url_env])
    except sqlalchemy.exc.ArgumentError, ValueError:
        url = None
    # With a bare @ in the password, its second half would be taken for the host and shown in the driver's message.
    if url is None or ("@" in f"{url.host}{url.database}" and url.password):
        raise InputError(
            f"${source.url_env} is not a database URL. Write dialect://user:password@host/database, "
            "with special characters of the password percent-encoded (%40 for @)."
        )
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg" if find_spec("psycopg") else "postgresql+psycopg2")
    if url.drivername.startswith("postgresql+psycopg") and "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS)})
    if url.drivername == "sqlite" and "uri" not in url.query and not Path(url.database or "").is_file():
        raise InputError(f"The SQLite file {url.database} in ${source.url_env} does not exist.")
    if url.get_backend_name() == "sqlite":
        file = url.database if "uri" in url.query else Path(url.database or "").resolve().as_uri()
        url = url.set(database=file).update_query_dict({"uri": "true", "mode": "ro"})
    options = {"read_only": True} if url.get_backend_name() == "duckdb" and Path(url.database or "").is_file() else {}
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=options)
    except (ImportError, sqlalchemy.exc.ArgumentError) as error:
        raise InputError(
            redact(f"Cannot use ${source.url_env}: {error}. Install its driver; whybox[postgres] has PostgreSQL's.")
        ) from None
