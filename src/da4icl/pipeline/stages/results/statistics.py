"""Where the queries' labels first meet the predictions."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from da4icl.corpus.measurements import with_further_columns
from da4icl.evaluation.analysis import Analysis
from da4icl.evaluation.heard.tables import heard_tables
from da4icl.evaluation.study import KEYS, study_tables
from da4icl.files import replacing
from da4icl.pipeline.storage.artifacts import StrPath, checked
from da4icl.pipeline.storage.job_inputs import Files, JobInputs


def _read(files: Files) -> pd.DataFrame:
    return pd.concat([pd.read_parquet(checked(file)) for file in files], ignore_index=True)


def _transcript_table(inputs: JobInputs, overlap: pd.DataFrame) -> pd.DataFrame:
    """A row for each transcript, without its text, and with seed 0's fold and whether it overlaps the support set."""
    transcripts = with_further_columns(_read([*inputs.support, *inputs.queries])).drop(columns=["text", "delivery"])
    transcripts["overlap"] = transcripts.set_index(KEYS).index.isin(overlap.set_index(KEYS).index)
    folds = _read(inputs.folds) if inputs.folds else transcripts[KEYS].assign(fold=None, draw=0)
    folds = folds.loc[folds["draw"].fillna(0) == 0, [*KEYS, "fold"]]
    return transcripts.merge(folds.astype({"fold": "Int32"}), on=KEYS, how="left")


def statistics(
    inputs: JobInputs, answers: Files, overlap: Files, analysis: Analysis, outputs: Mapping[str, StrPath]
) -> None:
    """Writes each table of the analysis to the file that `outputs` has for its name."""
    transcripts = _transcript_table(inputs, _read(overlap))
    labelled = inputs.transcripts([*inputs.support, *inputs.queries], labelled=True)
    tasks = [inputs.task(fold) for fold in inputs.tasks]
    tables = study_tables(_read(answers), transcripts, labelled, tasks, analysis)
    everyone = inputs.transcripts([*inputs.support, *inputs.queries], labelled=False)
    tables |= heard_tables(everyone, labelled, tables["predictions"], tasks[0].target, analysis.vocabulary)
    for name, table in (tables | {"transcripts": transcripts}).items():
        with replacing(Path(outputs[name])) as path:
            table.to_parquet(path, index=False)
