"""`da4icl.load`: a finished study's tables as DataFrames."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pandas as pd

from da4icl.commands.predicting.new_transcripts import PathLike
from da4icl.config.recorded import recorded_settings
from da4icl.errors import StudyError
from da4icl.pipeline.storage.finished import StoredPart
from da4icl.pipeline.storage.outer_folds import Fold
from da4icl.pipeline.storage.results_folder import RESULTS, last_run, read_table, shown
from da4icl.pipeline.storage.schemas import read_texts
from da4icl.pipeline.storage.stored_run import finished
from da4icl.study_folder import opened


class Study:
    """The run that `results/` showed when it was loaded.

    `predictions`, `metrics` and `transcripts` are the files of those names, the last with each one's `text`.
    `run` is run.json.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = last_run(folder / RESULTS)
        self.predictions = self.table("predictions")
        self.metrics = self.table("metrics")
        self.transcripts = self._with_text(self.table("transcripts"))

    def _with_text(self, transcripts: pd.DataFrame) -> pd.DataFrame:
        """Adds each transcript's text, which only `artifacts/` holds. Results that were sent on have none."""
        with opened(self.folder):
            if "text" in transcripts or not shown().is_done:
                return transcripts
            texts = read_texts(shown().parents()["preprocess"])
        column = [texts[key] for key in zip(transcripts["corpus"], transcripts["id"], strict=True)]
        transcripts.insert(list(transcripts).index("label") + 1, "text", column)
        return transcripts

    def __repr__(self) -> str:
        return f"<da4icl study in {self.folder}: {', '.join(self.run['scores'])}>"

    def table(self, name: str) -> pd.DataFrame:
        """Any table of `results/` or `results/tables/`, such as differences or table_2."""
        if last_run(self.folder / RESULTS) != self.run:
            raise StudyError(f"{self.folder} has run again since it was loaded. Load it again.")
        return read_table(name, self.folder / RESULTS)

    def _parts(self, with_folds: bool) -> Iterator[tuple[str, Fold | None, StoredPart]]:
        """Each part of each method, with that method's name and the fold that was held out."""
        settings = recorded_settings(self.run, "results/run.json")
        for method in settings.methods:
            stored = finished(method.name, run=self.run)
            for fold in stored.folds if with_folds else [None]:
                yield from ((method.name, fold, part) for part in stored.parts(fold))

    @cached_property
    def embeddings(self) -> pd.DataFrame:
        """`model, corpus, id, n_tokens, embedding`: φ of each transcript for which a method needed it."""
        rows = []
        with opened(self.folder):
            by_files = {tuple(part.data.embeddings): part.data for _, _, part in self._parts(with_folds=False)}
            for inputs in by_files.values():
                model = inputs.setup.model.name if inputs.setup.model else None
                rows += [(model, *query, row.n_tokens, row.embedding) for query, row in inputs.embedded.items()]
        table = pd.DataFrame(rows, columns=["model", "corpus", "id", "n_tokens", "embedding"])
        return table.drop_duplicates(["model", "corpus", "id"], ignore_index=True)

    @cached_property
    def demos(self) -> pd.DataFrame:
        """`method, fold, role, corpus, id, seed, member, position, criterion, demo_id`: each demo that was chosen."""
        rows = []
        with opened(self.folder):
            for name, fold, part in self._parts(with_folds=True):
                number, draw = fold or (None, None)
                for index in part.method.needs.indexes:
                    for slot, demos in part.data.demos(index, fold).items():
                        seed = slot.seed if draw is None else draw
                        where = name, number, index.role, slot.corpus, slot.id, seed, slot.member
                        rows += [(*where, position, demo.criterion, demo.id) for position, demo in enumerate(demos)]
        columns = "method fold role corpus id seed member position criterion demo_id".split()
        return pd.DataFrame(rows, columns=columns).astype({"fold": "Int32"})


def load(study: PathLike = ".") -> Study:
    """A study's last results, as `.predictions`, `.metrics`, `.transcripts`, `.embeddings` and `.demos`.

    - `study`: the study's folder.
    """
    return Study(Path(study).expanduser().absolute())
