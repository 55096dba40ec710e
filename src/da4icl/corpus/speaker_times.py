"""`audio.segments`: who speaks when, from ADReSSo's CSV files, RTTM, a Praat TextGrid or Audacity's labels."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.annotations import AUDACITY, Interval, audacity_labels, has_speaker_labels, is_silence, turns_among
from da4icl.corpus.decoding import read_text
from da4icl.corpus.folders import is_other_csv
from da4icl.corpus.grammar import PARTICIPANT, at, speaker_key
from da4icl.corpus.listing import SEGMENTS, files_under
from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.record import Spans, clean_id
from da4icl.corpus.sheets import read_cells
from da4icl.corpus.spans import merged as merged
from da4icl.corpus.text_grids import text_grid_turns
from da4icl.corpus.turns import check_share
from da4icl.errors import some

LATE = 2  # seconds by which a segment may run past the end of its recording
GROUPED = re.compile(r"\d{1,3}(?:[ ,.]\d{3})*")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
# The recording's name and the speaker's may have spaces, so the channel and the two times show where the fields are.
_RTTM_TURN = re.compile(
    r"SPEAKER\s+(?P<recording>.+?)\s+\S+\s+(?P<start>-?[\d.,]\S*)\s+(?P<length>-?[\d.,]\S*)\s+[^\s\d]\S*\s+\S+\s+"
    r"(?P<rest>.+)"
)


class Stretch(NamedTuple):
    place: str
    speaker: str
    start: float
    end: float


def _seconds(time: str, unit: float) -> float:
    """A clock's time such as 1:02.5, or a number of that unit."""
    if clock := _CLOCK.fullmatch(time):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    try:
        return unit * float(time.replace(",", "."))
    except ValueError:
        return math.nan


def _stretch(place: str, speaker: str, start: float, end: float) -> Stretch:
    if not 0 <= start <= end < math.inf:
        raise Unreadable(f"{place}: its times are not numbers or times such as 1:02.5, or run backwards. Mend them.")
    return Stretch(place, speaker, start, end)


def _of_interval(path: Path, interval: Interval) -> Stretch:
    return _stretch(at(str(path), interval.line), interval.label, interval.start, interval.end)


def _is_header(cells: list[str]) -> bool:
    return {"speaker", "begin", "end"} <= set(map(str.casefold, cells))


def is_segment_file(path: Path) -> bool:
    """Whether a file says who speaks when. A CSV file with words is a transcript, and so are labels with words."""
    if path.suffix.lower() == AUDACITY:
        return has_speaker_labels(path, "auto")
    return path.suffix.lower() in SEGMENTS and (path.suffix.lower() != ".csv" or is_other_csv(path, "auto"))


def _table(path: Path, encoding: str) -> Iterator[Stretch]:
    cells = list(dropwhile(lambda row: not _is_header(row[1]), read_cells(path, _is_header, Findings(), encoding)))
    if not cells:
        raise Unreadable(f"{path}: it needs the columns speaker, begin and end, in milliseconds. Add them.")
    names = list(map(str.casefold, cells[0][1]))
    rows = {line: defaultdict(str, zip(names, own, strict=False)) for line, own in cells[1:]}
    times = [row[name] for row in rows.values() for name in ("begin", "end")]
    if all(map(GROUPED.fullmatch, times)) and (marked := [time for time in times if not time.isdecimal()]):
        raise Unreadable(f"{path}: '{marked[0]}' could be thousands or a decimal. Give whole milliseconds, as in 1500.")
    if any(map(_CLOCK.fullmatch, times)) and (bare := [t for t in times if ":" not in t and _seconds(t, 1) > 0]):
        raise Unreadable(f"{path}: '{bare[0]}' has no unit, beside times such as 0:02. Write all times in one way.")
    for line, row in rows.items():
        yield _stretch(f"{path}:{line}", row["speaker"], _seconds(row["begin"], 1e-3), _seconds(row["end"], 1e-3))


def _rttm(path: Path, encoding: str) -> dict[str, list[Stretch]]:
    """The turns, by the recording that each line names."""
    stretches = defaultdict(list)
    for line, text in enumerate(read_text(path, Findings(), encoding=encoding).split("\n"), 1):
        if text.split()[:1] != ["SPEAKER"]:
            continue
        if not (turn := _RTTM_TURN.fullmatch(text.strip())):
            raise Unreadable(
                f"{path}:{line}: an RTTM line has its start and length as numbers in its fourth and fifth fields, and "
                "the speaker in its eighth. Mend it."
            )
        words = turn["rest"].split()
        speaker = " ".join(words[:-2] or words[:1])  # a confidence and a look-ahead may follow
        start = _seconds(turn["start"], 1)
        end = start + _seconds(turn["length"], 1)
        stretches[_key(turn["recording"])].append(_stretch(f"{path}:{line}", speaker, start, end))
    return stretches


def _audacity(path: Path, encoding: str, wanted: set[str]) -> list[Stretch]:
    if not (labels := audacity_labels(path, encoding)):
        raise Unreadable(f"{path}: these are not Audacity's labels, with a start, an end and a speaker on each line.")
    turns = set(turns_among(labels))
    return [_of_interval(path, label) for label in labels if label in turns or speaker_key(label.label) in wanted]


def _is_nobody(speaker: str) -> bool:
    """Whether a speaker's name marks silence. A blank one is someone unknown, and `SP` may be initials."""
    return len(speaker) > 2 and is_silence(speaker)


def _key(name: str) -> str:
    return clean_id(name).casefold()


class SpeakerTimes:
    """Of a folder with a file for each recording, or of one file. An RTTM file may cover many recordings."""

    def __init__(self, root: Path, encoding: str) -> None:
        self._root, self._encoding = root, encoding
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._shared: dict[str, list[Stretch]] = {}
        if not root.exists():
            raise Unreadable(f"{root}: no such file or folder, from {Path.cwd()}. Correct audio.segments.")
        for path in (path for path in files_under(root) if path.suffix.lower() in SEGMENTS):
            if path.suffix.lower() == ".rttm" and len(named := _rttm(path, encoding)) > 1:
                self._shared |= named
            else:
                self._files[_key(path.stem)].append(path)
        # Labels with words can lie among the segments, so Audacity's count only where there is no other form.
        labels = [path for path in files_under(root) if not self.has(path.stem) and audacity_labels(path, encoding)]
        for path in labels:
            self._files[_key(path.stem)].append(path)

    def _shared_for(self, id_: str) -> list[Stretch]:
        """Diarising tools write a space in a recording's name as an underscore."""
        return self._shared.get(_key(id_)) or self._shared.get("_".join(_key(id_).split()), [])

    def has(self, id_: str) -> bool:
        return _key(id_) in self._files or bool(self._shared_for(id_))

    def lend(self, id_: str) -> None:
        """One file that is given for one recording is that recording's, whatever its name."""
        if self._root.is_file() and not self._shared:
            self._files[_key(id_)] = [self._root] if self._root.suffix.lower() in (*SEGMENTS, AUDACITY) else []

    def _stretches(self, recording: Path, wanted: set[str], findings: Findings) -> list[Stretch]:
        files = self._files.get(_key(recording.name), [])
        files = [file for file in files if file.parent.name == recording.parent.name] or files
        if len(files) > 1:
            raise Unreadable(f"{recording}: it has several files of segments: {some(files)}. Remove all but one.")
        if not files and not self._shared_for(recording.name):
            raise Unreadable(
                f"{recording}: {self._root} has no segments for it. Add a file of its name that ends in .csv, .rttm "
                "or .TextGrid, or Audacity's labels as .txt; or put a transcript beside it."
            )
        match files and files[0].suffix.lower():
            case ".csv":
                return list(_table(files[0], self._encoding))
            case ".rttm":
                return [each for own in _rttm(files[0], self._encoding).values() for each in own]
            case ".textgrid":
                turns = text_grid_turns(files[0], self._encoding, wanted, findings)
                return [_of_interval(files[0], turn) for turn in turns]
            case ".txt":
                return _audacity(files[0], self._encoding, wanted)
        return self._shared_for(recording.name)

    def spans(self, recording: Path, seconds: float, speaker: str | None, findings: Findings) -> tuple[Spans, Spans]:
        """The participant's, and everyone else's."""
        wanted = {speaker_key(speaker)} if speaker else set(PARTICIPANT)
        stretches = [
            stretch
            for stretch in self._stretches(recording, wanted, findings)
            if not _is_nobody(stretch.speaker) or speaker_key(stretch.speaker) in wanted
        ]
        totals = defaultdict[str, int](int)
        if late := next((each for each in stretches if each.end > seconds + LATE), None):
            raise Unreadable(
                f"{late.place}: a segment ends at {late.end:.1f} s, and {recording} at {seconds:.1f} s. Check that "
                "the two belong together, and that the recording is whole."
            )
        for each in stretches:
            totals[speaker_key(each.speaker)] += round(1000 * (each.end - each.start))
        if not any(totals.get(key) for key in wanted):
            raise Unreadable(
                f"{recording}: its segments have no participant speech. Their speakers are "
                f"{some(sorted({each.speaker for each in stretches}), 8) or 'none'}. Set `speaker` (--speaker for "
                "`da4icl text`) to the participant's, or name each file's in `speaker_file`."
            )
        if speaker:
            check_share(totals, speaker_key(speaker), str(recording), findings, "milliseconds")
        own, others = (
            [s[2:] for s in stretches if (speaker_key(s.speaker) in wanted) == side] for side in (True, False)
        )
        if max(end for _, end in own) < min(1, seconds / 100):
            raise Unreadable(f"{stretches[0].place}: the segments end within a second. Give a CSV's in milliseconds.")
        return merged(own), merged(others)
