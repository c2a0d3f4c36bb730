"""What every check starts from: two versions and the new data. Each part is worked out when it is first needed."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from whybox.audit.alarms import Reading, missed_amounts, readings_of
from whybox.audit.batches import moving_columns
from whybox.audit.drift import with_drift_marked
from whybox.audit.effects import Effect, Grid, Unit, effects_of, grid_of, probe_size, units_of
from whybox.audit.new_rows import NewRows, new_rows_of
from whybox.audit.reference import Reference, spaced
from whybox.audit.settings import AuditSettings
from whybox.audit.timed_rows import class_positions, target_for
from whybox.core.formatting import number
from whybox.core.metrics import all_classes
from whybox.core.rows import Rows
from whybox.data.cleaning import find_columns
from whybox.data.dataset import Dataset, Schema
from whybox.explain.adapter import ModelAdapter
from whybox.models.candidates import ROUNDS, Candidate
from whybox.models.wrappers import without_decision

CHECKED_ROWS = 100_000  # of the new held-out rows
GRID_ROWS = 5000
SLIGHT = 0.003  # of all reliance; less where there are many features
NO_OLD_ROWS = (
    "The champion was stored without rows, so this was checked on the new rows alone. "
    "Name a file with the champion's data."
)


@dataclass(frozen=True)
class Version:
    label: str
    model: Any
    reference: Reference
    twin: Any = None  # where `model` was refitted on all rows: the fit that the reference's memory and score describe


class Unchecked(Exception):
    """A check lacks its inputs. The message says which, and how to supply them."""


@dataclass(frozen=True)
class SharedRows:
    """The same rows as each version takes them."""

    name: str
    rows: Rows
    champion: pd.DataFrame
    challenger: pd.DataFrame
    y: np.ndarray  # in the champion's terms; NaN for a class that it does not know


@dataclass(frozen=True)
class PairedEffects:
    name: str
    X: pd.DataFrame  # the rows that the grids point into
    grids: dict[Unit, Grid]
    champion: dict[Unit, Effect]
    challenger: dict[Unit, Effect]


@dataclass(frozen=True, kw_only=True)
class Context:
    champion: Version | None
    challenger: Version
    data: Dataset
    held_out: Dataset  # the rows of `data` to score on
    is_retrain: bool  # whether `data` is what the challenger was made from, and `held_out` what it never saw
    stand_in: Any  # the champion's recipe fitted to the new data, where the challenger is of another kind; or None
    policy: AuditSettings
    today: date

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

    def may_gain(self, name: str) -> bool:
        """As a table moves on, credit shifts among its features. Their new values are judged against their past."""
        return self.over_time and name not in self.added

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
    def new_data(self) -> NewRows:
        return new_rows_of(self.old, self.data)

    @cached_property
    def over_time(self) -> bool:
        """Whether the table has grown, or moved on, in time."""
        return self.champion is not None and self.new_data.over_time

    @cached_property
    def time_columns(self) -> set[str]:
        """Dates, and the columns that time determines. Each retrain has other values of them."""
        found = {name for name, column in self.old.schema.columns.items() if column.kind == "datetime"}
        if self.over_time and (past := self.new_data.past) and self.data.schema.time:
            found.update(self.data.schema.time.names, (past.names[at] for at in moving_columns(past)))
        return found

    @cached_property
    def absent(self) -> set[str]:
        """The champion's features that the new data lacks."""
        return set(self.old.schema.features) - set(find_columns(self.data.schema.columns, self.old.schema.features))

    @cached_property
    def readings(self) -> list[Reading]:
        """Every figure of the new rows, with the band that the past allows it."""
        batches, time = self.new_data.batches, self.data.schema.time
        skipped = self.absent.union(time.names if time and self.over_time else ())
        shares = {name: max(share, self.new_shares.get(name, 0)) for name, share in self.old_shares.items()}
        rate = self.policy.false_alarm_rate / max(len(batches), 1)
        found = [one for batch in batches for one in readings_of(batch, shares, rate, skipped)]
        if self.over_time and self.is_retrain and self.old.schema.task == self.new.schema.task == "regression":
            rows = spaced(self.held_out, CHECKED_ROWS)
            assert rows.times is not None
            found += missed_amounts(batches[0], rows.times, rows.y, self.new_scorer.response(rows.X)[:, 0], rate)
        found = with_drift_marked(found)
        # In a table that is only there to compare two models on, the number of rows means nothing.
        return [one for one in found if one.column not in self.absent and (self.is_retrain or one.kind != "rows")]

    @cached_property
    def new_rows(self) -> SharedRows:
        held_out = spaced(self.held_out, CHECKED_ROWS)
        return self.shared("new rows", held_out.take(np.random.default_rng(0).permutation(len(held_out))))

    @cached_property
    def old_rows(self) -> SharedRows | None:
        if self.champion is None or self.old.rows is None:
            return None
        return self.shared("champion's rows", self.old.rows)

    def shared(self, name: str, rows: Rows) -> SharedRows:
        """Rows of the new data, or the champion's stored ones."""
        old, new = self.old, self.new
        champion = _as_taken(rows, old.schema, old.background)
        challenger = _as_taken(rows, new.schema, spaced(self.data, 1000).features_for(new.schema))
        y = target_for(rows.y, rows.schema, old.schema) if isinstance(rows, Dataset) else rows.y
        return SharedRows(name, rows, champion, challenger, y)

    @cached_property
    def old_adapter(self) -> ModelAdapter:
        return ModelAdapter.of(self.old_model, rows=self.new_rows.champion)

    @cached_property
    def new_responses(self) -> tuple[np.ndarray, np.ndarray]:
        rows = self.new_rows
        return self.old_adapter.response(rows.champion), self.aligned(self.new_adapter.response(rows.challenger))

    @cached_property
    def new_adapter(self) -> ModelAdapter:
        return ModelAdapter.of(self.challenger.model, rows=self.new_rows.challenger)

    @cached_property
    def scorers(self) -> tuple[ModelAdapter, ModelAdapter]:
        """What each version's predictions come from wherever they meet labels: its twin, if it has one."""
        old = (self.champion or self.challenger).twin
        return self.old_adapter if old is None else ModelAdapter.of(old, rows=self.new_rows.champion), self.new_scorer

    @cached_property
    def new_scorer(self) -> ModelAdapter:
        twin = self.challenger.twin
        return self.new_adapter if twin is None else ModelAdapter.of(twin, rows=self.new_rows.challenger)

    @cached_property
    def has_twins(self) -> bool:
        return any(version.twin is not None for version in (self.champion, self.challenger) if version)

    def scored_responses(self, rows: SharedRows) -> tuple[np.ndarray, np.ndarray]:
        if rows is self.new_rows and not self.has_twins:
            return self.new_responses
        return self.scorers[0].response(rows.champion), self.aligned(self.scorers[1].response(rows.challenger))

    @cached_property
    def across_families(self) -> bool:
        """Whether the effects of two different kinds of model have to be compared."""
        return self.stand_in is None and not is_same_recipe(self.champion or self.challenger, self.challenger)

    @cached_property
    def effects(self) -> list[PairedEffects]:
        """Both versions' effects: on the new rows, and on the champion's own where it has them."""
        self.require_same_task()
        judged = (
            self.new_adapter if self.stand_in is None else ModelAdapter.of(self.stand_in, rows=self.new_rows.challenger)
        )
        noise, champion, found = self.old.noise, self.old_adapter, []
        for rows in filter(None, (self.new_rows, self.old_rows)):
            old, new = rows.champion.iloc[:GRID_ROWS], rows.challenger.iloc[:GRID_ROWS]
            added = self.added if rows is self.new_rows else []
            X, picked = pd.concat([old, new[added]], axis=1), np.arange(min(noise.probed_rows, len(old)))
            grids = {unit: grid_of(X, unit, noise.points) for unit in [*noise.sizes, *((name,) for name in added)]}
            effects = partial(effects_of, grids=grids, rows=picked)
            found.append(
                PairedEffects(rows.name, X, grids, effects(champion, old), effects(judged, new, align=self.aligned))
            )
        return found

    @cached_property
    def own_effects(self) -> PairedEffects:
        """The effects of the challenger itself on the new rows, with its own outputs."""
        X = self.new_adapter.table(self.new_rows.challenger.iloc[:GRID_ROWS])
        units = units_of(list(X.columns), ())
        points, count = probe_size(self.new_adapter, len(units))
        grids = {unit: grid_of(X, unit, points) for unit in units}
        return PairedEffects(
            "new rows", X, grids, {}, effects_of(self.new_adapter, X, grids, np.arange(min(count, len(X))))
        )

    @cached_property
    def old_shares(self) -> dict[str, float]:
        return self.old.shares

    @cached_property
    def new_shares(self) -> dict[str, float]:
        return self.new.shares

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


def _as_taken(rows: Rows, schema: Schema, source: pd.DataFrame | None) -> pd.DataFrame:
    """A version's features. One that the rows lack is drawn from `source`: missing values could be new to it."""
    if isinstance(rows, Dataset):
        X, present = rows.X if rows.schema is schema else rows.features_for(schema), list(rows.schema.columns)
    else:
        X, present = schema.features_in(rows.X), list(rows.X)
    absent = [name for name in X if name not in present and X[name].isna().all()]
    if source is None or not absent:
        return X
    drawn = source[absent].sample(len(X), replace=True, random_state=0).set_axis(X.index)
    return pd.concat([X.drop(columns=absent), drawn], axis=1)[X.columns]


def is_same_recipe(one: Version, other: Version) -> bool:
    if one.reference.candidate and other.reference.candidate:
        return _recipe(one.reference.candidate) == _recipe(other.reference.candidate)
    return _estimator_type(one.model) is _estimator_type(other.model)


def _recipe(candidate: Candidate) -> tuple[Candidate, str | None]:
    """Less what differs from run to run: the seed, and the rounds that cross-validation found.

    Calibration bends every effect, so it is part of the recipe. A threshold moves none.
    """
    rounds = ROUNDS.get(candidate.name, ())
    params = {key: to for key, to in candidate.params.items() if key not in rounds}
    return replace(candidate, seed=0, params=params), candidate.decision.calibration if candidate.decision else None


def _estimator_type(model: Any) -> type:
    return _estimator_type(model.steps[-1][1]) if hasattr(model, "steps") else type(without_decision(model))
