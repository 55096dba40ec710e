"""Reads who speaks when from one file: ADReSSo's CSV, RTTM, a Praat TextGrid or Audacity's labels.

To add a format, write a function like `_read_text_grid`, and give it a line in `READERS`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.audio.annotations import AUDACITY, Interval, audacity_labels, has_speaker_labels, speakers_turns
from da4icl.corpus.audio.text_grids import text_grid_turns
from da4icl.corpus.formats.decoding import read_text
from da4icl.corpus.formats.grammar import at
from da4icl.corpus.formats.recogniser_output import is_other_csv
from da4icl.corpus.formats.registry import clean_id
from da4icl.corpus.tables.registry import read_cells
from da4icl.findings import Findings, Unreadable

RTTM = ".rttm"
MILLISECOND = 1e-3
GROUPED = re.compile(r"\d{1,3}(?:[ ,.]\d{3})*")  # a number that may have its thousands set apart: 500 or 1,500
_CLOCK = re.compile(r"(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]?\d(?:[.,]\d+)?)")
# SPEAKER visit1 1 0.50 2.25 <NA> <NA> PAR <NA> <NA>
# The recording's name and the speaker's may have spaces, so the channel and the two times show where the fields are.
_RTTM_TURN = re.compile(
    r"SPEAKER\s+(?P<recording>.+?)\s+\S+\s+(?P<start>-?[\d.,]\S*)\s+(?P<length>-?[\d.,]\S*)\s+[^\s\d]\S*\s+\S+\s+"
    r"(?P<rest>.+)"
)


class Stretch(NamedTuple):
    """A time in which one person speaks, in seconds, and the file and line that say so."""

    place: str
    speaker: str
    start: float
    end: float


def recording_key(name: str) -> str:
    """The same for a recording's name in any case, with or without its extension."""
    return clean_id(name).casefold()


def _seconds(time: str, unit: float = 1) -> float:
    """A clock's time such as 1:02.5, or a number of that unit. Anything else is NaN."""
    if clock := _CLOCK.fullmatch(time):
        return 3600 * int(clock["hours"] or 0) + 60 * int(clock["minutes"]) + float(clock["seconds"].replace(",", "."))
    try:
        return unit * float(time.replace(",", "."))
    except ValueError:
        return math.nan


def _checked_stretch(place: str, speaker: str, start: float, end: float) -> Stretch:
    if not 0 <= start <= end < math.inf:
        raise Unreadable(f"{place}: its times are not numbers or times such as 1:02.5, or run backwards. Mend them.")
    return Stretch(place, speaker, start, end)


def _as_stretches(path: Path, turns: Sequence[Interval]) -> list[Stretch]:
    return [_checked_stretch(at(str(path), turn.line), turn.label, turn.start, turn.end) for turn in turns]


def _is_header(cells: list[str]) -> bool:
    return {"speaker", "begin", "end"} <= set(map(str.casefold, cells))


def _refuse_unclear_times(path: Path, times: Sequence[str]) -> None:
    with_marks = [time for time in times if not time.isdecimal()]
    if with_marks and all(map(GROUPED.fullmatch, times)):
        raise Unreadable(
            f"{path}: '{with_marks[0]}' could be thousands or a decimal. Give whole milliseconds, as in 1500."
        )
    numbers = [time for time in times if ":" not in time and _seconds(time) > 0]
    if numbers and any(map(_CLOCK.fullmatch, times)):
        raise Unreadable(f"{path}: '{numbers[0]}' has no unit, beside times such as 0:02. Write all times in one way.")


def _read_csv(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Stretch]:
    names: list[str] = []
    rows: dict[int, dict[str, str]] = {}  # by line
    for line, cells in read_cells(path, _is_header, Findings(), encoding):
        if names:
            rows[line] = defaultdict(str, zip(names, cells, strict=False))
        elif _is_header(cells):
            names = list(map(str.casefold, cells))
    if not names:
        raise Unreadable(f"{path}: it needs the columns speaker, begin and end, in milliseconds. Add them.")
    _refuse_unclear_times(path, [row[name] for row in rows.values() for name in ("begin", "end")])
    stretches = []
    for line, row in rows.items():
        start, end = _seconds(row["begin"], MILLISECOND), _seconds(row["end"], MILLISECOND)
        stretches.append(_checked_stretch(f"{path}:{line}", row["speaker"], start, end))
    return stretches


def rttm_by_recording(path: Path, encoding: str) -> dict[str, list[Stretch]]:
    """An RTTM file's turns, by the key of the recording that each line names."""
    stretches = defaultdict(list)
    for line, text in enumerate(read_text(path, encoding=encoding).split("\n"), 1):
        if text.split()[:1] != ["SPEAKER"]:
            continue
        turn = _RTTM_TURN.fullmatch(text.strip())
        if not turn:
            raise Unreadable(
                f"{path}:{line}: an RTTM line has its start and length as numbers in its fourth and fifth fields, and "
                "the speaker in its eighth. Mend it."
            )
        words = turn["rest"].split()
        speaker = " ".join(words[:-2] or words[:1])  # a confidence and a look-ahead may follow
        start = _seconds(turn["start"])
        end = start + _seconds(turn["length"])
        stretches[recording_key(turn["recording"])].append(_checked_stretch(f"{path}:{line}", speaker, start, end))
    return stretches


def _read_rttm(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Stretch]:
    return [stretch for stretches in rttm_by_recording(path, encoding).values() for stretch in stretches]


def _read_text_grid(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Stretch]:
    return _as_stretches(path, text_grid_turns(path, encoding, wanted, findings))


def _read_audacity(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Stretch]:
    labels = audacity_labels(path, encoding)
    if not labels:
        raise Unreadable(f"{path}: these are not Audacity's labels, with a start, an end and a speaker on each line.")
    return _as_stretches(path, speakers_turns(labels, wanted))


# From a file's path, the setting `encoding`, and the speakers' keys that mean the participant.
StretchReader = Callable[[Path, str, set[str], Findings], list[Stretch]]

READERS: dict[str, StretchReader] = {
    ".csv": _read_csv,
    RTTM: _read_rttm,
    ".textgrid": _read_text_grid,
    AUDACITY: _read_audacity,
}
# Audacity's labels have the suffix of any text, and are known only by their contents.
SEGMENTS = tuple(suffix for suffix in READERS if suffix != AUDACITY)


def is_segment_file(path: Path) -> bool:
    """Whether a file says who speaks when. A CSV file with words is a transcript, and so are labels with words."""
    suffix = path.suffix.lower()
    if suffix == AUDACITY:
        return has_speaker_labels(path, "auto")
    if suffix == ".csv":
        return is_other_csv(path, "auto")
    return suffix in SEGMENTS
