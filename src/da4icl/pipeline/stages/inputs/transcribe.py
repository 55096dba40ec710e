"""One recogniser's words for a shard of the recordings, in all the corpora that use it."""

from collections.abc import Sequence

from da4icl.corpus.audio.transcriptions import Transcription
from da4icl.corpus.listing import file_checksum
from da4icl.errors import StudyError
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import MEMO, StrPath
from da4icl.pipeline.storage.facts import Facts
from da4icl.transcription import transcribing
from da4icl.transcription.memo import TranscriptionMemo
from da4icl.transcription.recogniser import Recogniser
from da4icl.transcription.request import Request


def transcribe(
    requests_file: StrPath,
    job_settings: JobSettings,
    corpora: Sequence[str],
    shard: tuple[int, int],
    transcriptions_file: StrPath,
) -> Facts:
    """Writes each recording's words. `shard` is its number, and how many there are."""
    number, shards = shard
    by_corpus = schemas.read_values(requests_file, dict[str, list[Request]])
    requests = [request for name in corpora for request in by_corpus[name] if int(request.name, 16) % shards == number]
    start = job_settings.start()
    memo = TranscriptionMemo(MEMO, start.model)
    current = memo.current(requests)
    for request in requests:
        recording = request.recording
        if request.name not in current and file_checksum(recording.path) != recording.checksum:
            raise StudyError(f"{recording.path} changed after this run was planned. Run the study again.")
    memo.review(requests)
    known = memo.current(requests)
    transcriptions = transcribing.transcribe(Recogniser(start.model, start.device, start.threads), requests, memo)
    schemas.write_values(transcriptions_file, transcriptions, dict[str, Transcription])
    return {
        "transcribed": len(transcriptions) - len(known),
        "devices": sorted({transcription.device for transcription in transcriptions.values()}),
        "versions": sorted(
            {version for transcription in transcriptions.values() for version in transcription.versions}
        ),
    }
