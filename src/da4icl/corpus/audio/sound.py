"""Decodes sound files, whatever their names say, and refuses those that are not whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

from da4icl.corpus.audio.stated_lengths import lacks_bytes, mp3_frames, wav_surplus
from da4icl.corpus.formats.media import FORMATS
from da4icl.findings import Unreadable

RATE = 16_000
MOST_HOURS = 2
SHORTFALL = 0.25  # seconds by which a codec's padding can make a whole file differ from its header
SLACK = 0.1  # seconds by which a codec's delay and rounding can make time stamps differ from the sound
MOST_DAMAGE = 1.0  # seconds that may be lost to packets that cannot be decoded
STATE_EACH_LENGTH = ("mov", "flac", "aiff", "caf")  # of the others, FFmpeg may only estimate a track's length
AGAIN = "Copy or export it again."
INSTALL = 'Recordings need the extra `audio`: pip install "da4icl[audio]".'


class SoundFacts(NamedTuple):
    """What decoding a whole file shows."""

    seconds: float  # until its sound ends, in a player's time
    channels: int  # of all its tracks
    warnings: list[str]  # each has {cases} for the file


def can_decode() -> bool:
    """Whether the extra `audio` is installed."""
    return all(map(find_spec, ("av", "silero_vad", "praatio")))


@dataclass
class Track:
    """A stream of sound, and how far it has been decoded."""

    stream: Any
    number: int
    channels: int  # the fewest that it has had
    start: float = 0.0  # in a player's time, like `end`
    end: float = 0.0
    zero: float | None = None  # the time stamp of a player's 0, from the first frame on
    packets: int = 0

    def advance(self, frame: Any, first_stamp: float) -> float:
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


class Decoder:
    """One pass through all the sound of an open file."""

    def __init__(self, path: Path, container: Any, has_stale_header: bool) -> None:
        self.path = path
        self.container = container
        self.has_stale_header = has_stale_header
        self.format = container.format.name.partition(",")[0]
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        self.tracks = {stream.index: Track(stream, number, stream.channels) for number, stream in enumerate(streams)}
        self.has_gaps = False
        self.bad_packets = 0
        self.bad_seconds = 0.0
        self.ends_badly = False
        self.last_stamp = 0.0  # of any stream, the picture too

    def frames(self) -> Iterator[tuple[Track, float, Any]]:
        """Each frame, after its track and the seconds of silence that come before it."""
        import av

        first_stamp = (self.container.start_time or 0) / av.time_base
        for packet in self.container.demux():
            if packet.pts is not None:
                self.last_stamp = max(self.last_stamp, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            track = self.tracks.get(packet.stream.index)
            if not track:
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
                gap = track.advance(frame, first_stamp)
                self.has_gaps |= gap > 0
                if track.end > 3600 * MOST_HOURS:
                    raise Unreadable(
                        f"{self.path}: it is longer than the limit of {MOST_HOURS} hours. Cut out the task."
                    )
                yield track, gap, frame


@contextmanager
def open_decoder(path: Path) -> Iterator[tuple[Decoder, mmap]]:
    """A file's decoder, and its bytes."""
    import av

    try:
        if not path.stat().st_size:
            raise Unreadable(f"{path}: the file is empty. {AGAIN}")
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as contents:
            surplus = wav_surplus(contents)
            if surplus == b"RIFF":
                raise Unreadable(f"{path}: it holds several WAV files, end to end. Join them in a sound editor.")
            options = {"format_whitelist": ",".join(FORMATS.values())}
            if surplus:
                options["ignore_length"] = "1"
            with av.open(file, "r", options=options, metadata_errors="ignore") as container:
                decoder = Decoder(path, container, has_stale_header=bool(surplus))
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


def _decoded_and_stated_seconds(decoder: Decoder, contents: mmap) -> Iterator[tuple[float, float]]:
    """After a whole pass: seconds that were found, each with the seconds that the file states for them."""
    import av

    for track in decoder.tracks.values():
        stream = track.stream
        seconds = track.end - track.start
        if decoder.format in STATE_EACH_LENGTH:
            yield seconds, float((stream.duration or 0) * stream.time_base)
        elif decoder.format == "mp3":
            yield seconds, seconds * mp3_frames(contents) / track.packets
        elif decoder.format == "matroska" and stream.duration is None:  # a stream has one only by an estimate
            yield decoder.last_stamp, (decoder.container.duration or 0) / av.time_base


def _refuse_unless_whole(decoder: Decoder, contents: mmap) -> None:
    path = decoder.path
    if not any(track.end for track in decoder.tracks.values()):
        raise Unreadable(f"{path}: the recording is empty. {AGAIN}")
    if decoder.bad_seconds > MOST_DAMAGE:
        raise Unreadable(f"{path}: {decoder.bad_seconds:.1f} seconds of it are damaged. {AGAIN}")
    for seconds, stated in _decoded_and_stated_seconds(decoder, contents):
        if seconds < stated - SHORTFALL:
            raise Unreadable(f"{path}: the recording is cut off after {seconds:.1f} of {stated:.1f} seconds. {AGAIN}")
    # The last packet of a whole MP3 or WAV can be a tag, or be short.
    if decoder.ends_badly and decoder.format not in ("mp3", "wav"):
        raise Unreadable(f"{path}: the recording is cut off before its end. {AGAIN}")


def _warnings(decoder: Decoder) -> Iterator[str]:
    if len(decoder.tracks) < len(decoder.container.streams.audio):
        yield "A sound track cannot be decoded, and was left out, in {cases}. If it holds speech, export it as WAV."
    if decoder.has_stale_header:
        yield "The header states too short a length in {cases}, so all of the file was read. Listen to its end."
    if decoder.bad_packets:
        yield "A packet that is no sound was skipped in {cases}. That is usual where files were joined; else listen."


def examine(path: Path) -> SoundFacts:
    """Decodes a whole file, holding none of it, and refuses it if it is cut off or damaged."""
    with open_decoder(path) as (decoder, contents):
        for _ in decoder.frames():
            pass
        _refuse_unless_whole(decoder, contents)
        tracks = decoder.tracks.values()
        seconds = max(track.end for track in tracks)
        return SoundFacts(seconds, sum(track.channels for track in tracks), list(_warnings(decoder)))


def measure(path: Path) -> tuple[float, int]:
    """A whole file's seconds and channels."""
    facts = examine(path)
    return facts.seconds, facts.channels
