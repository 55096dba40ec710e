"""One corpus as clean text. Its problems are recorded, so that `validate` can report those of all corpora together."""

from collections.abc import Sequence

from da4icl.corpus.audio import corrections
from da4icl.corpus.audio.transcriptions import Transcription
from da4icl.corpus.contents import input_checksums
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.rows import transcript_rows
from da4icl.errors import StudyError
from da4icl.hashing import digest
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Facts, StrPath
from da4icl.settings import CorpusSettings, Label
from da4icl.transcription.records import with_transcriptions


def preprocess(
    heard: Sequence[StrPath],
    corpus: CorpusSettings,
    labels: Sequence[Label],
    needs_labels: bool,
    contents: str,
    transcripts: StrPath,
) -> Facts:
    """`contents` is the digest of the corpus's files when the run was planned."""
    records, findings = read_corpus(corpus, labels, needs_labels)
    if corpus.audio:
        words = {
            name: each for file in heard for name, each in schemas.read_values(file, dict[str, Transcription]).items()
        }
        records = with_transcriptions(corpus.name, records, corpus, words, findings, corrections.Corrections(corpus))
    checksums = input_checksums(corpus)
    if digest(checksums) != contents or any(record.waits for record in records):
        raise StudyError(f"{corpus.path} changed after this run was planned. Run the study again.")
    schemas.write_rows(transcripts, transcript_rows(corpus.name, records), schemas.TRANSCRIPTS)
    found = {"findings": vars(findings), "public": findings.public(), "excluded": findings.excluded()}
    recordings = {record.id: record.recording.checksum for record in records if record.recording}
    return {
        "corpus": corpus.name,
        "checksums": checksums | corrections.checksums(corpus),
        "recordings": recordings,
    } | found
