"""From the files of a source to those that hold rows: archives are opened, and each format is settled."""

import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from posixpath import basename, normpath
from tempfile import TemporaryFile
from typing import Any
from zipfile import ZipFile

from whybox.core.errors import InputError, listed
from whybox.core.findings import Finding
from whybox.data.files import File, damage_named, kind_by_name, reaching
from whybox.data.limits import MAX_UNPACKED_BYTES
from whybox.data.settings import Format
from whybox.data.sources import data_files, delta_tables

_COPY_BYTES = 1 << 20
_MAX_NESTING = 3


def with_formats(files: list[File], chosen: Format | None) -> list[File]:
    """The files, each with its format. `chosen` is `read.format`."""
    files = [file if file.kind or chosen else _by_signature(file) for file in files]
    unknown = [file.name for file in files if not file.kind and not file.named]
    if unknown and not chosen and any(file.kind for file in files):
        raise InputError(
            f"The format of {listed(unknown, 3)} is unknown. If such a file holds rows, give it an extension such "
            "as .csv, or set `read.format`. If not, move it away, or name the data files with a glob."
        )
    return [
        file if file.kind in ("zip", "tar", "delta") else replace(file, kind=chosen or file.kind or "csv")
        for file in files
    ]


def unpacked(file: File, chosen: Format | None, findings: list[Finding], depth: int = 0) -> Iterator[File]:
    """The file itself, or an archive's members. These can be opened until the next file is asked for."""
    if file.kind not in ("zip", "tar"):
        yield file
        return
    if depth == _MAX_NESTING:
        raise InputError(f"{file.name} lies within {depth} other archives, which is the limit. Unpack it.")
    with ExitStack() as stack:
        members = data_files(_members(file, stack), file.name, findings, [])
        if file.kind == "zip" and len(members) == 1 and not members[0].kind:  # as in sales.jsonl.zip
            members = [replace(members[0], kind=kind_by_name(file.path.rpartition(".")[0]))]
        for member in with_formats(members, chosen):
            yield from unpacked(member, chosen, findings, depth + 1)


def _by_signature(file: File) -> File:
    with reaching(file.name, file.system), damage_named(file):
        return replace(file, kind=file.kind_by_signature())


def _members(archive: File, stack: ExitStack) -> dict[str, File]:
    entries: list[tuple[str, int, Callable[[], Any]]]
    with reaching(archive.name, archive.system), damage_named(archive):
        handle = stack.enter_context(archive.open())
        if archive.kind == "zip":
            zipped = stack.enter_context(ZipFile(handle))
            if any(info.flag_bits & 1 for info in zipped.infolist()):
                raise InputError(f"{archive.name} is protected by a password. Unpack it, and name the folder.")
            infos = [info for info in zipped.infolist() if not info.is_dir()]
            entries = [(info.filename, info.file_size, partial(zipped.open, info)) for info in infos]
        else:
            tar = stack.enter_context(_tar(handle, archive.name))
            entries = [(info.name, info.size, partial(tar.extractfile, info)) for info in tar if not info.isdir()]
            if links := [info.name for info in tar if not info.isdir() and not info.isfile()]:
                raise InputError(f"{archive.name} holds links, such as {links[0]}. Unpack it, and name the folder.")
    paths = [normpath("/" + path.replace("\\", "/")).lstrip("/") for path, _, _ in entries]
    if paths == [basename(archive.path)]:  # pandas calls the one table in sales.tar.gz by that very name
        paths = [paths[0].lower().removesuffix(".tgz").partition(".tar")[0].removesuffix(".zip")]
    if len(set(paths)) < len(paths):
        raise InputError(f"{archive.name} holds two files of one name. Unpack it, and name the folder.")
    if delta_tables(paths, archive.name):
        raise InputError(f"{archive.name} holds a Delta table. Unpack it, and name the table's folder.")
    return {
        path: replace(archive, path=path, open_raw=opener, kind=kind_by_name(path))
        for path, (_, size, opener) in zip(paths, entries, strict=True)
        if size or kind_by_name(path)
    }


@contextmanager
def _tar(handle: Any, name: str) -> Iterator[tarfile.TarFile]:
    """From a copy: members are read more than once, and a compressed stream would start over each time."""
    with TemporaryFile() as copy:
        while copy.write(handle.read(_COPY_BYTES)):
            if copy.tell() > MAX_UNPACKED_BYTES:
                raise InputError(f"{name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes, which is the limit.")
        copy.seek(0)
        with tarfile.open(fileobj=copy) as tar:
            yield tar
