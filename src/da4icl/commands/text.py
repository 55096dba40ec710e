"""`da4icl text`: transcripts as a study would read them."""

import sys
from collections.abc import Sequence
from pathlib import Path

from da4icl.corpus.record import MODEL_WRITTEN
from da4icl.corpus.standalone import read_texts
from da4icl.settings import Reading


def print_texts(files: Sequence[Path], reading: Reading) -> None:
    """Prints a line for each transcript, and what reading found on standard error."""
    reading = reading.model_copy(update={"one_speaker": True})  # it scores nothing, and shows what there is to remove
    records, findings = read_texts(files, reading, audio_is_asked=False)
    if any(record.waits for record in records):
        from da4icl.transcription.transcribing import transcribe_records

        records = transcribe_records(records, reading, findings)
    for record in records:
        print(record.text)
    if any(record.synthetic for record in records):
        findings.note(f"Text that comes from the bundled example is {MODEL_WRITTEN}.")
    for message in (*dict.fromkeys(findings.notes), *findings.warnings, *findings.left_out):
        print(message, file=sys.stderr)
    findings.stop_on_errors()
