"""Transcribes what has not been transcribed before."""

from collections.abc import Sequence

from da4icl.corpus.audio.transcriptions import Transcription
from da4icl.engine.progress import Progress
from da4icl.transcription.memo import TranscriptionMemo
from da4icl.transcription.recogniser import Recogniser
from da4icl.transcription.request import Request


def transcribe(
    recogniser: Recogniser, requests: Sequence[Request], memo: TranscriptionMemo | None = None
) -> dict[str, Transcription]:
    """The transcriptions, by their requests' names. If all are in the memo and current, it imports no torch."""
    by_name: dict[str, Transcription] = {}
    if memo:
        memo.review(requests)
        by_name = memo.current(requests)
    missing = {request.name: request for request in requests if request.name not in by_name}
    if not missing:
        return by_name

    from da4icl.transcription.batches import transcriptions
    from da4icl.transcription.whisper import Whisper

    whisper = Whisper(recogniser)
    seconds = {name: round(request.recording.seconds) or 1 for name, request in missing.items()}
    progress = Progress(sum(seconds.values()), "seconds of audio")
    for request, transcription in transcriptions(whisper, missing.values()):
        by_name[request.name] = transcription
        if memo:
            memo.add(request, transcription)
        progress.advance(seconds[request.name])
    return by_name
