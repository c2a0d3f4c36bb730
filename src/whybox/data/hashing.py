"""Hashes of cells and rows that depend on what a value is, not on its type, spelling or position.

Stored versions rely on these numbers: changing anything here moves every row's side of the split.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pandas as pd

from whybox.data.cleaning import EXACT_BELOW, PANDAS_NA, distinct_text, normalize_name, parse_numbers, token

_NOISE_BITS = 20  # of a float's 52, which leaves nine digits: spreadsheets and databases round the last ones


def mix(values: np.ndarray, salt: str = "") -> np.ndarray:
    """Scramble uint64 values with the SplitMix64 finaliser. Different salts give independent results."""
    mixed = values + np.uint64(int.from_bytes(blake2b(salt.encode(), digest_size=8).digest(), "little"))
    shifted = np.empty_like(mixed)  # in place, since a large table's cells pass through here several times
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= np.right_shift(mixed, np.uint64(shift), out=shifted)
        mixed *= np.uint64(factor)
    mixed ^= np.right_shift(mixed, np.uint64(31), out=shifted)
    return mixed


def uniform(values: np.ndarray, salt: str) -> np.ndarray:
    """A number in [0, 1) for each hash."""
    return (mix(values, salt) >> np.uint64(11)) / 2.0**53


def hash_cells(cells: pd.Series, name: str) -> np.ndarray:
    """A uint64 for each cell. A missing value gives 0, so that an empty column changes no row's hash."""
    salt = normalize_name(name)
    if cells.dtype.kind == "M":
        return _blanked(mix(cells.to_numpy(dtype="datetime64[us]").view(np.uint64), salt), cells.isna().to_numpy())
    is_whole = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iu"
    if cells.dtype.kind == "f" or (is_whole and -EXACT_BELOW < cells.min() <= cells.max() < EXACT_BELOW):
        numbers = cells.to_numpy(dtype="float64", na_value=np.nan)
        return _blanked(mix(_number_bits(numbers), salt), np.isnan(numbers))
    codes, text = distinct_text(cells)
    numbers = parse_numbers(text, {})
    bits = _number_bits(numbers)
    words = ~(np.abs(numbers) < EXACT_BELOW)  # longer ids would lose digits as floats
    bits[words] = pd.util.hash_array(np.array([token(word) for word in text[words].tolist()], dtype=object))
    return np.append(_blanked(mix(bits, salt), text.isin(PANDAS_NA).to_numpy()), np.uint64(0)).take(codes)


def _blanked(hashes: np.ndarray, missing: np.ndarray) -> np.ndarray:
    hashes[missing] = 0
    return hashes


def hash_rows(table: pd.DataFrame, names: Iterable[str]) -> np.ndarray:
    """The sum of the cells' hashes, which makes the order of the columns irrelevant."""
    total = np.zeros(len(table), dtype=np.uint64)
    for name in names:
        total += hash_cells(table[name], name)
    return total


def table_digest(table: pd.DataFrame) -> str:
    """A digest of every cell exactly as it is, whatever the order of the rows. It may change with pandas' version."""
    rows = np.zeros(len(table), dtype=np.uint64)
    for name, cells in table.items():
        rows += mix(pd.util.hash_pandas_object(cells, index=False).to_numpy(), str(name))
    return blake2b(np.sort(mix(rows)).tobytes(), digest_size=16).hexdigest()


def occurrence(values: np.ndarray) -> np.ndarray:
    """How many equal values come before each one, as uint64."""
    return pd.Series(values).groupby(values, sort=False).cumcount().to_numpy(dtype=np.uint64)


def _number_bits(numbers: np.ndarray) -> np.ndarray:
    bits = (numbers + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    if (is_whole := numbers == np.floor(numbers)).all():
        return bits
    rounded = bits + np.uint64(1 << (_NOISE_BITS - 1))
    rounded &= ~np.uint64((1 << _NOISE_BITS) - 1)
    np.copyto(rounded, bits, where=is_whole)
    return rounded
