"""The stored form of results: a zip of JSON, NumPy arrays and Parquet tables. Opening one runs no stored code."""

import dataclasses
import datetime
import io
import json
import pkgutil
import zipfile
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from whybox.core.errors import InputError
from whybox.core.stored import CLASSES, FORMAT_VERSION, TAGS
from whybox.storage.migrations import migrated

_PACKAGES = ("whybox.data", "whybox.models", "whybox.explain", "whybox.audit")


def save(value: Any, path: Path) -> None:
    """Write plain data, arrays, tables, and whybox's own dataclasses and settings, nested in any way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        content = _pack(value, archive)
        archive.writestr("index.json", json.dumps({"format_version": FORMAT_VERSION, "content": content}))


def load(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        index = json.loads(archive.read("index.json"))
        require_known_format(index, path.name)
        return _unpack(migrated(index["content"], index["format_version"]), archive)


def require_known_format(stored: dict[str, Any], what: str) -> None:
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"{what} was stored by a newer whybox (format {stored['format_version']}). Upgrade whybox.")


def _pack(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, np.datetime64 | datetime.datetime) or value is pd.NaT:
        return {"timestamp": pd.Timestamp(value).isoformat()}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return {type(value).__name__: [_pack(item, archive) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[_pack(key, archive), _pack(item, archive)] for key, item in value.items()]}
    if isinstance(value, BaseModel):
        return {"class": _tag_of(value), "json": value.model_dump(mode="json")}
    if dataclasses.is_dataclass(value):
        fields = {field.name: _pack(getattr(value, field.name), archive) for field in dataclasses.fields(value)}
        return {"class": _tag_of(value), "fields": fields}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": [_pack(item, archive) for item in value.ravel()], "shape": value.shape}
    if isinstance(value, np.ndarray):
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        return {"array": _add(archive, ".npy", buffer.getvalue())}
    if isinstance(value, pd.Series):
        return {"series": _pack(value.to_frame("values"), archive), "name": _pack(value.name, archive)}
    if isinstance(value, pd.DataFrame):
        return _pack_table(value, archive)
    raise TypeError(f"cannot store a {type(value).__name__}")


def _pack_table(table: pd.DataFrame, archive: zipfile.ZipFile) -> Any:
    # Parquet holds one type per column, and forgets the levels of a categorical that has no values.
    loose = [name for name, column in table.items() if column.dtype == object]
    levels = {name: list(column.cat.categories) for name, column in table.select_dtypes("category").items()}
    typed = table.assign(**dict.fromkeys(loose, False))
    return {
        "table": _add(archive, ".parquet", typed.to_parquet()),
        "loose": _pack({name: table[name].to_numpy() for name in loose}, archive),
        "levels": _pack({name: (found, table[name].cat.ordered) for name, found in levels.items()}, archive),
    }


def _add(archive: zipfile.ZipFile, suffix: str, content: bytes) -> str:
    name = f"{len(archive.filelist)}{suffix}"
    archive.writestr(name, content)
    return name


def _unpack(packed: Any, archive: zipfile.ZipFile) -> Any:
    match packed:
        case {"timestamp": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"tuple": items}:
            return tuple(_unpack(item, archive) for item in items)
        case {"list": items}:
            return [_unpack(item, archive) for item in items]
        case {"dict": pairs}:
            return {_unpack(key, archive): _unpack(item, archive) for key, item in pairs}
        case {"class": name, "json": content}:
            return _class_of(name).model_validate(content)
        case {"class": name, "fields": fields}:
            # A later release may add a field without a new format, and write to a registry that this one reads.
            known = [field.name for field in dataclasses.fields(_class_of(name)) if field.name in fields]
            return _class_of(name)(**{field: _unpack(fields[field], archive) for field in known})
        case {"objects": items, "shape": shape}:
            return np.fromiter((_unpack(item, archive) for item in items), object, len(items)).reshape(shape)
        case {"array": name}:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
        case {"series": table, "name": name}:
            return _unpack(table, archive)["values"].rename(_unpack(name, archive))
        case {"table": name, "loose": loose, "levels": levels}:
            table = pd.read_parquet(io.BytesIO(archive.read(name)))
            for column, values in _unpack(loose, archive).items():
                table[column] = pd.Series(values, table.index, object)
            for column, (found, ordered) in _unpack(levels, archive).items():
                table[column] = table[column].astype("category").cat.set_categories(found, ordered=ordered)
            return table
    return packed


@cache
def stored_classes() -> dict[str, Any]:
    """Every class by its tag. A class registers as its module is imported."""
    import_module("whybox.storage.record")
    for package in map(import_module, _PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    return CLASSES


def _class_of(tag: str) -> Any:
    if tag not in stored_classes():
        raise InputError(f"A stored result of the kind {tag!r} needs a newer whybox. Upgrade whybox.")
    return stored_classes()[tag]


def _tag_of(value: object) -> str:
    if type(value) not in TAGS:
        raise TypeError(f"cannot store a {type(value).__name__}: give its class a tag with @stored")
    return TAGS[type(value)]
