"""Arithmetic on stretches of time."""

from collections.abc import Iterable, Sequence

from da4icl.corpus.record import Spans


def merged(spans: Iterable[Sequence[float]], gap: float = 0) -> Spans:
    """In order, and joined where they overlap or lie within `gap`."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(map(tuple, spans)):
        if joined and start - joined[-1][1] <= gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return tuple(joined)


def outside(spans: Iterable[tuple[float, float]], taken: Spans) -> Spans:
    """The parts of `spans` that lie in none of `taken`, which are in order."""
    parts = []
    for start, end in spans:
        for first, last in taken:
            if first < end and last > start:
                if first > start:
                    parts.append((start, first))
                start = last
        if start < end:
            parts.append((start, end))
    return tuple(parts)


def shifted(spans: Spans, seconds: float) -> Spans:
    """Moved by that many seconds, without what then lies before 0."""
    return tuple((max(start + seconds, 0), end + seconds) for start, end in spans if end + seconds >= 0)


def length(spans: Spans) -> float:
    """The seconds of spans that do not overlap."""
    return sum(end - start for start, end in spans)
