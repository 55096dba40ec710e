"""Earlier runs: each one's settings, predictions and metrics, without the transcripts' text."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from da4icl.config.loading import parse_settings
from da4icl.config.study import Settings
from da4icl.corpus.overlap import Entry, groups
from da4icl.errors import StudyError, some
from da4icl.files import keep_private
from da4icl.hashing import checksum, digest
from da4icl.pipeline.storage.artifacts import HISTORY
from da4icl.pipeline.storage.results_folder import RESULTS, last_run, read_table
from da4icl.target import Target, target_of

COPIED = ("run.json", "predictions.parquet", "metrics.csv")
# Those that `runs` and `compare` read.
COLUMNS = {
    "metrics": "corpus subset method metric mean",
    "predictions": "corpus id method seed label predicted margin",
    "people": "corpus id participant group overlap text",
    "transcripts": "corpus id participant overlap text",
}


@dataclass
class Run:
    """A folder of the history, or of results."""

    folder: Path
    name: str

    @cached_property
    def record(self) -> dict[str, Any]:
        return last_run(self.folder)

    @cached_property
    def settings(self) -> Settings:
        return parse_settings(self.record["config"], str(self.folder / "run.json"))

    @property
    def target(self) -> Target:
        return target_of(self.settings.label_names, self.settings.quantity)

    @property
    def finished(self) -> datetime:
        return datetime.fromtimestamp((self.folder / "run.json").stat().st_mtime).astimezone()

    def table(self, name: str) -> pd.DataFrame:
        table = read_table(name, self.folder)
        needed = [*COLUMNS[name].split(), *(self.target.score_columns if name == "predictions" else ())]
        if lacking := [column for column in needed if column not in table]:
            raise StudyError(f"{self.folder} is damaged: its {name} lack the columns {some(lacking)}. Use another run.")
        return table

    @cached_property
    def people(self) -> pd.DataFrame:
        """Who is who, and a digest of each text."""
        if not (self.folder / "transcripts.parquet").exists():
            return self.table("people")
        rows = self.table("transcripts").assign(named_participant=False)
        for _, own in rows.groupby("corpus"):
            rows.loc[own.index, "group"] = groups(list(map(Entry.of, own.to_dict("records"))))
        return rows.assign(text=rows["text"].map(digest))[["corpus", "id", "participant", "group", "overlap", "text"]]

    def is_same(self, other: "Run") -> bool:
        files = [(self.folder / name, other.folder / name) for name in COPIED[:2]]
        return all(a.is_file() and b.is_file() and checksum(a) == checksum(b) for a, b in files)


def _kept() -> list[Run]:
    numbers = sorted(int(folder.name) for folder in HISTORY.glob("*/") if folder.name.isdecimal())
    return [Run(HISTORY / str(number), str(number)) for number in numbers]


def runs() -> list[Run]:
    """The oldest first. What `results/` shows is the last, even if an earlier release made it."""
    kept = _kept()
    shown = Run(RESULTS, str(int(kept[-1].name) + 1 if kept else 1))
    return kept + [shown] * ((RESULTS / "run.json").exists() and not (kept and kept[-1].is_same(shown)))


def keep() -> None:
    """Adds what `results/` shows, unless it is the last already."""
    for run in (run for run in runs() if run.folder == RESULTS):
        scratch = HISTORY / ".new"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        run.people.to_parquet(scratch / "people.parquet", index=False)
        for name in COPIED:
            shutil.copy2(RESULTS / name, scratch / name)
        keep_private(HISTORY)
        scratch.rename(HISTORY / run.name)


def keep_earlier_release() -> None:
    """Before `results/` is replaced. Ours were kept when they were made, and may have been edited since."""
    if not HISTORY.exists():
        with suppress(StudyError, OSError, KeyError):
            keep()
