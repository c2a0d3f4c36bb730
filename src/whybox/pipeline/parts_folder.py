"""A folder of Parquet parts, here or in object storage, which is published once its writers have finished."""

import logging
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from posixpath import basename, split
from tempfile import TemporaryFile
from typing import IO

from whybox.core.errors import InputError, WhyboxError, listed
from whybox.data.files import reaching
from whybox.data.sources import file_system
from whybox.system.folders import is_writable, scratch_folder
from whybox.system.secrets import redact

log = logging.getLogger("whybox")

COMPLETE = "_SUCCESS"  # as Spark and Hadoop mark a finished folder
_PART = re.compile(r"reasons-[0-9]+\.parquet")


class PartsFolder:
    """Each try at a part is a draft under a name of its own, so a lost worker can spoil no other's."""

    def __init__(self, location: str) -> None:
        self.name = redact(location)
        self.system, path = file_system(location)
        self.is_local = "file" in self.system.protocol
        self.path = str(Path(path).resolve()) if self.is_local else path.rstrip("/")
        parent, own = split(self.path)
        if not parent:
            raise InputError(f"--out {self.name} names a whole bucket. Name a folder in it.")
        self._draft_prefix = f"{parent.rstrip('/')}/_{own}.draft-"
        self.drafts = self._draft_prefix + uuid.uuid4().hex

    def __repr__(self) -> str:
        return self.name

    def old_files(self) -> list[str]:
        """Those of an earlier `why`, which are replaced. A folder that holds anything else is refused."""
        if self.is_local and (Path(self.path).is_file() or not is_writable(Path(self.path).parent)):
            raise InputError(
                f"Cannot write to {self.name!r}: it is a file, or in a read-only folder. Give another --out."
            )
        with self._writing():
            found = self._listed(self.path)
        if foreign := [name for name in map(basename, found) if name != COMPLETE and not _PART.fullmatch(name)]:
            raise InputError(f"--out would replace {listed(foreign, 3)} in {self.name}. Name a new or empty folder.")
        return found

    @contextmanager
    def drafting(self) -> Iterator[None]:
        if self.is_local:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            with scratch_folder(Path(self.path).parent) as scratch:
                self.drafts = str(scratch)
                yield
            return
        published = False
        try:
            yield
            published = True
        finally:
            self._remove_drafts(all_runs=published)

    @contextmanager
    def new_draft(self) -> Iterator[tuple[str, IO[bytes]]]:
        """Its path, and a file to write it to. In object storage it is uploaded once it is whole."""
        path = f"{self.drafts}/{uuid.uuid4().hex}"
        with Path(path).open("wb") if self.is_local else TemporaryFile() as sink:
            yield path, sink
            if not self.is_local:
                sink.seek(0)
                with self._writing(), self.system.open(path, "wb") as upload:
                    shutil.copyfileobj(sink, upload)

    def publish(self, drafts: list[str]) -> None:
        """Object storage cannot rename a folder, so there the parts are copied, and the marker follows them."""
        names = [f"reasons-{number:0{max(5, len(str(len(drafts))))}}.parquet" for number in range(len(drafts))]
        old = self.old_files()
        with self._writing():
            if set(drafts).difference(self._listed(self.drafts)):
                raise WhyboxError(f"Drafts of {self.name} have vanished. Is another `why` writing there?")
            if self.is_local:
                (whole := Path(self.drafts, "whole")).mkdir()
                for draft, name in zip(drafts, names, strict=True):
                    Path(draft).rename(whole / name)
                (whole / COMPLETE).touch()
                if old:
                    Path(self.path).rename(Path(self.drafts, "old"))
                whole.replace(self.path)
                return
            for file in sorted(old):  # the marker first
                self.system.rm_file(file)
            self.system.copy(drafts, [f"{self.path}/{name}" for name in names], on_error="raise")
            self.system.pipe_file(f"{self.path}/{COMPLETE}", b"")

    def _remove_drafts(self, all_runs: bool) -> None:
        """Those of other runs are left from killed ones, or are too late."""
        try:
            with self._writing():
                for folder in self._listed(split(self.path)[0]):
                    if folder == self.drafts or (all_runs and folder.startswith(self._draft_prefix)):
                        self.system.rm(folder, recursive=True)
        except WhyboxError as error:
            log.warning("%s The next `why` that writes there removes this one's drafts.", error)

    def _listed(self, folder: str) -> list[str]:
        self.system.invalidate_cache()
        try:
            return [path.rstrip("/") for path in self.system.ls(folder, detail=False) if path.rstrip("/") != folder]
        except FileNotFoundError:
            return []

    def _writing(self) -> AbstractContextManager[None]:
        # A local fault, such as a full disk, is the system's and not the input's.
        return nullcontext() if self.is_local else reaching(self.name, self.system, "write to")
