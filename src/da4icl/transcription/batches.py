"""Runs many recordings through Whisper in batches of windows, holding one recording's sound at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from da4icl.corpus.audio.transcriptions import OTHER_LANGUAGE, Transcription
from da4icl.engine import devices
from da4icl.engine.memo import COMPUTING, installed
from da4icl.errors import StudyError
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.transcription.request import EDITION, Request
from da4icl.transcription.voice import Window, find_speech, pack_windows
from da4icl.transcription.whisper import Whisper, Words

BATCH = {"cpu": 8, "mps": 8, "cuda": 32}  # windows
SURE = 0.9  # the probability of another language, from which a recording is refused


@dataclass(eq=False)
class _Draft:
    """The transcription of a recording whose windows are on their way."""

    request: Request
    transcription: Transcription = field(default_factory=lambda: Transcription(phrases=[""]))

    def doubt(self, doubt: str) -> None:
        if doubt not in self.transcription.doubts:
            self.transcription.doubts.append(doubt)

    def settle_language(self, probabilities: dict[str, float]) -> None:
        """Takes the language that is set, or else the one that is likeliest in the first window."""
        likeliest = max(probabilities, key=lambda language: probabilities[language])
        language = likeliest if self.request.language == ANY_LANGUAGE else self.request.language
        self.transcription.language = language
        self.transcription.likeliest_language = likeliest
        if likeliest != language and probabilities[likeliest] > SURE:
            self.doubt(OTHER_LANGUAGE)
        if self.request.prompt_for(language) is None:
            self.doubt("no prompt")

    def add(self, window: Window, words: Words) -> None:
        """A window's first phrase goes on from the last one, unless a pause lies between."""
        continuation, *phrases = ["", *words.phrases] if window.follows_pause else words.phrases
        self.transcription.phrases[-1] += f" {continuation}"
        self.transcription.phrases += phrases
        for doubt in words.doubts:
            self.doubt(doubt)


class _Piece(NamedTuple):
    """A window, and the transcription that it is part of."""

    draft: _Draft
    window: Window


def _transcribe(whisper: Whisper, batch: Sequence[_Piece]) -> list[Words]:
    states = whisper.encode([piece.window for piece in batch])
    first_windows: dict[_Draft, int] = {}  # of the recordings whose language is not yet settled
    for number, piece in reversed(list(enumerate(batch))):
        if not piece.draft.transcription.language:
            first_windows[piece.draft] = number
    if first_windows:
        languages = whisper.languages(states[list(first_windows.values())])
        for draft, probabilities in zip(first_windows, languages, strict=True):
            draft.settle_language(probabilities)

    # Windows can be decoded together only if they open with the same tokens.
    groups = defaultdict(list)
    for number, (draft, _) in enumerate(batch):
        language = draft.transcription.language
        groups[language, draft.request.prompt_for(language) or ""].append(number)
    words: dict[int, Words] = {}
    for (language, prompt), numbers in groups.items():
        windows = [batch[number].window for number in numbers]
        words.update(zip(numbers, whisper.words(windows, states[numbers], language, prompt), strict=True))
    return [words[number] for number in range(len(batch))]


def _transcribe_within_memory(whisper: Whisper, batch: Sequence[_Piece]) -> list[Words]:
    """Halves a batch until it fits."""
    try:
        return _transcribe(whisper, batch) if batch else []
    except RuntimeError as error:
        if not devices.is_out_of_memory(error):
            raise
        if len(batch) == 1:
            raise StudyError("Out of memory while transcribing. Use a smaller audio.model, or a larger GPU.") from None
    half = len(batch) // 2
    return _transcribe_within_memory(whisper, batch[:half]) + _transcribe_within_memory(whisper, batch[half:])


def transcriptions(whisper: Whisper, requests: Iterable[Request]) -> Iterator[tuple[Request, Transcription]]:
    """Each request with its transcription, as soon as its last window is done."""
    provenance = {
        "edition": EDITION,
        "device": devices.device_name(whisper.device),
        "versions": sorted(installed(*COMPUTING, "av", "silero-vad")),
    }
    drafts: list[_Draft] = []

    def every_piece() -> Iterator[_Piece]:
        for request in requests:
            draft = _Draft(request)
            drafts.append(draft)
            speech = find_speech(request.recording)
            draft.transcription.turns = speech.turns()
            if speech.is_lifted:
                draft.doubt("soft")
            yield from (_Piece(draft, window) for window in pack_windows(speech))
            del speech  # before the next recording is decoded

    pieces = every_piece()
    size = BATCH[whisper.device.type]
    ahead = list(islice(pieces, 1))  # one window more than a batch, which shows whose recording is not finished
    while ahead or drafts:
        ahead += islice(pieces, size)
        batch, ahead = ahead[:size], ahead[size:]
        for piece, words in zip(batch, _transcribe_within_memory(whisper, batch), strict=True):
            piece.draft.add(piece.window, words)
        unfinished = ahead[0].draft if ahead else None
        while drafts and drafts[0] is not unfinished:
            draft = drafts.pop(0)
            yield draft.request, draft.transcription.model_copy(update=provenance)
