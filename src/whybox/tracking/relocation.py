"""Following a SQLite store to the folder that it was moved or copied to.

MLflow records where files are as absolute paths. These are corrected in the database itself, so that MLflow's own UI
and loaders find the files too. A folder is known to have come along by the ids of the runs that it holds.
"""

import os
import sqlite3
from pathlib import Path

from whybox.tracking.location import artifact_root, local_database, local_path, sqlite_uri

Moves = dict[Path, Path]  # from a folder that the database names, to where it is now

_LOCATIONS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def find_moves(connection: sqlite3.Connection, database: Path) -> Moves:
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


def apply_moves(connection: sqlite3.Connection, moves: Moves) -> None:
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
