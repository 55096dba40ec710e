"""Each measure against a count by hand, from the file as a user has it."""

import math
import random
import unicodedata
from pathlib import Path

import pytest
from helpers import SHARED_DATA

from da4icl.config.loading import parse_settings
from da4icl.corpus.rows import transcript_rows
from da4icl.corpus.standalone import read_new
from da4icl.errors import StudyError
from da4icl.measures.speech import Conventions, measured
from da4icl.measures.word_lists import Vocabulary, measures_of
from da4icl.methods.task import as_transcript
from da4icl.settings import Reading

TIMES = ["seconds", "words_per_minute", "pauses_per_minute", "median_pause", "silence_share"]
PORTUGUESE = "aqui tem um menino e um cachorro. ahn ele leva o cachorro para casa e a mãe não deixa ficar com ele. " * 2


def measures_in(*texts, paths=(), reading=None, **vocabulary):
    """For each transcript of a corpus, its measures by name. A blank is None."""
    records, findings = read_new(paths, dict(enumerate(texts)), Reading(**reading or {}))
    assert not findings.errors
    corpus = [as_transcript(row, None) for row in transcript_rows("c", records, grouped=False)]
    table = measures_of(Vocabulary(**vocabulary))
    rows = measured(corpus, table.values(), Conventions.of(corpus)).tolist()
    return [{name: None if math.isnan(x) else x for name, x in zip(table, row, strict=True)} for row in rows]


def counts(row, *names):
    """Rates per 100 words, as the counts that they came from."""
    return [None if row[name] is None else round(row[name] * row["words"] / 100, 6) for name in names]


def chat(name, *lines):
    """In the lines, | stands for the control character around a time bullet."""
    head = ["@Begin", "@Participants:\tPAR Participant, INV Investigator"]
    Path(name).write_text("\n".join([*head, *lines, "@End"]).replace("|", "\x15"))
    return Path(name)


def test_words_sentences_and_their_lengths():
    first, second, third = measures_in(
        "The boy's half-eaten cookie... fell. It cost 1.50! Why?", "the boy fell", "well... the boy... fell"
    )
    # the, boy's, half, eaten, cookie, fell | it, cost, 1, 50 | why
    assert (first["words"], first["words_per_sentence"]) == (11, pytest.approx(11 / 3))
    assert first["word_length"] == pytest.approx((3 + 5 + 4 + 5 + 6 + 4 + 2 + 4 + 1 + 2 + 3) / 11)
    assert (second["words_per_sentence"], third["words_per_sentence"]) == (None, None)
    assert [first[name] for name in TIMES] == [None] * 5


def test_the_variety_of_words_needs_a_whole_window():
    different = [f"w{number}" for number in range(50)]
    short, exact, longer = measures_in(
        " ".join(different[:49]), " ".join(different), " ".join([*different, "w49", "w49"])
    )
    assert (short["mattr"], exact["mattr"]) == (None, 1)
    assert longer["mattr"] == pytest.approx((50 + 49 + 48) / 3 / 50)


@pytest.mark.parametrize(
    ("text", "words", "phrases"),
    [
        ("the the the the boy", 3, 0),
        ("the uh the boy, boy", 2, 0),
        ("the boy the boy the boy is is on the on the stool", 1, 3),
        ("he takes a cookie. cookie and the jar and the boy", 0, 0),
        ("uh uh the xxx xxx boy", 0, 0),
    ],
)
def test_repetitions(text, words, phrases):
    assert counts(measures_in(text)[0], "repeated_words", "repeated_phrases") == [words, phrases]


@pytest.mark.parametrize("pauses", [False, True])
def test_chats_marks_count_whether_or_not_cleaning_keeps_them(pauses):
    marked = chat(
        "a.cha",
        "*INV:\t&-um (.) xxx go on .",
        "*PAR:\t&-uh the (.) boy [x 2] is &-like (1.5) xxx .",
        "*PAR:\t<on the> [/] on the (..) yyy &-you_know stool &=laughs .",
    )
    first, fluent = measures_in(paths=[marked, chat("b.cha", "*PAR:\tI like the boy .")], reading={"pauses": pauses})
    names = "fillers", "pauses", "unintelligible", "repeated_words", "repeated_phrases"
    assert (first["words"], first["words_per_sentence"], counts(first, *names)) == (15, 7.5, [3, 3, 2, 1, 1])
    assert counts(fluent, *names) == [0, 0, 0, 0, 0]


def test_marks_in_prose_and_in_a_cell_with_chats_codes():
    prose, coded = measures_in(
        "PAR: The boy [long pause] is... (inaudible) on (.) the [unintelligible 00:12] stool… [laughs]\n"
        "INV: Well... [pause]",
        "the &-uh boy (..) is xxx .",
    )
    assert (prose["words"], counts(prose, "pauses", "unintelligible")) == (6, [4, 2])
    assert counts(coded, "pauses", "unintelligible", "fillers") == [1, 1, 1]


def test_a_mark_that_a_corpus_never_has_is_blank():
    (row,) = measures_in("the boy is on the stool.")
    assert counts(row, "pauses", "unintelligible", "fillers") == [None, None, 0]


def test_fillers_count_before_drop_phrases_but_the_examiners_phrases_do_not():
    reading = {"drop_phrases": ["Uh", "xxx", "uh huh", "go on"]}
    (row,) = measures_in("uh the boy, um, uh huh. go on. is uh xxx falling", reading=reading)
    assert (row["words"], counts(row, "fillers", "unintelligible")) == (5, [3, 1])


def test_english_lists_and_fillers_are_not_applied_to_another_language():
    english = "She's got, um, something in her hand and they see the thing. " * 3
    names = "pronouns", "vague_words", "fillers"
    portuguese, short, among_portuguese = measures_in(
        PORTUGUESE * 3, "um the boy", english, content_units="cookie-theft"
    )
    assert (counts(portuguese, *names), counts(short, *names)) == ([None, None, 6], [None, None, 0])
    assert (portuguese["content_units"], counts(among_portuguese, *names)) == (None, [9, 6, 3])
    _, telegraphic, among_english = measures_in(english * 3, "boy. cookie. um.", PORTUGUESE)
    assert (counts(telegraphic, *names), counts(among_english, *names)) == ([0, 0, 1], [None, None, 2])


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the public data")
@pytest.mark.parametrize(
    ("path", "is_english"),
    [("dnlt-bp/Cinderella/ADs", False), ("dnlt-bp/Dog", False), ("sails/short-support.csv", True)],
)
def test_real_corpora_are_told_by_their_language(path, is_english):
    assert {row["pronouns"] is not None for row in measures_in(paths=[SHARED_DATA / path])} == {is_english}


def test_word_lists_match_words_phrases_and_beginnings_in_any_case_and_encoding():
    lists = {
        "place": ["AQUI", unicodedata.normalize("NFD", "lá"), "por aqui"],
        "shoe": ["sapat*", "sapato"],
        "forgot": ["não lembr*"],
        "pronouns": ["ela"],
    }
    text = "Aqui, ela vai por aqui e lá. O sapatinho daqui, o sapato la. Não lembro. Não. Lembra?"
    assert counts(measures_in(text, word_lists=lists)[0], *lists) == [3, 2, 1, 1]


def test_chinese_has_a_word_for_each_character():
    (row,) = measures_in("嗯，男孩在拿饼干。饼掉了！", word_lists={"cookie": ["饼干"]})
    assert (row["words"], row["words_per_sentence"], row["word_length"]) == (10, 5, None)
    assert counts(row, "cookie", "fillers", "pronouns") == [1, 1, None]


def test_a_content_unit_counts_once():
    text = "the boy and the lad are stealing cookies for a moment"
    (built_in,) = measures_in(text, content_units="cookie-theft")
    (own,) = measures_in(text, content_units={"child": ["boy", "lad"], "dog": ["dog*"]})
    assert (built_in["content_units"], own["content_units"]) == (3, 1)
    assert (built_in["content_unit_rate"], own["content_unit_rate"]) == pytest.approx((300 / 11, 100 / 11))


def test_chats_times_leave_out_other_speakers_and_what_is_not_timed():
    path = chat(
        "a.cha",
        "@G:\tCookie",
        "*INV:\ttell me . |0_3000|",
        "*PAR:\tthe boy is falling . |4000_6000|",
        "*PAR:\the has |7000_7500| a cookie . |7750_9000|",  # after a pause of 1 s, with a silence of 0.25 s
        "*PAR:\tyes . |12000_13000|",  # after a pause of 3 s
        "*INV:\tand ?",
        "*PAR:\tthe sink . |20000_21000|",
        "*PAR:\tthis has no times .",
        "*PAR:\tthe water runs . |30000_32000|",
        "@G:\tFluency",
        "*PAR:\tcat dog . |33000_60000|",
    )
    (row,) = measures_in(paths=[path])
    assert row["words"] == 18
    assert [row[name] for name in TIMES] == pytest.approx([9 + 1 + 2, 14 * 5, 2 * 5, 2, 4.25 / 12])


def test_times_that_always_abut_or_run_backwards_show_no_silence():
    abutting = chat("a.cha", "*PAR:\tthe boy . |0_2000|", "*PAR:\tthe girl . |2000_6000|")
    restarted = chat("b.cha", "*PAR:\tthe boy . |9000_10000|", "*PAR:\tthe girl . |0_1000|", "*PAR:\tno . |7_7|")
    with_gap = chat("c.cha", "*PAR:\tthe boy . |0_2000|", "*PAR:\tthe girl . |3000_6000|")
    rows = measures_in(paths=[abutting, restarted])
    assert [[row[name] for name in TIMES] for row in rows] == [[6, 40, None, None, None], [2, 120, None, None, None]]
    assert [measures_in(paths=[abutting, with_gap])[0][name] for name in TIMES] == [6, 40, 0, None, 0]


@pytest.mark.parametrize("seed", range(3))
def test_any_text_gives_finite_measures_within_their_ranges(seed):
    draw = random.Random(seed)
    pieces = ["the", "uh", "xxx", "...", ".", "?", "'", "-", "_", "é", "男", "1.5", "[pause]", "😀", "it's", "ー"]
    texts = ["a " + draw.choice(["", " "]).join(draw.choices(pieces, k=draw.randint(0, 150))) for _ in range(30)]
    for row in measures_in(*texts, content_units="cookie-theft"):
        assert all(value is None or 0 <= value < math.inf for value in row.values())
        assert (row["mattr"] or 0) <= 1 and row["repeated_words"] + row["fillers"] <= 100


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"word_lists": {"MATTR": ["a"]}}, "word_lists: 'MATTR' is the name of another column"),
        ({"word_lists": {"label": ["a"]}}, "another column"),
        ({"word_lists": {"a": ["x"], "A": ["y"]}}, "appears twice"),
        ({"word_lists": {"=a": ["x"]}}, "begin with a letter"),
        ({"word_lists": {"negations": ["not", False]}}, "an entry of 'negations' was read as false.*quotes"),
        ({"word_lists": {False: ["not"]}}, "a name was read as false"),
        ({"word_lists": {"a": [None]}}, "read as null"),
        ({"word_lists": {"a": [7]}}, "the number 7.*quotes"),
        ({"word_lists": {"a": [" "]}}, "holds no word"),
        ({"word_lists": {"a": ["*"]}}, "holds no word"),
        ({"word_lists": {"a": ["*ing"]}}, "can only end"),
        ({"word_lists": {"a": ["the *"]}}, "can only end"),
        ({"word_lists": {"a": ["here, there"]}}, "several entries as a list"),
        ({"word_lists": {"a": []}}, "one word or more"),
        ({"word_lists": {"a": "here there"}}, "one word or more"),
        ({"word_lists": ["here"]}, "should give each name its words"),
        ({"content_units": "cookie_theft"}, "content_units: .*Did you mean 'cookie-theft'"),
        ({"methods": [{"use": "measures", "content_units": {"a": [["b"]]}}]}, r"methods\[0\].content_units: an entry"),
    ],
)
def test_a_bad_list_is_refused_with_its_place(config, message):
    with pytest.raises(StudyError, match=message):
        parse_settings(config)


def test_lists_reach_the_method_and_survive_a_stored_config():
    config = {
        "word_lists": {"a": ["Here"]},
        "methods": ["measures", {"name": "own", "use": "measures", "word_lists": {}}],
    }
    settings = parse_settings(config)
    assert [method.word_lists for method in settings.parts] == [{"a": ("here",)}, {}]
    assert parse_settings(settings.model_dump(mode="json")).methods == settings.methods
