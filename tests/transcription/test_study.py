"""From recordings to results, with tones for words."""

import random
import re
from pathlib import Path

import pandas as pd
import pytest
import tiny
from sounds import said, silence, write
from studies import configure, jobs_named, make_cohort, run_here, write_table

import da4icl
from da4icl.commands.check import check
from da4icl.config.loading import load_settings
from da4icl.corpus.standalone import read_texts
from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.settings import ModelSettings, Reading
from da4icl.transcription import whisper
from da4icl.transcription.records import requests_of
from da4icl.transcription.transcribing import Recogniser, TranscriptionCache, transcribe, transcribe_records
from da4icl.transcription.whisper import Words

TEXTS = {f"p{n}": " ".join(random.Random(n).choices(tiny.WORDS, k=9)) for n in range(8)}


@pytest.fixture
def study(tones, recogniser):
    for n, (id_, text) in enumerate(TEXTS.items()):
        write(f"c/{['ad', 'cn'][n % 2]}/{id_}.wav", said(text))
    corpora = [{"name": "c", "path": "c"}]
    configure(corpora=corpora, folds=2, seeds=1, methods=["tfidf"], model={"device": "cpu"})
    configure(audio={"model": recogniser}, one_speaker=True)
    return tones


def texts(until="infer", **overrides):
    ran, _ = run_here(until, **overrides)
    rows = pd.read_parquet(jobs_named("preprocess", **overrides)[0].artifact.file("transcripts.parquet"))
    new = sum(job.artifact.facts["transcribed"] for job in ran if job.rule == "transcribe")
    return dict(zip(rows["id"], rows["text"], strict=True)), new


def transcribed(path, recogniser, speaker=None, **audio):
    reading = Reading(pauses=True, speaker=speaker, one_speaker=True, audio={"model": recogniser} | audio)
    records, findings = read_texts([Path(path)], reading)
    return [record.text for record in transcribe_records(records, reading, findings)], findings


def test_each_recording_is_transcribed_once(study):
    report, can_run = check(load_settings())
    assert (can_run, study.loads) == (True, 0)
    assert "0.01 hours (0.5 minutes) to transcribe" in report
    assert (texts(), study.loads) == ((TEXTS, 8), 1)
    assert "to transcribe" not in check(load_settings())[0]
    assert not run_here("infer")[0]
    Path("c/ad/p0.wav").rename("c/ad/renamed.wav")
    assert texts(pauses=True, gamma=0.5, shards=2)[1] == 0
    write("c/cn/added.mp3", said("the jar is on the floor"))
    found, new = texts()
    assert (new, study.loads, found["renamed"], found["added"]) == (1, 2, TEXTS["p0"], "the jar is on the floor")
    assert texts(audio={"prompt": "Um."}, shards=3) == (found, 9)


def test_a_killed_job_goes_on_and_a_damaged_transcription_is_made_again(study, recogniser, monkeypatch):
    reading = Reading(one_speaker=True, audio={"model": recogniser})
    requests = requests_of(
        read_texts(sorted(Path("c").rglob("*.wav"), key=lambda path: path.name), reading)[0], reading.audio
    )
    model = ModelLock().pin(ModelSettings(name=recogniser, device="cpu"))
    cache = TranscriptionCache(Path("cache"), model)
    monkeypatch.setitem(whisper.BATCH, "cpu", 3)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(study, "languages", lambda self, states: [{"en": 1 / (2 - len(study.batches))}] * len(states))
        transcribe(Recogniser(model), requests, cache)
    damaged, *others = Path("cache").rglob("*.json")
    damaged.write_text(damaged.read_text().replace('"phrases":["', '"phrases":["cat '))
    study.batches = ()
    by_name = transcribe(Recogniser(model), requests, cache)
    assert (len(others), sum(study.batches)) == (2, 6)
    assert [by_name[request.name].text(pauses=False) for request in requests] == list(TEXTS.values())


def test_a_bad_file_or_label_stops_the_run_before_any_is_transcribed(study):
    Path("c/ad/p0.wav").write_bytes(Path("c/ad/p0.wav").read_bytes()[:9000])
    write_table("c/labels.csv", [("id", "label"), ("p1", "who knows")])
    with pytest.raises(StudyError, match=r"(?s)p0\.wav: the recording is cut off.*unknown label"):
        run_here()
    assert study.loads == 0


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        ({"language": "xx"}, "lacks 'xx'"),
        ({"prompt": "uh " * 300}, "Shorten it"),
        ({"segments": "no"}, "audio.segments"),
    ],
)
def test_bad_audio_settings_are_found_without_a_model(study, audio, message):
    assert message in check(load_settings({"audio": audio}))[0]
    with pytest.raises(StudyError, match=message):
        run_here(audio=audio)
    assert study.loads == 0


def test_no_speech_is_reported_by_name(study):
    write("c/ad/quiet.wav", silence(3))
    with pytest.raises(StudyError, match=r"quiet\.wav: no speech"):
        run_here()
    assert texts(skip_unreadable=True) == (TEXTS, 0)


def test_a_correction_is_used_and_never_overwritten(study):
    write("c/ad/p0.wav", said("the boy 1.5 is falling"))
    texts("report", pauses=True)
    first, second = Path("transcribed/c/p0.txt"), Path("transcribed/c/p1.txt")
    assert (first.read_text(), first.stat().st_mode & 0o007) == ("the boy ... is falling\n", 0)
    assert "8 were transcribed locally" in Path("results/methods.txt").read_text()
    second.write_bytes(second.read_bytes().replace(b"\n", b"\r\n"))
    assert not run_here(pauses=True)[0]
    first.write_text("The lad ... is falling.")
    assert texts("report", pauses=True) == (TEXTS | {"p0": "the lad ... is falling."}, 0)
    assert texts() == (TEXTS | {"p0": "the lad is falling."}, 0)
    assert first.read_text() == "The lad ... is falling."
    assert pd.read_parquet("results/transcripts.parquet")["read_from"].tolist() == ["correction"] + ["recording"] * 7

    renamed = {"corpora": [{"name": "d", "path": "c"}]}
    assert "not used: transcribed/c/p0.txt" in check(load_settings(renamed))[0]
    run_here("infer", **renamed)
    assert (
        "not used: transcribed/c/p0.txt" in jobs_named("validate", **renamed)[0].artifact.facts["findings"][0]["text"]
    )

    write("new/q.flac", said("the girl is drying a plate"))
    scores = da4icl.predict("new", texts={"typed": "the girl is drying a plate"}, one_speaker=True).set_index("id")
    assert scores["margin"]["q"] == scores["margin"]["typed"]
    assert not any(b"drying a plate" in path.read_bytes() for path in Path("artifacts").rglob("*.json"))
    write("c/ad/p0.wav", said("she is on the stool"))
    with pytest.raises(StudyError, match=r"p0\.wav has changed since this correction"):
        run_here()


def test_predict_warns_where_only_the_query_is_a_recording(tones, recogniser, llama, monkeypatch):
    make_cohort(llama, 12, methods=["tfidf"], audio={"model": recogniser})
    run_here()
    write("q.wav", said("the girl is drying a plate"))
    monkeypatch.setattr(tones, "words", lambda self, windows, *_: [Words(self.phrases(windows[0]), ["loop"])])
    scores = da4icl.predict("q.wav", texts={"typed": "the girl is drying a plate"}, one_speaker=True)
    warnings = scores.set_index("id")["warning"]
    assert ["fell into a loop" in warnings[id_] for id_ in ("q", "typed")] == [True, False]
    assert ["transcribed by a recogniser" in warnings[id_] for id_ in ("q", "typed")] == [True, False]


@pytest.mark.parametrize("seed", range(4))
def test_a_long_recording_keeps_every_word_and_pause(tones, recogniser, monkeypatch, seed):
    monkeypatch.setitem(whisper.BATCH, "cpu", 2)
    draw, wanted = random.Random(seed), []
    for number, count in enumerate(draw.sample([3, 40, 150, 260], 4)):
        words = [f"{word} 1" if draw.random() < 0.2 else word for word in draw.choices(tiny.WORDS, k=count)]
        write(f"long/{number}.flac", said(f"2 {' '.join(words)} jar 2"))
        wanted.append(re.sub(r"\b1\b", "...", f"{' '.join(words)} jar"))
    assert transcribed("long", recogniser)[0] == wanted
    assert (tones.loads, max(tones.batches)) == (1, 2)


def test_two_speakers_come_apart_and_listening_is_no_pause(tones, recogniser):
    participant, examiner = said("the boy 1.75 is 1 falling"), said("1.25 well there")
    write("two.wav", examiner, participant)
    assert transcribed("two.wav", recogniser, channel="right")[0] == ["the boy is ... falling"]
    assert transcribed("two.wav", recogniser, channel=0)[0] == ["well there"]
    assert transcribed("two.wav", recogniser)[0] == ["the boy well there is ... falling"]
    turns = [(0, 0.7, "B"), (1.25, 0.7, "A"), (2.5, 1.7, "B")]
    Path("any.rttm").write_text("".join(f"SPEAKER x 1 {a} {b} <NA> <NA> {who} <NA> <NA>\n" for a, b, who in turns))
    parted, findings = transcribed("two.wav", recogniser, "B", segments="any.rttm")
    assert (parted, findings.warnings) == (["the boy is ... falling"], ())


def test_another_language_is_refused_also_where_the_transcription_is_stored(study):
    with pytest.raises(StudyError, match=r"p0\.wav: it sounds like en, and `audio.language` is pt"):
        run_here("infer", audio={"language": "pt"})
    report, can_run = check(load_settings({"audio": {"language": "pt"}}))
    assert (can_run, "p7.wav: it sounds like en" in report, study.loads) == (False, True, 1)
    assert texts(audio={"language": "auto"})[0] == TEXTS


def test_a_recording_of_unknown_speakers_is_refused_before_any_is_transcribed(study):
    for settings in ({}, {"skip_unreadable": True}, {"audio": {"channel": 0}}):
        with pytest.raises(StudyError, match=r"8 places: c/ad/p0\.wav.*audio\.segments.*one_speaker: true"):
            run_here("infer", one_speaker=False, **settings)
    assert study.loads == 0


def test_the_examiner_is_refused_in_what_a_microphone_picked_up_and_in_a_correction(study, monkeypatch):
    for path in Path("c").rglob("*.wav"):
        write(path, said(TEXTS[path.stem]), said("well"))
    configure(one_speaker=False, audio=load_settings().audio.model_dump() | {"channel": "left"})
    monkeypatch.setattr(study, "phrases", lambda self, window: ["Tell me everything you see. The boy falls."])
    with pytest.raises(StudyError, match=r"8 places: c/ad/p0\.wav \('tell me everything'\)"):
        run_here("validate")
    Path("transcribed/c").mkdir(parents=True, exist_ok=True)
    Path("transcribed/c/p0.txt").write_text("What else do you see? A girl.")
    configure(drop_phrases=["tell me everything you see"])
    assert "the participant's in transcribed/c/p0.txt ('what else do you see')" in check(load_settings())[0]
    Path("transcribed/c/p0.txt").write_text("INV: What else do you see?\nPAR: A girl.")
    assert "examiner" not in check(load_settings())[0]


def test_a_batch_is_halved_when_memory_runs_out(study, recogniser, monkeypatch):
    encode = study.encode

    def short_of_memory(self, windows):
        if len(windows) > 2:
            raise RuntimeError("CUDA out of memory")
        return encode(self, windows)

    monkeypatch.setattr(study, "encode", short_of_memory)
    assert sorted(transcribed("c", recogniser)[0]) == sorted(TEXTS.values())
