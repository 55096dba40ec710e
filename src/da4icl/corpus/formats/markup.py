"""What tools put between the words: tags, times and sounds. What is known is dropped, and what is not is refused."""

import html
import re

from da4icl.corpus.formats.grammar import PRECISE, ROLE, SPAN, STAMP
from da4icl.delivery import Delivery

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


def without_tags(text: str) -> str:
    """The text without HTML, as forms and word processors store it, and without subtitles' styling."""
    if "{\\rtf" not in text:  # which must stay whole, for `left_over` to find it
        text = _UNSEEN.sub(" ", text)
        text = _BLOCK.sub("\n", text)
        text = STYLE.sub("", text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def without_stamps(words: str) -> str:
    """The words without time stamps such as [00:01]."""
    return re.sub(STAMP, " ", words).strip()


def without_events(words: str) -> str:
    """The words without remarks such as [laughs]."""
    return _EVENT.sub(" ", words)


def marks_in(words: str) -> Delivery:
    """The pauses and unintelligible stretches that a transcriber marked in prose."""
    return Delivery(pauses=len(_PAUSE.findall(words)), unintelligible=len(_UNINTELLIGIBLE.findall(words)))


def left_over(words: str) -> str | None:
    """What a line still holds that is no speech, in words for a message; or None."""
    return next((kind for kind, pattern in _LEFT_OVER.items() if re.search(pattern, words)), None)
