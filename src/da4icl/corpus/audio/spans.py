"""Arithmetic on stretches of time."""

from collections.abc import Iterable, Sequence

from da4icl.corpus.record import Spans


def merged(spans: Iterable[Sequence[float]], gap: float = 0) -> Spans:
    """The spans in order, joined where they overlap or lie within `gap`."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(map(tuple, spans)):
        if joined:
            previous_start, previous_end = joined[-1]
            if start - previous_end <= gap:
                joined[-1] = previous_start, max(previous_end, end)
                continue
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


def shifted(spans: Spans, seconds: float) -> Spans:
    """The spans moved by that many seconds, without what then lies before 0."""
    return tuple((max(start + seconds, 0), end + seconds) for start, end in spans if end + seconds >= 0)


def length(spans: Spans) -> float:
    """The seconds of spans that do not overlap."""
    return sum(end - start for start, end in spans)
