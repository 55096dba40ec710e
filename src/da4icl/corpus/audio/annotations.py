"""What a label in Praat or Audacity stands for: a speaker, a silence, a remark about the session, or words."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.formats.decoding import read_text
from da4icl.corpus.formats.grammar import is_role, speaker_key
from da4icl.findings import Unreadable

AUDACITY = ".txt"
MOST_SPEAKERS = 6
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


class Interval(NamedTuple):
    """A labelled stretch of a recording, in seconds."""

    label: str
    start: float
    end: float
    line: int = 0


def is_silence(label: str) -> bool:
    """Whether an interval's label marks silence or noise."""
    return bool(_SILENCE.fullmatch(label))


def is_remark(name: str) -> bool:
    """Whether a tier's name or a label is one of the usual ones for what is no person."""
    return bool(_REMARK.fullmatch(name))


def could_be_name(label: str) -> bool:
    """Whether a label is one word, or a few as in `Dr Lee` and `speaker 2`, or a few characters without spaces."""
    words = label.split()
    if _SIGN_OF_SPEECH.search(label) or not 0 < len(words) <= 3:
        return False
    return is_role(label) or len(words) == 1 or all(word[0].isupper() or word[0].isdigit() for word in words[1:])


def without_silences(intervals: Sequence[Interval]) -> list[Interval]:
    """The intervals in which someone speaks. In a tier of single words, `silent` or `pause` may be one of them."""
    labels = {interval.label for interval in intervals}
    are_words = len(labels) > MOST_SPEAKERS and all(len(label.split()) <= 1 for label in labels)

    def is_spoken(interval: Interval) -> bool:
        is_word = interval.label.isalpha() and len(interval.label) > 4 and interval.end - interval.start < LONGEST_WORD
        return not is_silence(interval.label) or (are_words and is_word)

    return list(filter(is_spoken, intervals))


def audacity_labels(path: Path, encoding: str) -> list[Interval]:
    """The labels that Audacity exported to this file, or none if it is another kind of file."""
    if path.suffix.lower() != AUDACITY:
        return []
    intervals = []
    with suppress(Unreadable):  # which is reported if it is read as a transcript
        for number, line in enumerate(read_text(path, encoding=encoding).split("\n"), 1):
            if cells := _LABEL_LINE.fullmatch(line.strip()):
                start, end = (float(time.replace(",", ".")) for time in cells.group("start", "end"))
                intervals.append(Interval((cells["label"] or "").strip(), start, end, number))
            elif line.strip() and not _FREQUENCY_LINE.fullmatch(line.strip()):
                return []
    return intervals


def turns_among(intervals: Sequence[Interval]) -> list[Interval]:
    """The labels that could be someone's turn: no mark of a moment, no silence and no remark."""
    return [
        interval
        for interval in intervals
        if interval.end != interval.start and not is_silence(interval.label) and not is_remark(interval.label)
    ]


def speakers_turns(intervals: Sequence[Interval], wanted: set[str]) -> list[Interval]:
    """The labels that could be someone's turn, and all of the wanted speakers', whatever their names look like."""
    turns = set(turns_among(intervals))
    return [interval for interval in intervals if interval in turns or speaker_key(interval.label) in wanted]


def has_speaker_labels(path: Path, encoding: str, speaker: str | None = None) -> bool:
    """Whether a file holds Audacity's labels, and these say who speaks and not what is said.

    Names that are no known role show by being few, and by repeating or lasting longer than it takes to say them.
    """
    turns = turns_among(audacity_labels(path, encoding))
    if not turns:
        return False
    labels = [turn.label for turn in turns]
    known = [label for label in labels if is_role(label) or (speaker and speaker_key(label) == speaker_key(speaker))]
    if 2 * len(known) > len(labels):
        return True
    names = set(map(speaker_key, labels))
    if len(names) > MOST_SPEAKERS or not all(map(could_be_name, labels)):
        return False
    seconds = sum(turn.end - turn.start for turn in turns)
    return len(labels) >= 2 * len(names) or seconds >= LONGEST_WORD * len(labels)


def speaker_labels_beside(recording: Path, encoding: str, speaker: str | None) -> Path | None:
    """The file of Audacity's labels under the recording's name, if its labels are speakers."""
    paths = (recording.with_suffix(suffix) for suffix in (AUDACITY, AUDACITY.upper()))
    return next((path for path in paths if has_speaker_labels(path, encoding, speaker)), None)
