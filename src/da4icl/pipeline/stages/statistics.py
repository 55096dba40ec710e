"""Where the queries' labels first meet the predictions."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from da4icl.corpus.measurements import with_further_columns
from da4icl.evaluation.analysis import Analysis
from da4icl.evaluation.study import KEYS, study_tables
from da4icl.files import replacing
from da4icl.pipeline.storage.artifacts import StrPath, checked
from da4icl.pipeline.storage.job_inputs import Files, JobInputs


def _read(files: Files) -> pd.DataFrame:
    return pd.concat([pd.read_parquet(checked(file)) for file in files], ignore_index=True)


def statistics(
    data: JobInputs, answers: Files, overlapping: Files, analysis: Analysis, outputs: Mapping[str, StrPath]
) -> None:
    """`outputs` has a file for each table, by its name."""
    corpora = [*data.support, *data.queries]
    transcripts, overlap = with_further_columns(_read(corpora)).drop(columns="text"), _read(overlapping)
    transcripts["overlap"] = transcripts.set_index(KEYS).index.isin(overlap.set_index(KEYS).index)
    folds = _read(data.folds) if data.folds else transcripts[KEYS].assign(fold=None)
    transcripts = transcripts.merge(folds.astype({"fold": "Int32"}), on=KEYS, how="left")

    known, tasks = data.transcripts(corpora, labelled=True), list(map(data.task, data.tasks))
    tables = study_tables(_read(answers), transcripts, known, tasks, analysis)
    for name, table in (tables | {"transcripts": transcripts}).items():
        with replacing(Path(outputs[name])) as path:
            table.to_parquet(path, index=False)
