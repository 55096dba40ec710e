"""Reads who speaks when from one file: Audacity's labels, a Praat TextGrid, ADReSSo's CSV or RTTM.

To add a format, write a function like `_read_csv`, and give it a line in `READERS`.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.cells import read_cells
from da4icl.corpus.files import clean_id, read_text
from da4icl.corpus.plain import is_other_csv
from da4icl.corpus.speakers import is_role, speaker_key
from da4icl.delivery import Spans
from da4icl.findings import Case, Findings, Unreadable

RTTM = ".rttm"
AUDACITY = ".txt"
MOST_SPEAKERS = 6
MILLISECOND = 1e-3
LONGEST_WORD = 1.0  # seconds

# A word for silence amid any marks, as in `<sil>`; or `<p:>`; or only marks, or nothing.
_SILENCE = re.compile(
    r"[\W_]*(?:sil|silent|silence|sp|pau|pause|(?:silent|short|long)[ _-]pause|eps|noise|non?[ _-]?speech"
    r"|silencio|silêncio|pausa|stille)[\W_]*|<p:?>|[#_\-–.…()\s]*",
    re.IGNORECASE,
)
# A word for a part of a session or a note on it, as in `task 2` and `comments`.
_REMARK = re.compile(
    r"(?:task|gem|section|phase|part|trial|item|picture|stimulus|topic|activity|note|comment|remark|event|error|noise"
    r"|music|quality|cookie[ _]?theft)s?[ _-]?\d*",
    re.IGNORECASE,
)
_NUMBER = r"-?\d+(?:[.,]\d+)?"
_LABEL_LINE = re.compile(rf"(?P<start>{_NUMBER})\t(?P<end>{_NUMBER})(?:\t(?P<label>[^\t]*))?")
_FREQUENCY_LINE = re.compile(rf"\\\t{_NUMBER}\t{_NUMBER}")  # under the label of a selection in a spectrogram
# Punctuation, or a run of five characters of a script without spaces.
_SIGN_OF_SPEECH = re.compile(r"[,:;?!，。？！：]|\.$|[\u0e00-\u9fff]{5}")
_GROUPED = re.compile(r"\d{1,3}(?:[ ,.]\d{3})*")  # a number that may have its thousands set apart: 500 or 1,500
_CLOCK = re.compile(r"(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]?\d(?:[.,]\d+)?)")
# SPEAKER visit1 1 0.50 2.25 <NA> <NA> PAR <NA> <NA>
# The recording's name and the speaker's may have spaces, so the channel and the two times show where the fields are.
_RTTM_TURN = re.compile(
    r"SPEAKER\s+(?P<recording>.+?)\s+\S+\s+(?P<start>-?[\d.,]\S*)\s+(?P<length>-?[\d.,]\S*)\s+[^\s\d]\S*\s+\S+\s+"
    r"(?P<rest>.+)"
)


class Segment(NamedTuple):
    """A labelled stretch of a recording, in seconds."""

    label: str  # a speaker, a silence, a remark about the session, or words
    start: float
    end: float
    place: str  # the file, and the line where there is one


def merged(spans: Iterable[tuple[float, float]]) -> Spans:
    """The spans in order, joined where they overlap or touch."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            start, previous_end = joined.pop()
            end = max(previous_end, end)
        joined.append((start, end))
    return tuple(joined)


def outside(spans: Iterable[tuple[float, float]], taken: Spans) -> Spans:
    """The parts of `spans` that lie in none of `taken`, which are in order."""
    parts = []
    for start, end in spans:
        for taken_start, taken_end in taken:
            if taken_start < end and taken_end > start:
                if taken_start > start:
                    parts.append((start, taken_start))
                start = taken_end
        if start < end:
            parts.append((start, end))
    return tuple(parts)


def length(spans: Spans) -> float:
    """The seconds of spans that do not overlap."""
    return sum(end - start for start, end in spans)


def recording_key(name: str) -> str:
    """The same for a recording's name in any case, with or without its extension."""
    return clean_id(name).casefold()


# What a label stands for


def is_silence(label: str) -> bool:
    """Whether a segment's label marks silence or noise."""
    return bool(_SILENCE.fullmatch(label))


def _could_be_name(label: str) -> bool:
    """Whether a label is one word, or a few as in `Dr Lee` and `speaker 2`, or a few characters without spaces."""
    words = label.split()
    if _SIGN_OF_SPEECH.search(label) or not 0 < len(words) <= 3:
        return False
    return is_role(label) or len(words) == 1 or all(word[0].isupper() or word[0].isdigit() for word in words[1:])


def _without_silences(segments: Sequence[Segment]) -> list[Segment]:
    """The segments in which someone speaks. In a tier of single words, `silent` or `pause` may be one of them."""
    labels = {segment.label for segment in segments}
    are_words = len(labels) > MOST_SPEAKERS and all(len(label.split()) <= 1 for label in labels)

    def is_spoken(segment: Segment) -> bool:
        is_word = segment.label.isalpha() and len(segment.label) > 4 and segment.end - segment.start < LONGEST_WORD
        return not is_silence(segment.label) or (are_words and is_word)

    return list(filter(is_spoken, segments))


def _turns(segments: Sequence[Segment], wanted: set[str]) -> list[Segment]:
    """All of the wanted speakers' segments, and of the rest those that are no moment, silence or remark."""

    def is_turn(segment: Segment) -> bool:
        return segment.end != segment.start and not is_silence(segment.label) and not _REMARK.fullmatch(segment.label)

    return [segment for segment in segments if is_turn(segment) or speaker_key(segment.label) in wanted]


# Audacity's labels


def audacity_labels(path: Path, encoding: str) -> list[Segment]:
    """The labels that Audacity exported to this file, or none if it is another kind of file."""
    if path.suffix.lower() != AUDACITY:
        return []
    segments = []
    with suppress(Unreadable):  # which is reported if it is read as a transcript
        for number, line in enumerate(read_text(path, encoding=encoding).split("\n"), 1):
            if cells := _LABEL_LINE.fullmatch(line.strip()):
                start, end = (float(time.replace(",", ".")) for time in cells.group("start", "end"))
                segments.append(Segment((cells["label"] or "").strip(), start, end, f"{path}:{number}"))
            elif line.strip() and not _FREQUENCY_LINE.fullmatch(line.strip()):
                return []
    return segments


def _read_audacity(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Segment]:
    labels = audacity_labels(path, encoding)
    if not labels:
        raise Unreadable(f"{path}: these are not Audacity's labels, with a start, an end and a speaker on each line.")
    return _turns(labels, wanted)


def has_speaker_labels(path: Path, encoding: str, speaker: str | None = None) -> bool:
    """Whether a file holds Audacity's labels, and these say who speaks and not what is said.

    Names that are no known role show by being few, and by repeating or lasting longer than it takes to say them.
    """
    turns = _turns(audacity_labels(path, encoding), set())
    if not turns:
        return False
    labels = [turn.label for turn in turns]
    known = [label for label in labels if is_role(label) or (speaker and speaker_key(label) == speaker_key(speaker))]
    if 2 * len(known) > len(labels):
        return True
    names = set(map(speaker_key, labels))
    if len(names) > MOST_SPEAKERS or not all(map(_could_be_name, labels)):
        return False
    seconds = sum(turn.end - turn.start for turn in turns)
    return len(labels) >= 2 * len(names) or seconds >= LONGEST_WORD * len(labels)


def speaker_labels_beside(recording: Path, encoding: str, speaker: str | None) -> Path | None:
    """The file of Audacity's labels under the recording's name, if its labels are speakers."""
    paths = (recording.with_suffix(suffix) for suffix in (AUDACITY, AUDACITY.upper()))
    return next((path for path in paths if has_speaker_labels(path, encoding, speaker)), None)


# Praat


class _Tier(NamedTuple):
    name: str
    segments: list[Segment]

    @property
    def speaker(self) -> str:
        """An aligner names a speaker's tiers as in `PAR - words`."""
        return self.name.partition(" - ")[0]


def _tiers(path: Path, encoding: str) -> list[_Tier]:
    """The interval tiers, without their silences."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = read_text(path, encoding=encoding)
    tiers = []
    try:
        for tier in parseTextgridStr(text)["tiers"]:
            if tier["class"] == "IntervalTier":
                entries = tier["entries"]
                segments = [Segment(name.strip(), float(start), float(end), str(path)) for start, end, name in entries]
                tiers.append(_Tier(tier["name"], _without_silences(segments)))
    except Exception:  # the parser fails in many ways, and all have one remedy
        raise Unreadable(f"{path}: not a readable TextGrid. In Praat, save it again as a text file.") from None
    return tiers


def _spans(tiers: Iterable[_Tier]) -> Spans:
    return merged((segment.start, segment.end) for tier in tiers for segment in tier.segments)


def _covers(tier: _Tier, speech: Spans) -> bool:
    """Whether a tier's segments lie over most of that speech, as no other person's would."""
    return 2 * length(outside(speech, _spans([tier]))) < length(speech)


def _speakers(tiers: Sequence[_Tier], wanted: set[str]) -> list[_Tier]:
    """The tiers that are people, and not the task or remarks."""
    participant = _spans(tier for tier in tiers if speaker_key(tier.speaker) in wanted)

    def is_person(tier: _Tier) -> bool:
        if speaker_key(tier.speaker) in wanted or is_role(tier.speaker):
            return True
        return not _REMARK.fullmatch(tier.name.rpartition(" - ")[2]) and not _covers(tier, participant)

    return list(filter(is_person, tiers))


def _check_duplicate_names(path: Path, tiers: Sequence[_Tier], wanted: set[str], findings: Findings) -> None:
    """Praat allows one name for several tiers, of which one may hold remarks on anyone's speech."""
    counts = Counter(tier.name for tier in tiers)
    duplicates = [tier for tier in tiers if counts[tier.name] > 1 and speaker_key(tier.speaker) in wanted]
    others = _spans(tier for tier in tiers if speaker_key(tier.speaker) not in wanted)
    if any(_covers(tier, others) for tier in duplicates):
        raise Unreadable(
            f"{path}: several tiers are named '{duplicates[0].name}', and one lies over someone else's speech. "
            "In Praat, rename those that are not the participant's speech."
        )
    if duplicates:
        kind = "Several tiers have the participant's name in {cases}. All count as speech; rename any that is not."
        findings.warn(Case(kind, str(path)))


def _read_text_grid(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Segment]:
    """Segments labelled with their speakers. Either each speaker has a tier, or the segments hold the names."""
    tiers = _tiers(path, encoding)
    if wanted.isdisjoint(speaker_key(tier.speaker) for tier in tiers):
        naming = [tier for tier in tiers if any(speaker_key(segment.label) in wanted for segment in tier.segments)]
        if naming:
            # A tier of words can have `patient` among them, and has more labels than one of names.
            name = min(naming, key=lambda tier: len({segment.label for segment in tier.segments})).name
            segments = [segment for tier in tiers if tier.name == name for segment in tier.segments]
            return _turns(segments, wanted)
    else:
        tiers = _speakers(tiers, wanted)
        _check_duplicate_names(path, tiers, wanted, findings)
    return [segment._replace(label=tier.speaker) for tier in tiers for segment in tier.segments]


# CSV and RTTM


def _seconds(time: str, unit: float = 1) -> float:
    """A clock's time such as 1:02.5, or a number of that unit. Anything else is NaN."""
    if clock := _CLOCK.fullmatch(time):
        return 3600 * int(clock["hours"] or 0) + 60 * int(clock["minutes"]) + float(clock["seconds"].replace(",", "."))
    try:
        return unit * float(time.replace(",", "."))
    except ValueError:
        return math.nan


def checked(segment: Segment) -> Segment:
    """The segment, unless its times make no sense."""
    if not 0 <= segment.start <= segment.end < math.inf:
        raise Unreadable(
            f"{segment.place}: its times are not numbers or times such as 1:02.5, or run backwards. Fix them."
        )
    return segment


def _is_header(cells: list[str]) -> bool:
    return {"speaker", "begin", "end"} <= set(map(str.casefold, cells))


def _refuse_unclear_times(path: Path, times: Sequence[str]) -> None:
    with_marks = [time for time in times if not time.isdecimal()]
    if with_marks and all(map(_GROUPED.fullmatch, times)):
        raise Unreadable(
            f"{path}: '{with_marks[0]}' could be thousands or a decimal. Give whole milliseconds, as in 1500."
        )
    numbers = [time for time in times if ":" not in time and _seconds(time) > 0]
    if numbers and any(map(_CLOCK.fullmatch, times)):
        raise Unreadable(f"{path}: '{numbers[0]}' has no unit, beside times such as 0:02. Write all times in one way.")


def _read_csv(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Segment]:
    names: list[str] = []
    rows: dict[int, dict[str, str]] = {}  # by line
    for line, cells in read_cells(path, _is_header, encoding):
        if names:
            rows[line] = defaultdict(str, zip(names, cells, strict=False))
        elif _is_header(cells):
            names = list(map(str.casefold, cells))
    if not names:
        raise Unreadable(f"{path}: it needs the columns speaker, begin and end, in milliseconds. Add them.")
    _refuse_unclear_times(path, [row[name] for row in rows.values() for name in ("begin", "end")])
    segments = []
    for line, row in rows.items():
        start, end = _seconds(row["begin"], MILLISECOND), _seconds(row["end"], MILLISECOND)
        segments.append(Segment(row["speaker"], start, end, f"{path}:{line}"))
    return segments


def rttm_by_recording(path: Path, encoding: str) -> dict[str, list[Segment]]:
    """An RTTM file's turns, by the key of the recording that each line names."""
    segments = defaultdict(list)
    for line, text in enumerate(read_text(path, encoding=encoding).split("\n"), 1):
        if text.split()[:1] != ["SPEAKER"]:
            continue
        turn = _RTTM_TURN.fullmatch(text.strip())
        if not turn:
            raise Unreadable(
                f"{path}:{line}: an RTTM line has its start and length as numbers in its fourth and fifth fields, and "
                "the speaker in its eighth. Fix it."
            )
        words = turn["rest"].split()
        speaker = " ".join(words[:-2] or words[:1])  # a confidence and a look-ahead may follow
        start = _seconds(turn["start"])
        end = start + _seconds(turn["length"])
        segments[recording_key(turn["recording"])].append(checked(Segment(speaker, start, end, f"{path}:{line}")))
    return segments


def _read_rttm(path: Path, encoding: str, wanted: set[str], findings: Findings) -> list[Segment]:
    return [segment for segments in rttm_by_recording(path, encoding).values() for segment in segments]


# From a file's path, the setting `encoding`, and the speakers' keys that mean the participant, to its turns.
READERS: dict[str, Callable[[Path, str, set[str], Findings], list[Segment]]] = {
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
