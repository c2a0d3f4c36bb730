"""A store in a SQLite file: making it, opening it, and following it to the folder that it was moved or copied to.

MLflow records where files are as absolute paths. These are corrected in the database itself, so that MLflow's own UI
and loaders find the files too. A folder is known to have come along by the ids of the runs that it holds.
"""

import os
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
from whybox.system.folders import discard_lock, is_writable, process_folder, scratch_folder
from whybox.tracking.location import STORE_LOCK, artifact_root, local_database, local_path, sqlite_file, sqlite_uri

BUSY_SECONDS = 20  # as long as MLflow waits for another writer

Moves = dict[Path, Path]  # from a folder that the database names, to where it is now

_LOCATIONS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def opened(uri: str) -> str:
    """The URI to give MLflow, with a SQLite store made if it is new, and followed if it has moved."""
    file = sqlite_file(uri)
    if file is None:
        return uri
    if not file.exists():
        _create(file)
    with closing(sqlite3.connect(file, timeout=BUSY_SECONDS)) as connection:
        if not (moves := _find_moves(connection, file)):
            return uri
        if _is_read_only(file):
            return sqlite_uri(_corrected_copy(file, file.stat().st_mtime_ns))
        _apply_moves(connection, moves)
    return uri


def _is_read_only(file: Path) -> bool:
    return not (is_writable(file) and is_writable(file.parent))  # SQLite writes a journal beside the file


def require_writable(path: Path) -> None:
    if _is_read_only(path):
        raise WhyboxError(f"The store at {path} is read-only. Make it writable, or work on a copy of its folder.")


@cache
def _corrected_copy(file: Path, modified: int) -> Path:
    copy = Path(mkdtemp(dir=process_folder()), file.name)
    _copy(file, copy)
    with closing(sqlite3.connect(copy)) as connection:
        _apply_moves(connection, _find_moves(connection, file))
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
    with closing(sqlite3.connect(source, timeout=BUSY_SECONDS)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def _find_moves(connection: sqlite3.Connection, database: Path) -> Moves:
    """The folders of experiments that are no longer where the database says."""
    if not {"experiments", "experiment_tags", *_LOCATIONS} <= _tables(connection):
        return {}  # MLflow has yet to make or upgrade the tables
    root = artifact_root(sqlite_uri(database))
    experiments = connection.execute("SELECT experiment_id, artifact_location FROM experiments").fetchall()
    folders = {number: folder for number, location in experiments if (folder := local_path(location or ""))}
    moves = {
        old: root
        for number, old in folders.items()
        if old != root and old.name == root.name and _has_moved(connection, number, old, root, database)
    }
    # Models that the user logged lie elsewhere in the project, such as in mlruns/.
    for project in [old.parent.parent for old in moves]:
        for number, old in folders.items():
            if old not in moves and old.is_relative_to(project):
                new, contents = root.parent.parent / old.relative_to(project), _contents(connection, number)
                if new != old and (not contents or _holds(new, contents)):
                    moves[old] = new
    return moves


def _has_moved(connection: sqlite3.Connection, experiment: int, old: Path, new: Path, database: Path) -> bool:
    contents = _contents(connection, experiment)
    if _holds(new, contents):
        # A database outside the project is shared with the original, which must go on working.
        return database.is_relative_to(new.parent.parent) or not _holds(old, contents)
    # Nothing has been stored yet, but whybox's next run must not write to the old place.
    ours = "SELECT 1 FROM tags JOIN runs USING (run_uuid) WHERE experiment_id = ? AND key = 'whybox.attempt'"
    return (
        database == local_database()
        and not _holds(old, contents)
        and connection.execute(ours, [experiment]).fetchone() is not None
    )


def _apply_moves(connection: sqlite3.Connection, moves: Moves) -> None:
    """In one transaction."""
    connection.create_function("moved", 1, lambda location: _moved(location, moves))
    with connection:
        for table, columns in _LOCATIONS.items():
            connection.execute(f"UPDATE {table} SET " + ", ".join(f"{name} = moved({name})" for name in columns))


def _moved(location: str | None, moves: Moves) -> str | None:
    path = local_path(location or "")
    for old, new in moves.items():
        if path and path.is_relative_to(old):
            inside = path.relative_to(old)
            # A run may have been written to the old place after the store left it. An original's files are its own.
            run = Path(*inside.parts[:1])
            left_behind = not _exists(new / run) and _exists(old / run)
            if left_behind and not _exists(old.parent / local_database().name):
                return location
            return (new / inside).as_uri()
    return location


def _tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _contents(connection: sqlite3.Connection, experiment: int) -> list[str]:
    """What MLflow names the folders of an experiment's runs and models."""
    runs = "SELECT run_uuid FROM runs WHERE experiment_id = :id"
    models = "SELECT 'models/' || model_id FROM logged_models WHERE experiment_id = :id"
    return [name for (name,) in connection.execute(f"{runs} UNION ALL {models}", {"id": experiment})]


def _holds(folder: Path, contents: list[str]) -> bool:
    return any(_exists(folder / name) for name in contents)


def _exists(path: Path) -> bool:
    return os.access(path, os.F_OK)  # `Path.exists` raises inside another user's folder, where an original may be
