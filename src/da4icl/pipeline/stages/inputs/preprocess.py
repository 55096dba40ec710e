"""One corpus as clean text. Its problems are recorded, so that `validate` can report those of all corpora together."""

from collections.abc import Sequence

from da4icl.corpus.audio import corrections
from da4icl.corpus.contents import input_checksums
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.record import Record
from da4icl.corpus.rows import transcript_rows
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.hashing import digest
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.facts import Facts
from da4icl.settings import CorpusSettings, Label


def _add_transcriptions(
    corpus: CorpusSettings, records: list[Record], files: Sequence[StrPath], findings: Findings
) -> list[Record]:
    """The records with their recordings' words, from the files of `transcribe` and from the user's corrections."""
    from da4icl.corpus.audio.transcriptions import Transcription
    from da4icl.transcription.records import with_transcriptions

    transcriptions: dict[str, Transcription] = {}
    for file in files:
        transcriptions |= schemas.read_values(file, dict[str, Transcription])
    return with_transcriptions(corpus.name, records, corpus, transcriptions, findings, corrections.Corrections(corpus))


def preprocess(
    transcription_files: Sequence[StrPath],
    corpus: CorpusSettings,
    labels: Sequence[Label],
    needs_labels: bool,
    contents: str,
    transcripts_file: StrPath,
) -> Facts:
    """Writes a row for each transcript. `contents` is the digest of the corpus's files when the run was planned."""
    records, findings = read_corpus(corpus, labels, needs_labels)
    if corpus.audio:
        records = _add_transcriptions(corpus, records, transcription_files, findings)
    checksums = input_checksums(corpus)
    if digest(checksums) != contents or any(record.waits for record in records):
        raise StudyError(f"{corpus.path} changed after this run was planned. Run the study again.")
    schemas.write_rows(transcripts_file, transcript_rows(corpus.name, records), schemas.TRANSCRIPTS)
    return {
        "corpus": corpus.name,
        "checksums": checksums | corrections.checksums(corpus),
        "recordings": {record.id: record.recording.checksum for record in records if record.recording},
        "findings": findings.to_json(with_quotes=True),
        "excluded": findings.excluded(),
    }
