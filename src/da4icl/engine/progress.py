"""How far a batch of work is, as log records: a line now and then, and between those the figures for a progress bar."""

import logging
import time
from datetime import timedelta

log = logging.getLogger(__name__)

LINE_SECONDS = 10


class Progress:
    """Counts finished units of work, such as tokens or training steps."""

    def __init__(self, total: int, unit: str) -> None:
        self.total = total
        self.unit = unit
        self.done = 0
        self._started_at = time.monotonic()
        self._line_at = self._started_at

    def advance(self, amount: int = 1) -> None:
        """Counts some more units as done."""
        self.done = min(self.done + amount, self.total)
        if not self.done:
            return
        now = time.monotonic()
        time_left = timedelta(seconds=round((now - self._started_at) * (self.total - self.done) / self.done))
        is_line_due = self.done == self.total or now - self._line_at >= LINE_SECONDS
        if is_line_due:
            self._line_at = now
        log.log(
            logging.INFO if is_line_due else logging.DEBUG,
            f"{self.done:,} of {self.total:,} {self.unit}, {time_left} left",
            extra={"progress": self.done / self.total},
        )
