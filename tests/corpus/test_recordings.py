"""Sound files, speakers' times and the layouts of corpora of recordings. No model runs."""

from pathlib import Path

import numpy as np
import pytest
import sounds
import yaml
from sounds import said, write
from studies import write_table

from da4icl.commands.init import init_study
from da4icl.config.loading import load_settings, parse_settings
from da4icl.corpus.audio.recordings import SpeakerTimes
from da4icl.corpus.audio.sound import RATE, examine
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.standalone import read_new, read_texts
from da4icl.errors import StudyError
from da4icl.findings import Findings, Unreadable
from da4icl.settings import Reading
from da4icl.transcription.voice import read_sound

SOUND = said("the boy is on the stool and the water is spilling on the floor")


def read(path="c", corpus=None, **config):
    settings = parse_settings({"corpora": [{"name": "c", "path": path} | (corpus or {})], "folds": 2} | config)
    return read_corpus(settings.corpora[0], settings.labels)


@pytest.mark.parametrize("suffix", sounds.CODECS)
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (48000, 2)])
def test_every_format_gives_the_same_sound(suffix, rate, channels):
    path = write(f"a{suffix}", *[SOUND] * channels, rate=rate)
    assert examine(path)[:2] == (pytest.approx(len(SOUND) / RATE, abs=0.2), channels)
    assert np.corrcoef(read_sound(path, None).chosen[: len(SOUND) - 200], SOUND[:-200])[0, 1] > 0.95


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9])
@pytest.mark.parametrize("suffix", sounds.CODECS)
def test_a_cut_off_file_is_refused_by_name(suffix, share):
    path = write(f"a{suffix}", SOUND, rate=48000)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(Unreadable, match=rf"^a\{suffix}: .*(cut off|empty)"):
        examine(path)


def test_whole_files_without_a_stated_length_are_read():
    streamed = bytearray(write("a.wav", SOUND).read_bytes())
    data = streamed.index(b"data")
    streamed[4:8] = streamed[data + 4 : data + 8] = b"\xff" * 4
    Path("a.wav").write_bytes(streamed)
    for path in (Path("a.wav"), write("a.mp3", SOUND, container_options={"write_xing": "0"})):
        assert examine(path)[0] == pytest.approx(len(SOUND) / RATE, abs=0.2)


def test_text_is_refused_and_a_playlist_is_not_followed():
    write("other.wav", SOUND)
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nother.wav\n#EXT-X-ENDLIST\n"
    for text in ("the boy takes a cookie\n" * 50, "ffconcat version 1.0\nfile other.wav\n", playlist):
        Path("b.wav").write_text(text)
        with pytest.raises(Unreadable, match=r"b\.wav: .*not a WAV file"):
            examine(Path("b.wav"))


def test_the_limit_on_length(monkeypatch):
    monkeypatch.setattr("da4icl.corpus.audio.sound.MOST_HOURS", 0.001)
    with pytest.raises(Unreadable, match=r"a\.wav: it is longer than the limit"):
        examine(write("a.wav", SOUND))


def grid(*tiers):
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n9\n<exists>\n' + f"{len(tiers)}\n"
    return head + "".join(
        f'"IntervalTier"\n"{name}"\n0\n9\n{len(own)}\n' + "".join(f'{a}\n{b}\n"{text}"\n' for a, b, text in own)
        for name, own in tiers
    )


def rttm(name, *turns):
    return "".join(f"SPEAKER {name} 1 {a} {length} <NA> <NA> {who} <NA> <NA>\n" for a, length, who in turns)


TURNS = (0, 1.5, "INV"), (1.5, 2.5, "PAR"), (5, 4, "PAR")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", '"","speaker","begin","end"\r\n"1","INV",0,1500\r\n"2","PAR",1500,4000\r\n"3","PAR",5000,9e+03\r\n'),
        ("a.csv", "Speaker;Begin;End\nPAR;5000;9000\nINV;0;1500\nPAR;1500;4000\n"),
        ("a.csv", "Turns of a\n\nspeaker,begin,end\nINV,0,1500.000\nPAR,1500.000,4000\nPAR,5000,9000\n"),
        ("a.csv", "speaker,begin,end\nINV,0,0:01.5\nPAR,00:00:01.500,0:04\nsil,0:04,0:05\nPAR,0:05,00:09\n"),
        ("a.rttm", rttm("whatever", *TURNS)),
        ("a.rttm", rttm("visit 1 2 3", (0, 1.5, "Dr Lee"), *TURNS[1:])),
        ("a.txt", "0.000000\t1.500000\tINV\n\\\t80.0\t900.0\n1,5\t4\tPAR\n4.2\t4.2\tknock\n5\t9\tPAR\n0\t9\ttask\n"),
        ("all.rttm", rttm("b", (0, 3, "PAR")) + rttm("a", *TURNS)),
        (
            "a.TextGrid",
            grid(("INV", [(0, 1.5, "go"), (1.5, 9, "")]), ("PAR", [(1.5, 4, "a"), (4, 5, " "), (5, 9, "b")])),
        ),
        ("a.TextGrid", grid(("who", [(0, 1.5, "INV"), (1.5, 4, "PAR"), (4, 5, ""), (5, 9, "PAR")]))),
    ],
)
def test_all_forms_of_segments_agree(name, text, encoding):
    Path("times").mkdir()
    Path("times", name).write_bytes(text.encode(encoding))
    spans = SpeakerTimes(Path("times"), "auto").spans(Path("a.wav"), 9, None, Findings())
    assert spans == (((1.5, 4), (5, 9)), ((0, 1.5),))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "speaker,begin,end\nPAR,0,60000\n", r"a\.csv:2: a segment ends at 60"),
        ("a.csv", "speaker,begin,end\nPAR,1.5,8.2\n", "in milliseconds"),
        ("a.csv", 'speaker,begin,end\nPAR,0,900\nPAR,"1,200","5,000"\n', "'1,200' could be thousands"),
        ("a.csv", "speaker,begin,end\nPAR,900,100\n", r"a\.csv:2: .*backwards"),
        ("a.csv", "speaker,begin,end\nPAR,2,0:05\n", "'2' has no unit"),
        ("a.rttm", "SPEAKER a 1 0 2\n", r"a\.rttm:1: an RTTM line"),
        ("a.TextGrid", grid(("PAR", [(2, 9, "a")]), ("INV", [(0, 2, "b")]), ("PAR", [(0, 2, "c")])), "several tiers"),
        ("a.csv", "who,from,to\nPAR,0,100\n", "needs the columns"),
        ("a.rttm", rttm("a", (0, 2, "SPEAKER_00")), "speakers are SPEAKER_00. Set `speaker`"),
        ("a.TextGrid", "hello", "not a readable TextGrid"),
        ("b.rttm", rttm("b", *TURNS), r"a\.wav: times has no segments for it"),
    ],
)
def test_bad_segments_are_named(name, text, message):
    Path("times").mkdir()
    Path("times", name).write_text(text)
    with pytest.raises(Unreadable, match=message):
        SpeakerTimes(Path("times"), "auto").spans(Path("a.wav"), 9, None, Findings())


EXAMINER_TIER = "INV", [(0, 1.5, "go")]
PARTICIPANT_TIER = "PAR", [(1.5, 4, "a"), (5, 9, "b")]


@pytest.mark.parametrize(
    "tiers",
    [
        *(
            [
                ("INV - words", [(0, 1.5, "go"), (1.5, 9, mark)]),
                ("PAR - words", [(0, 1.5, mark), (1.5, 4, "sounding"), (4, 5, mark), (5, 9, "spn")]),
            ]
            for mark in ("sil", "silent", "SP", "<sil>", "[pause]", "<p:>", "#", "(.)")
        ),
        [("PAR", [(1.5, 4, "a")]), EXAMINER_TIER, ("PAR", [(5, 9, "b")])],
        [("task", [(3, 6, "cookie")]), EXAMINER_TIER, PARTICIPANT_TIER],
        [("Aufgabe", [(0, 9, "Bild")]), ("Maria", [(0, 1.5, "go")]), PARTICIPANT_TIER],
        [("task", [(0, 9, "x")]), ("who", [(0, 1.5, "INV"), (1.5, 4, "PAR"), (4, 5, "sil")]), ("who", [(5, 9, "PAR")])],
    ],
)
def test_only_peoples_speech_counts_in_a_text_grid(tiers):
    Path("a.TextGrid").write_text(grid(*tiers))
    spans = SpeakerTimes(Path("a.TextGrid"), "auto").spans(Path("a.wav"), 9, None, Findings())
    assert spans == (((1.5, 4), (5, 9)), ((0, 1.5),))


def test_silent_is_a_word_in_a_tier_of_words():
    words = [(n / 2, n / 2 + 0.5, word) for n, word in enumerate("the house is very silent and warm sil now".split())]
    Path("a.TextGrid").write_text(grid(("PAR", words)))
    spans = SpeakerTimes(Path("a.TextGrid"), "auto").spans(Path("a.wav"), 9, None, Findings())
    assert spans == (((0, 3.5), (4, 4.5)), ())


@pytest.mark.parametrize("written", ["a visit", "a_visit"])
def test_one_rttm_file_may_name_a_recording_with_a_space(written):
    Path("all.rttm").write_text(rttm("a walk", (0, 3, "PAR")) + rttm(written, *TURNS))
    spans, _ = SpeakerTimes(Path("all.rttm"), "auto").spans(Path("a visit.wav"), 9, None, Findings())
    assert spans == ((1.5, 4), (5, 9))


def test_audacitys_speakers_are_the_segments_of_the_recording_beside_them(monkeypatch):
    for name in ("ad/a", "cn/b"):
        write(f"c/{name}.wav", SOUND)
        Path(f"c/{name}.txt").write_text("0.0\t1.5\tINV\n1.5\t4.0\tPAR\n")
    assert "add `audio:" in read()[1].errors[0]
    readings = [
        read(audio={}),
        read_texts([Path("c")], Reading(audio={}), audio_is_asked=False),
        read_new([Path("c/ad/a.wav"), Path("c/cn/b.wav")], {}, Reading(audio={})),
        as_init_reads(monkeypatch),
    ]
    for records, findings in readings:
        assert [record.recording.spans for record in records] == [((1.5, 4),)] * 2
        assert not findings.errors + findings.warnings + findings.left_out
    assert load_settings().audio.segments


def test_audacitys_speakers_are_never_read_as_speech():
    write("c/ad/a.wav", SOUND)
    Path("c/ad/a.txt").write_text("0.0\t1.5\ttester\n1.5\t4.0\tclient\n")
    assert "Their speakers are client, tester. Set `speaker`" in read(audio={})[1].errors[0]
    assert read(audio={}, speaker="client")[0][0].recording.spans == ((1.5, 4),)
    assert "they say who speaks" in read_texts([Path("c/ad/a.txt")], Reading())[1].errors[0]


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ("0\t2\tthe boy\n2\t4\ta cookie\n", "the boy a cookie"),
        ("0\t0.2\tthe\n0.2\t0.7\tboy\n0.7\t1.1\tcame\n", "the boy came"),
        ("0\t2\tINV: go on\n2\t4\tPAR: cookies\n", "cookies"),
        ("0\t4\t男孩在拿饼干\n", "男孩在拿饼干"),
    ],
)
def test_audacitys_words_are_a_transcript(labels, text):
    write("c/ad/a.wav", SOUND)
    Path("c/ad/a.txt").write_text(labels, encoding="utf-8")
    assert [record.text for record in read(audio={})[0]] == [text]


def test_recordings_are_read_only_with_audio_and_a_transcript_wins(monkeypatch):
    for name in ("ad/a.wav", "ad/a.mp3", "ad/b.wav", "cn/c.flac"):
        write(f"c/{name}", SOUND)
    assert "add `audio:" in read()[1].errors[0]
    Path("c/ad/b.txt").write_text("typed words")
    assert [record.id for record in read()[0]] == ["b"]
    records, findings = read(audio={})
    assert [(r.place, r.label, r.read_from) for r in records] == [
        ("c/ad/a.wav", "AD", "recording"),
        ("c/ad/b.txt", "AD", "text"),
        ("c/cn/c.flac", "HC", "recording"),
    ]
    assert any("in place of 1 recordings: ad/b.wav" in note for note in findings.notes)
    assert "transcribed as the participant's in 2 places: c/ad/a.wav, c/cn/c.flac" in findings.errors[0]
    assert "it has 1 channel, and audio.channel is 1" in read(audio={"channel": "right"})[1].errors[0]
    Path("c/cn/a.txt").write_text("another person")
    assert "duplicate id 'a'" in read(audio={}, one_speaker=True)[1].errors[0]
    monkeypatch.setattr("da4icl.corpus.audio.sound.can_decode", lambda: False)
    with pytest.raises(StudyError, match=r"da4icl\[audio\]"):
        read(audio={})


def test_a_corpus_keeps_the_rest_of_the_studys_audio_settings():
    corpora = [{"name": "a", "path": "a", "audio": {"channel": 1}}, {"name": "b", "path": "b", "audio": None}]
    settings = parse_settings({"corpora": corpora, "support": "a", "audio": {"language": "pt-BR"}})
    assert (settings.corpora[0].audio.language, settings.corpora[0].audio.channel) == ("pt", 1)
    assert settings.corpora[1].audio is None
    assert parse_settings(settings.model_dump(mode="json")).corpora == settings.corpora


def adresso():
    for n, group in enumerate(("ad", "ad", "cn", "cn")):
        write(f"c/audio/{group}/adrso00{n}.wav", SOUND)
        Path(f"c/segmentation/{group}").mkdir(parents=True, exist_ok=True)
        write_table(f"c/segmentation/{group}/adrso00{n}.csv", [("", "speaker", "begin", "end"), (1, "PAR", 900, 4000)])
    write_table("c/scores.csv", [("adressfname", "mmse", "dx"), ("adrso000", 20, "ad"), ("adrso002", 29, "cn")])


def taukadial():
    rows = [(f"taukdial-00{n}-{k}.wav", 70, "F", 25, dx) for n, dx in ((2, "NC"), (3, "MCI")) for k in (1, 2, 3)]
    for name, *_ in rows:
        write(f"c/{name}", SOUND)
    write_table("c/groundtruth.csv", [("tkdname", "age", "sex", "mmse", "dx"), *rows])


def process():
    rows = [(f"Process-rec-00{n}", "train", dx, "male", 70, 27) for n, dx in enumerate(("HC", "MCI", "Dementia"))]
    for name, *_ in rows:
        for task in ("CTD", "PFT", "SFT"):
            write(f"c/{name}/{name}__{task}.wav", SOUND)
    write_table("c/dem-info.csv", [("Record-ID", "TrainOrDev", "Class", "Gender", "Age", "Converted-MMSE"), *rows])


def as_init_reads(monkeypatch, cohort="c", **overrides):
    init_study(Path("study"), "cohort", Path(cohort))
    monkeypatch.chdir("study")
    settings = load_settings(overrides)
    records, findings = read_corpus(settings.corpora[0], settings.labels)
    assert not findings.errors
    return records, findings


@pytest.mark.parametrize("cohort", ["c", "c/audio"])
def test_adresso(monkeypatch, cohort):
    adresso()
    records, findings = as_init_reads(monkeypatch, cohort)
    assert [(r.label, r.recording.spans) for r in records] == [
        (label, ((0.9, 4),)) for label in ("AD", "AD", "HC", "HC")
    ]
    assert not findings.warnings
    assert not findings.left_out


@pytest.mark.parametrize(("gem", "pictures"), [("cookie", "123"), ("2", "2")])
def test_taukadial(monkeypatch, gem, pictures):
    taukadial()
    records, _ = as_init_reads(monkeypatch, gem=gem, one_speaker=True)
    assert [(r.id, r.participant, r.label, r.mmse) for r in records] == [
        (f"taukdial-00{n}-{k}", f"taukdial-00{n}", label, 25) for n, label in ((2, "HC"), (3, "MCI")) for k in pictures
    ]
    assert load_settings().audio.language == "auto"


@pytest.mark.parametrize(("gem", "tasks"), [("cookie", ["CTD"]), ("sft", ["SFT"]), ("", ["CTD", "PFT", "SFT"])])
def test_process(monkeypatch, gem, tasks):
    process()
    expected = [
        (f"Process-rec-00{n}__{task}", f"Process-rec-00{n}", label, 27, "male")
        for n, label in enumerate(("HC", "MCI", "AD"))
        for task in tasks
    ]
    labels = [{"name": "AD", "aliases": ["dementia"]}, {"name": "MCI"}, {"name": "HC"}]
    reading = {"gem": gem, "one_speaker": True}
    for records, findings in (read(audio={}, labels=labels, **reading), as_init_reads(monkeypatch, **reading)):
        assert [(r.id, r.participant, r.label, r.mmse, r.sex) for r in records] == expected
        assert not findings.errors


def test_a_table_of_whole_file_names_still_gets_every_task():
    Path("c").mkdir()
    for task in ("CTD", "PFT"):
        Path(f"c/p__{task}.txt").write_text("the boy")
    write_table("labels.csv", [("id", "label"), ("p__CTD", "AD"), ("p__PFT", "AD")])
    records, findings = read(corpus={"label_file": "labels.csv"})
    assert ([record.id for record in records], findings.errors) == (["p__CTD", "p__PFT"], ())


def test_init_writes_no_audio_where_every_recording_has_a_transcript():
    write("c/ad/a.wav", SOUND)
    Path("c/ad/a.txt").write_text("the boy")
    init_study(Path("study"), "cohort", Path("c"))
    assert "audio" not in yaml.safe_load(Path("study/config.yaml").read_text())
