"""The candidate models and their defaults."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from inspect import Parameter, signature
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import ParameterGrid

from whybox.core.errors import InputError, suggest
from whybox.core.kinds import Task
from whybox.core.stored import stored
from whybox.models.bundling import Bundle, bundle_of
from whybox.models.decision import Decision
from whybox.models.encoding import Style
from whybox.models.portable import ESTIMATORS
from whybox.models.settings import BASELINE, ModelSettings
from whybox.models.wrappers import CalibratedClassifier
from whybox.system.secrets import hidden_values, redact_data, restored, without_values

# Each booster's spellings of "how many rounds". The first is the one that whybox sets.
ROUNDS = {
    "lightgbm": ("n_estimators", "num_iterations", "num_boost_round"),
    "xgboost": ("n_estimators",),
    "catboost": ("iterations", "n_estimators", "num_boost_round", "num_trees"),
}
MIN_EARLY_STOPPING_ROWS = 2000  # with fewer, a tenth of them is too few to stop boosting by
MIN_ROWS_TO_FIND_ROUNDS = 250  # of the training rows; with fewer, a whole fold is too few as well
FEW_ROUNDS, MAX_ROUNDS = 150, 1000
MAX_ROWS_PER_TREE = 50_000  # of a forest: plenty for the leaves that a tree may have


@stored("candidate")
@dataclass(frozen=True)
class Candidate:
    """A model that can be fitted to any data of its task. Plain data, so that a version can store it."""

    name: str
    estimator: str  # import path
    encoding: Style
    params: dict[str, Any] = field(default_factory=dict)  # over the defaults; redacted, so safe to show
    seed: int = 0
    # Neither of these is compared: with edited code or a new key it is still the same kind of model.
    bundle: Bundle | None = field(default=None, compare=False)  # the code of an estimator of the user's own
    secrets: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)  # by variable; never stored
    # Set on the winner, so that every later refit gives probabilities on the scale of the model that ships.
    decision: Decision | None = field(default=None, compare=False, repr=False)

    def with_secrets(self, known: dict[str, Any]) -> Candidate:
        """With the secrets that its parameters hide. The environment supplies those that are not known."""
        try:
            params = restored(self.params, {**os.environ, **known})
        except KeyError as error:
            raise InputError(
                f"A secret in the `params` of {self.name!r} is stored only as ***. Set {error.args[0]} to its value."
            ) from None
        return replace(self, secrets=dict(hidden_values(params, self.params)))

    def real_params(self) -> dict[str, Any]:
        return dict(restored(self.params, self.with_secrets(self.secrets).secrets))

    @property
    def built_in(self) -> bool:
        return self.estimator in ESTIMATORS.get(self.name, ())

    @property
    def has_open_rounds(self) -> bool:
        """Whether it is a booster whose number of rounds is left to whybox."""
        return self.built_in and self.name in ROUNDS and not set(ROUNDS[self.name]) & set(self.params)

    def stops_early(self, rows: int) -> bool:
        """Whether a fit on so many rows sets some aside to find its number of rounds."""
        return self.has_open_rounds and rows >= MIN_EARLY_STOPPING_ROWS

    def build(self, task: Task, shape: tuple[int, int], classes: int, threads: int) -> Any:
        """The unfitted estimator, for encoded data of this shape."""
        kind, params = estimator_class(self.estimator, self.bundle), self.real_params()
        if self.built_in:
            return kind(**{**self._defaults(task, shape, classes, threads), **params})
        estimator = kind(**params)
        if "random_state" in estimator.get_params() and "random_state" not in self.params:
            estimator.set_params(random_state=self.seed)
        if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
            return CalibratedClassifier(estimator, ensemble=False, cv=3)
        return estimator

    def _defaults(self, task: Task, shape: tuple[int, int], classes: int, threads: int) -> dict[str, Any]:
        rows, width = shape
        small, regression = rows < MIN_EARLY_STOPPING_ROWS, task == "regression"
        if self.name == BASELINE:
            return {}
        if self.name == "linear":
            if regression:
                return {"alpha": 10.0 if rows < 10 * width else 1.0}
            # Newton's method converges in a few steps. With many coefficients, their square is not worth forming.
            solver = "newton-cholesky" if width * (classes if task == "multiclass" else 1) <= 600 else "newton-cg"
            return {"solver": "saga" if self.params.get("l1_ratio") else solver, "tol": 1e-7, "max_iter": 1000}
        if self.name == "tree":
            return {"max_depth": 4, "min_samples_leaf": max(2, rows // 500), "random_state": self.seed}
        if self.name == "random_forest":
            return {
                "n_estimators": 100,
                "max_leaf_nodes": 256,  # bounds the time that explaining takes
                "min_samples_leaf": 2,
                "max_features": max(1, min(width // 3, 2 * round(width**0.5))) if regression else "sqrt",
                "max_samples": min(rows, MAX_ROWS_PER_TREE) // (1 if small else 2)
                if "bootstrap" not in self.params
                else None,
                "n_jobs": threads,
                "random_state": self.seed,
            }
        defaults: dict[str, Any] = {"learning_rate": 0.05 if small else 0.1}
        if not set(ROUNDS[self.name]) & set(self.params):
            defaults[ROUNDS[self.name][0]] = FEW_ROUNDS if small else MAX_ROUNDS
        if self.name == "lightgbm":
            return defaults | {
                "num_leaves": 8 if small else 24,
                "min_child_samples": min(20, max(2, rows // 20)),
                "colsample_bytree": 0.7,
                "reg_lambda": 1.0,
                "deterministic": True,
                "force_col_wise": True,
                "verbose": -1,
                "n_jobs": threads,
                "random_state": self.seed,
            }
        if self.name == "xgboost":
            return defaults | {
                "max_depth": 3 if small else 5,
                "colsample_bytree": 0.7,
                "n_jobs": threads,
                "random_state": self.seed,
            }
        # Categories arrive as numbers, so CatBoost builds no counter features, which no tree engine can follow.
        return defaults | {
            "learning_rate": 0.1 if small else 0.2,
            **({} if "max_depth" in self.params else {"depth": 4 if small else 6}),
            "border_count": 32 if small else 254,
            "allow_writing_files": False,
            "logging_level": "Silent",
            "thread_count": threads,
            "random_seed": self.seed,
        }


def estimator_class(path: str, bundle: Bundle | None = None) -> Any:
    module, _, name = path.rpartition(".")
    try:
        found = bundle.load(module) if bundle else import_module(module)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot import the estimator {path!r} ({error}). Write it like sklearn.svm.SVC.") from error
    if not hasattr(getattr(found, name, None), "get_params"):
        raise InputError(f"{module} has no estimator {name!r}. {suggest(name, dir(found))}")
    return getattr(found, name)


def candidates_from(models: Sequence[ModelSettings], task: Task, seed: int) -> list[Candidate]:
    """A candidate per model and combination of searched values. The baseline is always among them."""
    if all(model.name != BASELINE for model in models):
        models = [ModelSettings(name=BASELINE), *models]
    found = []
    for model in models:
        path = model.estimator or ESTIMATORS[model.name][task == "regression"]
        bundle = bundle_of_model(model)
        encoding = model.encoding or ("linear" if model.estimator or model.name == "linear" else "trees")
        for trial in ParameterGrid(model.search):
            params = {**model.params, **trial}
            shown = redact_data(params, by_name=True)
            candidate = Candidate(model.name, path, encoding, shown, seed, bundle)
            found.append(candidate.with_secrets(dict(hidden_values(params, shown))))
        _check_estimator(found[-1], task)
    return found


def bundle_of_model(model: ModelSettings) -> Bundle | None:
    """Its code as it is now, if it is the user's own."""
    return bundle_of(model.estimator.rpartition(".")[0], model._folder) if model.estimator else None


def _check_estimator(candidate: Candidate, task: Task) -> None:
    """Refuse before training what can only be a slip in the config."""
    path, label = candidate.estimator, f"Model {candidate.name!r}"
    kind = estimator_class(path, candidate.bundle)
    accepted = signature(kind.__init__).parameters
    if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in candidate.params:
            if name not in accepted:
                raise InputError(f"{label} has no parameter {name!r}. {suggest(name, list(accepted)[1:])}")
    if not candidate.built_in:
        try:
            estimator = kind(**candidate.real_params())
        except (TypeError, ValueError) as error:
            cause = without_values(str(error), candidate.secrets.values())
            raise InputError(f"{label} cannot be built: {cause}. Set that under `params`.") from None
        if not (is_regressor if task == "regression" else is_classifier)(estimator):
            wanted = "regressor" if task == "regression" else "classifier"
            raise InputError(f"{path} does not suit a {task} task. Name a {wanted} for the model {candidate.name!r}.")
