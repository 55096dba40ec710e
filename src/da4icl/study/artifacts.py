"""A job's folder under artifacts/, and the record that says it is finished and whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from da4icl.errors import StudyError
from da4icl.files import keep_private, read_sealed, sealed, write_json
from da4icl.hashing import checksum
from da4icl.study_folder import in_study

ARTIFACTS = Path("artifacts")
HISTORY = ARTIFACTS / "history"
RECORD = "node.json"  # written last, so an artifact without one is unfinished
FORMAT = 3  # of that, and of run.json
QUICK_BYTES = 2**26  # before a run, a larger file is checked by its size alone

StrPath = str | Path


class Damaged(StudyError):
    """A file of an artifact is not as its job wrote it."""

    def __init__(self, path: Path) -> None:
        # A run would not notice it by itself in a large file.
        remedy = "Delete it and run" if path.exists() and path.stat().st_size > QUICK_BYTES else "Run"
        super().__init__(f"{path} is missing or damaged. {remedy} the study again, and it will be recomputed.")


@dataclass(frozen=True)
class Artifact:
    """What one job writes."""

    path: Path  # from the study's folder

    @property
    def folder(self) -> Path:
        return in_study(self.path)

    @property
    def kind(self) -> str:
        """The folder under artifacts/ in which it lies, which is named after its rule."""
        return self.path.parent.name

    @property
    def is_done(self) -> bool:
        return (self.folder / RECORD).exists()

    @cached_property
    def record(self) -> dict[str, Any]:
        """Its job's settings, inputs and `facts`, and its `files`. It raises `Damaged` unless that is whole."""
        record = read_sealed(self.folder / RECORD)
        if record is None:
            raise Damaged(self.folder / RECORD)
        return record

    @property
    def facts(self) -> dict[str, Any]:
        """What its job observed, such as its time, its tokens and the versions that made its numbers."""
        return dict(self.record["facts"])

    def file(self, name: str, quick: bool = False) -> Path:
        """One of its files, checked against its checksum."""
        path = self.folder / name
        written = self.record["files"][name]
        if not path.exists() or path.stat().st_size != written["bytes"]:
            raise Damaged(path)
        if not (quick and written["bytes"] > QUICK_BYTES) and checksum(path) != written["sha256"]:
            raise Damaged(path)
        return path

    def verify(self, quick: bool = False) -> None:
        """Raises `Damaged` unless all its files are as its job wrote them."""
        for name in self.record["files"]:
            self.file(name, quick)

    def finish(self, record: Mapping[str, Any]) -> None:
        """Writes the record, with the checksum of each file that is there."""
        files = {
            path.relative_to(self.folder).as_posix(): {"bytes": path.stat().st_size, "sha256": checksum(path)}
            for path in sorted(self.folder.rglob("*"))
            if path.is_file()
        }
        write_json(self.folder / RECORD, sealed({"format": FORMAT, **record, "files": files}))
        keep_private(self.folder)
