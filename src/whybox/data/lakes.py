"""Recognising Delta, Iceberg and Hudi tables, whose folders must not be read file by file."""

from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from whybox.core.errors import InputError

# A table of these formats keeps its old rows in files beside the current ones. Only its log tells them apart.
_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata"}
_ICEBERG_FILE = ".metadata.json"


def delta_tables(members: list[str], name: str) -> list[str]:
    """The Delta tables among these paths, each as the start of its files' paths. Other table formats are refused."""
    tables: dict[str, str] = {}
    for kind, log in _LOGS.items():  # Delta comes first, as it may also write the others' metadata
        for member in members:
            before, marker, after = f"/{member}".partition(f"/{log}/")
            if marker and (kind != "Iceberg" or _ICEBERG_FILE in after):
                tables.setdefault(f"{before}/".lstrip("/"), kind)
    for table, kind in tables.items():
        if kind != "Delta":
            raise _unread_table(f"{table} in {name}" if table else name, kind)
    return sorted(tables)


def refuse_part_of_table(system: Any, paths: list[str], name: str) -> None:
    """Look for a table's log in the folders above these paths."""
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents} - {"."}
    for folder in sorted(folders):
        for kind, log in _LOGS.items():
            marker = f"{folder.rstrip('/')}/{log}"
            with suppress(PermissionError):  # access to a bucket may be limited to the data's own prefix
                if system.isdir(marker) and (
                    kind != "Iceberg" or any(_ICEBERG_FILE in file for file in system.ls(marker, detail=False))
                ):
                    if kind != "Delta":
                        raise _unread_table(f"{folder}, which holds {name},", kind)
                    raise InputError(
                        f"{name} names files of the Delta table {folder}, which may hold rows that have been deleted. "
                        "Name the table's own folder, and its current rows are read."
                    )


def _unread_table(name: str, kind: str) -> InputError:
    return InputError(
        f"{name} is an Apache {kind} table, which whybox does not read: its files also hold deleted rows. "
        "Export the current rows to Parquet, or select them with `data: {query: ..., url_env: ...}`."
    )
