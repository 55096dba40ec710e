"""Any transcript that is not CHAT: plain text, a table's cell, subtitles, and what speech recognisers write."""

import re
from collections.abc import Sequence
from pathlib import Path

from da4icl.corpus import markup
from da4icl.corpus.chat_tier import MalformedTier, clean_tier
from da4icl.corpus.cleaning import normalise
from da4icl.corpus.decoding import read_text
from da4icl.corpus.documents import document_text
from da4icl.corpus.foreign import refuse_foreign_text
from da4icl.corpus.grammar import Line, at, turns_of
from da4icl.corpus.listing import WORD
from da4icl.corpus.problems import Findings, OneOf, Unreadable
from da4icl.corpus.record import Record, clean_id
from da4icl.corpus.segments import json_lines, segment_header, table_lines
from da4icl.corpus.subtitles import TIMING, subtitle_lines
from da4icl.corpus.turns import lines_of, participants
from da4icl.settings import Reading

_CHAT_CODE = re.compile(r"\[(?:/+-?\]|[:*+] |x \d)|(?<!\S)&[-+=][a-z]|\x15")


def _speech(lines: Sequence[Line], place: str, reading: Reading, findings: Findings) -> str:
    if any(re.match(r"@Begin|@Participants:|%[a-z]{3,4}:", line.words) for line in lines):
        raise Unreadable(f"{place}: this is CHAT, whose tiers would be read as words. Save it as a .cha file.")
    if not any(_CHAT_CODE.search(line.words) for line in lines):  # where <a b> is a group of words
        lines = [line._replace(words=part) for line in lines for part in markup.without_tags(line.words).split("\n")]
    said = []
    for turn in participants(turns_of(lines, place, reading.speaker), place, reading.speaker, findings):
        said.append(markup.without_stamps(turn.words))
        if kind := markup.left_over(said[-1]):
            raise Unreadable(
                f"{at(place, turn.number)}: this line holds {kind} in a form that is not understood, and that would be "
                f"read as speech: '{said[-1][:60]}'. Remove it, or export the transcript as plain text."
            )
    if any(map(_CHAT_CODE.search, said)):  # a transcriber's codes can give the label away
        findings.notes.append(f"{re.sub(r':[0-9]+$', '', place)}: text with CHAT codes was cleaned as CHAT.")
        try:
            text = clean_tier(" ".join(said), reading.pauses)
        except MalformedTier as error:
            raise Unreadable(f"{place}: it has CHAT codes, and {error}. Mend it.") from None
    else:
        if (spoken := list(map(markup.without_events, said))) != said:
            findings.notes.append(OneOf("Remarks such as [laughs] were dropped in {cases}.", place))
        text = normalise(" ".join(spoken))
    if re.search("[\ud800-\udfff]", text):
        raise Unreadable(f"{place}: the text has half of a character, so it was cut or damaged. Write it again.")
    if not re.search(r"\w", text):
        raise Unreadable(f"{place}: no participant speech. Remove it, or set skip_unreadable: true.")
    return text


def _lines(text: str, path: Path, findings: Findings) -> list[Line]:
    """Text shows by its contents what it is, since people save anything as .txt."""
    if re.match(rf"\s*(?:WEBVTT\b|\d+ *\n{TIMING.pattern[1:]})", text):
        return list(subtitle_lines(text, path, findings))
    if (header := segment_header(text)) and all(re.fullmatch(r"\w+", name) for name in header[1]):
        return table_lines(text, path)
    return lines_of(markup.without_tags(text) if re.match(r"\s*<(?:html|!doctype)", text, re.IGNORECASE) else text)


def participant_text(text: str, place: str, reading: Reading, findings: Findings) -> str:
    text = re.sub(r"\r\n?", "\n", text)
    refuse_foreign_text(text, place)
    return _speech(_lines(text, Path(place), findings), place, reading, findings)


def read_plain(path: Path, reading: Reading, findings: Findings) -> Record:
    if path.suffix.lower() == WORD:
        text = document_text(path, findings)
    else:
        text = read_text(path, findings, encoding=reading.encoding)
    refuse_foreign_text(text, str(path))
    match path.suffix.lower():
        case ".json":
            lines = json_lines(text, path)
        case ".srt" | ".vtt":
            lines = list(subtitle_lines(text, path, findings))
        case ".tsv" | ".csv":
            lines = table_lines(text, path)
        case _:
            lines = _lines(text, path, findings)
    return Record(clean_id(path.name), str(path), _speech(lines, str(path), reading, findings))
