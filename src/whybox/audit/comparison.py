"""Two versions on the same rows: what all checks start from. Each part is worked out when it is first needed."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from whybox.audit.effects import Effect, Grid, Unit, effects_of, grid_of, probe_size, shares_of, units_of
from whybox.audit.reference import Reference, class_positions, spaced, target_for
from whybox.audit.settings import AuditSettings
from whybox.audit.wording import number
from whybox.core.metrics import all_classes
from whybox.core.result import Result
from whybox.data.dataset import Dataset, Schema
from whybox.explain.adapter import ModelAdapter
from whybox.models.candidates import ROUNDS, Candidate
from whybox.models.fitting import fit_model

CHECKED_ROWS = 100_000  # of the new data, and of its held-out rows
GRID_ROWS = 5000
SLIGHT = 0.003  # of all reliance; less where there are many features


@dataclass(frozen=True)
class Version:
    label: str
    model: Any
    reference: Reference


class Unchecked(Exception):
    """A check lacks its inputs. The message says which, and how to supply them."""


@dataclass(frozen=True)
class SharedRows:
    """The same rows as each version takes them."""

    name: str
    dataset: Dataset
    champion: pd.DataFrame
    challenger: pd.DataFrame
    y: np.ndarray  # in the champion's terms; NaN for a class that it does not know


@dataclass(frozen=True)
class Probe:
    name: str
    X: pd.DataFrame  # the rows that the grids point into
    grids: dict[Unit, Grid]
    champion: dict[Unit, Effect]
    challenger: dict[Unit, Effect]


@dataclass
class Comparison:
    champion: Version | None
    challenger: Version
    data: Dataset
    held_out: Dataset
    train: Dataset | None
    policy: AuditSettings
    threads: int
    evidence: dict[str, Result] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    altered: set[str] = field(default_factory=set)  # the columns that the data checks found fault with

    NO_OLD_ROWS = (
        "The champion was stored without rows, so this was checked on the new rows alone. "
        "Name a file with the champion's data."
    )

    @property
    def old(self) -> Reference:
        """The champion's reference. A first champion has only its own."""
        return (self.champion or self.challenger).reference

    @property
    def new(self) -> Reference:
        return self.challenger.reference

    @property
    def old_model(self) -> Any:
        return (self.champion or self.challenger).model

    @cached_property
    def added(self) -> list[str]:
        return [name for name in self.new.schema.features if name not in self.old.schema.features]

    def require_same_task(self) -> None:
        old, new = self.old.schema, self.new.schema
        if (old.classes or new.classes) and (class_positions(old, new) >= 0).sum() < 2:
            raise Unchecked("The two versions predict different things, so their predictions cannot be compared.")

    def aligned(self, response: np.ndarray) -> np.ndarray:
        """The challenger's response with the champion's outputs. A class that it lacks has no probability."""
        old, new = self.old.schema, self.new.schema
        if old.class_names == new.class_names:
            return response
        self.require_same_task()
        each = all_classes(response.reshape(-1, response.shape[-1]))
        each = np.column_stack([each, np.zeros(len(each))])[:, class_positions(old, new)]
        return each[:, old.task == "binary" :].reshape(*response.shape[:-1], -1)

    @cached_property
    def sample(self) -> Dataset:
        """The new data, as far as it is checked."""
        if len(self.data) > CHECKED_ROWS:
            self.notes.append(f"At most {CHECKED_ROWS:,} of the {len(self.data):,} new rows were checked and scored.")
        return spaced(self.data, CHECKED_ROWS)

    @cached_property
    def new_rows(self) -> SharedRows:
        held_out = spaced(self.held_out, CHECKED_ROWS)
        return self.shared("new rows", held_out.take(np.random.default_rng(0).permutation(len(held_out))))

    @cached_property
    def old_rows(self) -> SharedRows | None:
        if self.champion is None or self.old.rows is None:
            return None
        return self.shared("champion's rows", self.old.rows.dataset(self.old.schema))

    def shared(self, name: str, rows: Dataset) -> SharedRows:
        old, new = self.old, self.new
        champion = _as_taken(rows, old.schema, old.rows.background if old.rows else None)
        challenger = _as_taken(rows, new.schema, spaced(self.data, 1000).features_for(new.schema))
        return SharedRows(name, rows, champion, challenger, target_for(rows, old.schema))

    @cached_property
    def _old_subject(self) -> ModelAdapter:
        return ModelAdapter.of(self.old_model, rows=self.new_rows.champion)

    def responses(self, rows: SharedRows) -> tuple[np.ndarray, np.ndarray]:
        return self._old_subject.response(rows.champion), self.aligned(self._subject.response(rows.challenger))

    @cached_property
    def new_responses(self) -> tuple[np.ndarray, np.ndarray]:
        return self.responses(self.new_rows)

    @cached_property
    def _subject(self) -> ModelAdapter:
        return ModelAdapter.of(self.challenger.model, rows=self.new_rows.challenger)

    @cached_property
    def _same_recipe(self) -> bool:
        if self.old.candidate and self.new.candidate:
            return _recipe(self.old.candidate) == _recipe(self.new.candidate)
        return _estimator_type(self.old_model) is _estimator_type(self.challenger.model)

    @cached_property
    def across_families(self) -> bool:
        """Whether the effects of two different kinds of model have to be held against each other."""
        return not self._same_recipe and (self.train is None or self.old.candidate is None)

    @cached_property
    def _judged(self) -> ModelAdapter:
        """The challenger, or in its place the champion's recipe fitted to the same data."""
        if self._same_recipe:
            return self._subject
        if self.train is None or self.old.candidate is None:
            self.notes.append("The versions are different kinds of model, so their effects were given wider limits.")
            return self._subject
        self.notes.append(
            f"The challenger is another kind of model, so reliance and effects are those of the champion's "
            f"{self.old.candidate.name}, refitted to the new data. Score and policy are the challenger's own."
        )
        return ModelAdapter.of(fit_model(self.old.candidate, self.train, self.threads), rows=self.new_rows.challenger)

    @cached_property
    def probes(self) -> list[Probe]:
        """Both versions' effects: on the new rows, and on the champion's own where it has them."""
        self.require_same_task()
        noise, champion, found = self.old.noise, self._old_subject, []
        for rows in filter(None, (self.new_rows, self.old_rows)):
            old, new = rows.champion.iloc[:GRID_ROWS], rows.challenger.iloc[:GRID_ROWS]
            added = self.added if rows is self.new_rows else []
            X, picked = pd.concat([old, new[added]], axis=1), np.arange(min(noise.probed_rows, len(old)))
            grids = {unit: grid_of(X, unit, noise.points) for unit in [*noise.sizes, *((name,) for name in added)]}
            effects = partial(effects_of, grids=grids, rows=picked)
            found.append(
                Probe(rows.name, X, grids, effects(champion, old), effects(self._judged, new, align=self.aligned))
            )
        self.notes.append(
            f"Effects were probed on {len(picked)} rows, at up to {noise.points} values of each feature. {noise.note}"
        )
        return found

    @cached_property
    def own_probe(self) -> Probe:
        """The effects of the challenger itself on the new rows, with its own outputs."""
        X = self._subject.table(self.new_rows.challenger.iloc[:GRID_ROWS])
        units = units_of(list(X.columns), ())
        points, count = probe_size(self._subject, len(units))
        grids = {unit: grid_of(X, unit, points) for unit in units}
        return Probe("new rows", X, grids, {}, effects_of(self._subject, X, grids, np.arange(min(count, len(X)))))

    @cached_property
    def old_shares(self) -> dict[str, float]:
        return shares_of(self.old.noise.sizes)

    @cached_property
    def new_shares(self) -> dict[str, float]:
        return shares_of(self.new.noise.sizes)

    def is_slight(self, name: str) -> bool:
        """Whether neither version makes much use of a column, so that a fault in it only warns."""
        share = max(self.old_shares.get(name, 0), self.new_shares.get(name, 0))
        return share < min(SLIGHT, 0.1 / len(self.old_shares))

    @property
    def response_scale(self) -> str:
        return "probability" if self.old.schema.classes else self.old.schema.target

    def output_scale(self, output: int) -> str:
        names = self.old.schema.class_names
        return f"probability of {names[output + (len(names) == 2)]}" if names else self.response_scale

    def amount(self, size: float) -> str:
        return f"{100 * size:.1f} percentage points" if self.old.schema.classes else number(size)


def _as_taken(rows: Dataset, schema: Schema, replacements: pd.DataFrame | None) -> pd.DataFrame:
    """A version's features. Where the rows lack one it is drawn from `donors`: gaps could be new to the model."""
    X = rows.X if rows.schema is schema else rows.features_for(schema)
    absent = [name for name in X if name not in rows.schema.columns and X[name].isna().all()]
    if replacements is None or not absent:
        return X
    drawn = replacements[absent].sample(len(X), replace=True, random_state=0).set_axis(X.index)
    return pd.concat([X.drop(columns=absent), drawn], axis=1)[X.columns]


def _recipe(candidate: Candidate) -> Candidate:
    """Less what differs from run to run: the seed, and the rounds that cross-validation found."""
    rounds = ROUNDS.get(candidate.name, ())
    return replace(candidate, seed=0, params={key: to for key, to in candidate.params.items() if key not in rounds})


def _estimator_type(model: Any) -> type:
    return _estimator_type(model.steps[-1][1]) if hasattr(model, "steps") else type(model)
