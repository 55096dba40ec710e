"""A job's folder under artifacts/, and the record that says it is finished and whole."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from da4icl.errors import StudyError
from da4icl.hashing import checksum, digest
from da4icl.study_folder import in_study

ARTIFACTS = Path("artifacts")
MEMO = ARTIFACTS / "memo"
HISTORY = ARTIFACTS / "history"
RECORD = "node.json"  # written last, so an artifact without one is unfinished
FORMAT = 2
QUICK_BYTES = 2**26  # before a run, a larger file is checked by its size alone

StrPath = str | Path
Facts = dict[str, Any]  # what a job observed, for its record


class _Node(BaseModel):
    params: dict[str, Any]
    parents: dict[str, list[tuple[str, str]]]
    code: str


class _File(BaseModel):
    bytes: int
    sha256: str


class _Record(BaseModel):
    format: int
    node: _Node
    files: dict[str, _File]
    facts: Facts


def sealed(record: dict[str, Any]) -> dict[str, Any]:
    """With a hash of the rest, since other jobs and the report rely on what a record says."""
    rest = json.loads(json.dumps({key: value for key, value in record.items() if key != "seal"}))
    return dict(rest, seal=digest(rest))


class Artifact(NamedTuple):
    stage: str
    name: str  # words for people, and then the key

    @classmethod
    def holding(cls, file: StrPath) -> "Artifact":
        *_, folder, name, _ = Path(file).parts
        return cls("extract_vectors" if folder == "vectors" else folder, name)

    @property
    def folder(self) -> Path:
        return in_study(ARTIFACTS) / self.stage.removeprefix("extract_") / self.name

    @property
    def is_done(self) -> bool:
        return (self.folder / RECORD).exists()

    def record(self) -> dict[str, Any]:
        try:
            record = json.loads((self.folder / RECORD).read_bytes())
            if _Record.model_validate(record).format == 1 or record.get("seal") == sealed(record)["seal"]:
                return dict(record)
        except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
            pass
        raise Damaged(self, RECORD)

    @property
    def facts(self) -> Facts:
        return dict(self.record()["facts"])

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.record()["node"]["params"])

    def parents(self) -> dict[str, list["Artifact"]]:
        return {role: list(map(Artifact._make, group)) for role, group in self.record()["node"]["parents"].items()}

    def file(self, name: str) -> Path:
        """Checked against its checksum."""
        self.verify(only=name)
        return self.folder / name

    def verify(self, quick: bool = False, only: str | None = None) -> None:
        for name, written in self.record()["files"].items():
            path, is_skimmed = self.folder / name, quick and written["bytes"] > QUICK_BYTES
            if only in (None, name) and (
                not path.exists()
                or path.stat().st_size != written["bytes"]
                or (not is_skimmed and checksum(path) != written["sha256"])
            ):
                raise Damaged(self, name)


class Damaged(StudyError):
    def __init__(self, artifact: Artifact, name: str) -> None:
        path = artifact.folder / name
        first = "Delete it and run" if path.exists() and path.stat().st_size > QUICK_BYTES else "Run"
        super().__init__(f"{path} is missing or damaged. {first} the study again, and it will be recomputed.")


def checked(file: StrPath) -> Path:
    return Artifact.holding(file).file(Path(file).name)


def among(files: Iterable[StrPath], artifacts: Iterable[Artifact]) -> list[StrPath]:
    wanted = set(artifacts)
    return [file for file in files if Artifact.holding(file) in wanted]


def fold_name(fold: int | None) -> str:
    """Of the task in which this outer fold is held out, or none is."""
    return "whole" if fold is None else f"fold{fold}"
