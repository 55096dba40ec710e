"""What a run shows meanwhile: a progress bar for each model job, and on a cluster why a job waits.

Bars are redrawn on a terminal. Anywhere else there is a line now and then.
"""

import json
import math
import re
import time
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from da4icl.study.run_state import DONE, PROGRESS, JobProgress, cluster_jobs

LINE_SECONDS = 20
WIDTH = 20
FOR_EVER = " It asks for more than is allowed, and will never start. Stop the run, and lower that with --set-resources."
QUEUE_SECONDS = 15  # between two calls of `squeue`


class Bars(Progress):
    """Shows what the jobs write to their progress files."""

    def __init__(self, slurm: bool) -> None:
        console = Console(stderr=True)
        title = TextColumn("{task.description}", markup=False)
        columns = title, BarColumn(WIDTH), TaskProgressColumn(), TextColumn("{task.fields[state]}")
        super().__init__(*columns, console=console, disable=not console.is_interactive)
        self._jobs: dict[Path, TaskID] = {}
        self._printed: dict[TaskID, tuple[str, float]] = {}  # the state in its last line, and the time of that
        self._done: set[Path] = set()
        self._said: set[str] = set()
        self._queue_due_at = time.monotonic() if slurm else math.inf

    def say(self, line: str) -> None:
        """Prints a line above the bars, once."""
        if line not in self._said:
            self._said.add(line)
            self.console.out(line, highlight=False)

    def _follow_queue(self) -> None:
        self._queue_due_at = time.monotonic() + QUEUE_SECONDS
        for job in cluster_jobs() or ():
            if job.state == "PENDING" and job.reason != "None":
                advice = FOR_EVER if re.search("PartitionTimeLimit|Max.*PerJob", job.reason) else ""
                self.say(f"SLURM job {job.id} waits: {job.reason}.{advice}")

    def follow(self) -> None:
        """Reads the files of the jobs that have not finished, and shows what is new."""
        if time.monotonic() >= self._queue_due_at:
            self._follow_queue()
        for file in sorted(set(PROGRESS.glob("*.json")) - self._done):
            with suppress(OSError, ValueError):  # caught while it was being written
                self._show(file, json.loads(file.read_bytes()))

    def _show(self, file: Path, job: JobProgress) -> None:
        is_done = job["state"] == DONE
        state = f"{job['task']}: {job['state']}" if "task" in job and not is_done else job["state"]
        for warning in job["warnings"]:
            self.say(warning)
        if file not in self._jobs:
            self._jobs[file] = self.add_task(job["title"], total=1, state="")
        if is_done:
            self._done.add(file)
        task = self._jobs[file]
        # A light job shows only while it runs.
        self.update(task, completed=job["done"], state=state, visible=job["is_model_job"] or not is_done)
        if self.disable and job["is_model_job"]:
            self._print_line(task, job, state)

    def _print_line(self, task: TaskID, job: JobProgress, state: str) -> None:
        """Off a terminal, prints a job's bar if that has changed and a line is due."""
        last_state, last_time = self._printed.get(task, ("", 0.0))
        is_due = state == DONE or last_state in ("", "starting") or time.monotonic() - last_time > LINE_SECONDS
        if is_due and state != last_state:
            self._printed[task] = state, time.monotonic()
            bar = ("#" * round(WIDTH * job["done"])).ljust(WIDTH, "-")
            print(f"{job['title']} [{bar}] {job['done']:.0%} {state}", file=self.console.file, flush=True)
