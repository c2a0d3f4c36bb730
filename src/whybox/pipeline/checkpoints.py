"""Finished fits, kept until their run has registered its version, so that a rerun after a fault skips them."""

import hashlib
import pickle
import shutil
import time
import uuid
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from whybox.config import Config
from whybox.data.splitting import Split
from whybox.models.bundling import distributions_of
from whybox.models.candidates import Candidate
from whybox.system.folders import home
from whybox.system.versions import library_versions

CHECKPOINT_DAYS = 7


class Checkpoints:
    """Keyed on the data, its split, the config, and the versions of whybox's code and its libraries.

    A fit is also keyed on its candidate, which holds the user's own code and names the libraries of that.
    """

    def __init__(self, config: Config, fingerprint: str, split: Split) -> None:
        settings = config.model_dump_json(include={"metric", "selection_rows", "decision"})
        key = hashlib.sha256(repr((fingerprint, settings, split.train.schema, library_versions())).encode())
        for array in (split.train.keys, *(side for fold in split.folds for side in fold)):
            key.update(array.tobytes())
        package = Path(__file__).parents[1]
        for source in sorted([*package.glob("models/*.py"), *package.glob("data/*.py"), package / "core/metrics.py"]):
            key.update(source.read_bytes())
        self.folder = home("checkpoints") / key.hexdigest()[:32]
        _remove_old(self.folder.parent)

    def get(self, candidate: Candidate, part: int | str = "") -> Any:
        try:
            return pickle.loads(self._file(candidate, part).read_bytes())
        except FileNotFoundError:
            return None

    def put(self, value: Any, candidate: Candidate, part: int | str = "") -> None:
        # A twin run that has just finished may remove the folder at any moment. Then this fit is not needed again.
        with suppress(FileNotFoundError):
            self.folder.mkdir(exist_ok=True)
            unfinished = self.folder / f"{uuid.uuid4().hex}.part"
            unfinished.write_bytes(pickle.dumps(value))
            unfinished.replace(self._file(candidate, part))

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _file(self, candidate: Candidate, part: int | str) -> Path:
        """`part` is a fold's number, or names the rows of a refit."""
        what = recipe_of(candidate), part
        return self.folder / f"{hashlib.sha256(repr(what).encode()).hexdigest()[:32]}.pkl"


def recipe_of(candidate: Candidate) -> str:
    """All that decides a candidate's fit beyond the data, its code and secrets included. Store only a digest of it."""
    modules = candidate.bundle.libraries if candidate.bundle else [candidate.estimator.partition(".")[0]]
    names = [] if candidate.built_in else [name for module in modules for name in distributions_of().get(module, ())]
    return repr((candidate, candidate.secrets, {name: version(name) for name in names}))


def _remove_old(root: Path) -> None:
    for folder in root.iterdir():
        with suppress(FileNotFoundError):  # another run is cleaning up too
            if time.time() - folder.stat().st_mtime > CHECKPOINT_DAYS * 86_400:
                shutil.rmtree(folder)
