"""From a recording to windows of the participant's speech: mixed to one channel, levelled, and without silences.

Whisper invents words in silence and its word times leave no gaps, so both silence and pauses are settled here.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import grey_closing, maximum_filter1d, uniform_filter1d

from da4icl.corpus.audio.segments import length, merged, outside
from da4icl.corpus.audio.sound import RATE, open_decoder
from da4icl.corpus.record import Recording
from da4icl.delivery import SHORTEST_PAUSE, Spans

Samples = NDArray[np.float32]
Steps = NDArray[np.float32]  # a value for each `STEP` samples
Layout = tuple[int, int]  # a track's number, and its count of channels, which can change where files were joined

STEPS_PER_SECOND = 100
STEP = RATE // STEPS_PER_SECOND  # samples
DIP = 61  # steps. A shorter dip lies within an utterance, and has the level of the sound around it.
EDGE = 9  # steps over which a level changes
AUDIBLE = 0.18  # the peaks to which soft sound is raised, where the recording's highest is 0.9
HEADROOM = 8  # the background stays this many times below `AUDIBLE`
MOST_GAIN = 1000

WINDOW = 28.0  # seconds, of Whisper's 30
MARGIN = 0.2  # of sound that is kept on either side of speech, for its quiet edges
MISSED = 0.3  # seconds of speech that only the second look finds, from which they are more than an edge or a breath
FAINT = 3  # the gain from which speech is so soft that Whisper may pass over it
UTTERANCE = 1.0  # seconds of faint speech, from which it is more than a voice trailing off


# Mixing


class Sound(NamedTuple):
    """A recording at `RATE`."""

    chosen: Samples  # one channel, or the mean of all
    rest: Samples  # the mean of the other channels, which may be empty
    start: float  # a player's time at the first sample
    is_repaired: bool  # it is more than the first track's packets, in a row and averaged


@dataclass
class _Phases:
    """Sums over blocks of sound, which show how its channels move together."""

    count: int = 0
    sums: Any = 0.0
    products: Any = 0.0

    def add(self, block: Samples) -> None:
        values = block.astype(float)
        self.count += len(values)
        self.sums = self.sums + values.sum(0)
        self.products = self.products + values.T @ values

    def signs(self) -> Samples | None:
        """-1 for each channel that opposes the loudest, if turning those over doubles the power of the mean."""
        covariance = self.products - np.outer(self.sums, self.sums) / self.count
        signs = np.where(covariance[covariance.diagonal().argmax()] < 0, -1, 1).astype(np.float32)
        return signs if signs.min() < 0 and signs @ covariance @ signs > 2 * covariance.sum() else None


def _added_up(tracks: Mapping[int, bytearray], delays: Mapping[int, int]) -> Samples:
    """The sum of the tracks' samples, each after its delay. Both go by the track's number."""
    sounds = {number: np.frombuffer(values, np.float32) for number, values in tracks.items()}
    if len(sounds) == 1:
        (number,) = sounds
        if not delays[number]:
            return sounds[number]  # without a copy
    total = np.zeros(max((delays[number] + len(sounds[number]) for number in sounds), default=0), np.float32)
    for number, sound in sounds.items():
        total[delays[number] : delays[number] + len(sound)] += sound
    return total


def _mix(path: Path, channel: int | None, signs: Mapping[Layout, Samples]) -> tuple[Sound, dict[Layout, _Phases]]:
    """The sound, with the channels' `signs` applied; and the phases of the channels that were averaged."""
    chosen: dict[int, bytearray] = defaultdict(bytearray)
    rest: dict[int, bytearray] = defaultdict(bytearray)
    phases: dict[Layout, _Phases] = defaultdict(_Phases)
    has_further_track = False
    with open_decoder(path) as decoder:
        tracks = list(decoder.tracks.values())
        first_channels = np.cumsum([0, *(track.channels for track in tracks)])
        for track, block in decoder.blocks():
            layout = track.number, block.shape[1]
            has_further_track |= track.number > 0 and bool(block.any())
            if channel is None:
                if block.shape[1] > 1:
                    phases[layout].add(block)
                if layout in signs:
                    block = block * signs[layout]
                chosen[track.number] += block.mean(1).tobytes()
                continue
            column = channel - first_channels[track.number]
            if 0 <= column < block.shape[1]:
                chosen[track.number] += block[:, column].tobytes()
                block = np.delete(block, column, 1)
            if block.shape[1]:
                rest[track.number] += block.mean(1).tobytes()
    start = min((track.start for track in tracks if track.end), default=0.0)
    delays = {track.number: round((track.start - start) * RATE) for track in tracks}
    is_repaired = any([has_further_track, *delays.values(), decoder.has_gaps, decoder.has_stale_header, signs])
    return Sound(_added_up(chosen, delays), _added_up(rest, delays), start, is_repaired), phases


def read_sound(path: Path, channel: int | None) -> Sound:
    """One channel, counted through all tracks; or else the mean of all, in which none cancels another."""
    sound, phases = _mix(path, channel, {})
    signs = {layout: found for layout in phases if (found := phases[layout].signs()) is not None}
    if signs:
        sound, _ = _mix(path, channel, signs)
    return sound


# Loudness


def _peaks(sound: Samples, steps: int) -> Steps:
    """Half the range of the samples in each step."""
    peaks = np.zeros(steps, np.float32)
    starts = np.arange(0, min(len(sound), steps * STEP), STEP)
    sound = sound[: steps * STEP]
    peaks[: len(starts)] = (np.maximum.reduceat(sound, starts) - np.minimum.reduceat(sound, starts)) / 2
    return peaks


def _levels(peaks: Steps) -> Steps:
    """Closing fills the dips and widens no peak, so a knock or a loud turn does not hide what lies beside it."""
    return np.asarray(maximum_filter1d(grey_closing(peaks, DIP), EDGE))


def _background(peaks: Steps) -> float:
    return float(np.percentile(peaks[peaks > 0], 5)) if peaks.any() else 0.0


def _step_count(sound: Samples) -> int:
    return -(-len(sound) // STEP)


def _louder_elsewhere(sound: Samples, rest: Samples) -> NDArray[np.bool_]:
    """For each step, whether the other microphones have the louder sound, which this one then only overhears."""
    steps = _step_count(sound)
    if not len(rest) or not steps:
        return np.zeros(steps, bool)
    rest_peaks = _peaks(rest, steps)
    threshold = np.maximum(1.5 * _levels(_peaks(sound, steps)), 3 * _background(rest_peaks))
    return np.asarray(_levels(rest_peaks) > threshold)


def _gains(sound: Samples) -> Steps:
    """For each step, the factor that raises it to `AUDIBLE`. It is 1 where the sound is that loud."""
    peaks = _peaks(sound, _step_count(sound))
    lowest = max(HEADROOM * _background(peaks), AUDIBLE / MOST_GAIN)
    levels = np.clip(_levels(peaks), min(lowest, AUDIBLE), AUDIBLE)
    return np.asarray(AUDIBLE / uniform_filter1d(levels, EDGE))


def _amplified(sound: Samples, factors: Steps) -> Samples:
    """A copy, with each step multiplied by its factor."""
    copy = np.repeat(factors.astype(np.float32), STEP)[: len(sound)]
    copy *= sound
    return copy


# Speech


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
    is_plain: bool  # nothing had to be repaired, moved in time or made louder

    def is_listening(self, start: float, end: float) -> bool:
        """Whether someone else speaks between these times. The participant is then listening, and not pausing."""
        return any(min(last, end) - max(first, start) > MARGIN for first, last in self.others)

    def turns(self) -> tuple[Spans, ...]:
        """The spans, split wherever someone else speaks between two."""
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


def _counted_from(zero: float, spans: Spans) -> Spans:
    """The spans in seconds after `zero`, without what lies before it."""
    return tuple((max(start - zero, 0), end - zero) for start, end in spans if end >= zero)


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


def _soft_speech(sound: Samples, spans: Spans, gains: Steps) -> Spans:
    """A second look, at the sound with those gains: the speech that is faint, or that `spans` miss.

    There is none unless some of it is long enough to be sure of, so an ordinary recording stays as it is.
    """
    with_margins = merged((start - MARGIN, end + MARGIN) for start, end in spans)
    soft: list[tuple[float, float]] = []
    is_sure = False
    for start, end in speech(_amplified(sound, gains)):
        gain = np.median(gains[int(start * STEPS_PER_SECOND) : int(end * STEPS_PER_SECOND) + 1])
        is_missed = length(outside([(start, end)], with_margins)) >= MISSED
        if is_missed or gain >= FAINT:
            soft.append((start, end))
            is_sure |= is_missed or end - start >= UTTERANCE
    return tuple(soft) if is_sure else ()


def find_speech(recording: Recording) -> Speech:
    """Decodes a recording, keeps the participant's sound at a good level, and finds the speech in it."""
    sound, rest, start, is_repaired = read_sound(recording.path, recording.channel)
    others = _counted_from(start, recording.others)
    if recording.spans is not None:
        _silence_others(sound, _counted_from(start, recording.spans), others)
        is_repaired |= start > 0
    is_overheard = _louder_elsewhere(sound, rest)
    # Loudness differs with the recorder, and the detector misses quiet speech.
    peak = max(sound.max(), -sound.min()) if len(sound) else 0
    if peak > 1e-3:
        sound *= 0.9 / peak
    on_other_channels = speech(rest) if len(rest) else ()
    others = merged([*others, *on_other_channels])
    spans = speech(sound)
    gains = _gains(sound)
    if soft := _soft_speech(sound, spans, np.where(is_overheard, 0, gains)):
        sound = _amplified(sound, np.where(is_overheard, 1, gains))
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
