"""How numbers and names are written for a reader."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from da4icl.config.study import Settings
from da4icl.corpus.record import MODEL_WRITTEN
from da4icl.errors import some
from da4icl.evaluation.metrics import METRIC_TABLE, metric_named
from da4icl.settings import Label, label_key

Row = Any  # of a result table, from `itertuples`. docs/reference.md explains the columns.

BLANK = "–"
NOT_DEFINED = "not defined"
METRIC_NAMES = {metric.name: metric.title for metric in METRIC_TABLE}
SYNTHETIC = f"Made with example transcripts that are {MODEL_WRITTEN}. This says nothing about dementia."


class Nouns(NamedTuple):
    """What a study's items are called. The defaults are for speech."""

    transcript: str = "transcript"
    participant: str = "participant"
    people: str = "people"
    shared: str = "a text or a participant"  # by a query that overlaps the support set


def nouns_of(settings: Settings, has_participants: bool) -> Nouns:
    """Plain texts are counted one by one, unless a column says whose they are."""
    if settings.is_speech:
        return Nouns()
    return Nouns("text") if has_participants else Nouns("text", "text", "texts", "a text")


def heading(metric: str) -> str:
    """A metric's title with its unit, as over a column."""
    return metric_named(metric).heading


def in_sentence(metric: str) -> str:
    """A metric's title as it stands inside a sentence: "balanced accuracy", but "RMSE"."""
    return uncapitalised(metric_named(metric).title)


def unit(metric: str) -> str:
    return "%" if metric_named(metric).scale == 100 else ""


def number(metric: str, value: float, sign: str = "") -> str:
    """A metric's value on its scale, without a unit. `sign` is "+" where a positive value is to have one."""
    if math.isnan(value):
        return BLANK
    digits = 1 if unit(metric) else 2
    return f"{metric_named(metric).scale * value:{sign}z.{digits}f}"


def ranged(metric: str, value: float, low: float, high: float, sign: str = "", unit: str = "") -> str:
    """A metric's value, and in brackets its interval, if it has one."""
    middle, lower, upper = (number(metric, each, sign) + unit for each in (value, low, high))
    return middle if math.isnan(value + low + high) else f"{middle} ({lower} to {upper})"


def with_interval(row: Row) -> str:
    """The row's mean, and in brackets its interval."""
    return ranged(row.metric, row.mean, row.ci_low, row.ci_high)


def gap(row: Row) -> str:
    """The row's difference with its sign, and in brackets its interval."""
    return ranged(row.metric, row.difference, row.ci_low, row.ci_high, "+")


def interval(row: Row) -> str:
    """The row's interval alone, if it has one."""
    if math.isnan(row.ci_low + row.ci_high):
        return BLANK
    return f"{number(row.metric, row.ci_low)} to {number(row.metric, row.ci_high)}"


def in_words(row: Row, is_first: bool = True) -> str:
    """A metric's value with its unit and its interval, as in a sentence. Only the first says what the brackets are."""
    mean, low, high = (number(row.metric, value) + unit(row.metric) for value in (row.mean, row.ci_low, row.ci_high))
    return mean if math.isnan(row.ci_low) else f"{mean} ({'95% interval ' if is_first else ''}{low} to {high})"


def with_spread(mean: float, sd: float = math.nan, digits: int = 2) -> str:
    """A mean, with ± its SD if it has one."""
    if math.isnan(mean):
        return BLANK
    if math.isnan(sd):
        return f"{mean:z.{digits}f}"
    return f"{mean:z.{digits}f} ± {sd:.{digits}f}"


def gap_in_words(row: Row) -> str:
    """The row's difference as in a sentence, where that of two shares is in percentage points."""
    return gap(row).replace(" (", " points (") if unit(row.metric) else gap(row)


def spelled_out(label: Label) -> str:
    """A class's name with its meaning, as in "HC (healthy control)"."""
    if label_key(label.text) == label_key(label.name):
        return label.name
    return f"{label.name} ({label.text.lower() if label.text.isupper() and ' ' in label.text else label.text})"


def p_value(p: float) -> str:
    """A p-value as a table shows it."""
    if math.isnan(p):
        return NOT_DEFINED
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def listed(names: Iterable[object]) -> str:
    """The names as in "a, b and c"."""
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last


def first_few(names: Sequence[object], most: int = 4) -> str:
    """The names as in "a, b and c", or if there are more than `most`, as in "a, b and 7 more"."""
    return listed(names) if len(names) <= most else some(names, most)


def counted(count: int, noun: str) -> str:
    """The count with its noun, as in "1 transcript" and "1,200 transcripts"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def column_title(name: str) -> str:
    """The name of a corpus's column, for a reader."""
    return "MMSE" if name == "mmse" else name


def uncapitalised(title: str) -> str:
    """A title as it stands inside a sentence. An abbreviation keeps its capitals."""
    return title[0].lower() + title[1:] if title[1:].islower() else title


def capitalised(text: str) -> str:
    """The text with a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]
