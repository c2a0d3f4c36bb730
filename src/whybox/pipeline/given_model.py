"""A model that a flow is given, by its URI or as a fitted object."""

import logging
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from whybox.audit.reference import Reference
from whybox.config import Config
from whybox.core.errors import InputError
from whybox.system.folders import process_folder
from whybox.system.secrets import redact
from whybox.tracking import registry
from whybox.tracking.flavours import save_foreign
from whybox.tracking.model_uris import locate
from whybox.tracking.registry import Entry
from whybox.tracking.results import REFERENCE, Damaged, results_of

log = logging.getLogger("whybox")


@dataclass(frozen=True)
class GivenModel:
    uri: str
    label: str
    entry: Entry | None = None
    is_new: bool = False  # a fitted object, which is saved at `uri` and yet to be registered
    earlier: Reference | None = None  # what whybox has stored for it

    @property
    def is_own(self) -> bool:
        """Whether whybox trained it."""
        return self.earlier is not None and self.earlier.candidate is not None

    def named(self, config: Config) -> Config:
        return config.model_copy(update={"name": self.entry.name}) if self.entry else config


def given_model(model: Any, *, may_be_damaged: bool = False) -> GivenModel:
    """A fitted one is saved and then loaded like any other, so that what is explained is what will be served."""
    if not isinstance(model, str | Path):
        folder = Path(mkdtemp(dir=process_folder()), "model")
        save_foreign(model, folder)
        return GivenModel(str(folder), f"The {type(model).__name__}", is_new=True)
    entry = registry.resolve(str(model))
    uri = entry.uri if entry else str(model)
    try:
        results = results_of(locate(uri))
        return GivenModel(uri, redact(uri), entry, earlier=results.read(REFERENCE) if results else None)
    except Damaged as error:
        if not may_be_damaged:
            raise
        log.warning("%s Explaining it anew.", error)
        return GivenModel(uri, redact(uri), entry)


def model_to_judge(model: Any) -> GivenModel:
    given = given_model(model)
    if given.entry is None and not given.is_new:
        raise InputError(
            f"{given.label} is no registered version, so it cannot be given a verdict. Name one such as models:/NAME/3."
        )
    if (entry := given.entry) and (champion := registry.aliased(entry.name)) and champion.version == entry.version:
        raise InputError(
            f"Version {entry.version} of {entry.name!r} is @champion itself. Name a version to judge against it."
        )
    return given
