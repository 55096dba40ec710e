"""Earlier runs: each one's settings, predictions and metrics, without the transcripts' text."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pandas as pd

from da4icl.config.recorded import recorded_settings
from da4icl.config.study import Settings
from da4icl.errors import StudyError, some
from da4icl.files import keep_private
from da4icl.hashing import checksum
from da4icl.methods.caveats import caveats_of
from da4icl.report.run_record import RunRecord
from da4icl.study import earlier_formats
from da4icl.study.artifacts import HISTORY
from da4icl.study.results_folder import last_run, read_table
from da4icl.study.run_state import RESULTS
from da4icl.target import Target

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


def keep() -> None:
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
            keep()
