"""The lines of what recognisers write as data: JSON of any nesting, and tables with a row a segment."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from da4icl.corpus.formats.decoding import read_text, transcript_text
from da4icl.corpus.formats.grammar import UNATTRIBUTED, Line
from da4icl.findings import Findings, Unreadable

# Keys and columns, in lower case and without underscores, the most telling first.
TEXT = ("text", "transcript", "display", "sentence", "content", "punctuatedword", "word")
SPEAKER = ("speakername", "speaker", "speakerlabel", "speakerid", "speakertag")
TIMES = ("start", "starttime", "begin", "from", "time", "timestamp", "timecode")
ALTERNATIVES = ("alternatives", "nbest")  # of which the first is the best
LABEL = ("label", "dx", "diagnosis")

Segment = dict[str, Any]  # a JSON object or a table's row, under keys like those above


class SegmentHeader(NamedTuple):
    """The first line of a table with a row for each segment."""

    delimiter: str
    names: list[str]


def _key(name: str) -> str:
    return name.casefold().replace("_", "").replace(" ", "")


def _first_value(segment: Segment, keys: tuple[str, ...], kind: Any) -> Any:
    """The value of the first of these keys that has one of that type."""
    return next((segment[key] for key in keys if isinstance(segment.get(key), kind)), None)


def _text_of(segment: Segment) -> str | None:
    return _first_value(segment, TEXT, str)


def _speaker_of(segment: Segment) -> str | int | None:
    return _first_value(segment, SPEAKER, str | int)


def _lines(segments: list[tuple[int, Segment]]) -> list[Line]:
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


def json_lines(text: str, path: Path) -> list[Line]:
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
    return _lines([(0, segment) for segment in segments])


def segment_header(text: str) -> SegmentHeader | None:
    """The delimiter and the columns, if the text is a table of one transcript's segments."""
    first_line = text.lstrip("\n").partition("\n")[0]
    for delimiter in "\t,;":
        names = [_key(name.strip('" ')) for name in first_line.split(delimiter)]
        if len(names) > 1 and set(TEXT) & set(names) and {*TIMES, *SPEAKER} & set(names):
            return SegmentHeader(delimiter, names)
    return None


def is_other_csv(path: Path, encoding: str) -> bool:
    """Whether this is a CSV file that is not one transcript, which would have a row for each segment."""
    try:
        return path.suffix.lower() == ".csv" and not segment_header(read_text(path, encoding=encoding))
    except Unreadable:
        return True


def table_lines(text: str, path: Path) -> list[Line]:
    """The lines of a transcript that is a table with a row for each segment."""
    first_line, *other_lines = text.strip().split("\n")
    if first_line.strip().casefold() == "text":
        return [Line(0, words) for words in other_lines]
    header = segment_header(text)
    if not header:
        raise Unreadable(f"{path}:1: it has no `text` column beside `start` or `speaker`. Move it out of the corpus.")
    delimiter, names = header
    if delimiter == "\t":  # Whisper quotes nothing in its .tsv, so there a quotation mark is speech.
        reader = csv.reader(text.split("\n"), delimiter=delimiter, quoting=csv.QUOTE_NONE)
    else:
        reader = csv.reader(text.split("\n"), delimiter=delimiter)
    try:
        rows = [(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]
    except csv.Error:
        raise Unreadable(f"{path}:{reader.line_num}: a cell is not closed. Export the file again.") from None
    segments = []
    last = len(names) - 1
    for number, cells in rows[1:]:
        # The last cell may be left out; and if it is the text, it may hold delimiters.
        if len(cells) < last or (len(cells) > len(names) and names[last] not in TEXT):
            raise Unreadable(f"{path}:{number}: the row does not have the header's columns. Mend it.")
        last_cell = delimiter.join(cells[last:]).replace("\t", " ")
        values = [cell.strip() for cell in (*cells[:last], last_cell)]
        segments.append((number, dict(zip(names, values, strict=True))))
    return _lines(segments)


def read_json(path: Path, encoding: str, findings: Findings) -> list[Line]:
    """The lines of a .json file."""
    return json_lines(transcript_text(path, encoding), path)


def read_segment_table(path: Path, encoding: str, findings: Findings) -> list[Line]:
    """The lines of a .csv or .tsv file."""
    return table_lines(transcript_text(path, encoding), path)
