"""How far a job is, as log records: a line now and then, and between those the figures for a progress bar."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from itertools import accumulate, pairwise
from typing import TypeVar

log = logging.getLogger(__name__)

EVERY_SECONDS = 10

Item = TypeVar("Item")
_span = ContextVar("span", default=(0.0, 1.0))  # the part of the whole job that the work at hand stands for


@contextmanager
def between(start: float, end: float) -> Iterator[None]:
    """Narrows the work at hand to a part of itself."""
    first, last = _span.get()
    token = _span.set((first + start * (last - first), first + end * (last - first)))
    try:
        yield
    finally:
        _span.reset(token)


def shares(items: Sequence[Item], sizes: Sequence[float] | None = None) -> Iterator[tuple[Item, tuple[float, float]]]:
    """Each item with the start and end of its share of the work, for `between`. Shares are equal by default."""
    ends = list(accumulate(sizes or [1] * len(items), initial=0))
    total = ends[-1] or 1
    return zip(items, pairwise(end / total for end in ends), strict=True)


class Progress:
    """Counts the work at hand, and logs how far that brings the whole job."""

    def __init__(self, total: int, unit: str) -> None:
        self.total = total
        self.unit = unit
        self.done = 0
        self._started_at = time.monotonic()
        self._shown_at = self._started_at

    def advance(self, amount: int = 1) -> None:
        """Counts some more units as done."""
        self.done = min(self.done + amount, self.total)
        now = time.monotonic()
        first, last = _span.get()
        gain = (last - first) * self.done / self.total  # the part of the whole job that was done since the start
        if not gain:
            return
        fraction = first + gain
        seconds_left = round((now - self._started_at) * (1 - first - gain) / gain)
        is_due = self.done == self.total or now - self._shown_at >= EVERY_SECONDS
        if is_due:
            self._shown_at = now
        time_left = timedelta(seconds=seconds_left)
        log.log(
            logging.INFO if is_due else logging.DEBUG,
            f"{self.done:,} of {self.total:,} {self.unit}; the job is at {fraction:.0%}, {time_left} left",
            extra={"progress": (fraction, seconds_left)},
        )
