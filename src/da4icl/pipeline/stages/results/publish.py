"""Shows a finished run: in `results/`, in `transcribed/`, and in the history."""

from da4icl.corpus.audio import corrections
from da4icl.corpus.record import RECORDING
from da4icl.pipeline.storage import history, schemas
from da4icl.pipeline.storage.artifacts import Artifact, StrPath
from da4icl.pipeline.storage.results_folder import replace_results


def _write_transcriptions(corpus: Artifact) -> None:
    """Puts the words of a corpus's recordings where the user can correct them."""
    rows = schemas.read_rows(corpus.folder / schemas.TRANSCRIPT_FILE)
    texts = {row["id"]: row["text"] for row in rows if row["read_from"] == RECORDING}
    corrections.write(corpus.facts["corpus"], texts, corpus.facts["recordings"])


def publish(report_record: StrPath) -> None:
    """Shows the run whose report has this record."""
    report = Artifact.holding(report_record)
    report.verify()
    for corpus in report.parents()["preprocess"]:
        if corpus.parents().get("transcribe"):
            _write_transcriptions(corpus)
    history.keep_earlier_release()
    replace_results(report)
    history.keep()
