"""The path for tree models: the kernels of `whybox.trees`, fed block by block through the user's pipeline."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whybox.explain.engines.crossings import Crossings, encoding_cost
from whybox.explain.engines.encoding import Encoding
from whybox.explain.engines.general import predicted_anew
from whybox.explain.engines.input_columns import completed, with_replaced
from whybox.explain.engines.interface import CELLS_PER_CALL, BoundRows, Engine, Game, Job
from whybox.explain.engines.predictor import Predictor
from whybox.trees import threads
from whybox.trees.ensemble import Ensemble
from whybox.trees.layout import WORD, lay_out
from whybox.trees.mixtures import Mixtures
from whybox.trees.prediction import Question, Replacer, Start
from whybox.trees.replacements import Packed
from whybox.trees.shapley import Shapley

BLOCK_ROWS = 8000  # not a power of two, whose strides would collide in the cache
REPLACED_ROWS = 6000
SCRATCH_BYTES = 400 * 2**20  # for all threads together
UNPACKED_BYTES = 128 * 2**20  # of encoded rows that `bind` keeps as they are; more are packed
KEPT_BYTES = 320 * 2**20  # of packed rows; the rest is encoded again for each question
# What `bind` keeps about the rows' ways through the trees. The rest is found again for each question. A wide table gets
# many questions, and is large itself, so the room grows with it.
START_BYTES = 64 * 2**20
START_BYTES_PER_CELL = 4
REPLACEMENT_BYTES = 64 * 2**20
THINNED_BYTES = 16 * 2**20  # of replacements, from which on they are thinned out block by block
MAX_REMEMBERED = 50_000  # rows that the engine keeps bound from one method to the next


class TreeEngine(Engine):
    path = "tree"

    def __init__(self, predictor: Predictor, encoding: Encoding, ensemble: Ensemble) -> None:
        super().__init__(predictor)
        self.encoding, self.is_probed = encoding, encoding.probe is not None
        # A column that has never varied can take no credit against a background, so any feature may have it.
        self._unowned = np.array([not group for group in encoding.groups])[encoding.owners]
        owners = np.where(self._unowned, 0, encoding.owners)
        self.forest = lay_out(ensemble, owners)
        self.replacer = Replacer(self.forest)
        self.owners = owners[self.forest.columns]  # per used column
        mixing = encoding.mixing(self.owners)
        self.crossings = Crossings(mixing, len(self.features)) if mixing else None
        self._prepare, self._width = ensemble.prepare, len(encoding.owners)
        self._last_bound: _TreeRows | None = None

    def encode(self, X: pd.DataFrame) -> np.ndarray:
        return self.select(self.predictor.transform(X))

    def encoded(self, X: pd.DataFrame, blocks: Sequence[slice]) -> Iterator[np.ndarray]:
        return map(self.forest.select, self._prepared(X, blocks))

    def _prepared(self, X: pd.DataFrame, blocks: Sequence[slice]) -> Iterator[np.ndarray]:
        """Each of these consecutive blocks. A call to a pipeline is slow to start, so one serves several blocks."""
        if not blocks:
            return
        together = max(1, CELLS_PER_CALL // (self._width * (blocks[0].stop - blocks[0].start)))
        for first in range(0, len(blocks), together):
            batch = blocks[first : first + together]
            start, stop = batch[0].start, batch[-1].stop
            prepared = self._prepare(self.predictor.transform(X if stop - start == len(X) else X.iloc[start:stop]))
            for block in batch:
                yield prepared[block.start - start : block.stop - start]

    def select(self, transformed: Any) -> np.ndarray:
        return self.forest.select(self._prepare(transformed))

    def blocks(self, rows: int, bytes_per_row: int = 0, max_rows: int = BLOCK_ROWS) -> list[slice]:
        fitting = SCRATCH_BYTES // (threads.count() * (bytes_per_row + 24 * self._width))
        # A thread is worth starting for about a million visits to a node.
        return threads.blocks(rows, min(max_rows, fitting), min_rows=max(32, 1_000_000 // len(self.forest.trees.right)))

    def fill(
        self, X: pd.DataFrame, out: np.ndarray, work: Callable[[np.ndarray, np.ndarray], None], bytes_per_row: int = 0
    ) -> np.ndarray:
        """Call `work(encoded rows, their part of out)` for every block."""
        blocks = self.blocks(len(X), bytes_per_row)

        def job(prepared: np.ndarray, block: slice) -> None:
            work(self.forest.select(prepared), out[block])

        threads.run((partial(job, *each) for each in zip(self._prepared(X, blocks), blocks, strict=True)), len(blocks))
        return out

    def raw(self, X: pd.DataFrame) -> np.ndarray:
        return self.fill(
            X, np.empty((len(X), self.outputs)), lambda rows, out: np.copyto(out, self.replacer.predict(rows))
        )

    def bind(self, X: pd.DataFrame) -> BoundRows:
        """Methods are mostly called one after another on the same rows, so the last ones are remembered."""
        bound = self._last_bound
        if bound is None or not (bound.X.equals(X) and bound.X.dtypes.equals(X.dtypes)):
            small = len(X) <= MAX_REMEMBERED and 8 * len(X) * len(self.owners) <= UNPACKED_BYTES // 3
            bound = _TreeRows(self, X.copy(deep=small))  # the caller may write into X before the next method
            self._last_bound = bound if small else None
        return bound

    def game(self, background: pd.DataFrame | None, seed: int) -> Game:
        if self.crossings:
            return _MixedGame(self, self.crossings, self.required(background))
        return _TreeGame(self, self.required(background) if self.needs_background else background)

    def counterexamples(self, X: pd.DataFrame) -> pd.DataFrame:
        return self.encoding.counterexamples(X)

    @property
    def needs_background(self) -> bool:
        return self.crossings is not None or bool(self._unowned[self.forest.columns].any())

    def cost(self, job: Job, background_rows: int) -> float:
        trees = self.forest.trees
        leaves, tests = np.diff(trees.first_leaf), np.diff(trees.first_split)
        if job == "replace":
            own = float(np.where(leaves <= WORD, 1.5e-9, 3e-9 * np.log2(leaves)).sum()) * len(trees.value) + 1e-8
            return own + (own + encoding_cost(self._width) if self.is_probed else 0)
        if self.crossings:
            # A word of background rows reaches each leaf of a small tree in a few ways, and part of a large one.
            visits = np.minimum(8 * leaves, 300 * np.log2(leaves + 1) ** 1.5).sum() * -(-background_rows // WORD)
            per_visit = 2e-8 * len(trees.value) * (3 if job == "interactions" else 1)
            return float(visits) * per_visit + self.crossings.cost(background_rows, self._width)
        players = trees.players[trees.right < 0].astype(np.float64)
        cells = players * (players + 1) / 2 if job == "interactions" else players
        # Rows share the work where a tree has few splits, or a leaf few players, to tell them apart.
        distinct = np.repeat(np.minimum(1, 2.0 ** np.minimum(tests, 20) / 4000), leaves)
        patterns = np.minimum(distinct, 2.0 ** np.minimum(players, 20) / 20_000)
        words = max(1, background_rows / WORD)
        per_leaf = distinct * (3 + cells * len(trees.value)) * 5e-10 + patterns * cells * words * 3e-9
        cells_out = len(self.features) ** (2 if job == "interactions" else 1) * self.outputs
        return float(per_leaf.sum()) + 1e-8 * len(leaves) + 1e-8 * cells_out + 2e-8 * self._width


class _TreeRows(BoundRows):
    def __init__(self, engine: TreeEngine, X: pd.DataFrame) -> None:
        self._engine, self.X = engine, X
        replacer = engine.replacer
        self._blocks = engine.blocks(len(X), replacer.scratch_bytes, max_rows=REPLACED_ROWS)
        self._kept = list(self._worth_keeping(engine.encoded(X, self._blocks)))
        self._first_rows: dict[str, pd.Series] = {}
        self._last_encoded: tuple[pd.DataFrame | None, np.ndarray] = None, np.empty(0)
        self._starts: dict[int, Start | None] = {}
        self.raw = np.empty((len(X), engine.outputs))

        room = max(START_BYTES, START_BYTES_PER_CELL * X.size)

        def work(block: slice, kept: np.ndarray | Packed) -> None:
            encoded = kept[:]
            start = replacer.start(encoded) if 0 < replacer.start_bytes * block.stop <= room else None
            self._starts[block.start], self.raw[block] = start, replacer.predict(encoded, start)

        self._run(work)
        self.raw.flags.writeable = False  # these rows may be handed out again

    def _worth_keeping(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray | Packed]:
        if 8 * len(self._engine.owners) * len(self.X) <= UNPACKED_BYTES:
            yield from blocks
            return
        size = 0
        for encoded in blocks:
            packed = Packed(self._engine.forest, encoded)
            if (size := size + packed.nbytes) > KEPT_BYTES:
                return
            yield packed

    def _encoded(self) -> Iterator[np.ndarray | Packed]:
        yield from self._kept
        yield from self._engine.encoded(self.X, self._blocks[len(self._kept) :])

    def _run(self, work: Callable[[slice, np.ndarray | Packed], None]) -> None:
        jobs = (partial(work, *each) for each in zip(self._blocks, self._encoded(), strict=True))
        threads.run(jobs, len(self._blocks))

    def replaced(self, columns: Sequence[str], replacements: pd.DataFrame | None, indices: np.ndarray) -> np.ndarray:
        engine, rows = self._engine, len(self.X)
        if engine.encoding.is_unprobed(self.X, columns, replacements):
            return predicted_anew(engine, self.X, columns, replacements, indices)
        positions = [engine.positions[name] for name in columns]
        used = np.flatnonzero(engine.encoding.made_of(positions)[engine.owners])
        available = rows if replacements is None else len(replacements)
        # The kernels check no bounds.
        if indices.shape[1] not in (1, rows) or (indices.size and not 0 <= indices.min() <= indices.max() < available):
            raise IndexError(f"indices of shape {indices.shape} do not fit {rows} rows and {available} replacements")
        if not (len(used) and indices.size):
            return np.repeat(self.raw[None], len(indices), axis=0)
        if engine.encoding.is_mixed_in(engine.owners[used], positions):
            return self._mixed_anew(columns, used, self.X if replacements is None else replacements, indices)
        question = engine.replacer.question(used, self._given(columns, used, replacements))
        return self._answer(question, indices, from_own_rows=replacements is None)

    def _mixed_anew(
        self, columns: Sequence[str], used: np.ndarray, replacements: pd.DataFrame, indices: np.ndarray
    ) -> np.ndarray:
        """Every changed row goes through the pipeline, and is its own replacement for the `used` columns."""
        engine, count, answers = self._engine, len(self.X), []
        step = max(1, CELLS_PER_CALL // self.X.size)
        for start in range(0, len(indices), step):
            sources = np.broadcast_to(indices, (len(indices), count))[start : start + step]
            places = np.arange(sources.size)
            changed = with_replaced(self.X, places % count, columns, replacements, sources.ravel())
            values = np.hstack([block[used] for block in engine.encoded(changed, engine.blocks(len(changed)))])
            question = engine.replacer.question(used, [values])
            answers.append(self._answer(question, places.reshape(sources.shape), from_own_rows=False))
        return np.concatenate(answers)

    def _answer(self, question: Question, indices: np.ndarray, from_own_rows: bool) -> np.ndarray:
        engine, rows = self._engine, len(self.X)
        out = np.empty((len(indices), rows, engine.outputs))

        def work(block: slice, encoded: np.ndarray | Packed) -> None:
            part = indices if indices.shape[1] == 1 else indices[:, block]
            own = np.arange(block.start, block.stop) if from_own_rows else None
            engine.replacer.fill(encoded, self._starts[block.start], question, part, own, out[:, block])

        self._run(work)
        return out

    def _given(
        self, columns: Sequence[str], used: np.ndarray, replacements: pd.DataFrame | None
    ) -> Iterable[np.ndarray]:
        """The replacements' encoded columns, in blocks. Values found in these rows need no call to the pipeline."""
        engine, (last, encoded_values) = self._engine, self._last_encoded
        own = (encoded[used] for encoded in self._encoded())
        if replacements is None:
            return own if 8 * len(used) * len(self.X) > THINNED_BYTES else [np.hstack(list(own))]
        if replacements is last:
            return [encoded_values[used]]
        twins = {engine.positions[name]: self._twins(name, replacements[name]) for name in columns}
        if any(rows is None for rows in twins.values()):
            small = 8 * len(engine.owners) * len(replacements) <= REPLACEMENT_BYTES
            names = list(self.X.columns.intersection(replacements.columns)) if small else columns
            parts = (completed(replacements.iloc[block], names, self.X) for block in engine.blocks(len(replacements)))
            if not small:
                return (engine.encode(part)[used] for part in parts)
            encoded_values = np.hstack([engine.encode(part) for part in parts])
            self._last_encoded = replacements, encoded_values
            return [encoded_values[used]]
        held = zip(np.hstack(list(own)), engine.owners[used], strict=True)
        return [np.array([values[twins[owner]] for values, owner in held])]

    def _twins(self, name: str, values: pd.Series) -> np.ndarray | None:
        """For each value a row that holds it, or None if some value has none."""
        own = self.X[name]
        if len(own) > MAX_REMEMBERED or own.dtype != values.dtype or own.dtype == object:  # None is not NaN there
            return None
        if name not in self._first_rows:
            distinct = own.reset_index(drop=True).drop_duplicates()
            self._first_rows[name] = pd.Series(distinct.index, index=pd.Index(distinct))
        first_rows = self._first_rows[name]
        places = first_rows.index.get_indexer(pd.Index(values))
        return None if (places < 0).any() else first_rows.to_numpy()[places]


class _TreeGame(Game):
    path = "tree"

    def __init__(self, engine: TreeEngine, background: pd.DataFrame | None) -> None:
        self._engine = engine
        if background is None:
            encoded, self.base, definition = None, engine.forest.mean, "path-dependent"
        else:
            encoded = np.hstack(list(engine.encoded(background, engine.blocks(len(background)))))
            self.base, definition = engine.replacer.predict(encoded).mean(axis=0), "interventional"
        self.method = f"exact {definition} SHAP (tree path)"
        self._shapley = Shapley(engine.forest, encoded)

    def values(self, X: pd.DataFrame) -> np.ndarray:
        out = np.zeros((*X.shape, self._engine.outputs))
        return self._engine.fill(X, out, self._shapley.fill_values, self._shapley.bytes_per_row(pairs=False))

    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        out = np.zeros((*X.shape, X.shape[1], self._engine.outputs))
        return self._engine.fill(X, out, self._shapley.fill_interactions, self._shapley.bytes_per_row(pairs=True))


class _MixedGame(Game):
    """For trees that split on columns made of several features. The pipeline encodes what mixes of rows give there."""

    method, path = "exact interventional SHAP (tree path)", "tree"

    def __init__(self, engine: TreeEngine, crossings: Crossings, background: pd.DataFrame) -> None:
        self._engine, self._crossings, self._background = engine, crossings, background
        encoded = np.hstack(list(engine.encoded(background, engine.blocks(len(background)))))
        self.base = engine.replacer.predict(encoded).mean(axis=0)
        sources = [engine.encoding.groups[owner] for owner in engine.owners]
        self._mixtures = Mixtures(engine.forest, sources, encoded)
        wanted = [(at, each) for at, group in enumerate(sources) for each in crossings.coalition_of.get(group, ())]
        self._columns, self._coalitions = np.array(wanted).T

    def values(self, X: pd.DataFrame) -> np.ndarray:
        return self._filled(X, 1)[:, :, 0]

    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        return self._filled(X, X.shape[1])

    def _filled(self, X: pd.DataFrame, partners: int) -> np.ndarray:
        engine, out = self._engine, np.zeros((*X.shape, partners, self._engine.outputs))

        def jobs() -> Iterator[Callable[[], None]]:
            for block, table in self._crossings.tables(X, self._background, len(engine.encoding.owners)):
                shape = len(engine.owners), -1, len(self._crossings.members), len(self._background)
                crossed = engine.encode(table).reshape(shape)[self._columns, :, self._coalitions].transpose(1, 0, 2)
                own = engine.encode(X.iloc[block])
                yield partial(self._mixtures.fill, own, crossed, out[block])

        threads.run(jobs(), len(X))
        return out
