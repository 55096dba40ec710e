import re
import unicodedata
from pathlib import Path

import pytest
from helpers import SHARED_DATA
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import chat, write
from rustling.chat import CHAT
from studies import ROOT

from da4icl.corpus.chat import ChatFile, MalformedTier, clean_tier, read_chat
from da4icl.findings import Findings, Unreadable
from da4icl.settings import Reading

CASES = [
    ("&-uh &uh um@fp &+fr &~gaga &-you_know .", "uh uh um fr gaga you know."),
    ("a &=laughs b &=clears:throat &{l=loud c &}l=loud &*INV:mhm d .", "a b c d."),
    ("a [/] a <b c> [//] d [///] e [/-] ‹f g› h .", "a a b c d e f g h."),
    ("no [x 3] .", "no no no."),
    ("so <go on> [x 2] now .", "so go on go on now."),
    ("<a <b> [x 2]> [x 2] .", "a b b a b b."),
    ("cookie_jar [* s] [x 2] .", "cookie jar cookie jar."),
    ("he &=coughs [x 2] fell .", "he fell."),
    ("dis [: dish] [* p:n] a [=! sings] b [% note] c [?] d [>] e [# 0.4] . [+ gram] [+ exc]", "dis a b c d e."),
    ("(be)cause goin(g) .", "because going."),
    ("a (.) b (..) c (...) d (1.5) e (1:02.5) f(.) .", "a b c d e f."),
    ("xxx yyy xx .", "xxx xxx xxx."),
    ("he www 0is 0 wet .", "he wet."),
    (
        "pow@o agua@s:spa cookie_jar cookie+jar we:ll rhi^no ↫b-b↫boy .",
        "pow agua cookie jar cookie jar well rhino b b boy.",
    ),
    *((f"and {end}", "and.") for end in ("+...", "+/.", "+//.", '+"/.', '+".', "+.")),
    *((f"and {end}", "and?") for end in ("+..?", "+/?", "+//?", "+!?")),
    ("and+...", "and."),
    *((f"{linker} yes .", "yes.") for linker in ("+<", "++", "+,", '+"', "+^", "+≈")),
    ("⌈2 ˈone ⌉2 °t↑wo° ∆three∆ “four” ⇘", "one two three four"),
    ("one \x15100_200\x15 two . \x15200_300\x15", "one two."),
    ('one . \x15%snd:"file"_1_2\x15', "one."),
    ("well ‡ it's wet „ isn't it ?", "well, it's wet, isn't it?"),
    ("‡ The Merry-go-round , &=sighs , goes , !", "the merry-go-round, goes!"),
    ("&=laughs .", ""),
    ("0 [=! points] .", ""),
    ("www . [+ exc]", ""),
]
CASE_FILE = SHARED_DATA.parent / "chat-cases.tsv"
REFERENCE_FILES = sorted((SHARED_DATA / "chat-reference").rglob("*.cha"))
if CASE_FILE.exists():
    CASES += [tuple(line.split("\t")) for line in CASE_FILE.read_text().strip("\n").split("\n")[1:]]


@pytest.mark.parametrize(("tier", "cleaned"), CASES)
def test_cleaning(tier, cleaned):
    assert clean_tier(tier) == cleaned


def test_pauses_can_be_kept():
    assert clean_tier("the (.) boy (2.5) fell .", pauses=True) == "the ... boy ... fell."
    assert clean_tier("(..) .", pauses=True) == ""


def is_clean(text):
    return all(c in " .,?!'-" or unicodedata.category(c)[0] in "LMN" for c in text) and text == text.lower()


@settings(max_examples=500)
@given(st.text() | st.text('ab0x3 []<>()&=*+@:./?↫_\x15"-'))
def test_the_cleaner_refuses_or_leaves_no_mark(tier):
    try:
        cleaned = clean_tier(tier)
    except MalformedTier:
        return
    assert is_clean(cleaned)


CODES = [
    "[: Q]",
    "[* Q:Q]",
    "[+ Q]",
    "[=! Q, Q.]",
    "[% Q <Q]",
    "&=Q",
    "&=Q:Q",
    "&*INV:Q",
    "&*INV:Q_Q",
    "0Q",
    "&{l=Q",
    "(.)",
]
PIECES = st.recursive(
    st.sampled_from([*CODES, "boy", "&-uh", "jar@Q", "jar@s:Q", "[/]", "sink [x 2]"]),
    lambda inner: st.lists(inner, min_size=1, max_size=4).map(lambda parts: f"<{' '.join(parts)}> [//]"),
)


@given(st.lists(st.tuples(st.booleans(), st.lists(PIECES, min_size=1)), max_size=5))
def test_no_code_and_no_other_speaker_gets_through(tmp_path_factory, turns):
    lines = ["boy ."]
    for is_participant, pieces in turns:
        lines += ["\n\t".join(pieces).join(["*PAR:\t", " ."]) if is_participant else "*INV:\tQ\n\tQ .", "%com:\tQ\n\tQ"]
    path = write(tmp_path_factory.getbasetemp() / "generated.cha", chat(*lines))
    assert set(re.findall(r"\w+", read(path).text)) <= {"boy", "uh", "jar", "sink"}


def read(path, **reading):
    return read_chat(Path(path), Reading(**reading), Findings())


@pytest.mark.skipif(not REFERENCE_FILES, reason="TalkBank's reference files are not beside the clone")
def test_every_reference_file_reads_with_no_mark_left():
    utterances = 0
    for path in REFERENCE_FILES:
        text = path.read_text()
        if "\n*" in text:
            parsed = ChatFile(path, text)
            assert not parsed.problems
            assert all(is_clean(clean_tier(utterance.tier)) for utterance in parsed.utterances), path
            utterances += len(parsed.utterances)
    assert len(REFERENCE_FILES) == 106 and utterances > 400


def test_utterances_are_those_that_rustling_finds():
    for path in [*(ROOT / "examples").rglob("*.cha"), *REFERENCE_FILES]:
        theirs = CHAT.from_strs([path.read_text()], strict=False, mor_tier=None, gra_tier=None).utterances()
        if expected := [(u.participant, u.annotated.split()) for u in theirs if u.participant]:
            assert [(u.speaker, u.tier.split()) for u in ChatFile(path, path.read_text()).utterances] == expected, path


@pytest.mark.parametrize(
    "lines",
    [
        ("@G:\tCookie", "kept .", "@G:\tCat", "lost ."),
        ("lost .", "@G:\tcat", "lost .", "@G:\tCOOKIE", "kept ."),
        ("lost .", "@Bg:\tcookie", "@Bg:\tpart", "@Eg:\tpart", "kept .", "@Eg:\tcookie", "lost ."),
    ],
)
def test_only_the_named_gem_is_kept(lines):
    assert read(write("a.cha", chat(*lines))).text == "kept."


def test_the_speaker_is_par_or_the_participant_or_a_setting():
    path = write("a.cha", chat("mine .", "*INV:\tyours .").replace("PAR", "SUB"))
    assert (read(path).text, read(path, speaker="INV").text) == ("mine.", "yours.")


def test_an_id_header_counts_without_a_participants_header():
    record = read(write("a.cha", re.sub("@Participants.*\n", "", chat("hi .", group="MCI", education="19"))))
    assert (record.age, record.sex, record.mmse, record.given_labels["group"].value) == (71, "female", 19, "MCI")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (chat("@G:\tCat", "a .", "@G:\tSandwich", "b ."), "a.cha: it has no gem 'cookie', only 'cat', 'sandwich'"),
        (chat("a .", "*PAR\tb ."), "a.cha:7: the speaker's code lacks its colon"),
        (chat("a .", "@G Cat", "b ."), "a.cha:7: the header lacks its colon"),
        (chat("a\nb ."), "a.cha:7: the line starts with none of"),
        (chat("a [* p:n b ."), "a.cha:6: a square bracket"),
        (chat("<a b ."), "a.cha:6: a < opens"),
        (chat("a . *INV: b ."), "a.cha:6: another tier starts"),
        (chat("a [x 1001] ."), "a.cha:6: a repetition must be"),
        (chat("<<a [x 1000]> [x 1000]> [x 1000] ."), "a.cha:6: its repetitions come to over"),
        (chat("*INV:\thello .", "&=nods ."), "a.cha: no participant speech"),
        (chat("a .", "*PRA:\tb ."), "a.cha:7: PRA is not in @Participants"),
        (chat("@Bg:\tCookie", "a .", "@G:\tCat", "b ."), "a.cha:6: this @Bg has no @Eg"),
        ("The boy takes a cookie.", "a.cha: no CHAT utterance"),
        ("*CHI:\thi .\n*MOT:\tho .", "Set `speaker` (--speaker for `da4icl text`) to one of CHI, MOT"),
        pytest.param(chat("word " * 1_100_000), "over the limit of 5 MB", id="huge"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(text, message):
    with pytest.raises(Unreadable, match=re.escape(message)):
        read(write("a.cha", text))
