"""`da4icl run`: starts Snakemake, shows how far the model jobs are, and ends on the summary or on the cause.

Snakemake's process reads the config and plans the study. This one imports the code for that only after a failure.
"""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from da4icl.errors import StudyError
from da4icl.hashing import PACKAGE
from da4icl.study import run_state
from da4icl.study.run_state import DONE, PROGRESS, JobProgress, cluster_jobs

# A wheel carries the workflow inside the package, and a clone has it at its top.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
SNAKEFILE = str(BUNDLED / "Snakefile")

LOG = Path("logs/snakemake.log")
RUN_RECORD = Path("results/run.json")
LAST_LINES = 30
SUBMITTED = re.compile(r"SLURM jobid (\d+) \(log: .*slurm_logs/rule_(\w+)")  # in the log of the SLURM plugin
# With these, Snakemake runs no job, and what it prints is what was asked for.
ONLY_LOOKING = frozenset(
    "-n --dry-run --dryrun --dag --rulegraph --filegraph --d3dag -S --summary -D --detailed-summary --report --unlock "
    "--lint -l --list-rules --list --list-target-rules --lt --list-changes --lc --list-untracked --lu "
    "--list-conda-envs --list-input-changes --li --list-params-changes --lp --print-compilation --containerize "
    "-h -v --version".split()
)


def _has_flag(arguments: Sequence[str], *flags: str) -> bool:
    """Whether the arguments hold one of the flags, also as in --cores=2 and -c2."""
    names = {argument.partition("=")[0] for argument in arguments}
    short_names = {argument[:2] for argument in arguments}
    return not (names | short_names).isdisjoint(flags)


def _is_only_looking(arguments: Sequence[str]) -> bool:
    has_joined_dry_run = any(re.fullmatch("-[pkFf]+n.*", argument) for argument in arguments)  # as in -pn
    return has_joined_dry_run or _has_flag(arguments, *ONLY_LOOKING)


def _command(user_arguments: Sequence[str], slurm: bool) -> list[str]:
    """Snakemake's command line: our defaults, and then the user's arguments."""
    arguments = list(user_arguments)
    defaults = []
    if slurm:
        defaults += ["--profile", str(BUNDLED / "profiles" / "slurm")]
    elif not _has_flag(arguments, "--profile", "--executor", "-e"):
        if "--resources" not in arguments:
            defaults += ["--resources", "gpu=1"]
        elif not any(argument.startswith("gpu=") for argument in arguments):
            arguments.insert(arguments.index("--resources") + 1, "gpu=1")
        if not _has_flag(arguments, "--cores", "-c", "--jobs", "-j"):
            defaults += ["--cores", "1"]
    # -P, so that no file of the study's hides a module
    return [sys.executable, "-P", "-m", "snakemake", *defaults, "--snakefile", SNAKEFILE, *arguments]


def _check_config(arguments: Sequence[str]) -> None:
    """Raises if config.yaml is missing or wrong, unless the arguments override it."""
    from da4icl.config.loading import load_settings

    if not _has_flag(arguments, "--configfile", "--configfiles", "--config", "-C"):
        load_settings()


def _start(command: Sequence[str], log: IO[bytes] | None = None) -> subprocess.Popen[bytes]:
    snakemake = subprocess.Popen(command, env=os.environ | {run_state.CALLER_PRINTS: "1"}, stderr=log)
    # Ctrl-C reaches Snakemake from the terminal, and it needs time to stop its jobs.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: snakemake.terminate())
    return snakemake


def _worth_showing(log: str) -> Iterator[str]:
    """The lines of Snakemake's log that are shown without --verbose."""
    for line in log.splitlines():
        if line.startswith(run_state.CHANGED):
            yield line
        elif submitted := SUBMITTED.search(line):
            yield f"SLURM job {submitted[1]} is {submitted[2]}."


def _watch(command: Sequence[str], slurm: bool, verbose: bool) -> bool:
    """Runs Snakemake, and shows its log or the jobs' bars. Gives whether it succeeded."""
    with LOG.open("wb") as log, LOG.open(encoding="utf-8", errors="replace") as log_so_far, Bars(slurm) as bars:
        snakemake = _start(command, log)
        while snakemake.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                snakemake.wait(0.25)
            if verbose:
                print(log_so_far.read(), end="", file=sys.stderr, flush=True)
                continue
            for line in _worth_showing(log_so_far.read()):
                bars.say(line)
            bars.follow()
    return snakemake.returncode == 0


def _last_words() -> list[str]:
    """The end of Snakemake's log. A mistake in the config stops it before any job, with our message last."""
    lines = LOG.read_text(encoding="utf-8", errors="replace").splitlines()
    errors = [number for number, line in enumerate(lines) if line.startswith("Error: ")]
    return lines[errors[-1] :] if errors else lines[-LAST_LINES:]


def _cause(is_log_shown: bool) -> str:
    """Why the run failed."""
    lines = run_state.errors()
    if not lines and not is_log_shown:
        lines = _last_words()
    cause = "\n".join(lines)
    return f"{cause}{run_state.earlier_results()}\nSnakemake's log is {LOG}.".strip()


def _repeat_earlier_warnings() -> None:
    """Validation prints its warnings as it finds them. Where it was up to date and did not run, this does."""
    if any(run_state.PROGRESS.glob("validate-*.json")):
        return
    for warning in json.loads(RUN_RECORD.read_bytes())["findings"]["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)


def run(arguments: list[str], slurm: bool, verbose: bool, summary: bool = True) -> bool:
    """Runs the study in the current folder. Gives whether it succeeded."""
    if _has_flag(arguments, "--directory", "-d"):
        raise StudyError("`da4icl run` runs the study in the current folder. Change to that folder instead.")
    command = _command(arguments, slurm)
    if _is_only_looking(arguments):
        _check_config(arguments)
        return _start(command).wait() == 0
    if verbose or not Path("config.yaml").exists():  # a folder that is no study gets no logs
        _check_config(arguments)

    with run_state.alone():
        run_state.ensure_idle()
        run_state.record_run(slurm)
        run_state.forget_errors()
        shutil.rmtree(run_state.PROGRESS, ignore_errors=True)
        run_state.PROGRESS.mkdir(parents=True)
        has_succeeded = _watch(command, slurm, verbose)
        if has_succeeded and summary and run_state.has_results():
            _repeat_earlier_warnings()
            print(run_state.summary(), end="")
        shutil.rmtree(run_state.PROGRESS, ignore_errors=True)
        if not has_succeeded:
            if not run_state.errors():
                _check_config(arguments)
            print(_cause(verbose), file=sys.stderr)
    return has_succeeded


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
