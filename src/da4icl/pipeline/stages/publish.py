"""Shows a finished run: in `results/`, in `transcribed/`, and in the history."""

from da4icl.corpus.audio import corrections
from da4icl.corpus.record import RECORDING
from da4icl.pipeline.storage import history, schemas
from da4icl.pipeline.storage.artifacts import Artifact, StrPath
from da4icl.pipeline.storage.results_folder import replace_results


def publish(report_record: StrPath) -> None:
    report = Artifact.holding(report_record)
    report.verify()
    for corpus in (each for each in report.parents()["preprocess"] if each.parents()):
        rows = schemas.read_rows(corpus.folder / "transcripts.parquet")
        texts = {row["id"]: row["text"] for row in rows if row["read_from"] == RECORDING}
        corrections.write(corpus.facts["corpus"], texts, corpus.facts["recordings"])
    history.keep_earlier_release()
    replace_results(report)
    history.keep()
