"""The files of a source: a single one, or those of a folder or glob, here or in object storage."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from posixpath import dirname
from typing import Any
from urllib.parse import unquote

import fsspec

from whybox.core.errors import InputError, listed
from whybox.core.findings import Finding
from whybox.data.files import File, SourceUnavailable, kind_by_name, reaching
from whybox.data.settings import FrameSource, Source, SqlSource
from whybox.system.secrets import redact

_DOCUMENT = re.compile(
    r"(?i)(read.?me|licen[cs]e|copying|notice|notes?|changelog|citation|codebook|manifest)(\.txt)?|thumbs\.db"
    r"|.*\.(md|rst|pdf|docx?|pptx?|html?|png|jpe?g|gif|svg|py|r|sh|sql|ipynb|ya?ml|toml|ini|names|crc|md5|sha\d*|dvc)"
)
_NO_PARTITION = ("", "__HIVE_DEFAULT_PARTITION__")
# Delta, Hudi and Iceberg keep a table's old rows in files beside the current ones. Only its log tells them apart.
_TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata"}
_ICEBERG_FILE = ".metadata.json"


def describe(source: Source) -> str:
    if isinstance(source, FrameSource):
        return source.NAME
    return f"the query on ${source.url_env}" if isinstance(source, SqlSource) else redact(source)


def file_system(location: str) -> tuple[Any, str]:
    """The fsspec file system of a path or URL, and the path on it."""
    try:
        system, path = fsspec.core.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(redact(f"Cannot open {location}: {error}")) from None
    except (OSError, EOFError) as error:  # some file systems connect as they are made
        raise SourceUnavailable(redact(f"Cannot reach {location}: {error}")) from None
    system.invalidate_cache()  # it outlives a run, and would give that run's listing
    return system, path


def list_files(location: str, findings: list[Finding] | None = None) -> list[File]:
    """The file at a location, or the data files in a folder or matching a glob, in the order of their names.

    A Delta table counts as one file, and so does an archive until it is `unpacked`.
    """
    name = describe(location)
    system, path = file_system(location)

    def file_at(member: str) -> File:
        plain = member.partition("?")[0] if on_web else member
        return File(system, plain, name, partial(system.open, member, "rb"), kind_by_name(plain))

    on_web = location.startswith(("http://", "https://"))
    with reaching(name, system):
        if on_web:
            system.cat_file(path, start=0, end=1)  # unlike opening it, this tells an absent file from an absent server
        if on_web or system.isfile(path):
            return [file_at(path)]
        folder = system.isdir(path)
        if not folder and not any(character in path for character in "*?["):
            system.info(path)  # raises what `isfile` hides: the file is absent, or its server is
            raise InputError(f"{name} is neither a file nor a folder.")
        root = path if folder else path[: min(path.find(c) for c in "*?[" if c in path)].rpartition("/")[0]
        found = system.find(path, detail=True) if folder else system.glob(path, detail=True)
        found = {
            member: details
            for member, details in found.items()
            if not (details.get("islink") and _is_second_name(member, root, name))
        }
        members = {
            member.removeprefix(root).lstrip("/"): file_at(member)
            for member, details in found.items()
            if details["type"] != "directory" and (details["size"] or kind_by_name(member))
        }
        parquet = [file.path for file in members.values() if file.kind == "parquet"]
        _refuse_part_of_table(system, [root] if folder and parquet else parquet, name)
    for table in delta_tables([member.removeprefix(root).lstrip("/") for member in found], name):
        members = {member: file for member, file in members.items() if not member.startswith(table)}
        members[table] = replace(file_at(f"{root.rstrip('/')}/{table}".rstrip("/")), kind="delta")
    entered = {dirname(member) for member in found}
    subfolders = [
        member.removeprefix(root).lstrip("/") + "/"
        for member, details in found.items()
        if details["type"] == "directory" and member not in entered and member.rstrip("/") != root.rstrip("/")
    ]
    files = data_files(members, name, [] if findings is None else findings, subfolders)
    # A glob names its files, so an unknown extension means CSV as it does for a single file.
    return files if folder else [replace(file, named=True) for file in files]


def _is_second_name(link: str, root: str, name: str) -> bool:
    """Whether a link such as `latest` leads to a folder within the source. fsspec follows no link to a folder."""
    target = Path(link).resolve()
    if (
        target.is_dir()
        and not target.is_relative_to(Path(root).resolve())
        and not Path(link).name.startswith((".", "_"))
    ):
        raise InputError(f"{link} in {name} links to a folder elsewhere. Link its files one by one, or remove it.")
    return target.is_dir()


def data_files(members: Mapping[str, File], name: str, findings: list[Finding], skipped: list[str]) -> list[File]:
    """The members, given by their relative paths, that are neither hidden nor documents."""
    files = []
    for member, file in sorted(members.items()):
        parts = PurePosixPath(member).parts
        folders = parts if file.kind == "delta" else parts[:-1]
        # Writers leave markers and unfinished files under such names.
        if hidden := [part for part in parts if part.startswith((".", "_", "~$")) and not re.match(r"_.*=", part)]:
            if file.kind and hidden == [parts[-1]] and parts[-1].startswith("_"):
                skipped.append(member)
        elif not file.kind and _DOCUMENT.fullmatch(parts[-1]):
            skipped.append(member)
        else:
            pairs = [part.partition("=") for part in folders if "=" in part]
            partition = [(unquote(key), None if value in _NO_PARTITION else unquote(value)) for key, _, value in pairs]
            called = f"{member} in {name}" if member else name
            files.append(replace(file, name=called, partition=(*file.partition, *partition), named=False))
    if not files:
        only = f", only {listed(skipped, 5)}" if skipped else ""
        raise InputError(
            f"{name} holds no data files{only}. whybox reads CSV, Parquet, Feather, Excel, JSON Lines and Delta tables."
        )
    if skipped:
        findings.append(Finding("files_skipped", "note", f"Not read from {name}: {listed(skipped, 5)}."))
    return files


def delta_tables(members: list[str], name: str) -> list[str]:
    """The Delta tables among these paths, each as the start of its files' paths. Other table formats are refused."""
    tables: dict[str, str] = {}
    for kind, log in _TABLE_LOGS.items():  # Delta comes first, as it may also write the others' metadata
        for member in members:
            before, marker, after = f"/{member}".partition(f"/{log}/")
            if marker and (kind != "Iceberg" or _ICEBERG_FILE in after):
                tables.setdefault(f"{before}/".lstrip("/"), kind)
    for table, kind in tables.items():
        if kind != "Delta":
            raise _unread_table(f"{table} in {name}" if table else name, kind)
    return sorted(tables)


def _refuse_part_of_table(system: Any, paths: list[str], name: str) -> None:
    """Look for a table's log in the folders above these paths."""
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents} - {"."}
    for folder in sorted(folders):
        for kind, log in _TABLE_LOGS.items():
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
