"""Progress as log lines, which read as well in a cluster's log file as in a terminal."""

import logging
import time
from datetime import timedelta

log = logging.getLogger(__name__)

EVERY_SECONDS = 10


class Progress:
    def __init__(self, total: int, unit: str) -> None:
        self.total, self.unit, self.done = total, unit, 0
        self._started = self._shown = time.monotonic()

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        now = time.monotonic()
        if self.done >= self.total or now - self._shown >= EVERY_SECONDS:
            self._shown = now
            left = timedelta(seconds=round((now - self._started) * max(self.total - self.done, 0) / self.done))
            log.info(f"{min(self.done, self.total):,} of {self.total:,} {self.unit}, {left} left")
