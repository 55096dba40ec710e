"""A progress bar for each model job: redrawn on a terminal, and a line now and then anywhere else."""

import json
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from da4icl.pipeline.run_state import PROGRESS, JobProgress

LINE_SECONDS = 20
WIDTH = 20


def _state(job: JobProgress) -> str:
    """The words after a job's bar."""
    if job["left"] is None:
        return "starting" if job["is_model_job"] else ""
    return "done" if job["is_done"] else f"{timedelta(seconds=job['left'])} left"


class Bars(Progress):
    """Shows what the jobs write to their progress files."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        title = TextColumn("{task.description}", markup=False)
        columns = title, BarColumn(WIDTH), TaskProgressColumn(), TextColumn("{task.fields[state]}")
        super().__init__(*columns, console=console, disable=not console.is_interactive)
        self._jobs: dict[Path, TaskID] = {}
        self._printed: dict[TaskID, tuple[str, float]] = {}  # the state in its last line, and the time of that
        self._done: set[Path] = set()
        self._warned: set[str] = set()

    def follow(self) -> None:
        """Reads the files of the jobs that have not finished, and shows what is new."""
        for file in sorted(set(PROGRESS.glob("*.json")) - self._done):
            with suppress(OSError, ValueError):  # caught while it was being written
                self._show(file, json.loads(file.read_bytes()))

    def _show(self, file: Path, job: JobProgress) -> None:
        for warning in job["warnings"]:
            if warning not in self._warned:
                self._warned.add(warning)
                self.console.out(warning, highlight=False)
        if file not in self._jobs:
            self._jobs[file] = self.add_task(job["title"], total=1, state="")
        if job["is_done"]:
            self._done.add(file)
        task = self._jobs[file]
        # A light job shows only while it runs.
        self.update(task, completed=job["done"], state=_state(job), visible=job["is_model_job"] or not job["is_done"])
        if self.disable and job["is_model_job"]:
            self._print_line(task, job)

    def _print_line(self, task: TaskID, job: JobProgress) -> None:
        """Off a terminal, prints a job's bar if that has changed and a line is due."""
        state = _state(job)
        last_state, last_time = self._printed.get(task, ("", 0.0))
        is_due = job["is_done"] or last_state in ("", "starting") or time.monotonic() - last_time > LINE_SECONDS
        if is_due and state != last_state:
            self._printed[task] = state, time.monotonic()
            bar = ("#" * round(WIDTH * job["done"])).ljust(WIDTH, "-")
            print(f"{job['title']} [{bar}] {job['done']:.0%} {state}", file=self.console.file, flush=True)
