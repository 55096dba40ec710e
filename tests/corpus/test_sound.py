"""Sound files as recorders, phones and browsers leave them."""

import struct
from pathlib import Path

import numpy as np
import pytest
from sounds import said, silence, write, write_video

from da4icl.corpus.audio.sound import RATE, examine
from da4icl.corpus.files import MEDIA, MEDIA_FORMATS
from da4icl.findings import Unreadable
from da4icl.transcription.voice import read_sound

SOUND = said("the boy is on the stool and the water is spilling on the floor")
SECONDS = len(SOUND) / RATE
CODECS = {
    ".opus": "libopus",
    ".webm": "libopus",
    ".mkv": "flac",
    ".aac": "aac",
    ".3gp": "aac",
    ".aiff": "pcm_s16be",
    ".caf": "pcm_s16le",
    ".avi": "pcm_s16le",
    ".wma": "wmav2",
}


def loudness(sound):
    return float(np.sqrt(np.mean(sound**2)))


def test_each_suffix_has_its_format():
    assert set(MEDIA) == set(MEDIA_FORMATS)


@pytest.mark.parametrize("suffix", CODECS)
def test_contents_count_and_not_the_name_and_a_cut_is_noticed(suffix):
    path = write(f"a{suffix}", SOUND, codec=CODECS[suffix])
    contents = path.read_bytes()
    for name in (path, Path("a.wav"), Path("a.mp3")):
        name.write_bytes(contents)
        assert examine(name) == (pytest.approx(SECONDS, abs=0.2), 1, [])
        sound = read_sound(name, None)
        assert (loudness(sound.chosen), sound.is_repaired) == (pytest.approx(loudness(SOUND), rel=0.1), False)
    for share in (0.5, 0.8):
        path.write_bytes(contents[: int(share * len(contents))])
        with pytest.raises(Unreadable, match="cut off"):
            examine(path)


def test_amr_is_read():
    Path("a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(range(31))) * 100)
    assert examine(Path("a.amr"))[:2] == (pytest.approx(2), 1)


def test_an_ogg_needs_no_end_flag():
    contents = write("a.ogg", SOUND).read_bytes()
    Path("a.ogg").write_bytes(contents[: contents.rindex(b"OggS")])
    assert examine(Path("a.ogg"))[0] == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(("rate", "channels"), [(RATE, 1), (44100, 2)])
def test_joined_mp3s_are_read_whole_unless_the_last_is_cut_off(rate, channels):
    joined = write("a.mp3", SOUND).read_bytes() + write("b.mp3", *[SOUND] * channels, rate=rate).read_bytes()
    Path("a.mp3").write_bytes(joined)
    assert examine(Path("a.mp3"))[0] == pytest.approx(2 * SECONDS, abs=0.3)
    assert len(read_sound(Path("a.mp3"), None).chosen) / RATE == pytest.approx(2 * SECONDS, abs=0.3)
    Path("a.mp3").write_bytes(joined[:-8000])
    with pytest.raises(Unreadable, match="cut off"):
        examine(Path("a.mp3"))


def test_a_stray_packet_is_skipped_and_a_hole_is_refused():
    contents = write("a.mp3", SOUND).read_bytes()
    Path("a.mp3").write_bytes(contents[:5000] + bytes(300) + contents[5000:])
    seconds, _, warnings = examine(Path("a.mp3"))
    assert (seconds, "skipped" in warnings[0]) == (pytest.approx(SECONDS, abs=0.2), True)
    Path("a.mp3").write_bytes(contents[:4000] + bytes(6000) + contents[10000:])
    with pytest.raises(Unreadable, match=r"cut off|damaged"):
        examine(Path("a.mp3"))


@pytest.mark.parametrize("is_whole_size_stale", [True, False])
@pytest.mark.parametrize("stated", [0, 2000, 48000])
def test_a_wav_is_read_past_a_stale_header(stated, is_whole_size_stale):
    contents = bytearray(write("a.wav", SOUND).read_bytes())
    whole = read_sound(Path("a.wav"), None).chosen
    data = contents.index(b"data")
    struct.pack_into("<I", contents, data + 4, stated)
    if is_whole_size_stale:
        struct.pack_into("<I", contents, 4, data + stated)
    Path("a.wav").write_bytes(contents)
    assert examine(Path("a.wav"))[0] == pytest.approx(SECONDS)
    assert np.array_equal(read_sound(Path("a.wav"), None).chosen, whole)


@pytest.mark.parametrize("tail", [b"LIST\xb8\x0b\0\0" + b"x" * 3000, b"ID3\x03\0" + b"x" * 3000, bytes(3000)], ids=len)
def test_a_wavs_tags_are_no_sound(tail):
    Path("a.wav").write_bytes(write("a.wav", SOUND).read_bytes() + tail)
    sound = read_sound(Path("a.wav"), None)
    assert (len(sound.chosen), sound.is_repaired) == (len(SOUND), False)


def test_wavs_end_to_end_are_refused():
    Path("a.wav").write_bytes(write("a.wav", SOUND).read_bytes() * 2)
    with pytest.raises(Unreadable, match="several WAV files"):
        examine(Path("a.wav"))


@pytest.mark.parametrize("factor", [-1, -0.7])
def test_channels_in_opposite_phase_do_not_cancel(factor):
    mixed = read_sound(write("a.wav", SOUND, factor * SOUND), None).chosen
    assert mixed == pytest.approx((1 - factor) / 2 * SOUND, abs=1e-3)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.mov", "pcm_s16le")])
def test_tracks_are_mixed_in_a_players_time_and_count_as_channels(name, codec):
    word = said("boy")
    path = write_video(name, {1: np.append(word, silence(3))}, {3: word}, codec=codec)
    _, channels, warnings = examine(path)
    assert (channels, warnings) == (2, [])
    for channel, (first, last) in {None: (1, 3.25), 0: (1, 1.25), 1: (3, 3.25)}.items():
        sound = read_sound(path, channel)
        times = sound.start + np.flatnonzero(np.abs(sound.chosen) > 0.2) / RATE
        assert (times[0], times[-1]) == pytest.approx((first, last), abs=0.02)
