"""One recogniser's words for a shard of the recordings, in all the corpora that use it."""

from collections.abc import Sequence

from da4icl.corpus.audio.transcriptions import Transcription
from da4icl.corpus.listing import file_checksum
from da4icl.errors import StudyError
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import MEMO, Facts, StrPath
from da4icl.transcription import transcribing
from da4icl.transcription.memo import TranscriptionMemo
from da4icl.transcription.recogniser import Recogniser
from da4icl.transcription.request import Request


def transcribe(
    requests: StrPath, setup: JobSettings, corpora: Sequence[str], shard: tuple[int, int], heard: StrPath
) -> Facts:
    """`shard` is its number, and how many there are."""
    every = schemas.read_values(requests, dict[str, list[Request]])
    own = [request for name in corpora for request in every[name] if int(request.name, 16) % shard[1] == shard[0]]
    kept = TranscriptionMemo(MEMO, setup.start().model)
    current = kept.current(own)
    for recording in (request.recording for request in own if request.name not in current):
        if file_checksum(recording.path) != recording.checksum:
            raise StudyError(f"{recording.path} changed after this run was planned. Run the study again.")
    kept.review(own)
    known = kept.current(own)
    start = setup.start()
    found = transcribing.transcribe(Recogniser(start.model, start.device, start.threads), own, kept)
    schemas.write_values(heard, found, dict[str, Transcription])
    return {
        "transcribed": len(found) - len(known),
        "devices": sorted({each.device for each in found.values()}),
        "versions": sorted({version for each in found.values() for version in each.versions}),
    }
