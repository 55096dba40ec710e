"""A unit of work, and the artifact that it leaves under its digest."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from da4icl.errors import StudyError
from da4icl.hashing import checksum, digest, source_digest

ARTIFACTS = Path("artifacts")
MEMO = ARTIFACTS / "memo"
ERRORS = Path("logs/errors")  # what the jobs of the last run could not mend
MANIFEST = "node.json"  # written last, so an artifact without one is unfinished
CHOICE = "choice.json"  # of a `tune` artifact, under `gamma: auto`
PASSES = "passes.bin"  # Parquet: a hash of each pass that a job asked for, and its tokens
FORMAT = 1

# Each stage's folder under `artifacts`, and its main file.
STAGES = {
    "describe": ("describe", "card.json"),
    "preprocess": ("preprocess", "transcripts.parquet"),
    "validate": ("validate", "overlap.parquet"),
    "split": ("split", "folds.parquet"),
    "embed": ("embed", "embeddings.parquet"),
    "index": ("index", "demos.parquet"),
    "extract_vectors": ("vectors", "vectors.h5"),
    "noise": ("noise", None),
    "train": ("train", None),
    "tune": ("tune", "held_out.parquet"),
    "score": ("score", "scores.parquet"),
    "combine": ("combine", "scores.parquet"),
    "infer": ("infer", "predictions.parquet"),
    "statistics": ("statistics", "metrics.parquet"),
    "report": ("report", "run.json"),
}
MODEL_STAGES = ("embed", "extract_vectors", "noise", "train", "tune", "score")


class Artifact(NamedTuple):
    stage: str
    digest: str

    @property
    def folder(self) -> Path:
        return ARTIFACTS / STAGES[self.stage][0] / self.digest

    @property
    def outputs(self) -> list[str]:
        return [str(self.folder / name) for name in (STAGES[self.stage][1], MANIFEST) if name]

    @property
    def is_done(self) -> bool:
        return all(Path(output).exists() for output in self.outputs)

    def _discard(self, *files: Path) -> StudyError:
        """Makes the artifact unfinished, so that the next run that needs it computes it."""
        for path in (self.folder / MANIFEST, *files):
            path.unlink(missing_ok=True)
        return StudyError(f"{files[0]} is missing or damaged. Run the study again, and it will be recomputed.")

    def manifest(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / MANIFEST).read_bytes()))
        except (FileNotFoundError, ValueError):
            raise self._discard(self.folder / MANIFEST) from None

    @property
    def facts(self) -> dict[str, Any]:
        return dict(self.manifest()["facts"])

    def file(self, name: str | None = None) -> Path:
        """A file of the artifact, by default the main one, checked against its checksum."""
        name = name or str(STAGES[self.stage][1])
        self.verify(only=name)
        return self.folder / name

    def verify(self, quick: bool = False, only: str | None = None) -> None:
        """With `quick`, sizes alone are compared."""
        files = {self.folder / name: file for name, file in self.manifest()["files"].items() if only in (None, name)}
        if damaged := [
            path
            for path, written in files.items()
            if not path.exists()
            or path.stat().st_size != written["bytes"]
            or (not quick and checksum(path) != written["sha256"])
        ]:
            raise self._discard(*damaged)


@dataclass(frozen=True)
class Node:
    stage: str
    params: dict[str, Any]
    parents: Mapping[str, Sequence[Artifact]]
    modules: Sequence[str]  # the code that it runs
    code: str
    # These change no result, and are not part of the digest.
    title: str = ""
    hints: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def artifact(self) -> Artifact:
        return Artifact(self.stage, digest([self.stage, self.params, self.parents, self.code]))

    @property
    def blended(self) -> list[Sequence[Artifact]]:
        """Of a `combine` node, each part's score shards."""
        return [self.parents[f"scores {number}"] for number in range(len(self.parents["held_out"]))]

    def check_code(self) -> None:
        if source_digest(*self.modules) != self.code:
            raise StudyError("da4icl's code changed after this run was planned. Run the study again.")

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def of(cls, artifact: Artifact) -> "Node":
        """The node that made a finished artifact."""
        return cls.from_dict(artifact.manifest()["node"])

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Node":
        parents = {role: [Artifact(*parent) for parent in group] for role, group in stored["parents"].items()}
        return replace(cls(**stored), parents=parents)
