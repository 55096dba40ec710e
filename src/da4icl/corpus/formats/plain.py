"""Plain text, in a file or a table's cell. People save anything as text, so its contents show what it is."""

import re
from pathlib import Path

from da4icl.corpus.formats.decoding import transcript_text
from da4icl.corpus.formats.foreign import refuse_foreign_text
from da4icl.corpus.formats.grammar import Line
from da4icl.corpus.formats.markup import without_tags
from da4icl.corpus.formats.recogniser_output import segment_header, table_lines
from da4icl.corpus.formats.subtitles import TIMING, subtitle_lines
from da4icl.corpus.formats.turns import Speech, lines_of, participant_speech
from da4icl.findings import Findings
from da4icl.settings import Reading

# WebVTT's header, or the number and times of SubRip's first cue.
_SUBTITLES = re.compile(rf"\s*(?:WEBVTT\b|\d+ *\n{TIMING.pattern.removeprefix('^')})")
_WEB_PAGE = re.compile(r"\s*<(?:html|!doctype)", re.IGNORECASE)


def lines_by_contents(text: str, path: Path, findings: Findings) -> list[Line]:
    """The lines of a text that may be subtitles, a table of segments or a web page."""
    if _SUBTITLES.match(text):
        return list(subtitle_lines(text, path, findings))
    header = segment_header(text)
    if header and all(re.fullmatch(r"\w+", name) for name in header.names):
        return table_lines(text, path)
    if _WEB_PAGE.match(text):
        return lines_of(without_tags(text))
    return lines_of(text)


def read_text_file(path: Path, encoding: str, findings: Findings) -> list[Line]:
    """The lines of a .txt file."""
    return lines_by_contents(transcript_text(path, encoding), path, findings)


def speech_in_text(text: str, place: str, reading: Reading, findings: Findings) -> Speech:
    """The participant's speech in a text that has no file of its own, such as a table's cell."""
    text = re.sub(r"\r\n?", "\n", text)
    refuse_foreign_text(text, place)
    return participant_speech(lines_by_contents(text, Path(place), findings), place, reading, findings)
