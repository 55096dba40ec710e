"""`da4icl.load`: a finished study's tables as DataFrames."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from da4icl.errors import StudyError
from da4icl.files import opened
from da4icl.methods.preparing import vector_source
from da4icl.study.artifacts import Damaged
from da4icl.study.finished import FinishedStudy
from da4icl.study.inputs import ScoredMethod
from da4icl.study.results_folder import last_run, read_table
from da4icl.study.run_state import RESULTS


def _demo_rows(scored: ScoredMethod) -> Iterator[tuple[Any, ...]]:
    for fold, (part, inputs) in product(scored.folds, scored.parts):
        number, repeat = fold or (None, None)
        for index in part.needs.indexes if part.needs.vectors else part.needs.indexes[:1]:
            for slot, demos in inputs.demos(index, fold).items():
                seed = slot.seed if repeat is None else repeat
                where = scored.method.name, number, index.role, slot.corpus, slot.id, seed, slot.member
                yield from ((*where, position, demo.criterion, demo.id) for position, demo in enumerate(demos))


def _vector_rows(scored: ScoredMethod) -> Iterator[tuple[Any, ...]]:
    for part, inputs in scored.parts:
        if not part.needs.vectors:
            continue
        labels = {transcript.id: transcript.label for transcript in inputs.support_corpus}
        choices = (inputs.demos(part.needs.sub_demos, fold) for fold in scored.folds)
        sources = {vector_source(slot, demos) for chosen in choices for slot, demos in chosen.items()}
        # A support set that has no queries has sub-demos, and no vectors.
        for source in sorted(sources & inputs.vectors.keys()):
            yield source.id, labels[source.id], list(source.sub_demos), inputs.vectors[source]


class LoadedStudy:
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
            if "text" in transcripts:
                return transcripts
            try:
                texts = {(row["corpus"], row["id"]): row["text"] for row in self._methods[0].inputs[0].rows}
            except Damaged:  # they have been deleted
                return transcripts
        column = [texts[key] for key in zip(transcripts["corpus"], transcripts["id"], strict=True)]
        transcripts.insert(list(transcripts).index("label") + 1, "text", column)
        return transcripts

    def __repr__(self) -> str:
        return f"<da4icl study in {self.folder}: {', '.join(entry['name'] for entry in self.run['config']['methods'])}>"

    def table(self, name: str) -> pd.DataFrame:
        """Any result file or table of the report by name, such as `differences` or `table_2`."""
        if last_run(self.folder / RESULTS) != self.run:
            raise StudyError(f"{self.folder} has run again since it was loaded. Load it again.")
        return read_table(name, self.folder / RESULTS)

    @cached_property
    def _methods(self) -> list[ScoredMethod]:
        study = FinishedStudy.open(self.run)
        return list(map(study.scored, study.settings.methods))

    @cached_property
    def embeddings(self) -> pd.DataFrame:
        """`model, corpus, id, n_tokens, embedding` for each transcript whose embedding a method needed."""
        rows = []
        with opened(self.folder):
            parts = [inputs for scored in self._methods for inputs in scored.inputs]
            for inputs in {tuple(inputs.having("embeddings.parquet")): inputs for inputs in parts}.values():
                model = inputs.setup.model.name if inputs.setup.model else None
                rows += [(model, *query, row.n_tokens, row.embedding) for query, row in inputs.embeddings.items()]
        table = pd.DataFrame(rows, columns=["model", "corpus", "id", "n_tokens", "embedding"])
        return table.drop_duplicates(["model", "corpus", "id"], ignore_index=True)

    @cached_property
    def demos(self) -> pd.DataFrame:
        """`method, fold, role, corpus, id, seed, member, position, criterion, demo_id` for each chosen demo."""
        with opened(self.folder):
            rows = [row for scored in self._methods for row in _demo_rows(scored)]
        columns = "method fold role corpus id seed member position criterion demo_id".split()
        return pd.DataFrame(rows, columns=columns).astype({"fold": "Int32"})

    def vectors(self, method: str = "da4icl") -> pd.DataFrame:
        """`id, label, sub_demos, vector`: a method's task vectors, each of the shape (layers, width).

        A demo has a row for each list of sub-demos that it had, in any fold or seed.
        """
        with opened(self.folder):
            study = FinishedStudy.open(self.run)
            rows = list(_vector_rows(study.scored(study.method(method))))
        if not rows:
            raise StudyError(f"{method} keeps no task vectors. Only those that anchor demos do, as da4icl does.")
        return pd.DataFrame(rows, columns=["id", "label", "sub_demos", "vector"])


def load(study: str | os.PathLike[str] = ".") -> LoadedStudy:
    """Opens the last results of the study in the folder `study`.

    The object has the DataFrames `predictions`, `metrics` and `transcripts`, which are the result files of those names.
    `transcripts` also has each `text`. `embeddings` and `demos` are empty unless a method chooses demos.

    >>> import da4icl
    >>> study = da4icl.load("study")
    >>> sorted(study.predictions["method"].unique())
    ['probe', 'recipe', 'tfidf']
    >>> "p_holm" in study.table("differences")
    True
    """
    return LoadedStudy(Path(study).expanduser().absolute())
