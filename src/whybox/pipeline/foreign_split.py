"""Which rows a model that exists already may be scored on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from whybox.config import Config
from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data import splitting
from whybox.data.dataset import Schema
from whybox.data.hashing import hash_cells, hash_rows, mix
from whybox.data.settings import Source
from whybox.data.streaming import stream_rows
from whybox.data.training_rows import TrainingRowHashes
from whybox.explain.run.context import TRAINING_ROWS_UNKNOWN
from whybox.pipeline.state import RunState

MIN_FRESH_ROWS = 30
MAX_LOOKALIKES = 0.05  # of the other rows
MIN_OWN_SHARE = 0.2  # of the data: with fewer training rows among it, it is a test set with some strays


def split_for(state: RunState) -> RunState:
    """Nothing is fitted, so every row is held out that the model is not known to have been trained on."""
    config, data = state.config, state.dataset
    sides, memory = splitting.split(data, config), state.memory
    contents = None
    if config.trained_on:
        memory, contents = _hashes_of(config.trained_on, data.schema, config)
    elif {"test", "fold"} & set(data.placement):  # the config itself says which rows are held out
        return replace(state, split=sides, memory=TrainingRowHashes.of(sides.train))
    data = data.take(np.random.default_rng(config.seed).permutation(len(data)))
    if memory is None:
        if "split" not in config.model_fields_set:
            sides = replace(sides, held_out=data, method="None: every row is scored and explained.", findings=())
        return replace(state.recording({}, [TRAINING_ROWS_UNKNOWN]), split=sides, is_own_data=False)

    seen, doubt = memory.seen(data), memory.doubt(data)
    if contents is not None and not memory.id and not doubt:
        # The memory also knows a row in which a column has changed, at the price of a few that only look alike.
        is_same = np.isin(_contents(data.X), contents)
        if (is_same & ~seen).any():  # the named rows are less precise, so later audits would miss them too
            memory = TrainingRowHashes.of(data.take(is_same))
            doubt = memory.doubt(data)
        seen = is_same | (seen & ((seen & ~is_same).sum() > MAX_LOOKALIKES * (~is_same).sum()))
    if (~seen).sum() < MIN_FRESH_ROWS:
        raise InputError(
            f"The model was trained on {seen.sum():,} of the {len(data):,} rows of {data.source}, which leaves too few "
            "for a fair score. Add rows that it has not seen."
        )
    is_own = bool(seen.mean() >= MIN_OWN_SHARE and len(np.unique(data.y[seen])) >= len(data.schema.classes))
    advice = "The scores may be too good, unless `id` names a column."
    sides = replace(
        sides,
        train=data.take(seen) if is_own else sides.train,
        held_out=data.take(~seen),
        folds=[],
        method=f"The rows that the model was not trained on are held out ({(~seen).sum():,} of {len(data):,}).",
        findings=(Finding("training_rows_unknown", "warning", f"{doubt} {advice}"),) if doubt else (),
    )
    return replace(state, split=sides, memory=memory, is_own_data=is_own)


def _hashes_of(source: Source, schema: Schema, config: Config) -> tuple[TrainingRowHashes, np.ndarray]:
    """With a hash of each whole row. The rows need the model's features, and no target."""
    blocks = list(stream_rows(source, schema, config.read))
    ids = [block.ids[schema.id] for block in blocks if schema.id and block.ids is not None]
    keys = mix(hash_cells(pd.concat(ids), "")) if ids else np.empty(0, np.uint64)
    X = pd.concat([block.X for block in blocks])
    return TrainingRowHashes.of_features(X, schema.id if ids else None, keys), _contents(X)


def _contents(X: pd.DataFrame) -> np.ndarray:
    """At the precision of 32-bit floats, in which training code often holds its rows."""
    with np.errstate(over="ignore"):
        rounded = X.astype(dict.fromkeys(X.select_dtypes(float), "float32"))
    return hash_rows(rounded, X.columns)
