"""One file of a source: its format, its bytes and its text."""

import csv
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from io import BufferedReader, TextIOWrapper
from lzma import LZMAError
from pathlib import PurePosixPath
from socket import gethostname
from tarfile import TarError
from typing import Any, Literal
from zipfile import BadZipFile

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from whybox.core.errors import InputError, Unavailable
from whybox.data.settings import Format
from whybox.system.secrets import redact

Kind = Format | Literal["zip", "tar", "delta"]
KINDS: dict[str, Kind] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".tar", ".tgz"), "tar"),
    ".zip": "zip",
}
SHARE_ADVICE = "Use object storage, or a folder that every worker has at the same path."
_SIGNATURES: dict[bytes, Kind] = {b"PAR1": "parquet", b"ARROW1": "feather"}
_DAMAGE = (
    *(ValueError, EOFError, NotImplementedError, csv.Error, pa.ArrowException),
    *(zlib.error, LZMAError, BadGzipFile, BadZipFile, TarError),
)


class SourceUnavailable(Unavailable):
    """The data could not be reached just now. Trying again may help."""

    code = "source_unavailable"


@dataclass(frozen=True, repr=False)  # its path may hold a password
class File:
    system: Any  # the fsspec file system on which it, or its archive, lies
    path: str
    name: str  # for messages
    open_raw: Callable[[], AbstractContextManager[Any]]  # gives the bytes as they are stored
    kind: Kind | None = None
    partition: tuple[tuple[str, str | None], ...] = ()  # the columns that folders such as year=2024 stand for
    named: bool = True  # by the user, and not merely found in a folder

    @property
    def is_local(self) -> bool:
        return "file" in self.system.protocol

    @contextmanager
    def open(self) -> Iterator[Any]:
        compression = _compression(self.path)
        with self.open_raw() as raw:
            if compression is None:
                yield raw
            else:
                with compr[compression](raw, mode="rb") as handle:
                    yield handle

    @contextmanager
    def text(self, encoding: str) -> Iterator[Text]:
        with self.open() as handle, BufferedReader(handle) as buffer:
            # Under the default encoding, a byte-order mark decides.
            encoding = json.detect_encoding(buffer.peek(4)[:4]) if encoding == "utf-8" else encoding
            try:
                with Text(buffer, encoding) as text:
                    yield text
            except UnicodeError as error:
                if getattr(error, "reason", None) in ("unexpected end of data", "truncated data"):
                    raise InputError(
                        f"{self.name} ends in the middle of a {encoding} character. Export it again if it was cut "
                        "off, or set `read.encoding`."
                    ) from None
                raise self.not_text(encoding) from None

    def not_text(self, encoding: str) -> InputError:
        return InputError(
            f"{self.name} is not {encoding} text. Set `read.encoding` (Windows and Excel write cp1252), "
            "or `read.format` if it is not a text file."
        )

    def kind_by_signature(self) -> Kind | None:
        with self.open() as handle:
            start = handle.read(8)
        return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)


class Text(TextIOWrapper):
    """Remembers how the text ended, which `pandas.read_csv` does not tell."""

    last_character = "\n"

    def read(self, size: int | None = -1) -> str:
        text = super().read(size)
        self.last_character = text[-1:] or self.last_character
        return text


def _compression(path: str) -> str | None:
    compression = infer_compression(path)
    return "gzip" if path.lower().endswith(".tgz") else None if compression == "zip" else compression


def kind_by_name(path: str) -> Kind | None:
    name = PurePosixPath(path)
    return KINDS.get(name.suffix.lower()) or (
        KINDS.get(name.with_suffix("").suffix.lower()) if _compression(path) else None
    )


@contextmanager
def reaching(name: str, system: Any, action: str = "read", *, was_listed: bool = False) -> Iterator[None]:
    """Sort a file system's errors into permanent and transient ones."""
    try:
        yield
    except InputError, Unavailable:
        raise
    except FileNotFoundError:
        if action != "read":
            raise InputError(f"Cannot {action} {name}: its bucket, or the folder above it, does not exist.") from None
        if was_listed:
            raise InputError(
                f"{name} is not there for the host {gethostname()}. It was removed while being read, or that host is a "
                f"Dask worker that does not share it. {SHARE_ADVICE}"
            ) from None
        raise InputError(f"{name} does not exist. Check the path, which starts from the current folder.") from None
    except (PermissionError, NotADirectoryError) as error:
        raise InputError(redact(f"Cannot {action} {name}: {error}")) from None
    except Exception as error:  # each remote file system raises its own client's errors
        local = "file" in system.protocol
        if local and not isinstance(error, OSError):
            raise
        if local or getattr(error, "status", None) in (400, 401, 403) or type(error).__name__ == "NoCredentialsError":
            raise InputError(redact(f"Cannot {action} {name}: {error}")) from None
        raise SourceUnavailable(redact(f"Cannot reach {name}: {str(error) or type(error).__name__}")) from None


@contextmanager
def damage_named(file: File) -> Iterator[None]:
    """Turn the errors of parsers and decompressors into a message."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            redact(f"Cannot read {file.name} as {file.kind or 'csv'}: {str(error).strip()[:200].rstrip('.')}. ")
            + "The file may be damaged or unfinished. If it has another format, set `read.format`."
        ) from None
