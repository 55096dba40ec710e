"""Runs many recordings through Whisper in batches of windows, holding one recording's sound at a time."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from da4icl.corpus.recordings import Heard
from da4icl.engine import devices
from da4icl.engine.memo import COMPUTING, installed
from da4icl.errors import StudyError
from da4icl.settings.audio import ANY_LANGUAGE
from da4icl.transcription.request import EDITION, Request
from da4icl.transcription.voice import Window, find_speech, packed
from da4icl.transcription.whisper import Whisper, Words

log = logging.getLogger(__name__)

BATCH = {"cpu": 8, "mps": 8, "cuda": 32}  # windows
SURE = 0.9  # the probability of another language, from which the set one is doubted


@dataclass(eq=False)
class _Open:
    """A recording whose windows are on their way."""

    request: Request
    heard: Heard = field(default_factory=lambda: Heard(phrases=[""]))

    def settle_language(self, shares: dict[str, float]) -> None:
        """By its first window."""
        likeliest, wanted = max(shares, key=shares.__getitem__), self.request.language
        self.heard.language = likeliest if wanted == ANY_LANGUAGE else wanted
        self.heard.doubts += ["language"] * (likeliest != self.heard.language and shares[likeliest] > SURE)
        self.heard.doubts += ["no prompt"] * (self.request.prompt_for(self.heard.language) is None)

    def add(self, window: Window, words: Words) -> None:
        first, *rest = [""] * window.follows_pause + words.phrases
        self.heard.phrases[-1] += f" {first}"
        self.heard.phrases += rest
        self.heard.doubts = list(dict.fromkeys([*self.heard.doubts, *words.doubts]))


def _transcribe(whisper: Whisper, batch: Sequence[tuple[_Open, Window]]) -> list[Words]:
    states, groups = whisper.encoded([window for _, window in batch]), defaultdict(list)
    if firsts := {own: n for n, (own, _) in reversed(list(enumerate(batch))) if not own.heard.language}:
        for own, shares in zip(firsts, whisper.languages(states[list(firsts.values())]), strict=True):
            own.settle_language(shares)
    for number, (own, _) in enumerate(batch):
        groups[own.heard.language, own.request.prompt_for(own.heard.language) or ""].append(number)
    found: dict[int, Words] = {}
    for (language, prompt), numbers in groups.items():
        words = whisper.words([batch[n][1] for n in numbers], states[numbers], language, prompt)
        found |= zip(numbers, words, strict=True)
    return [found[number] for number in range(len(batch))]


def _in_halves(whisper: Whisper, batch: Sequence[tuple[_Open, Window]]) -> list[Words]:
    try:
        return _transcribe(whisper, batch) if batch else []
    except RuntimeError as error:
        if not devices.is_out_of_memory(error):
            raise
        if len(batch) == 1:
            raise StudyError("Out of memory while transcribing. Use a smaller audio.model, or a larger GPU.") from None
    return _in_halves(whisper, batch[: len(batch) // 2]) + _in_halves(whisper, batch[len(batch) // 2 :])


def transcriptions(whisper: Whisper, requests: Iterable[Request]) -> Iterator[tuple[Request, Heard]]:
    """Each as soon as its last window is done."""
    made = {
        "edition": EDITION,
        "device": devices.device_name(whisper.device),
        "versions": sorted(installed(*COMPUTING, "av", "silero-vad")),
    }
    waiting: list[_Open] = []

    def every_window() -> Iterator[tuple[_Open, Window]]:
        for request in requests:
            waiting.append(own := _Open(request))
            spoken = find_speech(request.recording)
            if spoken.is_lifted:
                own.heard.doubts.append("soft")
            yield from ((own, window) for window in packed(spoken))
            del spoken  # before the next recording is decoded

    stream, size = every_window(), BATCH[whisper.device.type]
    ahead = list(islice(stream, 1))  # one window more than a batch, which shows whose recording is not finished
    while ahead or waiting:
        ahead += islice(stream, size)
        batch, ahead = ahead[:size], ahead[size:]
        for (own, window), words in zip(batch, _in_halves(whisper, batch), strict=True):
            own.add(window, words)
        while waiting and not (ahead and waiting[0] is ahead[0][0]):
            done = waiting.pop(0)
            yield done.request, done.heard.model_copy(update=made)
