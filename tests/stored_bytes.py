"""Searching what whybox has written."""

import io
import zipfile
from pathlib import Path

import pandas as pd


def every_byte(folder):
    """All that is stored, with archives and Parquet files opened."""

    def opened(name, content):
        if name.endswith(".zip"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            return b"".join(opened(member, archive.read(member)) for member in archive.namelist())
        return pd.read_parquet(io.BytesIO(content)).to_csv().encode() if name.endswith(".parquet") else content

    return b"".join(opened(path.name, path.read_bytes()) for path in Path(folder).rglob("*") if path.is_file())
