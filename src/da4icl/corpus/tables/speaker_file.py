"""`speaker_file`: who the participant is in each transcript, where that differs from file to file."""

from pathlib import Path

from da4icl.corpus.record import id_key
from da4icl.corpus.tables.reading import column_names, read_table
from da4icl.findings import Findings, Unreadable
from da4icl.settings import Reading


def read_speakers(reading: Reading, findings: Findings) -> dict[str, str]:
    """Each transcript's participant, by the `id_key` of its id.

    The file's problems stop a run even under `skip_unreadable`, since they concern every transcript.
    """
    if not reading.speaker_file:
        return {}
    path = Path(reading.speaker_file).expanduser()
    names = {"id": column_names(reading.columns)["id"], "speaker": ["speaker"]}
    try:
        table = read_table(path, names, findings, encoding=reading.encoding)
    except Unreadable as error:
        findings.error(*error.messages)
        return {}
    findings.error(*table.bad_rows)
    if "speaker" not in table.meanings:
        findings.error(f"{path}: no column 'speaker'. Give it the columns `id` and `speaker`.")
    speakers: dict[str, str] = {}
    for row in table.rows:
        speaker = row.get("speaker")
        if speaker and speakers.setdefault(id_key(row.id), speaker) != speaker:
            findings.error(f"{row.place}: '{row.id}' has two speakers. Remove one row.")
    return speakers
