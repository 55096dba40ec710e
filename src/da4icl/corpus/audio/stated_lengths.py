"""What a sound file says of its own length, in the formats of which FFmpeg does not tell.

FFmpeg takes their length from what is there, and so never misses the rest. These checks do not decide what a file is.
"""

import re
import struct
from mmap import mmap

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


def lacks_bytes(contents: mmap, format_name: str) -> bool:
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


def mp3_frames(contents: mmap) -> int:
    """The frames that an MP3's tables of contents state. Joined files have a table each, and some files have none."""
    return sum(struct.unpack(">I", count)[0] for count in _MP3_FRAME_COUNT.findall(contents, 0))


def wav_surplus(contents: mmap) -> bytes:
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
