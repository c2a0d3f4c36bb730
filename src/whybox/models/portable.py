"""Estimators in a form that another Python and other library releases can open, and the code of a user's own.

Each booster is stored in its library's model format, and scikit-learn's models as plain arrays. This file is copied
into every registered model, so it imports none of whybox.
"""

import sys
import threading
from copy import copy
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

# name: (classifier, regressor). Reading builds no class but these.
ESTIMATORS = {
    "baseline": ("sklearn.dummy.DummyClassifier", "sklearn.dummy.DummyRegressor"),
    "linear": ("sklearn.linear_model.LogisticRegression", "sklearn.linear_model.Ridge"),
    "tree": ("sklearn.tree.DecisionTreeClassifier", "sklearn.tree.DecisionTreeRegressor"),
    "random_forest": ("sklearn.ensemble.RandomForestClassifier", "sklearn.ensemble.RandomForestRegressor"),
    "lightgbm": ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor"),
    "xgboost": ("xgboost.XGBClassifier", "xgboost.XGBRegressor"),
    "catboost": ("catboost.CatBoostClassifier", "catboost.CatBoostRegressor"),
}
_BOOSTER_FILES = {"lightgbm": "lightgbm.txt", "xgboost": "xgboost.ubj", "catboost": "catboost.cbm"}
_ARRAYS_FILE = "estimator.npz"
_FITTED_ARRAYS = ("coef_", "intercept_", "class_prior_", "constant_")
_NODE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("impurity", "n_node_samples", "weighted_n_node_samples"),
)
_IMPORT_LOCK = threading.Lock()


def portable_kind(estimator: Any) -> str | None:
    """The built-in model that this estimator is. None for any other, a subclass included."""
    if getattr(estimator, "is_categorical_", None) is not None:  # such trees hold a fitted encoder of their own
        return None
    library, name = type(estimator).__module__.partition(".")[0], type(estimator).__name__
    for kind, paths in ESTIMATORS.items():
        if any(path.startswith(f"{library}.") and path.endswith(f".{name}") for path in paths):
            return kind
    return None


def write_estimator(estimator: Any, folder: Path) -> dict[str, Any]:
    """Write a built-in model's file. Returns the plain data that `read_estimator` needs with it."""
    kind = str(portable_kind(estimator))
    file = folder / _BOOSTER_FILES.get(kind, _ARRAYS_FILE)
    if kind == "lightgbm":
        file.write_bytes(estimator.booster_.model_to_string().encode())
    elif kind == "xgboost":
        file.write_bytes(estimator.get_booster().save_raw("ubj"))
    elif kind == "catboost":
        estimator.save_model(str(file))
    else:
        np.savez(file, **_arrays_of(estimator))
    classes = np.asarray(getattr(estimator, "classes_", [])).tolist()
    # Not `get_params`, which fails on a model that was unpickled from a release with other parameters.
    params = estimator.get_params() if kind in _BOOSTER_FILES else _params_of(estimator)
    return {"kind": kind, "classes": classes, "columns": int(estimator.n_features_in_), "params": params}


def _params_of(estimator: Any) -> dict[str, Any]:
    return {name: vars(estimator)[name] for name in type(estimator)().get_params() if name in vars(estimator)}


def _arrays_of(estimator: Any) -> dict[str, Any]:
    members = getattr(estimator, "estimators_", [estimator])
    if not hasattr(members[0], "tree_"):
        return {name: getattr(estimator, name) for name in _FITTED_ARRAYS if hasattr(estimator, name)}
    trees = [member.tree_.__getstate__() for member in members]
    return {
        "node_count": [tree["node_count"] for tree in trees],
        "max_depth": [tree["max_depth"] for tree in trees],
        "values": np.concatenate([tree["values"] for tree in trees]),
        **{field: np.concatenate([tree["nodes"][field] for tree in trees]) for field in _NODE_FIELDS},
    }


def read_estimator(about: dict[str, Any], folder: Path) -> Any:
    """The installed library's own estimator, holding what was stored. No stored code runs."""
    kind, params = about["kind"], about["params"]
    module, _, name = ESTIMATORS[kind][not about["classes"]].rpartition(".")
    build, file = getattr(import_module(module), name), folder / _BOOSTER_FILES.get(kind, _ARRAYS_FILE)
    if kind == "catboost":
        return build().load_model(str(file))
    if kind == "xgboost":
        estimator = build(**params)
        estimator.load_model(bytearray(file.read_bytes()))
        return estimator
    # The others cannot be made from a file. A fit to zeros sets up whatever this release keeps in a fitted model.
    y = np.repeat(about["classes"] or [0.0], 3)
    X = np.zeros((len(y), about["columns"]))
    if kind == "lightgbm":
        estimator = build(n_estimators=1, n_jobs=1, verbose=-1).fit(X, y)
        estimator.booster_.model_from_string(file.read_bytes().decode())
        return estimator.set_params(**{name: value for name, value in params.items() if value is not None})
    estimator = build(**{"baseline": params, "random_forest": {"n_estimators": 1}}.get(kind, {})).fit(X, y)
    with np.load(file, allow_pickle=False) as stored:
        arrays = {name: stored[name][()] for name in stored}
    if kind == "random_forest":
        estimator.estimators_ = _trees_from(arrays, estimator.estimators_[0])
    elif kind == "tree":
        estimator = _trees_from(arrays, estimator)[0]
    vars(estimator).update(params, **{name: arrays[name] for name in _FITTED_ARRAYS if name in arrays})
    return estimator


def _trees_from(arrays: dict[str, np.ndarray], blank: Any) -> list[Any]:
    kind, shape, state = blank.tree_.__reduce__()
    nodes = np.zeros(len(arrays["values"]), state["nodes"].dtype)
    for field in _NODE_FIELDS:
        nodes[field] = arrays[field]
    trees, counts = [], arrays["node_count"]
    for end, count, depth in zip(np.cumsum(counts), counts, arrays["max_depth"], strict=True):
        own = slice(end - count, end)
        trees.append(copy(blank))
        trees[-1].tree_ = kind(*shape)  # a new one, since a tree that has nodes already makes no room for more
        trees[-1].tree_.__setstate__(
            {"max_depth": depth, "node_count": count, "nodes": nodes[own], "values": arrays["values"][own]}
        )
    return trees


def install_bundle(package: str, sources: dict[str, str]) -> None:
    """Make a user's modules importable, here and in the processes that this one starts.

    The package is named after its content, which lets two versions of `mymodel` live in one process.
    """
    with _IMPORT_LOCK:
        if package in sys.modules:
            return
        folder = TemporaryDirectory(prefix="whybox-code-")
        for name, source in {"__init__.py": "", **sources}.items():
            file = Path(folder.name, package, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(source, "utf-8")
        sys.path.append(folder.name)
        # The files last as long as the package does, because its functions may import more of them at any time.
        vars(import_module(package))["__folder__"] = folder
