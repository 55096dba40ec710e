"""A progress bar for each model job: redrawn on a terminal, and a line now and then anywhere else."""

import json
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from da4icl.pipeline.run_state import PROGRESS

LINE_SECONDS = 20
WIDTH = 20


def _state(job: dict[str, Any]) -> str:
    if job["left"] is None:
        return "starting" if job["is_model_job"] else ""
    return "done" if job["is_done"] else f"{timedelta(seconds=job['left'])} left"


class Bars(Progress):
    def __init__(self) -> None:
        console, title = Console(stderr=True), TextColumn("{task.description}", markup=False)
        columns = title, BarColumn(WIDTH), TaskProgressColumn(), TextColumn("{task.fields[state]}")
        super().__init__(*columns, console=console, disable=not console.is_interactive)
        self._jobs: dict[Path, TaskID] = {}
        self._printed: dict[TaskID, tuple[str, float]] = {}
        self._done: set[Path] = set()
        self._warned: set[str] = set()

    def follow(self) -> None:
        for file in sorted(set(PROGRESS.glob("*.json")) - self._done):
            with suppress(OSError, ValueError):  # caught while it was being written
                self._show(file, json.loads(file.read_bytes()))

    def _show(self, file: Path, job: dict[str, Any]) -> None:
        for warning in job["warnings"]:
            if warning not in self._warned:
                self._warned.add(warning)
                self.console.out(f"Warning: {warning}", highlight=False)
        if file not in self._jobs:
            self._jobs[file] = self.add_task(job["title"], total=1, state="")
        task, state = self._jobs[file], _state(job)
        self._done |= {file} if job["is_done"] else set()
        # A light job shows only while it runs.
        self.update(task, completed=job["done"], state=state, visible=job["is_model_job"] or not job["is_done"])
        before, when = self._printed.get(task, ("", 0.0))
        is_due = job["is_done"] or before in ("", "starting") or time.monotonic() - when > LINE_SECONDS
        if self.disable and job["is_model_job"] and is_due and state != before:
            self._printed[task] = state, time.monotonic()
            bar = ("#" * round(WIDTH * job["done"])).ljust(WIDTH, "-")
            print(f"{job['title']} [{bar}] {job['done']:.0%} {state}", file=self.console.file, flush=True)
