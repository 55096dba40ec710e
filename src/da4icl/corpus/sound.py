"""Decodes sound files, whatever their names say, and refuses those that are not whole."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.corpus.problems import Unreadable
from da4icl.corpus.sound_lengths import LONGEST_OGG_PAGE as LONGEST_OGG_PAGE
from da4icl.corpus.sound_lengths import lacks_bytes, mp3_frames, wav_surplus

RATE = 16_000
MOST_HOURS = 2
SHORTFALL = 0.25  # seconds by which a codec's padding can make a whole file differ from its header
SLACK = 0.1  # seconds by which a codec's delay and rounding can make time stamps differ from the sound
MOST_DAMAGE = 1.0  # seconds that may be lost to packets that cannot be decoded
# The suffixes of recordings, with FFmpeg's name for the format that each usually holds. FFmpeg may open no other
# format, since some, such as playlists, would have it read further files.
FORMATS = {
    **{".wav": "wav", ".flac": "flac", ".mp3": "mp3", ".aac": "aac", ".amr": "amr", ".caf": "caf", ".avi": "avi"},
    **dict.fromkeys((".m4a", ".mp4", ".mov", ".m4v", ".3gp", ".3gpp", ".3g2"), "mov"),
    **dict.fromkeys((".ogg", ".oga", ".opus"), "ogg"),
    **dict.fromkeys((".webm", ".mka", ".mkv"), "matroska"),
    **dict.fromkeys((".wma", ".wmv"), "asf"),
    **dict.fromkeys((".aiff", ".aif", ".aifc"), "aiff"),
    **{".mpg": "mpeg", ".mpeg": "mpeg", ".mts": "mpegts"},
}
STATE_EACH_LENGTH = ("mov", "flac", "aiff", "caf")  # of the others, FFmpeg may only estimate a track's length
AGAIN = "Copy or export it again."
INSTALL = 'Recordings need the extra `audio`: pip install "da4icl[audio]".'

Samples = NDArray[np.float32]
Layout = tuple[int, int]  # a track's number, and its count of channels, which can change where files were joined


class Facts(NamedTuple):
    """What decoding a whole file shows."""

    seconds: float  # until its sound ends, in a player's time
    channels: int  # of all its tracks
    warnings: list[str]  # each has {cases} for the file


class Sound(NamedTuple):
    """A recording at `RATE`."""

    chosen: Samples  # one channel, or the mean of all
    rest: Samples  # the mean of the other channels, which may be empty
    start: float  # a player's time at the first sample
    is_repaired: bool  # it is more than the first track's packets, in a row and averaged


def can_decode() -> bool:
    return all(map(find_spec, ("av", "silero_vad", "praatio")))


@dataclass
class _Track:
    """A stream of sound, and how far it has been decoded."""

    stream: Any
    number: int
    channels: int  # the fewest that it has had
    start: float = 0.0  # in a player's time, like `end`
    end: float = 0.0
    zero: float | None = None  # the time stamp of a player's 0, from the first frame on
    packets: int = 0

    def place(self, frame: Any, first_stamp: float) -> float:
        """Moves the end past a frame, and returns the seconds that the time stamps skip before it."""
        gap = 0.0
        if self.zero is None:
            self.zero = first_stamp
            delay = (frame.time or 0) - first_stamp
            self.start = self.end = delay if delay > SLACK else 0.0
            self.channels = frame.layout.nb_channels
        elif frame.time is not None:
            lag = frame.time - self.zero - self.end
            if lag > SLACK:
                gap = lag
            elif lag < -1:  # where files were joined, the stamps start again
                self.zero += lag
        self.end += gap + frame.samples / frame.sample_rate
        self.channels = min(self.channels, frame.layout.nb_channels)
        return gap


class _Decoder:
    """One pass through all the sound of an open file."""

    def __init__(self, path: Path, container: Any, has_stale_header: bool) -> None:
        self.path = path
        self.container = container
        self.has_stale_header = has_stale_header
        self.format = container.format.name.partition(",")[0]
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        self.tracks = {stream.index: _Track(stream, number, stream.channels) for number, stream in enumerate(streams)}
        self.has_gaps = False
        self.bad_packets = 0
        self.bad_seconds = 0.0
        self.ends_badly = False
        self.last_stamp = 0.0  # of any stream, the picture too

    def frames(self) -> Iterator[tuple[_Track, float, Any]]:
        """Each frame, after its track and the seconds of silence that come before it."""
        import av

        first_stamp = (self.container.start_time or 0) / av.time_base
        for packet in self.container.demux():
            if packet.pts is not None:
                self.last_stamp = max(self.last_stamp, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if not (track := self.tracks.get(packet.stream.index)):
                continue
            track.packets += 1
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self.bad_packets += 1
                self.bad_seconds += float((packet.duration or 0) * packet.time_base)
                self.ends_badly = True
                continue
            if packet.size:
                self.ends_badly = packet.is_corrupt
            for frame in frames:
                gap = track.place(frame, first_stamp)
                self.has_gaps |= gap > 0
                if track.end > 3600 * MOST_HOURS:
                    raise Unreadable(
                        f"{self.path}: it is longer than the limit of {MOST_HOURS} hours. Cut out the task."
                    )
                yield track, gap, frame


@contextmanager
def _opened(path: Path) -> Iterator[tuple[_Decoder, mmap]]:
    """A file's decoder, and its bytes."""
    import av

    try:
        if not path.stat().st_size:
            raise Unreadable(f"{path}: the file is empty. {AGAIN}")
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as contents:
            if (surplus := wav_surplus(contents)) == b"RIFF":
                raise Unreadable(f"{path}: it holds several WAV files, end to end. Join them in a sound editor.")
            options = {"format_whitelist": ",".join(FORMATS.values())} | ({"ignore_length": "1"} if surplus else {})
            with av.open(file, "r", options=options, metadata_errors="ignore") as container:
                decoder = _Decoder(path, container, has_stale_header=bool(surplus))
                if lacks_bytes(contents, decoder.format):
                    raise Unreadable(f"{path}: the recording is cut off before its end. {AGAIN}")
                if not decoder.tracks:
                    raise Unreadable(f"{path}: it holds no sound that can be decoded. {AGAIN}")
                yield decoder, contents
    except av.FFmpegError:
        raise Unreadable(
            f"{path}: it is damaged, cut off, or not a {path.suffix[1:].upper()} file or other recording. {AGAIN}"
        ) from None
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror}. Check the path and its permissions.") from None


def _lengths(decoder: _Decoder, contents: mmap) -> Iterator[tuple[float, float]]:
    """After a whole pass: seconds that were found, each with the seconds that the file states for them."""
    import av

    for track in decoder.tracks.values():
        stream, seconds = track.stream, track.end - track.start
        if decoder.format in STATE_EACH_LENGTH:
            yield seconds, float((stream.duration or 0) * stream.time_base)
        elif decoder.format == "mp3":
            yield seconds, seconds * mp3_frames(contents) / track.packets
        elif decoder.format == "matroska" and stream.duration is None:  # a stream has one only by an estimate
            yield decoder.last_stamp, (decoder.container.duration or 0) / av.time_base


def _refuse_unless_whole(decoder: _Decoder, contents: mmap) -> None:
    path = decoder.path
    if not any(track.end for track in decoder.tracks.values()):
        raise Unreadable(f"{path}: the recording is empty. {AGAIN}")
    if decoder.bad_seconds > MOST_DAMAGE:
        raise Unreadable(f"{path}: {decoder.bad_seconds:.1f} seconds of it are damaged. {AGAIN}")
    for seconds, stated in _lengths(decoder, contents):
        if seconds < stated - SHORTFALL:
            raise Unreadable(f"{path}: the recording is cut off after {seconds:.1f} of {stated:.1f} seconds. {AGAIN}")
    # The last packet of a whole MP3 or WAV can be a tag, or be short.
    if decoder.ends_badly and decoder.format not in ("mp3", "wav"):
        raise Unreadable(f"{path}: the recording is cut off before its end. {AGAIN}")


def _warnings(decoder: _Decoder) -> Iterator[str]:
    if len(decoder.tracks) > 1:
        yield (
            "There are several sound tracks in {cases}. They are mixed, unless `audio.channel` chooses one channel: "
            "it counts through the channels of all tracks, from 0."
        )
    if len(decoder.tracks) < len(decoder.container.streams.audio):
        yield "A sound track cannot be decoded, and was left out, in {cases}. If it holds speech, export it as WAV."
    if decoder.has_stale_header:
        yield "The header states too short a length in {cases}, so all of the file was read. Listen to its end."
    if decoder.bad_packets:
        yield "A packet that is no sound was skipped in {cases}. That is usual where files were joined; else listen."


def examine(path: Path) -> Facts:
    """Decodes a whole file, holding none of it, and refuses it if it is cut off or damaged."""
    with _opened(path) as (decoder, contents):
        for _ in decoder.frames():
            pass
        _refuse_unless_whole(decoder, contents)
        tracks = decoder.tracks.values()
        seconds = max(track.end for track in tracks)
        return Facts(seconds, sum(track.channels for track in tracks), list(_warnings(decoder)))


def measure(path: Path) -> tuple[float, int]:
    """A whole file's seconds and channels."""
    facts = examine(path)
    return facts.seconds, facts.channels


def _blocks(decoder: _Decoder) -> Iterator[tuple[_Track, Samples]]:
    """Each track's sound at `RATE`, with silence in its gaps, in blocks of (samples, channels)."""
    import av

    resamplers: dict[int, Any] = {}
    forms: dict[int, tuple[str, str, int]] = {}

    def resampled(track: _Track, frame: Any) -> Iterator[tuple[_Track, Samples]]:
        pieces = resamplers[track.number].resample(frame) if track.number in resamplers else []
        return ((track, np.nan_to_num(piece.to_ndarray().reshape(piece.samples, -1))) for piece in pieces)

    for track, gap, frame in decoder.frames():
        form = frame.format.name, frame.layout.name, frame.sample_rate
        if gap or forms.get(track.number) != form:
            yield from resampled(track, None)
            resamplers[track.number] = av.AudioResampler("flt", rate=RATE)
            forms[track.number] = form
        if gap:
            yield track, np.zeros((round(gap * RATE), frame.layout.nb_channels), np.float32)
        yield from resampled(track, frame)
    for track in decoder.tracks.values():
        yield from resampled(track, None)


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

    def summed(self, delays: Mapping[int, int]) -> Samples:
        """The tracks added up, each after its delay in samples."""
        sounds = {number: np.frombuffer(values, np.float32) for number, values in self.tracks.items()}
        if len(sounds) == 1 and not delays[number := next(iter(sounds))]:
            return sounds[number]
        total = np.zeros(max((delays[number] + len(sounds[number]) for number in sounds), default=0), np.float32)
        for number, sound in sounds.items():
            total[delays[number] : delays[number] + len(sound)] += sound
        return total


def _mixed(path: Path, channel: int | None, signs: Mapping[Layout, Samples]) -> tuple[Sound, dict[Layout, _Phases]]:
    """The sound, with the channels' `signs` applied; and the phases of the channels that were averaged."""
    chosen, rest = _Mix(), _Mix()
    phases: dict[Layout, _Phases] = defaultdict(_Phases)
    has_further_track = False
    with _opened(path) as (decoder, _):
        tracks = list(decoder.tracks.values())
        first_channels = np.cumsum([0, *(track.channels for track in tracks)])
        for track, block in _blocks(decoder):
            layout = track.number, block.shape[1]
            has_further_track |= track.number > 0 and bool(block.any())
            if channel is None:
                if block.shape[1] > 1:
                    phases[layout].add(block)
                block = block * signs[layout] if layout in signs else block
                chosen.tracks[track.number].extend(block.mean(1).tobytes())
                continue
            if 0 <= (column := channel - first_channels[track.number]) < block.shape[1]:
                chosen.tracks[track.number].extend(block[:, column].tobytes())
                block = np.delete(block, column, 1)
            if block.shape[1]:
                rest.tracks[track.number].extend(block.mean(1).tobytes())
    start = min((track.start for track in tracks if track.end), default=0.0)
    delays = {track.number: round((track.start - start) * RATE) for track in tracks}
    is_repaired = any([has_further_track, *delays.values(), decoder.has_gaps, decoder.has_stale_header, signs])
    return Sound(chosen.summed(delays), rest.summed(delays), start, is_repaired), phases


def read_sound(path: Path, channel: int | None) -> Sound:
    """One channel, counted through all tracks; or else the mean of all, in which none cancels another."""
    sound, phases = _mixed(path, channel, {})
    signs = {layout: turned for layout in phases if (turned := phases[layout].signs()) is not None}
    return _mixed(path, channel, signs)[0] if signs else sound


def samples(path: Path, channel: int | None) -> tuple[Samples, Samples]:
    """At `RATE`: that channel, or else the mean of all; and the mean of the rest, which may be empty."""
    sound = read_sound(path, channel)
    return sound.chosen, sound.rest
