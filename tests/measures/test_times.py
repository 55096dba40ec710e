"""The times of recordings: against TextGrids, from transcriptions that were stored without them, and as a row."""

import json
import random
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import tiny
from praatio import textgrid
from sounds import GAP, SPEECH, TONE, said, write
from studies import configure, read_results, run_here

import da4icl
from da4icl.commands.export import export
from da4icl.corpus.record import Recording
from da4icl.corpus.rows import transcript_rows
from da4icl.corpus.standalone import read_texts
from da4icl.delivery import Delivery
from da4icl.hashing import digest
from da4icl.measures.speech import TIME_MEASURES, Conventions, measured
from da4icl.methods.task import as_transcript
from da4icl.retrieval import Transcript
from da4icl.settings import Reading
from da4icl.transcription.transcribing import transcribe_records
from da4icl.transcription.voice import find_speech

NAMES = [measure.name for measure in TIME_MEASURES]


def times_of(transcript):
    return dict(zip(NAMES, measured([transcript], TIME_MEASURES, Conventions.of([transcript]))[0], strict=True))


@pytest.mark.skipif(not SPEECH.exists(), reason="needs the public recordings")
@pytest.mark.parametrize("name", ["cold", "acoustic"])
def test_the_times_of_real_speech_are_those_of_its_text_grid(name):
    words = textgrid.openTextgrid(str(SPEECH / f"{name}_corpus.TextGrid"), False).getTier("words").entries
    gaps = [after.start - before.end for before, after in pairwise(words)]
    (pause,) = (gap for gap in gaps if gap >= 1)
    seconds = words[-1].end - words[0].start
    turns = find_speech(Recording(SPEECH / f"{name}_corpus.wav", "", 26)).turns()
    text = " ".join(word.label for word in words)
    times = times_of(Transcript("c", name, text, delivery=Delivery(turns=turns, is_detected=True)))
    assert times["seconds"] == pytest.approx(seconds, rel=0.02)
    assert times["words_per_minute"] == pytest.approx(60 * len(words) / seconds, rel=0.02)
    # The detector trims each silence by up to a quarter of a second, and passes over the shortest.
    assert times["pauses_per_minute"] == pytest.approx(60 / seconds, rel=0.02)
    assert pause - 0.25 < times["median_pause"] < pause
    assert sum(max(gap - 0.25, 0) for gap in gaps) - 1 < times["silence_share"] * times["seconds"] < sum(gaps)


def test_another_speakers_turn_is_neither_speech_nor_silence(tones, recogniser):
    write("two.wav", said("1.25 well there"), said("the boy 1.75 is 1 falling 3"))
    reading = Reading(audio={"model": recogniser, "channel": "right"})
    records, findings = read_texts([Path("two.wav")], reading)
    (row,) = transcript_rows("c", transcribe_records(records, reading, findings))
    seconds = 4 * TONE + 2 * GAP + 1
    by_hand = [seconds, 4 * 60 / seconds, 60 / seconds, 1 + GAP, (1 + 2 * GAP) / seconds]
    assert list(times_of(as_transcript(row, None)).values()) == pytest.approx(by_hand, rel=0.02)


def forget_times():
    """Makes the cache's transcriptions what an earlier release stored, and removes all that was made from them."""
    for path in Path("artifacts/memo/transcriptions").rglob("*.json"):
        stored = json.loads(path.read_text().partition("\n")[2])
        del stored["turns"]
        path.write_text(f"{digest(json.dumps(stored))}\n{json.dumps(stored)}")
    for stage in ("transcribe", "preprocess", "report"):
        shutil.rmtree(Path("artifacts", stage))


def test_silences_alone_give_a_timing_row_and_old_transcriptions_and_corrections_get_their_times(tones, recogniser):
    for number in range(16):
        draw = random.Random(number)
        label, pause = [("ad", 1.5), ("cn", 0.8)][number % 2]
        words = [f"{word} {pause + draw.random() / 2}" for word in draw.choices(tiny.WORDS, k=3)]
        write(f"c/{label}/p{number:02d}.wav", said(" ".join([*words, *draw.choices(tiny.WORDS, k=5)])))
    corpora = [{"name": "c", "path": "c"}]
    configure(corpora=corpora, folds=2, seeds=1, methods=["tfidf", "measures"], audio={"model": recogniser})
    configure(one_speaker=True)
    run_here()
    write("new.wav", said("the boy 1.5 is 1.5 falling"))
    export(Path("exported"), "measures")
    for source in ({"method": "measures"}, {"export": "exported", "one_speaker": True}):
        warnings = da4icl.predict("new.wav", texts={"typed": "the boy is falling"}, **source).set_index("id")["warning"]
        assert "seconds, silence_share" in warnings["typed"] and "gives no" not in warnings["new"]
    auroc = read_results("metrics").query("metric == 'auroc' and subset == 'all'").set_index("method")
    assert auroc["ci_low"]["timing"] > 0.5 > auroc["ci_low"]["tfidf"]
    assert "timing" in set(read_results("confounds")["baseline"]) & set(read_results("baselines")["method"])
    summary = " ".join(Path("results/summary.txt").read_text().split())
    assert "the silences may do as well" in summary and "median pause" in summary and "confound" not in summary
    before = read_results("measures").set_index("id")
    assert (before["pauses"] == 100 * 3 / 8).all()

    loads = tones.loads
    forget_times()
    Path("transcribed/c/p00.txt").write_text("only four words xxx")
    run_here()
    after = read_results("measures").set_index("id")
    assert (tones.loads, Path("transcribed/c/p00.txt").read_text()) == (loads, "only four words xxx")
    assert after["unintelligible"].dropna().to_dict() == {"p00": 25}
    assert after[NAMES].drop(columns="words_per_minute").equals(before[NAMES].drop(columns="words_per_minute"))
    assert (after["words_per_minute"] / before["words_per_minute"]).tolist() == pytest.approx([0.5] + [1] * 15)
