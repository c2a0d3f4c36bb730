"""The settings that a model was fitted with, as text that is safe to show."""

import math
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from whybox.core.formatting import shortened
from whybox.models.candidates import ROUNDS, Candidate
from whybox.models.fitting import rounds_of
from whybox.models.wrappers import without_decision, without_rescaling
from whybox.system.secrets import redact_data

MAX_LENGTH, MAX_ITEMS = 200, 20
# They change how a library runs, and not what it learns.
_INCIDENTAL = {
    *("n_jobs", "nthread", "thread_count", "verbose", "verbosity", "silent", "logging_level", "allow_writing_files"),
    *("copy_X", "warm_start", "importance_type", "deterministic", "force_col_wise"),
}


def of_candidate(candidate: Candidate, model: Pipeline) -> dict[str, str]:
    """Of the user's own estimator, only what the config gave it: its other attributes may hold anything."""
    if not candidate.built_in:
        return _as_text(candidate.params)
    found = of_estimator(without_rescaling(without_decision(model[-1]))[0])
    return found | ({"rounds_used": str(rounds_of(candidate, model))} if candidate.name in ROUNDS else {})


def of_estimator(estimator: Any) -> dict[str, str]:
    """Empty for a model that does not follow scikit-learn's convention."""
    try:
        params = estimator.get_params(deep=False)
    except AttributeError, TypeError:  # no such method, or a constructor that does not keep its arguments
        return {}
    return _as_text({name: value for name, value in params.items() if name not in _INCIDENTAL})


def _as_text(params: dict[str, Any]) -> dict[str, str]:
    given = {name: _plain(value) for name, value in sorted(params.items()) if not _is_unset(value)}
    return {name: shortened(str(value), MAX_LENGTH) for name, value in redact_data(given, by_name=True).items()}


def _is_unset(value: Any) -> bool:
    if isinstance(value, str):
        return value == "deprecated"  # scikit-learn's default for a parameter on its way out
    return value is None or (isinstance(value, float) and math.isnan(value))


def _plain(value: Any) -> Any:
    """An object or a long list may hold rows or secrets, so it is known by its type alone."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, dict) and len(value) <= MAX_ITEMS:
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= MAX_ITEMS:
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, bool | int | float | str) else type(value).__name__
