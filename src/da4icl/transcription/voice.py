"""Finds a recording's speech, and packs it into windows of the length that Whisper takes.

Whisper invents words in silence and its word times leave no gaps, so both silence and pauses are settled here.
"""

import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from da4icl.corpus.audio.mixing import Samples, read_sound
from da4icl.corpus.audio.sound import RATE
from da4icl.corpus.audio.spans import length, merged, outside, shifted
from da4icl.corpus.record import Recording, Spans
from da4icl.delivery import SHORTEST_PAUSE
from da4icl.transcription import levels

WINDOW = 28.0  # seconds, of Whisper's 30
MARGIN = 0.2  # of sound that is kept on either side of speech, for its quiet edges
MISSED = 0.3  # seconds of speech that only the second look finds, from which they are more than an edge or a breath
FAINT = 3  # the gain from which speech is so soft that Whisper may pass over it
UTTERANCE = 1.0  # seconds of faint speech, from which it is more than a voice trailing off


class Window(NamedTuple):
    """As much speech as Whisper takes at once."""

    sound: Samples
    pauses: list[float]  # the seconds into it at which a pause was cut out
    follows_pause: bool


class Speech(NamedTuple):
    """The participant's sound, and when who speaks in it."""

    sound: Samples
    spans: Spans
    others: Spans
    is_lifted: bool  # soft speech was made louder
    is_plain: bool  # nothing had to be repaired, moved in time or lifted

    def is_listening(self, start: float, end: float) -> bool:
        """Whether someone else speaks between these times. The participant is then listening, and not pausing."""
        return any(min(last, end) - max(first, start) > MARGIN for first, last in self.others)

    def turns(self) -> tuple[Spans, ...]:
        """The spans, parted wherever someone else speaks between two."""
        turns: list[list[tuple[float, float]]] = []
        previous_end = 0.0
        for start, end in self.spans:
            if not turns or self.is_listening(previous_end, start):
                turns.append([])
            turns[-1].append((start, end))
            previous_end = end
        return tuple(map(tuple, turns))


@cache
def _detector() -> Any:
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(threads)  # which that import sets to 1
    with warnings.catch_warnings(action="ignore"):
        return load_silero_vad()


def speech(sound: Samples) -> Spans:
    """When there is speech in a sound. No stretch is longer than a window."""
    detector = _detector()
    threads = torch.get_num_threads()
    from silero_vad import get_speech_timestamps

    torch.set_num_threads(1)  # it takes 32 ms at a time, and threads would only wait for each other
    try:
        stamps = get_speech_timestamps(
            torch.from_numpy(sound), detector, min_speech_duration_ms=100, max_speech_duration_s=WINDOW - 1
        )
    finally:
        torch.set_num_threads(threads)
    return tuple((stamp["start"] / RATE, stamp["end"] / RATE) for stamp in stamps)


def _between(start: float, end: float) -> slice:
    """The samples between two times."""
    return slice(max(round(start * RATE), 0), round(end * RATE))


def _silence_others(sound: Samples, participant: Spans, others: Spans) -> None:
    """Silences all but the participant's spans, whose margins are kept unless someone else speaks there."""
    is_kept = np.zeros(len(sound), bool)
    for start, end in participant:
        is_kept[_between(start - MARGIN / 2, end + MARGIN / 2)] = True
    for start, end in others:
        is_kept[_between(start, end)] = False
    for start, end in participant:
        is_kept[_between(start, end)] = True
    sound *= is_kept


def _soft_speech(sound: Samples, spans: Spans, gains: levels.Steps) -> Spans:
    """A second look, at the sound with those gains: the speech that is faint, or that `spans` miss.

    There is none unless some of it is long enough to be sure of, so an ordinary recording stays as it is.
    """
    with_margins = merged((start - MARGIN, end + MARGIN) for start, end in spans)
    soft: list[tuple[float, float]] = []
    is_sure = False
    for start, end in speech(levels.amplify(sound, gains)):
        gain = np.median(gains[int(start * levels.STEPS_A_SECOND) : int(end * levels.STEPS_A_SECOND) + 1])
        is_missed = length(outside([(start, end)], with_margins)) >= MISSED
        if is_missed or gain >= FAINT:
            soft.append((start, end))
            is_sure |= is_missed or end - start >= UTTERANCE
    return tuple(soft) if is_sure else ()


def find_speech(recording: Recording) -> Speech:
    """Decodes a recording, keeps the participant's sound at a good level, and finds the speech in it."""
    sound, rest, start, is_repaired = read_sound(recording.path, recording.channel)
    others = shifted(recording.others, -start)
    if recording.spans is not None:
        _silence_others(sound, shifted(recording.spans, -start), others)
        is_repaired |= start > 0
    is_overheard = levels.louder_elsewhere(sound, rest)
    # Loudness differs with the recorder, and the detector misses quiet speech.
    peak = max(sound.max(), -sound.min()) if len(sound) else 0
    if peak > 1e-3:
        sound *= 0.9 / peak
    on_other_channels = speech(rest) if len(rest) else ()
    others = merged([*others, *on_other_channels])
    spans = speech(sound)
    gains = levels.gains(sound)
    if soft := _soft_speech(sound, spans, np.where(is_overheard, 0, gains)):
        sound = levels.amplify(sound, np.where(is_overheard, 1, gains))
        spans = tuple(sorted([*spans, *outside(soft, spans)]))
    return Speech(sound, spans, others, is_lifted=bool(soft), is_plain=not (soft or is_repaired))


def pack_windows(spoken: Speech) -> Iterator[Window]:
    """The speech without its silences, in windows."""
    previous_ends = [-np.inf, *(end for _, end in spoken.spans)]
    next_starts = [*(start for start, _ in spoken.spans[1:]), np.inf]
    pieces: list[Samples] = []
    pauses: list[float] = []
    filled = 0.0  # seconds
    follows_pause = False
    for number, (start, end) in enumerate(spoken.spans):
        before = previous_ends[number]
        after = next_starts[number]
        # Neighbours share a gap that is too short for both their margins.
        piece = spoken.sound[_between(max(start - MARGIN, (before + start) / 2), min(end + MARGIN, (end + after) / 2))]
        is_pause = number > 0 and start - before >= SHORTEST_PAUSE and not spoken.is_listening(before, start)
        if pieces and filled + len(piece) / RATE > WINDOW:
            yield Window(np.concatenate(pieces), pauses, follows_pause)
            pieces = []
            pauses = []
            filled = 0.0
            follows_pause = is_pause
        elif is_pause:
            pauses.append(filled)
        pieces.append(piece)
        filled += len(piece) / RATE
    if pieces:
        yield Window(np.concatenate(pieces), pauses, follows_pause)


def windows(recording: Recording) -> Iterator[Window]:
    """A recording's speech, in windows."""
    return pack_windows(find_speech(recording))
