"""A job's folder under artifacts/, and the record that says it is finished and whole."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from da4icl.errors import StudyError
from da4icl.hashing import checksum, digest
from da4icl.pipeline.storage.facts import Facts
from da4icl.study_folder import in_study

ARTIFACTS = Path("artifacts")
MEMO = ARTIFACTS / "memo"
HISTORY = ARTIFACTS / "history"
RECORD = "node.json"  # written last, so an artifact without one is unfinished
FORMAT = 2
QUICK_BYTES = 2**26  # before a run, a larger file is checked by its size alone

StrPath = str | Path


class NodeRecord(TypedDict):
    """What went into a job's key, as far as anything reads it back."""

    params: dict[str, Any]
    parents: dict[str, list[list[str]]]  # by role, each one's stage and name
    code: str


class FileRecord(TypedDict):
    """A file that a job wrote."""

    bytes: int
    sha256: str


class JobRecord(TypedDict):
    """The contents of an artifact's `RECORD`."""

    format: int
    node: NodeRecord
    inputs: NotRequired[dict[str, Any]]  # by the name that its rule gives them, a list of files; not in format 1
    files: dict[str, FileRecord]  # by path within the folder
    facts: Facts


def sealed(record: dict[str, Any]) -> dict[str, Any]:
    """The record with a hash of its contents, since other jobs and the report rely on what it says."""
    contents = json.loads(json.dumps({key: value for key, value in record.items() if key != "seal"}))
    return dict(contents, seal=digest(contents))


def _names_artifacts(group: object) -> bool:
    return isinstance(group, list) and all(
        isinstance(name, list) and [type(word) for word in name] == [str, str] for name in group
    )


def _describes_file(entry: object) -> bool:
    match entry:
        case {"bytes": int(), "sha256": str()}:
            return True
    return False


def _is_whole(record: Any) -> bool:
    """Whether JSON is a `JobRecord` with its seal unbroken. In format 1 there is no seal."""
    match record:
        case {
            "format": int(version),
            "node": {"params": dict(), "parents": dict(parents), "code": str()},
            "files": dict(files),
            "facts": dict(),
        }:
            has_shape = all(map(_names_artifacts, parents.values())) and all(map(_describes_file, files.values()))
            return has_shape and (version == 1 or record.get("seal") == sealed(record)["seal"])
    return False


def _is_intact(path: Path, written: FileRecord, quick: bool) -> bool:
    if not path.exists() or path.stat().st_size != written["bytes"]:
        return False
    return (quick and written["bytes"] > QUICK_BYTES) or checksum(path) == written["sha256"]


class Artifact(NamedTuple):
    """What one job writes."""

    stage: str
    name: str  # words for people, and then the key

    @classmethod
    def holding(cls, file: StrPath) -> "Artifact":
        """The artifact in whose folder this file lies."""
        *_, stage_folder, name, _ = Path(file).parts
        return cls("extract_vectors" if stage_folder == "vectors" else stage_folder, name)

    @property
    def folder(self) -> Path:
        return in_study(ARTIFACTS) / self.stage.removeprefix("extract_") / self.name

    @property
    def is_done(self) -> bool:
        return (self.folder / RECORD).exists()

    def record(self) -> JobRecord:
        """What its job recorded. It raises `Damaged` unless that is there and whole."""
        try:
            record = json.loads((self.folder / RECORD).read_bytes())
            if _is_whole(record):
                return cast(JobRecord, record)
        except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
            pass
        raise Damaged(self, RECORD)

    @property
    def facts(self) -> Facts:
        return self.record()["facts"]

    @property
    def params(self) -> dict[str, Any]:
        return self.record()["node"]["params"]

    def parents(self) -> dict[str, list["Artifact"]]:
        """The artifacts that its job read, by role."""
        return {role: list(map(Artifact._make, group)) for role, group in self.record()["node"]["parents"].items()}

    def file(self, name: str) -> Path:
        """One of its files, checked against its checksum."""
        self.verify(only=name)
        return self.folder / name

    def verify(self, quick: bool = False, only: str | None = None) -> None:
        """Raises `Damaged` unless all its files, or only the one, are as its job wrote them."""
        for name, written in self.record()["files"].items():
            if only in (None, name) and not _is_intact(self.folder / name, written, quick):
                raise Damaged(self, name)


class Damaged(StudyError):
    """A file of an artifact is not as its job wrote it."""

    def __init__(self, artifact: Artifact, name: str) -> None:
        path = artifact.folder / name
        # A run would not notice it by itself in a large file.
        remedy = "Delete it and run" if path.exists() and path.stat().st_size > QUICK_BYTES else "Run"
        super().__init__(f"{path} is missing or damaged. {remedy} the study again, and it will be recomputed.")


def checked(file: StrPath) -> Path:
    """A file of an artifact, checked against its checksum."""
    return Artifact.holding(file).file(Path(file).name)


def among(files: Iterable[StrPath], artifacts: Iterable[Artifact]) -> list[StrPath]:
    """The files that lie in one of these artifacts."""
    wanted = set(artifacts)
    return [file for file in files if Artifact.holding(file) in wanted]
