"""Runs that have finished: the one that `results/` shows, with its artifacts, and the history of all of them.

The history has each run's settings, predictions and metrics, without the transcripts' text.
"""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from da4icl.config.recorded import recorded_settings
from da4icl.config.study import Purpose, Settings
from da4icl.corpus.files import input_checksum
from da4icl.engine.lock import CACHE, LockedModel
from da4icl.errors import StudyError, some, suggest
from da4icl.files import in_study, keep_private
from da4icl.fitting.models import Models, Setup
from da4icl.hashing import checksum
from da4icl.methods.base import Method
from da4icl.methods.registry import caveats_of
from da4icl.report.run_record import RunRecord
from da4icl.settings.study import Reading
from da4icl.study import earlier_formats
from da4icl.study.artifacts import FORMAT, HISTORY, Artifact
from da4icl.study.inputs import Inputs, ScoredMethod
from da4icl.study.results_folder import last_run, read_table
from da4icl.study.run_state import RESULTS
from da4icl.target import Target
from da4icl.user_code import changed_input

SOURCE = "results/run.json"
DAMAGED_RUN = f"{SOURCE} is damaged. Run the study again, which restores it with no model work."


@dataclass
class FinishedStudy:
    """The run that a study's `results/` shows, in whichever format it was stored. It runs no file of the user's."""

    run: RunRecord
    settings: Settings
    models: Models

    @classmethod
    def open(cls, run: RunRecord | None = None) -> Self:
        run = run or last_run(in_study(RESULTS))
        return cls(run, recorded_settings(run, SOURCE), Models(in_study(CACHE), is_optional=True))

    def method(self, name: str | None = None, purpose: Purpose = "new text") -> Method:
        """The method of this name, or else the study's default for the purpose."""
        methods = {method.name: method for method in self.settings.methods}
        name = name or self.settings.default_method(purpose)
        if name not in methods:
            raise StudyError(f"The last run had no method '{name}'. {suggest(name, methods)}")
        return methods[name]

    def with_own_code(self, method: Method, files: Iterable[str]) -> Method:
        """The method with any class of the user's loaded, once these files are seen to be those that the run used."""
        for file in files:
            if not in_study(file).exists():
                raise StudyError(f"{file} is gone, and {method.name} needs it. Put it back, or choose another method.")
            if input_checksum(file) != self.run["input_checksums"].get(file):
                raise changed_input(file, "the last run")
        settings = recorded_settings(self.run, SOURCE, loaded=method.name)
        return next(loaded for loaded in settings.methods if loaded.name == method.name)

    def scored(self, method: Method) -> ScoredMethod:
        """A method with its artifacts."""
        try:
            if self.run["format_version"] < FORMAT:
                parts = earlier_formats.inputs_of(self.run, self.settings, method, self.models)
            else:
                parts = [self._inputs(**part) for part in self.run["parts"][method.name]]
            placed = [
                replace(inputs, setup=inputs.setup.placed(self.settings, part))
                for part, inputs in zip(method.parts, parts, strict=True)
            ]
        except (LookupError, TypeError, ValueError):
            raise StudyError(DAMAGED_RUN) from None
        return ScoredMethod(method, placed)

    def _inputs(self, setup: Mapping[str, Any], artifacts: Sequence[str]) -> Inputs:
        return Inputs(self.settings, Setup(**setup), [Artifact(Path(path)) for path in artifacts], self.models)

    def artifacts(self) -> set[Artifact]:
        """All the artifacts that `explain`, `predict` and `load` may read."""
        methods = map(self.scored, self.settings.methods)
        return {artifact for method in methods for inputs in method.inputs for artifact in inputs.artifacts}

    def reading(self) -> tuple[Reading, LockedModel | None]:
        """How the support corpus was read, and the recogniser. That corpus may be typed while another is recorded."""
        support = self.settings.corpus_named(self.settings.support)
        recorded = next((corpus for corpus in (support, *self.settings.corpora) if corpus.audio), support)
        reading = support.reading.model_copy(update={"audio": recorded.audio})
        return reading, LockedModel(**self.run["recognisers"][recorded.name]) if recorded.audio else None


COPIED = ("run.json", "predictions.parquet", "metrics.csv")
# The columns that `runs` and `compare` read.
COLUMNS = {
    "metrics": "corpus subset method metric mean ci_low",
    "predictions": "corpus id method seed label predicted margin",
    "people": "corpus id participant group overlap text",
    "transcripts": "corpus id participant overlap",
}


@dataclass
class Run:
    """A folder of the history, or of results."""

    folder: Path
    name: str  # its number, or the folder as the user gave it

    @cached_property
    def record(self) -> RunRecord:
        return last_run(self.folder)

    @cached_property
    def settings(self) -> Settings:
        return recorded_settings(self.record, str(self.folder / "run.json"))

    @property
    def target(self) -> Target:
        return self.settings.prediction_target

    @property
    def caveats(self) -> list[str]:
        """What every output must say of the run's methods."""
        return caveats_of(*self.settings.methods)

    @property
    def note(self) -> str | None:
        """What every output must say of the run's data."""
        return self.record.get("note")

    @property
    def finished(self) -> datetime:
        return datetime.fromtimestamp((self.folder / "run.json").stat().st_mtime).astimezone()

    def table(self, name: str) -> pd.DataFrame:
        """One of the run's tables, with the columns that commands read."""
        table = read_table(name, self.folder)
        needed = COLUMNS[name].split()
        if name == "predictions":
            needed += self.target.score_columns
        if lacking := [column for column in needed if column not in table]:
            raise StudyError(f"{self.folder} is damaged: its {name} lack the columns {some(lacking)}. Use another run.")
        return table

    @cached_property
    def people(self) -> pd.DataFrame:
        """Who is who, and a digest of each text."""
        if not (self.folder / "transcripts.parquet").exists():
            return self.table("people")
        rows = earlier_formats.with_text_digests(self.table("transcripts"))
        return rows.assign(text=rows["text_digest"])[COLUMNS["people"].split()]

    def is_same(self, other: "Run") -> bool:
        """Whether two runs have the same record and predictions."""
        files = [(self.folder / name, other.folder / name) for name in ("run.json", "predictions.parquet")]
        return all(a.is_file() and b.is_file() and checksum(a) == checksum(b) for a, b in files)


def _kept() -> list[Run]:
    numbers = sorted(int(folder.name) for folder in HISTORY.glob("*/") if folder.name.isdecimal())
    return [Run(HISTORY / str(number), str(number)) for number in numbers]


def _unkept(kept: list[Run]) -> Run | None:
    """The run that `results/` shows, unless it is the last of the history already."""
    shown = Run(RESULTS, str(int(kept[-1].name) + 1 if kept else 1))
    if not (RESULTS / "run.json").exists() or (kept and kept[-1].is_same(shown)):
        return None
    return shown


def runs() -> list[Run]:
    """All runs, the oldest first. What `results/` shows is the last, even if an earlier release made it."""
    kept = _kept()
    shown = _unkept(kept)
    return [*kept, shown] if shown else kept


def add_to_history() -> None:
    """Adds what `results/` shows to the history, unless it is the last already."""
    run = _unkept(_kept())
    if run is None:
        return
    scratch = HISTORY / ".new"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    run.people.to_parquet(scratch / "people.parquet", index=False)
    for name in COPIED:
        shutil.copy2(RESULTS / name, scratch / name)
    keep_private(HISTORY)
    scratch.rename(HISTORY / run.name)


def keep_earlier_release() -> None:
    """Keeps the results of a release that had no history, before they are replaced.

    Later results were kept when they were made, and may have been edited since.
    """
    if not HISTORY.exists():
        with suppress(StudyError, OSError, KeyError):
            add_to_history()
