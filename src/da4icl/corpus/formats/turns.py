"""From everyone's lines to the participant's speech: keeps their turns, and cleans those."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from da4icl.corpus.formats import examiner, markup
from da4icl.corpus.formats.chat_tier import MalformedTier, clean_tier, marks_in_tiers
from da4icl.corpus.formats.cleaning import normalise
from da4icl.corpus.formats.grammar import UNATTRIBUTED, Line, Turn, at, is_role, participant_keys, turns_of
from da4icl.corpus.words import count_words
from da4icl.delivery import Delivery
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import Reading

_CHAT_HEADER_OR_TIER = re.compile(r"@Begin|@Participants:|%[a-z]{3,4}:")
# A retracing such as [//], a replacement such as [: boy], a repetition, a filler such as &-uh, or a time bullet.
_CHAT_CODE = re.compile(r"\[(?:/+-?\]|[:*+] |x \d)|(?<!\S)&[-+=][a-z]|\x15")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


class Speech(NamedTuple):
    """What the participant says, as one clean text, and the marks that a transcriber put in it."""

    text: str
    delivery: Delivery


def lines_of(text: str) -> list[Line]:
    """A text's lines, numbered from 1."""
    return [Line(number, words) for number, words in enumerate(text.split("\n"), 1)]


def participants(turns: Sequence[Turn], place: str, speaker: str | None, findings: Findings) -> list[Turn]:
    """The participant's turns; or all turns, if no speakers are marked."""
    speaking = {turn.speaker for turn in turns if turn.speaker and turn.words}
    if not speaking:
        return list(turns)
    wanted = participant_keys(speaker)
    if not wanted & speaking:
        names = dict.fromkeys(turn.written for turn in turns if turn.speaker in speaking and turn.written)
        raise Unreadable(
            f"{place}: no participant speech: its speakers are {', '.join(sorted(names))}. "
            "Set `speaker` (--speaker for `da4icl text`) to the participant's. If they are words, join the lines."
        )
    # These could also be the participant's own words, so that dropping them is never silent.
    if doubtful := [key for key in speaking - wanted if key == UNATTRIBUTED or not is_role(key)]:
        kind = "Turns whose speaker is not known, or has no usual role, in {cases}. `da4icl text` shows the rest."
        findings.leave_out(Case(kind, place, ", ".join(sorted(doubtful))))
    return [turn for turn in turns if turn.speaker in wanted]


def _without_tags(lines: Sequence[Line]) -> list[Line]:
    """The lines without HTML, whose paragraphs become lines."""
    return [line._replace(words=part) for line in lines for part in markup.without_tags(line.words).split("\n")]


def _words_of(turn: Turn, place: str) -> str:
    """A turn's words without time stamps. It refuses one that still holds something other than speech."""
    words = markup.without_stamps(turn.words)
    if kind := markup.left_over(words):
        raise Unreadable(
            f"{at(place, turn.number)}: this line holds {kind} in a form that is not understood, and that would be "
            f"read as speech: '{words[:60]}'. Remove it, or export the transcript as plain text."
        )
    return words


def _clean_as_chat(utterances: Sequence[str], place: str, pauses: bool, findings: Findings) -> str:
    file = re.sub(r":[0-9]+$", "", place)
    findings.note(f"{file}: text with CHAT codes was cleaned as CHAT.")
    try:
        return clean_tier(" ".join(utterances), pauses)
    except MalformedTier as error:
        raise Unreadable(f"{place}: it has CHAT codes, and {error}. Fix it.") from None


def _clean_as_prose(utterances: list[str], place: str, findings: Findings) -> str:
    without_events = list(map(markup.without_events, utterances))
    if without_events != utterances:
        findings.note(Case("Remarks such as [laughs] were dropped in {cases}.", place))
    return normalise(" ".join(without_events))


def _word_count(turns: Sequence[Turn]) -> int:
    return sum(count_words(turn.words) for turn in turns)


def _check_for_examiner(
    text: str, kept: Sequence[Turn], all_turns: Sequence[Turn], place: str, reading: Reading, findings: Findings
) -> None:
    """Refuses the text of the turns that were kept if the examiner may speak in it."""
    is_marked = any(turn.speaker and turn.words for turn in kept)
    if not is_marked and examiner.is_numbered(reading.speaker):
        problem = "`speaker` is set, but no speakers are marked in {cases}, so all words would be kept. Mark them."
        examiner.refuse_mixed(problem, place, reading, findings)
    examiner.check_share(_word_count(kept), _word_count(all_turns), place, reading, findings)
    examiner.check_prompts(text, place, reading, findings, is_marked)


def participant_speech(lines: Sequence[Line], place: str, reading: Reading, findings: Findings) -> Speech:
    """What the participant says in a transcript's lines."""
    if any(_CHAT_HEADER_OR_TIER.match(line.words) for line in lines):
        raise Unreadable(f"{place}: this is CHAT, whose tiers would be read as words. Save it as a .cha file.")
    if not any(_CHAT_CODE.search(line.words) for line in lines):  # in CHAT, <a b> is a group of words
        lines = _without_tags(lines)
    all_turns = turns_of(lines, place, reading.speaker)
    turns = participants(all_turns, place, reading.speaker, findings)
    utterances = [_words_of(turn, place) for turn in turns]
    if any(map(_CHAT_CODE.search, utterances)):  # a transcriber's codes can give the label away
        text = _clean_as_chat(utterances, place, reading.pauses, findings)
        delivery = marks_in_tiers(utterances)
    else:
        text = _clean_as_prose(utterances, place, findings)
        delivery = markup.marks_in(" ".join(utterances))
    if _HALF_CHARACTER.search(text):
        raise Unreadable(f"{place}: the text has half of a character, so it was cut or damaged. Write it again.")
    if not re.search(r"\w", text):
        raise Unreadable(f"{place}: no participant speech. Remove it, or set skip_unreadable: true.")
    _check_for_examiner(text, turns, all_turns, place, reading, findings)
    return Speech(text, delivery)
