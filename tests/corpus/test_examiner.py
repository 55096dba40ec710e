"""The examiner's words are refused wherever text comes in, and a participant's own questions are not."""

import json
import random
from pathlib import Path

import pytest
import tiny
from sounds import said, write
from studies import configure, invoke, make_cohort, run_here, write_table

import da4icl

PROMPT = "Tell me everything you see going on in this picture."
SAID = "The boy takes a cookie and the girl laughs at him."


def check(*texts, **settings):
    """What `da4icl check` gives for a small cohort whose first transcripts are these texts."""
    others = [" ".join(random.Random(n).choices(tiny.WORDS, k=12)) for n in range(8)]
    rows = [(f"p{n}", ["AD", "HC"][n % 2], text) for n, text in enumerate([*texts, *others])]
    write_table("cohort.csv", [("id", "label", "text"), *rows])
    configure(corpora=[{"name": "c", "path": "cohort.csv"}], methods=["tfidf"], folds=2, **settings)
    return invoke("check")


@pytest.mark.parametrize(
    "prompt",
    [
        PROMPT,
        "Okay, just tell me, what's happening here?",
        "What do you see in the picture?",
        "Tell me the story of Cinderella.",
        "Conte a história da Cinderela.",
        "What else do you see?",
        "I'd like you to take a look at this picture.",
        "Cuénteme todo lo que ve.",
        "请告诉我你看到的一切。",
    ],
)
def test_a_prompt_in_unmarked_text_is_refused_and_never_skipped(prompt):
    result = check(f"{prompt} {SAID}", skip_unreadable=True)
    assert result.exit_code == 1
    assert "examiner's words would be scored as the participant's in cohort.csv:2" in result.output
    assert "one_speaker: true" in result.output


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (f"{PROMPT} {SAID}", {"one_speaker": True}),
        (f"{PROMPT} {SAID}", {"drop_phrases": [PROMPT]}),
        (f"INV: {PROMPT}\nPAR: You said tell me everything. {SAID}", {}),
        (f"{SAID} Is that all? What do you see, let me think. Anything else? Is there anything else I missed?", {}),
        (f"Tell me what to do. {SAID} The mother says, I want you to stop.", {}),
    ],
)
def test_the_ways_out_and_a_participants_own_questions_pass(text, settings):
    result = check(text, **settings)
    assert (result.exit_code, "examiner" in result.output) == (0, False), result.output


def test_a_numbered_speaker_who_gives_the_prompt_is_refused():
    segments = [{"speaker": "SPEAKER_01", "text": PROMPT}, {"speaker": "SPEAKER_00", "text": SAID}]
    Path("c/ad").mkdir(parents=True)
    Path("c/ad/a.json").write_text(json.dumps({"segments": segments}))
    configure(corpora=[{"name": "c", "path": "c"}], methods=["tfidf"], folds=2, speaker="SPEAKER_01")
    assert "in c/ad/a.json ('tell me everything'). Check `speaker`" in invoke("check").output


@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".m4a"])
def test_a_channel_parts_no_speakers_if_the_other_is_its_copy(suffix, recogniser):
    write(f"c/ad/copied{suffix}", said("the boy"), said("the boy"))
    write(f"c/cn/parted{suffix}", said("the boy"), said("1 well"))
    audio = {"model": recogniser, "channel": "left"}
    configure(corpora=[{"name": "c", "path": "c"}], methods=["tfidf"], folds=2, audio=audio)
    assert f"transcribed as the participant's in c/ad/copied{suffix}. Say" in invoke("check").output


def test_text_shows_what_a_study_would_refuse(tones, recogniser):
    Path("a.txt").write_text(f"{PROMPT} {SAID}")
    result = invoke("text", "a.txt", write("b.wav", said("the boy")), "--asr", recogniser)
    assert (result.exit_code, result.stdout) == (0, f"{PROMPT} {SAID}\nthe boy\n".lower())


def test_predict_and_an_estimator_give_no_score_for_the_examiners_words(tones, llama):
    make_cohort(llama, 12, methods=["tfidf"])
    run_here()
    Path("mixed.txt").write_text(f"{PROMPT} {SAID}")
    problems = []
    scores = da4icl.predict(["mixed.txt", write("q.wav", said("the boy"))], texts={"alone": SAID}, problems=problems)
    assert (scores["id"].tolist(), tones.loads) == (["alone"], 0)
    assert ["--one-speaker" in problem for problem in problems] == [True, True]
    with pytest.raises(ValueError, match="one_speaker: true"):
        da4icl.Classifier("tfidf").fit([f"{PROMPT} {SAID}", SAID], ["AD", "HC"])
