"""Telling ids and codes from measurements and labels, and finding the id whose rows belong together."""

import re

import numpy as np
import pandas as pd

from whybox.core.findings import Finding
from whybox.data.dataset import Dataset
from whybox.data.hashing import hash_cells, uniform
from whybox.data.leaks import SCREENED_ROWS, single_column_scores

_ENTITY = (
    "account|applicant|borrower|client|cust|customer|employee|household|individual|member|participant|patient|person"
    "|player|respondent|student|subject|subscriber|user|visitor"
)
_COUNTER_NAME = re.compile(r"(?i)^(index|idx|row|row.?(id|no|num|number|names?)|unnamed: \d+)$")
_ID_NAME = re.compile(
    rf"(?i:(^|[\W_])(id|uuid|guid)$|^id([\W_]|(code|key|no|nr|num|number)$)"
    rf"|(^|[\W_])({_ENTITY})[\W_]?(id|code|key|no|nr|num|number|ref)$|^({_ENTITY})$)|[a-z]I[Dd]$"
)
_PERSON_NAME = re.compile(rf"(?i)(^|[\W_])(e.?mail|phone)$|^((full|{_ENTITY}).?)?name$")
_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(zip|zip.?code|post.?code|postal(.?code)?|plz|pin.?code|fips|naics|sic|mcc)$"
    r"|(?<!of)[\W_]code$|^code$)|[a-z](?<!Of)Code$"
)

MIN_IDS = 30
MAX_ROWS_PER_ID = 50  # with more, as a shop has, a model can learn about each and is likely to meet it again
MIN_REPEATED_SHARE = 0.01
PLACEHOLDER_SHARE = 0.1  # an id that this many rows have, such as 0 or "guest", stands for nobody


def is_counter(values: np.ndarray, rows: int, sampled_from: int | None = None) -> bool:
    """Whether distinct whole numbers fill their range more evenly than any measurement would."""
    density = len(values) / (values.max() - values.min() + 1)
    if len(values) < 15:
        return False
    if sampled_from and rows - len(values) <= 0.1 * rows * density / 2:  # a tenth of the repeats that chance would give
        density *= sampled_from / rows
    if len(values) >= 0.98 * rows:
        return density >= (0.25 if rows >= 200 else 0.9)
    return density == 1 and len(values) >= max(50, rows / 2)  # with rows that were exported twice


def is_named_id(name: str, distinct: int, rows: int) -> bool:
    """Whether a column is named like an id, and has too few rows per value to be a category."""
    if not _ID_NAME.search(name) and not _COUNTER_NAME.search(name):
        return False
    return distinct >= max(10, 0.3 * rows) or distinct >= max(MIN_IDS, rows / MAX_ROWS_PER_ID)


def is_named_code(name: str) -> bool:
    """Whether whole numbers under this name stand for places or classes, and have no size."""
    return bool(_CODE_NAME.search(name) or _ID_NAME.search(name))


def repeating_id(dataset: Dataset, content: np.ndarray, keys: np.ndarray) -> tuple[str, np.ndarray] | None:
    """An id that several different rows share, and each row's group. `content` hashes the features.

    A row without that id is a group of its own, by its key. Of several such ids, the one that tells most about the
    target is taken, and then the one with the largest groups.
    """
    found = {}
    for name, column in dataset.schema.columns.items():
        if name == dataset.schema.id or not 10 <= column.distinct < len(dataset) - column.missing:
            continue
        is_id = column.kind == "id" and not _COUNTER_NAME.search(name)
        if is_id or (column.kind == "text" and _PERSON_NAME.search(name)) or _acts_as_id(dataset, name, content):
            ids = hash_cells(dataset.X[name] if name in dataset.X else dataset.written[name], "")
            codes = pd.factorize(ids)[0]
            known = (ids != 0) & (np.bincount(codes)[codes] <= max(10, PLACEHOLDER_SHARE * len(ids)))
            # Copies of a whole row stay together anyway.
            repeats = len(pd.unique(ids[known] + content[known])) - len(pd.unique(ids[known]))
            if repeats > MIN_REPEATED_SHARE * len(ids):
                found[name] = np.where(known, ids, keys)
    if len(found) > 1:
        scores = {name: round(_explained_by_group(groups, dataset, content), 1) for name, groups in found.items()}
        best = max(sorted(found), key=lambda name: (scores[name], -len(pd.unique(found[name]))))
        return best, found[best]
    return next(iter(found.items()), None)


def _acts_as_id(dataset: Dataset, name: str, content: np.ndarray) -> bool:
    """Whether a feature's many small groups each have their own target, which close values do not share."""
    distinct = dataset.schema.columns[name].distinct
    if name not in dataset.X or not max(200, len(dataset) / 20) <= distinct <= len(dataset) / 1.5:
        return False
    values = dataset.X[name]
    if values.dtype.kind == "M" or (values.dtype.kind == "f" and (values % 1 > 0).any()):
        return False
    exact = _explained_by_group(hash_cells(values, ""), dataset, content)
    if exact < 0.5 or values.dtype.kind != "f":
        return exact >= 0.5
    bands = np.searchsorted(values.quantile(np.linspace(0, 1, 21)), values.to_numpy())
    return exact - single_column_scores(pd.DataFrame({name: bands}), dataset.y, dataset.schema.task).iloc[0] >= 0.5


def _explained_by_group(groups: np.ndarray, dataset: Dataset, content: np.ndarray) -> float:
    """The share of the target's variation that the other rows of a row's group predict, copies of the row aside."""
    rows = np.flatnonzero(uniform(groups, "sample") * len(groups) < 0.8 * SCREENED_ROWS)  # whole groups
    rows = rows[~pd.Series(groups[rows] + content[rows]).duplicated().to_numpy()]
    table = pd.DataFrame({"group": pd.Categorical(groups[rows])})
    return float(single_column_scores(table, dataset.y[rows], dataset.schema.task).iloc[0])


def on_repeating_id(name: str, groups: np.ndarray) -> Finding:
    count = len(pd.unique(groups))
    message = (
        f"{name!r} is an id that repeats: {len(groups):,} rows form {count:,} groups. Each group stays on one side of "
        "the split, so scores are for ids that the model has not seen. `split.group` names another column."
    )
    return Finding("grouped_by_id", "note", message, (name,), count)
