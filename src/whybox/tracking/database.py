"""A store in a SQLite file: making it, and opening it wherever it lies."""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient

from whybox.core.errors import WhyboxError
from whybox.system.home import is_writable
from whybox.system.scratch import discard_lock, process_folder, scratch_folder
from whybox.tracking.location import STORE_LOCK, local_database, sqlite_file, sqlite_uri
from whybox.tracking.relocation import apply_moves, find_moves

BUSY_SECONDS = 20  # as long as MLflow waits for another writer


def opened(uri: str) -> str:
    """The URI to give MLflow, with a SQLite store made if it is new, and followed if it has moved."""
    file = sqlite_file(uri)
    if file is None:
        return uri
    if not file.exists():
        _create(file)
    with closing(sqlite3.connect(file, BUSY_SECONDS)) as connection:
        if not (moves := find_moves(connection, file)):
            return uri
        if is_read_only(file):
            return sqlite_uri(_corrected_copy(file, file.stat().st_mtime_ns))
        apply_moves(connection, moves)
    return uri


def is_read_only(file: Path) -> bool:
    return not (is_writable(file) and is_writable(file.parent))  # SQLite writes a journal beside the file


def require_writable(path: Path) -> None:
    if is_read_only(path):
        raise WhyboxError(f"The store at {path} is read-only. Make it writable, or work on a copy of its folder.")


@cache
def _corrected_copy(file: Path, modified: int) -> Path:
    copy = Path(mkdtemp(dir=process_folder()), file.name)
    _copy(file, copy)
    with closing(sqlite3.connect(copy)) as connection:
        apply_moves(connection, find_moves(connection, file))
    # A write to the copy would be lost in silence. SQLite refuses any, also from root, to a file whose
    # header (byte 18) asks for a newer writer.
    with copy.open("r+b") as content:
        content.seek(18)
        content.write(b"\xff")
    return copy


def _create(file: Path) -> None:
    require_writable(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(STORE_LOCK if file == local_database() else f"{file.name}.lock")) as lock:
        if not file.exists():  # another process may have been first
            _make_tables(file)
    if file != local_database():
        discard_lock(lock)


def _make_tables(file: Path) -> None:
    """Made aside and then moved, so a kill cannot leave half a schema, and its many steps need not be synced."""
    with scratch_folder(file.parent) as aside:
        draft, whole = aside / "draft.db", aside / "whole.db"

        def unsynced(connection: Any, _: Any) -> None:
            is_sqlite = isinstance(connection, sqlite3.Connection)
            if is_sqlite and connection.execute("PRAGMA database_list").fetchone()[2] == str(draft):
                connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")

        sqlalchemy.event.listen(sqlalchemy.Pool, "connect", unsynced)
        try:
            MlflowClient(sqlite_uri(draft)).search_experiments(max_results=1)
        finally:
            sqlalchemy.event.remove(sqlalchemy.Pool, "connect", unsynced)
        _copy(draft, whole)  # MLflow keeps the draft open
        whole.replace(file)


def _copy(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source, BUSY_SECONDS)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
