"""A recording's samples as the recogniser takes them: at one rate, in one channel, with its gaps filled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.corpus.audio.sound import RATE, Decoder, Track, open_decoder

Samples = NDArray[np.float32]
Layout = tuple[int, int]  # a track's number, and its count of channels, which can change where files were joined

CODEC_NOISE = 0.001  # the share of the power by which compression can make two copies of a channel differ


class Sound(NamedTuple):
    """A recording at `RATE`."""

    chosen: Samples  # one channel, or the mean of all
    rest: Samples  # the mean of the other channels, which may be empty
    start: float  # a player's time at the first sample
    is_repaired: bool  # it is more than the first track's packets, in a row and averaged


def _blocks(decoder: Decoder) -> Iterator[tuple[Track, Samples]]:
    """Each track's sound at `RATE`, with silence in its gaps, in blocks of (samples, channels)."""
    import av

    resamplers: dict[int, Any] = {}
    forms: dict[int, tuple[str, str, int]] = {}

    def resample(track: Track, frame: Any) -> Iterator[tuple[Track, Samples]]:
        """With None for a frame, it gives what the track's resampler still holds."""
        if track.number in resamplers:
            for piece in resamplers[track.number].resample(frame):
                yield track, np.nan_to_num(piece.to_ndarray().reshape(piece.samples, -1))

    for track, gap, frame in decoder.frames():
        form = frame.format.name, frame.layout.name, frame.sample_rate
        if gap or forms.get(track.number) != form:
            yield from resample(track, None)
            resamplers[track.number] = av.AudioResampler("flt", rate=RATE)
            forms[track.number] = form
        if gap:
            yield track, np.zeros((round(gap * RATE), frame.layout.nb_channels), np.float32)
        yield from resample(track, frame)
    for track in decoder.tracks.values():
        yield from resample(track, None)


def has_one_microphone(path: Path) -> bool:
    """Whether a recording has one channel, or only copies of one, as many recorders write it."""
    power = unshared_power = 0.0
    with open_decoder(path) as (decoder, _):
        if len(decoder.tracks) > 1:
            return False
        for _, block in _blocks(decoder):
            power += np.square(block).sum()
            unshared_power += block.var(1).sum()
    return bool(unshared_power <= CODEC_NOISE * power)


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


@dataclass
class _Mix:
    """The samples of several tracks, by each track's number."""

    tracks: dict[int, bytearray] = field(default_factory=lambda: defaultdict(bytearray))

    def add(self, track: Track, sound: Samples) -> None:
        self.tracks[track.number].extend(sound.tobytes())

    def total(self, delays: Mapping[int, int]) -> Samples:
        """The tracks added up, each after its delay in samples."""
        sounds = {number: np.frombuffer(values, np.float32) for number, values in self.tracks.items()}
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
    chosen = _Mix()
    rest = _Mix()
    phases: dict[Layout, _Phases] = defaultdict(_Phases)
    has_further_track = False
    with open_decoder(path) as (decoder, _):
        tracks = list(decoder.tracks.values())
        first_channels = np.cumsum([0, *(track.channels for track in tracks)])
        for track, block in _blocks(decoder):
            layout = track.number, block.shape[1]
            has_further_track |= track.number > 0 and bool(block.any())
            if channel is None:
                if block.shape[1] > 1:
                    phases[layout].add(block)
                if layout in signs:
                    block = block * signs[layout]
                chosen.add(track, block.mean(1))
                continue
            column = channel - first_channels[track.number]
            if 0 <= column < block.shape[1]:
                chosen.add(track, block[:, column])
                block = np.delete(block, column, 1)
            if block.shape[1]:
                rest.add(track, block.mean(1))
    start = min((track.start for track in tracks if track.end), default=0.0)
    delays = {track.number: round((track.start - start) * RATE) for track in tracks}
    is_repaired = any([has_further_track, *delays.values(), decoder.has_gaps, decoder.has_stale_header, signs])
    return Sound(chosen.total(delays), rest.total(delays), start, is_repaired), phases


def read_sound(path: Path, channel: int | None) -> Sound:
    """One channel, counted through all tracks; or else the mean of all, in which none cancels another."""
    sound, phases = _mix(path, channel, {})
    signs = {}
    for layout in phases:
        channel_signs = phases[layout].signs()
        if channel_signs is not None:
            signs[layout] = channel_signs
    if signs:
        sound, _ = _mix(path, channel, signs)
    return sound


def samples(path: Path, channel: int | None) -> tuple[Samples, Samples]:
    """At `RATE`: that channel, or else the mean of all; and the mean of the rest, which may be empty."""
    sound = read_sound(path, channel)
    return sound.chosen, sound.rest
