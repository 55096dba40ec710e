"""From everyone's lines to the participant's speech: keeps their turns, and cleans those.

Tools put tags, times and sounds between the words. What is known is dropped, and what is not is refused.
"""

import html
import re
from collections.abc import Sequence

from da4icl.corpus import speakers
from da4icl.corpus.chat import MalformedTier, clean_tier, marks_in_tiers
from da4icl.corpus.record import Record
from da4icl.corpus.speakers import PRECISE, ROLE, SPAN, STAMP, UNATTRIBUTED, Line, Turn
from da4icl.corpus.words import count_words, normalise
from da4icl.delivery import Delivery
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import Reading

_BLOCKS = "p|br|div|li|ul|ol|tr|table|tbody|h[1-6]|blockquote|hr|html|body"
_STYLES = "a|b|i|u|s|c|v|em|strong|span|font|sub|sup|mark|small|strike|code|pre|td|th|img|meta|lang|ruby|o:p"
# The rest of a tag after its name: WebVTT's classes, any attributes, and the closing >.
_ATTRIBUTES = r"(?:\.[\w.-]+)?(?:\s+[\w:-]+=[^<>]{0,2000})?\s?/?>"
# What a page does not show: some elements with all that they hold, comments, and the doctype.
_UNSEEN = re.compile(
    r"<(script|style|head|rt)\b[^<>]{0,999}>(?:(?!<\1).)*?</\1>|<!--(?:(?!<!--).)*?-->|<!doctype html>", re.I | re.S
)
_BLOCK = re.compile(rf"</?(?:{_BLOCKS}){_ATTRIBUTES}", re.IGNORECASE)
# Tags within a line: HTML's, WebVTT's <lang en> and <00:01.000>, and SubRip's {\an8} and {i}.
STYLE = re.compile(
    rf"</?(?:{_STYLES}){_ATTRIBUTES}|<lang [\w-]+>|<[\d:.]{{5,}}>|\{{\\\w[^{{}}]{{0,99}}\}}|\{{/?[biu]\}}",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{1,6}|#x[0-9a-fA-F]{1,5});")  # &amp; &#39; &#x27;

_SOUND = (
    r"(?:laugh|chuckl|giggl|cough|sigh|sniff|paus|silen|inaudible|unintelligible|indistinct|unclear|crosstalk|music|"
    r"applause|noise|breath|clears? throat|clearing throat|mumbl|unk\b|blank_audio|no speech|speaking in)"
)
# Square brackets are a transcriber's, whatever they hold. Other brackets may be a writer's own, so they count only if
# they name a sound, as in (soft laughter), or are a whole line of up to three words. Musical notes and a tool's
# signature count too.
_EVENT = re.compile(
    rf"\[[^\[\]]{{0,80}}\]|[(<*](?:\w+ )?{_SOUND}[\w :.]{{0,24}}[)>*]|^\(\s?[\w'-]+(?: [\w'-]+){{0,2}}\s?\)$|[♪♫]|"
    r"^Transcribed by https?://\S+$",
    re.IGNORECASE,
)
# Three dots or more, CHAT's (.) and (..), or a remark such as [long pause].
_PAUSE = re.compile(
    r"\(\.{1,3}\)|\.{3,}|…+|[\[(<*](?:\w+ )?(?:paus|silen)[\w :.]{0,24}[\])>*]",
    re.IGNORECASE,
)
_UNINTELLIGIBLE = re.compile(
    r"[\[(<*](?:\w+ )?(?:inaudible|unintelligible|indistinct|unclear|mumbl|unk\b)[\w :.]{0,24}[\])>*]", re.IGNORECASE
)
_LEFT_OVER = {
    # A precise time that opens a line, an arrow between digits, or times in columns.
    "a time": rf"^(?:{PRECISE})(?!\S)|\d\s?-->\s?\d|^(?:{SPAN})\t|^\d+\t\d+\t",
    # A role before a colon, the >> of captions, or a recogniser's [SPEAKER_00] or [_TT_1_].
    "a speaker's label": rf"^\W{{0,3}}(?i:{ROLE})\W{{0,3}}[:：]|(?:^|\s)>>\s?\w|\[(?:SPEAKER_\w+|_\w+_)\]",
    # The start of HTML, XML, RTF, JSON or SubStation subtitles.
    "markup": r"</[A-Za-z][\w:]*>|<[A-Za-z][\w:]* [\w:-]+=|<\?xml|\{\\rtf|^[\[{]\s*[\[{]?\"\w+\":|^Dialogue: \d,",
}

_CHAT_HEADER_OR_TIER = re.compile(r"@Begin|@Participants:|%[a-z]{3,4}:")
# A retracing such as [//], a replacement such as [: boy], a repetition, a filler such as &-uh, or a time bullet.
_CHAT_CODE = re.compile(r"\[(?:/+-?\]|[:*+] |x \d)|(?<!\S)&[-+=][a-z]|\x15")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


def without_tags(text: str) -> str:
    """The text without HTML, as forms and word processors store it, and without subtitles' styling."""
    if "{\\rtf" not in text:  # which must stay whole, for _LEFT_OVER to find it
        text = _UNSEEN.sub(" ", text)
        text = _BLOCK.sub("\n", text)
        text = STYLE.sub("", text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def without_events(words: str) -> str:
    """The words without remarks such as [laughs]."""
    return _EVENT.sub(" ", words)


def _participants_turns(turns: Sequence[Turn], place: str, speaker: str | None, findings: Findings) -> list[Turn]:
    """The participant's turns; or all turns, if no speakers are marked."""
    speaking = {turn.speaker for turn in turns if turn.speaker and turn.words}
    if not speaking:
        return list(turns)
    wanted = speakers.participant_keys(speaker)
    if not wanted & speaking:
        names = dict.fromkeys(turn.written for turn in turns if turn.speaker in speaking and turn.written)
        raise Unreadable(
            f"{place}: no participant speech: its speakers are {', '.join(sorted(names))}. "
            "Set `speaker` (--speaker for `da4icl text`) to the participant's. If they are words, join the lines."
        )
    # These could also be the participant's own words, so that dropping them is never silent.
    if doubtful := [key for key in speaking - wanted if key == UNATTRIBUTED or not speakers.is_role(key)]:
        text = "Turns whose speaker is not known, or has no usual role, in {cases}. `da4icl text` shows the rest."
        findings.leave_out(Case(text, place, ", ".join(sorted(doubtful))))
    return [turn for turn in turns if turn.speaker in wanted]


def _spoken_words(turn: Turn, place: str) -> str:
    """A turn's words without time stamps. It refuses one that still holds something other than speech."""
    words = re.sub(STAMP, " ", turn.words).strip()
    for kind, pattern in _LEFT_OVER.items():
        if re.search(pattern, words):
            raise Unreadable(
                f"{speakers.at(place, turn.number)}: this line holds {kind} in a form that is not understood, and that "
                f"would be read as speech: '{words[:60]}'. Remove it, or export the transcript as plain text."
            )
    return words


def _clean(utterances: list[str], place: str, pauses: bool, findings: Findings) -> tuple[str, Delivery]:
    """The utterances as one clean text, and the marks that a transcriber put in them."""
    whole = " ".join(utterances)
    if any(map(_CHAT_CODE.search, utterances)):  # a transcriber's codes can give the label away
        file = re.sub(r":[0-9]+$", "", place)
        findings.note(f"{file}: text with CHAT codes was cleaned as CHAT.")
        try:
            return clean_tier(whole, pauses), marks_in_tiers(utterances)
        except MalformedTier as error:
            raise Unreadable(f"{place}: it has CHAT codes, and {error}. Fix it.") from None
    words = list(map(without_events, utterances))
    if words != utterances:
        findings.note(Case("Remarks such as [laughs] were dropped in {cases}.", place))
    marks = Delivery(pauses=len(_PAUSE.findall(whole)), unintelligible=len(_UNINTELLIGIBLE.findall(whole)))
    return normalise(" ".join(words)), marks


def _word_count(turns: Sequence[Turn]) -> int:
    return sum(count_words(turn.words) for turn in turns)


def participant_speech(id_: str, lines: Sequence[Line], place: str, reading: Reading, findings: Findings) -> Record:
    """What the participant says in a transcript's lines."""
    if any(_CHAT_HEADER_OR_TIER.match(line.words) for line in lines):
        raise Unreadable(f"{place}: this is CHAT, whose tiers would be read as words. Save it as a .cha file.")
    if not any(_CHAT_CODE.search(line.words) for line in lines):  # in CHAT, <a b> is a group of words
        lines = [line._replace(words=part) for line in lines for part in without_tags(line.words).split("\n")]
    all_turns = speakers.turns_of(lines, place, reading.speaker)
    turns = _participants_turns(all_turns, place, reading.speaker, findings)
    text, delivery = _clean([_spoken_words(turn, place) for turn in turns], place, reading.pauses, findings)
    if _HALF_CHARACTER.search(text):
        raise Unreadable(f"{place}: the text has half of a character, so it was cut or damaged. Write it again.")
    if not re.search(r"\w", text):
        raise Unreadable(f"{place}: no participant speech. Remove it, or set skip_unreadable: true.")

    is_marked = any(turn.speaker and turn.words for turn in turns)
    if not is_marked and speakers.is_numbered(reading.speaker):
        problem = "`speaker` is set, but no speakers are marked in {cases}, so all words would be kept. Mark them."
        speakers.refuse_mixed(problem, place, reading, findings)
    speakers.check_share(_word_count(turns), _word_count(all_turns), place, reading, findings)
    speakers.check_prompts(text, place, reading, findings, is_marked)
    return Record(id_, place, text, delivery=delivery)
