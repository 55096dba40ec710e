"""The lines of SubRip and WebVTT cues, each said once."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError

from da4icl.corpus.speakers import Line
from da4icl.corpus.speech import STYLE, without_tags
from da4icl.findings import Case, Findings, Unreadable

TIMING = re.compile(r"^ *(?:\d+:)?\d+:\d+[.,]\d+ *--> *[\d:.,]+", re.MULTILINE)  # 00:01,000 --> 00:02,500
_VOICE = re.compile(r"<v(?:\.[\w.-]+)?\s+([^<>]+)>")  # <v Dr Lee>
_HIGHLIGHT = re.compile(r"<(?:[ubi]|font\b[^<>]*|c\.[^<>]*)>")  # the tag before the word that is being said
_WORD_TIME = re.compile(r"<\d[\d:.]+>")  # <00:01.200>
_BLOCK_WITHOUT_SPEECH = re.compile(r"\s*(WEBVTT|NOTE|STYLE|REGION)")
_BEFORE_NUMBERED_CUE = re.compile(r"\n(?=\d+ *\n[^\n]*-->)")
_LEADING_DASH = re.compile(r"^- ?(?=\D)")  # of a dialogue, and not of a negative number


class Cue(NamedTuple):
    """One subtitle."""

    number: int  # of the line with its times
    lines: list[str]


def _timing_lines(text: str, path: Path) -> list[int]:
    """The numbers of the lines with a cue's times. It refuses text that stands outside all cues."""
    numbers = []
    is_in_block = False
    for number, (line, next_line) in enumerate(pairwise([*text.split("\n"), ""]), 1):
        is_timing = TIMING.match(line)
        if is_timing:
            numbers.append(number)
        if is_timing or _BLOCK_WITHOUT_SPEECH.match(line):
            is_in_block = True
        elif not line:
            is_in_block = False
        is_stray = line.strip() and not is_in_block and not TIMING.match(next_line)
        if is_stray or ("-->" in line and not is_timing):
            raise Unreadable(f"{path}:{number}: this text belongs to no cue. Fix the times or empty line before it.")
    return numbers


def _cues(text: str, path: Path) -> list[Cue]:
    """The cues, each with its lines that are not blank."""
    # SubRip is WebVTT with commas and no header, so one parser reads both, whichever the file's name claims.
    body = _BEFORE_NUMBERED_CUE.sub("\n\n", text)
    body = TIMING.sub(lambda times: times[0].replace(",", "."), body)
    try:
        captions = webvtt.from_string(f"WEBVTT\n\n{body}").captions
    except (MalformedCaptionError, MalformedFileError, ValueError) as error:
        raise Unreadable(f"{path}: these subtitles cannot be read ({error}). Export them again.") from None
    # The parser passes over what it does not understand, which here would lose words.
    numbers = _timing_lines(text, path)
    if len(numbers) != len(captions):
        raise Unreadable(f"{path}: only {len(captions)} of its {len(numbers)} cues can be read. Export it again.")
    return [Cue(number, list(filter(str.strip, cue.lines))) for number, cue in zip(numbers, captions, strict=True)]


def _unstyled_lines(cue: Cue) -> list[str]:
    return [" ".join(STYLE.sub("", line).split()) for line in cue.lines]


def _without_highlights(cues: Sequence[Cue]) -> Iterator[Cue]:
    """A cue is repeated for each of its words, with the highlight moving on. If it jumps back, the words came again."""
    previous_words = ""
    position = -1  # of the last highlight in these words, if they have had one
    for cue in cues:
        words = " ".join(_unstyled_lines(cue))
        highlight = _HIGHLIGHT.search(" ".join(cue.lines))
        is_said_again = highlight.start() <= position if highlight else position < 0
        if words != previous_words or is_said_again:
            position = -1
            yield cue
        previous_words = words
        if highlight:
            position = highlight.start()


def _count_carried_over(before: Sequence[str], lines: Sequence[str]) -> int:
    """How many of a cue's first lines were the last lines of the cue before."""
    for count in range(min(len(before), len(lines), 4), 0, -1):
        if before[-count:] == lines[:count]:
            return count
    return 0


def _without_rolling(cues: Sequence[Cue]) -> list[Cue]:
    """The cues without what each takes over from the one before.

    People repeat themselves too, and that is the signal. So this takes a file in which it is the rule.
    """
    unstyled = list(map(_unstyled_lines, cues))
    carried_over = [_count_carried_over(before, lines) for before, lines in pairwise([[], *unstyled])]
    rolling_cues = sum(0 < count < len(lines) for count, lines in zip(carried_over, unstyled, strict=True))
    has_word_times = any(_WORD_TIME.search(line) for cue in cues for line in cue.lines)
    if rolling_cues and (has_word_times or 3 * rolling_cues >= max(len(cues) - 1, 4)):
        return [Cue(cue.number, cue.lines[count:]) for cue, count in zip(cues, carried_over, strict=True)]

    # Live captions gain a word at a time.
    texts = [" ".join(lines) for lines in unstyled]
    starts = [len(before) if text.startswith(f"{before} ") else 0 for before, text in pairwise(["", *texts])]
    growing_cues = sum(start > 0 for start in starts)
    if 2 * growing_cues > max(len(cues), 4):
        return [Cue(cue.number, [text[start:]]) for cue, text, start in zip(cues, texts, starts, strict=True)]
    return list(cues)


def subtitle_lines(text: str, path: Path, findings: Findings) -> Iterator[Line]:
    """The lines of all cues in the text of a subtitle file, with the speakers that WebVTT's voice tags name."""
    cues = _cues(text, path)
    without_repeats = _without_rolling(list(_without_highlights(cues)))
    if without_repeats != cues:
        findings.note(Case("Rolling or highlighted captions were read once in {cases}.", str(path)))
    for number, lines in without_repeats:
        before_voices, *voices_and_words = _VOICE.split("\n".join(lines))
        for offset, line in enumerate(without_tags(before_voices).strip().split("\n")):
            yield Line(number + 1 + offset, _LEADING_DASH.sub("", line), is_cue=offset == 0)
        for voice, words in zip(voices_and_words[::2], voices_and_words[1::2], strict=True):
            yield Line(number + 1, without_tags(words).replace("\n", " "), without_tags(voice), is_cue=True)
