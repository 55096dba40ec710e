"""Reads every format of transcript but CHAT: text, subtitles, Word files, and a recogniser's JSON or table.

To add a format, put its suffix in `files.PLAIN`, and let `_file_lines` give a `Line` for each of its utterances.
"""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from da4icl.corpus import files
from da4icl.corpus.record import Record
from da4icl.corpus.speakers import UNATTRIBUTED, Line
from da4icl.corpus.speech import participant_speech, without_tags
from da4icl.corpus.subtitles import TIMING, subtitle_lines
from da4icl.findings import Case, Findings, Unreadable
from da4icl.settings import Reading

# WebVTT's header, or the number and times of SubRip's first cue.
_SUBTITLES = re.compile(rf"\s*(?:WEBVTT\b|\d+ *\n{TIMING.pattern.removeprefix('^')})")
_WEB_PAGE = re.compile(r"\s*<(?:html|!doctype)", re.IGNORECASE)

# Keys and columns, in lower case and without underscores, the most telling first.
TEXT = ("text", "transcript", "display", "sentence", "content", "punctuatedword", "word")
SPEAKER = ("speakername", "speaker", "speakerlabel", "speakerid", "speakertag")
TIMES = ("start", "starttime", "begin", "from", "time", "timestamp", "timecode")
ALTERNATIVES = ("alternatives", "nbest")  # of which the first is the best
LABEL = ("label", "dx", "diagnosis")

Segment = dict[str, Any]  # a JSON object or a table's row, under keys like those above

_HEADING = re.compile(r"Title|Subtitle|Heading \d")  # of a Word file's styles
# python-docx's own `text` would lose tracked insertions, and what was typed into a form's fields.
_OUTERMOST = "not(ancestor::w:tr or ancestor::w:txbxContent)"
_BLOCKS = f".//w:p[{_OUTERMOST}] | .//w:tr[{_OUTERMOST}]"
_UNSEEN = "ancestor::w:del or ancestor::w:moveFrom or ancestor::w:txbxContent or w:rPr/w:vanish[not(@w:val)]"
_SHOWN_RUNS = f".//w:r[not({_UNSEEN})]"


def read_plain(path: Path, reading: Reading, findings: Findings) -> Record:
    """The participant's speech in a file."""
    lines = _file_lines(path, reading.encoding, findings)
    return participant_speech(files.clean_id(path.name), lines, str(path), reading, findings)


def read_cell(id_: str, text: str, place: str, reading: Reading, findings: Findings) -> Record:
    """The participant's speech in a text that has no file of its own."""
    text = re.sub(r"\r\n?", "\n", text)
    files.refuse_foreign_text(text, place)
    return participant_speech(id_, _lines_by_contents(text, Path(place), findings), place, reading, findings)


def _file_lines(path: Path, encoding: str, findings: Findings) -> list[Line]:
    """Everyone's lines. A file with an unknown suffix is read as text."""
    suffix = path.suffix.lower()
    text = _word_text(path, findings) if suffix == ".docx" else files.read_text(path, encoding=encoding)
    files.refuse_foreign_text(text, str(path))
    if suffix == ".json":
        return _json_lines(text, path)
    if suffix in (".srt", ".vtt"):
        return list(subtitle_lines(text, path, findings))
    if suffix in (".csv", ".tsv"):
        return _table_lines(text, path)
    return _lines_by_contents(text, path, findings)


def _lines_by_contents(text: str, path: Path, findings: Findings) -> list[Line]:
    """People save anything as text, so it may be subtitles, a table of segments or a web page."""
    if _SUBTITLES.match(text):
        return list(subtitle_lines(text, path, findings))
    _, names = _segment_header(text)
    if names and all(re.fullmatch(r"\w+", name) for name in names):
        return _table_lines(text, path)
    if _WEB_PAGE.match(text):
        text = without_tags(text)
    return [Line(number, words) for number, words in enumerate(text.split("\n"), 1)]


def _key(name: str) -> str:
    return name.casefold().replace("_", "").replace(" ", "")


def _first_value(segment: Segment, keys: tuple[str, ...], kind: Any) -> Any:
    """The value of the first of these keys that has one of that type."""
    return next((segment[key] for key in keys if isinstance(segment.get(key), kind)), None)


def _text_of(segment: Segment) -> str | None:
    return _first_value(segment, TEXT, str)


def _speaker_of(segment: Segment) -> str | int | None:
    return _first_value(segment, SPEAKER, str | int)


def _segment_lines(segments: list[tuple[int, Segment]]) -> list[Line]:
    """The lines of segments, each of which comes after its number in the file."""
    has_speakers = any(_speaker_of(segment) not in (None, "") for _, segment in segments)
    nobody = UNATTRIBUTED if has_speakers else None
    lines = []
    for number, segment in segments:
        name = _speaker_of(segment)
        speaker = nobody if name in (None, "") else str(name)
        for index, words in enumerate((_text_of(segment) or "").split("\n")):
            lines.append(Line(number, words, speaker, is_cue=index == 0))
    return lines


def _as_segment(json_object: dict[str, Any]) -> Segment:
    """An object under plain keys, with its best alternative merged into it."""
    segment = {_key(name): value for name, value in json_object.items()}
    for options in [segment.pop(name, None) for name in ALTERNATIVES]:
        if isinstance(options, list) and options and isinstance(options[0], dict):
            segment |= {_key(name): value for name, value in options[0].items()}
    return segment


def _objects(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Segment]]:
    """Every object in a JSON value, after the keys that lead to it."""
    if isinstance(value, list):
        for item in value:
            yield from _objects(item, keys)
    elif isinstance(value, dict):
        segment = _as_segment(value)
        yield keys, segment
        for name, item in segment.items():
            yield from _objects(item, (*keys, name))


def _levels(text: str, path: Path) -> list[list[Segment]]:
    """The objects of a JSON text, grouped by the keys that lead to them, the outermost first."""
    levels: dict[tuple[str, ...], list[Segment]] = defaultdict(list)
    try:
        for keys, segment in _objects(json.loads(text)):
            levels[keys].append(segment)
    except json.JSONDecodeError as error:
        raise Unreadable(f"{path}:{error.lineno}: not valid JSON. Write the file again.") from None
    except (ValueError, RecursionError):
        raise Unreadable(f"{path}:1: a number or its nesting is far too large. Write the file again.") from None
    return [levels[keys] for keys in sorted(levels, key=len)]


def _json_lines(text: str, path: Path) -> list[Line]:
    """The lines of a transcript in JSON.

    Files give their words several times over. The outermost with speakers are read, or else the outermost.
    """
    levels = _levels(text, path)
    with_words = [level for level in levels if any((_text_of(segment) or "").strip() for segment in level)]
    with_speakers = [level for level in levels if any(_speaker_of(segment) is not None for segment in level)]
    with_both = [level for level in with_speakers if level in with_words]
    if with_speakers and not with_both:
        raise Unreadable(f"{path}: its speakers stand apart from its words. Export it with a speaker in each segment.")
    if all(_text_of(segment) is None for level in levels for segment in level):
        raise Unreadable(f"{path}: the JSON has neither `text` nor `segments` with texts. Move it out of the corpus.")
    if not with_words:
        return []
    segments = (with_both or with_words)[0]
    if len({_first_value(segment, LABEL, str | int) for segment in segments}) > 1:
        raise Unreadable(f"{path}: this is a table of several transcripts. Save it as JSON Lines or CSV.")
    return _segment_lines([(0, segment) for segment in segments])


def _segment_header(text: str) -> tuple[str, list[str]]:
    """The delimiter and the columns, if the text is a table of one transcript's segments; or else no columns."""
    first_line = text.lstrip("\n").partition("\n")[0]
    for delimiter in "\t,;":
        names = [_key(name.strip('" ')) for name in first_line.split(delimiter)]
        if len(names) > 1 and set(TEXT) & set(names) and {*TIMES, *SPEAKER} & set(names):
            return delimiter, names
    return "", []


def is_other_csv(path: Path, encoding: str) -> bool:
    """Whether this is a CSV file that is not one transcript, which would have a row for each segment."""
    try:
        return path.suffix.lower() == ".csv" and not _segment_header(files.read_text(path, encoding=encoding))[1]
    except Unreadable:
        return True


def _table_lines(text: str, path: Path) -> list[Line]:
    """The lines of a transcript that is a table with a row for each segment."""
    first_line, *other_lines = text.strip().split("\n")
    if first_line.strip().casefold() == "text":
        return [Line(0, words) for words in other_lines]
    delimiter, names = _segment_header(text)
    if not names:
        raise Unreadable(f"{path}:1: it has no `text` column beside `start` or `speaker`. Move it out of the corpus.")
    # Whisper quotes nothing in its .tsv, so there a quotation mark is speech.
    reader = csv.reader(text.split("\n"), delimiter=delimiter, quotechar=None if delimiter == "\t" else '"')
    try:
        rows = [(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]
    except csv.Error:
        raise Unreadable(f"{path}:{reader.line_num}: a cell is not closed. Export the file again.") from None
    segments = []
    last = len(names) - 1
    for number, cells in rows[1:]:
        # The last cell may be left out; and if it is the text, it may hold delimiters.
        if len(cells) < last or (len(cells) > len(names) and names[last] not in TEXT):
            raise Unreadable(f"{path}:{number}: the row does not have the header's columns. Fix it.")
        last_cell = delimiter.join(cells[last:]).replace("\t", " ")
        values = [cell.strip() for cell in (*cells[:last], last_cell)]
        segments.append((number, dict(zip(names, values, strict=True))))
    return _segment_lines(segments)


def _paragraph_text(paragraph: Any) -> str:
    return "".join(run.text for run in paragraph.xpath(_SHOWN_RUNS))


def _row_text(row: Any) -> str:
    """A table's row as one line, with tabs between its cells."""
    texts = []
    for cell in row.xpath("./w:tc | ./w:sdt/w:sdtContent/w:tc"):
        text = " ".join(map(_paragraph_text, cell.xpath(".//w:p")))
        texts.append(" ".join(text.split()))
    return "\t".join(texts)


def _word_lines(document: Any, path: Path, findings: Findings) -> Iterator[str]:
    headings = {style.style_id for style in document.styles if _HEADING.fullmatch(style.name or "")}
    if document.element.body.xpath(".//w:txbxContent//w:t"):
        findings.warn(Case("Text boxes were not read in {cases}. Move any speech out of them.", str(path)))
    for block in document.element.body.xpath(_BLOCKS):
        if block.tag.endswith("}tr"):
            yield _row_text(block)
        elif block.style in headings and _paragraph_text(block).strip():  # which may name the diagnosis
            findings.leave_out(Case("Titles and headings were not read as speech in {cases}.", str(path)))
        else:
            yield _paragraph_text(block)


def _word_text(path: Path, findings: Findings) -> str:
    """A Word file as its page shows it with all tracked changes accepted: a line for each paragraph or table row.

    Headers, footers, notes and comments are no speech.
    """
    import docx

    data = files.read_bytes(path, files.TABLE_BYTES)  # it may hold pictures
    files.refuse_foreign_file(path, data)
    try:
        files.check_zip_size(path, data)
        text = "\n".join(_word_lines(docx.Document(io.BytesIO(data)), path, findings))
    except Unreadable:
        raise
    except Exception as error:  # the archive and its XML fail in many ways, and all have one remedy
        raise Unreadable(f"{path}: not a readable Word file. Open it in Word, and save it again as .docx.") from error
    if len(text) > files.TRANSCRIPT_BYTES:
        raise Unreadable(f"{path}: the text is over the limit of 5 MB. Shorten or remove it.")
    return text
