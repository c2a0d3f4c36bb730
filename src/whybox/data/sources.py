"""Where tables come from: files, folders, globs, object storage and databases."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import fsspec
import pandas as pd
from fsspec.utils import infer_compression

from whybox.data.settings import Format, SqlSource
from whybox.errors import InputError, Unavailable
from whybox.secrets import redact

FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
_SQL_ROWS = 50_000
_CONNECT_SECONDS = 10


class SourceUnavailable(Unavailable):
    """The data could not be reached just now. Trying again may help."""

    code = "source_unavailable"


@dataclass(frozen=True)
class File:
    system: Any  # an fsspec file system
    path: str
    name: str  # for messages
    partition: tuple[tuple[str, str], ...] = ()  # the columns that folders such as year=2024 stand for

    @property
    def format(self) -> Format | None:
        path = PurePosixPath(self.path.partition("?")[0] if self.path.startswith("http") else self.path)
        return FORMATS.get((path.with_suffix("") if infer_compression(path.name) else path).suffix.lower())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        compression = infer_compression(self.path.partition("?")[0])
        with self.system.open(self.path, "rb", compression=compression) as handle:
            yield handle


def describe(source: str | SqlSource) -> str:
    return f"the query on ${source.url_env}" if isinstance(source, SqlSource) else redact(source)


def list_files(location: str) -> list[File]:
    """The file at a location, or the data files in a folder or matching a glob, in the order of their names."""
    name = describe(location)
    try:
        system, path = fsspec.core.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(redact(f"Cannot open {location}: {error}")) from None
    except (OSError, EOFError) as error:  # some file systems connect as they are made
        raise SourceUnavailable(redact(f"Cannot reach {location}: {error}")) from None
    with reaching(name, system):
        if location.startswith(("http://", "https://")):
            system.cat_file(path, start=0, end=1)  # unlike opening it, this tells an absent file from an absent server
            return [File(system, path, name)]
        if system.isfile(path):
            return [File(system, path, name)]
        folder = system.isdir(path)
        is_glob = not folder and any(character in path for character in "*?[")
        if not folder and not is_glob:
            system.info(path)  # raises what `isfile` hides: the file is absent, or its server is
            raise InputError(f"{name} is neither a file nor a folder.")
        root = path if folder else path[: min(path.find(c) for c in "*?[" if c in path)].rpartition("/")[0]
        found = system.find(path, detail=True) if folder else system.glob(path, detail=True)
    files = []
    for member in sorted(member for member, details in found.items() if details["type"] != "directory"):
        parts = PurePosixPath(member.removeprefix(root).lstrip("/")).parts
        pairs = [unquote(part).partition("=") for part in parts[:-1] if "=" in part]
        partition = tuple((key, value.replace("__HIVE_DEFAULT_PARTITION__", "")) for key, _, value in pairs)
        file = File(system, member, f"{'/'.join(parts)} in {name}", partition)
        # Writers leave markers and unfinished files under such names.
        if not any(part.startswith((".", "_", "~$")) for part in parts) and (file.format or is_glob):
            files.append(file)
    if not files:
        raise InputError(f"{name} holds no data files. whybox reads CSV, Parquet, Feather, Excel and JSON Lines.")
    return files


@contextmanager
def reaching(name: str, system: Any) -> Iterator[None]:
    """Sort a file system's errors into those that will stay and those that may pass."""
    try:
        yield
    except Unavailable:
        raise
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path, which starts from the current folder.") from None
    except (PermissionError, NotADirectoryError) as error:
        raise InputError(redact(f"Cannot read {name}: {error}")) from None
    except Exception as error:  # each remote file system raises its own client's errors
        local = "file" in system.protocol
        if local and not isinstance(error, OSError):
            raise
        if local or getattr(error, "status", None) in (400, 401, 403):
            raise InputError(redact(f"Cannot read {name}: {error}")) from None
        raise SourceUnavailable(redact(f"Cannot reach {name}: {str(error) or type(error).__name__}")) from None


def query_chunks(source: SqlSource) -> Iterator[pd.DataFrame]:
    """The query's rows, a block at a time. Its transaction is never committed."""
    from sqlalchemy import exc

    engine, name = _engine(source), describe(source)

    def cause(error: exc.DBAPIError) -> str:
        return redact(" ".join(str(error.orig).split()))

    try:
        connection = engine.connect()
    except exc.DBAPIError as error:
        refused = any(words in cause(error).lower() for words in ("authentication", "access denied", "does not exist"))
        problem = InputError if refused else SourceUnavailable
        raise problem(f"Cannot connect to the database in ${source.url_env}: {cause(error)}") from None
    try:
        with connection:
            # Passed on as written, so that % and : keep their meaning in SQL.
            rows = connection.execution_options(no_parameters=True, stream_results=True).exec_driver_sql(source.query)
            if not rows.returns_rows:
                raise InputError("`data.query` must be a SELECT statement.")
            names = list(rows.keys())
            yield pd.DataFrame(columns=names)
            for block in rows.partitions(_SQL_ROWS):
                yield pd.DataFrame([tuple(row) for row in block], columns=names, dtype=object)
    except exc.DBAPIError as error:
        # SQLite and MySQL also call a misspelt table or column an operational error.
        passing = isinstance(error, exc.OperationalError) and (engine.name == "postgresql" or "lock" in cause(error))
        problem = SourceUnavailable if passing or error.connection_invalidated else InputError
        raise problem(f"Cannot run {name}: {cause(error)}") from None


def _engine(source: SqlSource) -> Any:
    import sqlalchemy

    if not os.environ.get(source.url_env):
        raise InputError(f"The environment variable {source.url_env} is not set. Set it to the database's URL.")
    try:
        url = sqlalchemy.make_url(os.environ[source.url_env])
    except (sqlalchemy.exc.ArgumentError, ValueError):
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
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except (ImportError, sqlalchemy.exc.ArgumentError) as error:
        raise InputError(
            redact(f"Cannot use ${source.url_env}: {error}. Install its driver; whybox[postgres] has PostgreSQL's.")
        ) from None
