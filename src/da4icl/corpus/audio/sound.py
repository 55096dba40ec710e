"""Decodes sound files, whatever their names say, and refuses those that are not whole.

Planning imports this module, so PyAV and NumPy are imported only once a file is decoded.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from da4icl.corpus.files import MEDIA_FORMATS
from da4icl.findings import Unreadable

RATE = 16_000
MOST_HOURS = 2
SHORTFALL = 0.25  # seconds by which a codec's padding can make a whole file differ from its header
SLACK = 0.1  # seconds by which a codec's delay and rounding can make time stamps differ from the sound
MOST_DAMAGE = 1.0  # seconds that may be lost to packets that cannot be decoded
STATE_EACH_LENGTH = ("mov", "flac", "aiff", "caf")  # of the others, FFmpeg may only estimate a track's length
AGAIN = "Copy or export it again."
INSTALL = 'Recordings need the extra `audio`: pip install "da4icl[audio]".'
CODEC_NOISE = 0.001  # the share of the power by which compression can make two copies of a channel differ

LONGEST_OGG_PAGE = 65_307
STREAMED = 0x7FFF0000  # a recorder that streams leaves a WAV's size at about its greatest
HEADER = 64  # bytes, which some writers count twice
PADDING = 1024  # bytes after a WAV's last chunk that are too few to hold a word
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
# The count of frames in a table of contents: Xing's or LAME's, if its flags say that it has one, or Fraunhofer's.
_MP3_FRAME_COUNT = re.compile(rb"(?:(?:Xing|Info)\0\0\0[\x01\x03\x05\x07\x09\x0b\x0d\x0f]|VBRI\0\x01.{8})(.{4})", re.S)
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_TAG = re.compile(rb"ID3[\x02-\x04]\0|TAG|APETAGEX")
_SIGNAL = re.compile(rb"[^\0]")


def can_decode() -> bool:
    """Whether the extra `audio` is installed."""
    return all(map(find_spec, ("av", "silero_vad", "praatio")))


# What a file says of its own length. In these formats FFmpeg takes the length from what is there, and so never misses
# the rest. These checks do not decide what a file is.


def _integer_at(contents: mmap, start: int, size: int) -> int:
    return int.from_bytes(contents[start : start + size], "little")


def _ends_within_a_page(contents: mmap) -> bool:
    """A recorder that is stopped leaves whole pages, of which none is marked as the last."""
    page = contents[-LONGEST_OGG_PAGE:].rpartition(b"OggS\0")[2]  # from its flags on
    # After 21 bytes of header come the count of segments, each one's size, and the segments.
    segments = page[21] if len(page) > 21 else 0
    size = 22 + segments + sum(page[22 : 22 + segments])
    next_page = page[size:]
    return len(page) < size or (bool(next_page) and b"OggS".startswith(next_page))


def _lacks_bytes(contents: mmap, format_name: str) -> bool:
    """Whether the file is shorter than its own structure says. `format_name` is FFmpeg's."""
    if format_name == "ogg":
        return _ends_within_a_page(contents)
    properties = contents.find(ASF_PROPERTIES, 0) if format_name == "asf" else -1
    if properties >= 0:
        stated = _integer_at(contents, properties + 40, 8)
    elif contents[:4] == b"RIFF":
        stated = _integer_at(contents, 4, 4)
    elif contents[:4] == b"RF64":
        stated = _integer_at(contents, 20, 8)
    else:
        return False
    return len(contents) + HEADER < stated < STREAMED


def _mp3_frames(contents: mmap) -> int:
    """The frames that an MP3's tables of contents state. Joined files have a table each, and some files have none."""
    return sum(struct.unpack(">I", count)[0] for count in _MP3_FRAME_COUNT.findall(contents, 0))


def _wav_surplus(contents: mmap) -> bytes:
    """The first bytes of what follows a WAV's chunks and is neither a tag nor padding. Mostly there is nothing.

    A recorder that is interrupted leaves the sizes that it last wrote, with more sound after them.
    """
    if contents[:4] != b"RIFF" or contents[8:12] != b"WAVE":
        return b""
    position = 12
    has_sound = False
    while True:
        name = contents[position : position + 4]
        if name == b"RIFF" or not _CHUNK_NAME.fullmatch(name):
            break
        size = _integer_at(contents, position + 4, 4)
        end = position + 8 + size
        if name == b"data" and (not size or end > len(contents)):  # FFmpeg then reads to the end of the file
            return b""
        if end > len(contents):
            break
        has_sound |= name == b"data"
        # A chunk of an odd size is followed by a zero, which some writers forget.
        position = end + 1 if size % 2 and contents[end : end + 1] == b"\0" else end
    if not has_sound or len(contents) - position < PADDING or _TAG.match(contents, position):
        return b""
    return contents[position : position + 4] if _SIGNAL.search(contents, position) else b""


# Decoding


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

    def __init__(self, path: Path, contents: mmap, container: Any, has_stale_header: bool) -> None:
        self.path = path
        self.contents = contents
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

    def blocks(self) -> Iterator[tuple[Track, Any]]:
        """Each track's sound at `RATE`, with silence in its gaps, in arrays of (samples, channels)."""
        import av
        import numpy as np

        resamplers: dict[int, Any] = {}
        forms: dict[int, tuple[str, str, int]] = {}

        def resample(track: Track, frame: Any) -> Iterator[tuple[Track, Any]]:
            """With None for a frame, it gives what the track's resampler still holds."""
            if track.number in resamplers:
                for piece in resamplers[track.number].resample(frame):
                    yield track, np.nan_to_num(piece.to_ndarray().reshape(piece.samples, -1))

        for track, gap, frame in self.frames():
            form = frame.format.name, frame.layout.name, frame.sample_rate
            if gap or forms.get(track.number) != form:
                yield from resample(track, None)
                resamplers[track.number] = av.AudioResampler("flt", rate=RATE)
                forms[track.number] = form
            if gap:
                yield track, np.zeros((round(gap * RATE), frame.layout.nb_channels), np.float32)
            yield from resample(track, frame)
        for track in self.tracks.values():
            yield from resample(track, None)


@contextmanager
def open_decoder(path: Path) -> Iterator[Decoder]:
    """A file's decoder. Whatever fails while it is open is reported as `Unreadable`."""
    import av

    try:
        if not path.stat().st_size:
            raise Unreadable(f"{path}: the file is empty. {AGAIN}")
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as contents:
            surplus = _wav_surplus(contents)
            if surplus == b"RIFF":
                raise Unreadable(f"{path}: it holds several WAV files, end to end. Join them in a sound editor.")
            options = {"format_whitelist": ",".join(MEDIA_FORMATS.values())}
            if surplus:
                options["ignore_length"] = "1"
            with av.open(file, "r", options=options, metadata_errors="ignore") as container:
                decoder = Decoder(path, contents, container, has_stale_header=bool(surplus))
                if _lacks_bytes(contents, decoder.format):
                    raise Unreadable(f"{path}: the recording is cut off before its end. {AGAIN}")
                if not decoder.tracks:
                    raise Unreadable(f"{path}: it holds no sound that can be decoded. {AGAIN}")
                yield decoder
    except av.FFmpegError:
        raise Unreadable(
            f"{path}: it is damaged, cut off, or not a {path.suffix[1:].upper()} file or other recording. {AGAIN}"
        ) from None
    except OSError as error:
        raise Unreadable(f"{path}: {error.strerror}. Check the path and its permissions.") from None


def _decoded_and_stated_seconds(decoder: Decoder) -> Iterator[tuple[float, float]]:
    """After a whole pass: seconds that were found, each with the seconds that the file states for them."""
    import av

    for track in decoder.tracks.values():
        stream = track.stream
        seconds = track.end - track.start
        if decoder.format in STATE_EACH_LENGTH:
            yield seconds, float((stream.duration or 0) * stream.time_base)
        elif decoder.format == "mp3":
            yield seconds, seconds * _mp3_frames(decoder.contents) / track.packets
        elif decoder.format == "matroska" and stream.duration is None:  # a stream has one only by an estimate
            yield decoder.last_stamp, (decoder.container.duration or 0) / av.time_base


def _refuse_unless_whole(decoder: Decoder) -> None:
    path = decoder.path
    if not any(track.end for track in decoder.tracks.values()):
        raise Unreadable(f"{path}: the recording is empty. {AGAIN}")
    if decoder.bad_seconds > MOST_DAMAGE:
        raise Unreadable(f"{path}: {decoder.bad_seconds:.1f} seconds of it are damaged. {AGAIN}")
    for seconds, stated in _decoded_and_stated_seconds(decoder):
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


def examine(path: Path) -> tuple[float, int, list[str]]:
    """Decodes a whole file, holding none of it, and refuses it if it is cut off or damaged.

    It returns the second at which the sound ends in a player, the channels of all tracks, and templates of warnings.
    A file that does not state its length, as some MP3, WebM, AMR and MPEG files do not, can be cut off unnoticed.
    """
    with open_decoder(path) as decoder:
        for _ in decoder.frames():
            pass
        _refuse_unless_whole(decoder)
        tracks = decoder.tracks.values()
        return max(track.end for track in tracks), sum(track.channels for track in tracks), list(_warnings(decoder))


def has_one_microphone(path: Path) -> bool:
    """Whether a recording has one channel, or only copies of one, as many recorders write it."""
    power = unshared_power = 0.0
    with open_decoder(path) as decoder:
        if len(decoder.tracks) > 1:
            return False
        for _, block in decoder.blocks():
            power += (block**2).sum()
            unshared_power += block.var(1).sum()
    return bool(unshared_power <= CODEC_NOISE * power)
