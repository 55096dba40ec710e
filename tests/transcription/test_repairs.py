"""Segments in a player's time, and transcriptions that were stored before recordings were repaired."""

import json
from pathlib import Path

import pytest
from sounds import said, write, write_video

from da4icl.corpus.standalone import read_texts
from da4icl.engine.lock import ModelLock
from da4icl.hashing import digest
from da4icl.settings import ModelSettings, Reading
from da4icl.transcription.records import PROMPTS, requests_of
from da4icl.transcription.transcribing import Recogniser, TranscriptionCache, transcribe, transcribe_records

SOUND = said("well there 1 the boy 1 the jar")


@pytest.mark.parametrize(
    ("name", "codec", "pieces"),
    [
        ("a.mp4", "aac", {2: SOUND}),
        ("a.mkv", "libopus", {2: SOUND}),
        ("a.mkv", "pcm_s16le", {0: said("well there"), 3.75: said("the boy 1 the jar")}),
    ],
)
def test_segments_are_in_a_players_time(tones, recogniser, name, codec, pieces):
    Path("a.csv").write_text("speaker,begin,end\nINV,0,3000\nPAR,3700,4500\nINV,5400,6200\n")
    reading = Reading(audio={"model": recogniser, "segments": "a.csv"})
    records, findings = read_texts([write_video(name, pieces, codec=codec)], reading)
    assert [record.text for record in transcribe_records(records, reading, findings)] == ["the boy"]


def stale_wav():
    contents = bytearray(write("a.wav", SOUND).read_bytes())
    size = contents.index(b"data") + 4
    contents[size : size + 4] = (24000).to_bytes(4, "little")
    Path("a.wav").write_bytes(contents)
    return Path("a.wav")


def store_in_first_edition(recording, model, phrases):
    name = digest([1, recording.checksum, None, recording.spans, recording.others, "en", {"en": PROMPTS["en"]}])
    body = json.dumps({"phrases": phrases, "language": "en", "doubts": [], "device": "cpu", "versions": []})
    path = Path("memo/transcriptions", digest(model.identity), f"{name}.json")
    path.parent.mkdir(parents=True)
    path.write_text(f"{digest(body)}\n{body}")


@pytest.mark.parametrize(
    ("make", "segments", "text"),
    [
        (lambda: write("a.mp3", SOUND, SOUND), None, "stored"),
        (lambda: write("a.wav", SOUND), "a.csv", "stored"),
        (lambda: write_video("a.mp4", {2: SOUND}), None, "stored"),
        (lambda: write_video("a.mp4", {2: SOUND}), "a.csv", "well there"),
        (lambda: write_video("a.mp4", {0: said("jar")}, {0: said("1 boy")}), None, "jar boy"),
        (lambda: write("a.wav", SOUND, -SOUND), None, "well there the boy the jar"),
        (stale_wav, None, "well there the boy the jar"),
    ],
)
def test_a_stored_transcription_holds_unless_other_sound_would_be_heard(
    tones, recogniser, monkeypatch, make, segments, text
):
    Path("a.csv").write_text("speaker,begin,end\nPAR,1000,3000\n")
    reading = Reading(audio={"model": recogniser, "segments": segments})
    (request,) = requests_of(read_texts([make()], reading)[0], reading.audio)
    model = ModelLock().pin(ModelSettings(name=recogniser, device="cpu"))
    store_in_first_edition(request.recording, model, ["stored"])
    kept = TranscriptionCache(Path("memo"), model)
    assert list(kept.find([request])) == [request.name]
    for _ in range(2):
        heard = transcribe(Recogniser(model), [request], kept)[request.name]
        assert (heard.text(pauses=False), tones.loads) == (text, text != "stored")
        monkeypatch.setattr("da4icl.transcription.voice.read_sound", None)  # it is checked only once


def test_a_stored_transcription_without_words_is_no_verdict_on_a_quiet_recording(recogniser):
    reading = Reading(audio={"model": recogniser})
    (request,) = requests_of(read_texts([write("a.wav", SOUND)], reading)[0], reading.audio)
    model = ModelLock().pin(ModelSettings(name=recogniser, device="cpu"))
    store_in_first_edition(request.recording, model, [""])
    assert not TranscriptionCache(Path("memo"), model).find([request])
