"""`da4icl run`: starts Snakemake, shows how far the model jobs are, and ends on the summary or on the cause."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from da4icl.commands.init import BUNDLED, SNAKEFILE
from da4icl.config.loading import load_settings
from da4icl.errors import StudyError
from da4icl.pipeline import run_state
from da4icl.pipeline.storage import results_folder

LOG = Path("logs/snakemake.log")
LAST_LINES = 30
# With these, Snakemake runs no job, and what it prints is what was asked for.
ONLY_LOOKING = frozenset(
    "-n --dry-run --dryrun --dag --rulegraph --filegraph --d3dag -S --summary -D --detailed-summary --report --unlock "
    "--lint -l --list-rules --list --list-target-rules --lt --list-changes --lc --list-untracked --lu "
    "--list-conda-envs --list-input-changes --li --list-params-changes --lp --print-compilation --containerize "
    "-h -v --version".split()
)


def _given(arguments: list[str], *flags: str) -> bool:
    """Also as --cores=2 and -c2."""
    return any(a.split("=")[0] == flag or (len(flag) == 2 and a[:2] == flag) for a in arguments for flag in flags)


def _command(given: Sequence[str], slurm: bool) -> list[str]:
    arguments, defaults = list(given), ["--snakefile", SNAKEFILE]
    if slurm:
        defaults = ["--profile", str(BUNDLED / "profiles" / "slurm"), *defaults]
    elif not _given(arguments, "--profile", "--executor", "-e"):
        defaults = ["--cores", "1"] * (not _given(arguments, "--cores", "-c", "--jobs", "-j")) + defaults
        if "--resources" not in arguments:
            defaults = ["--resources", "gpu=1", *defaults]
        elif not any(argument.startswith("gpu=") for argument in arguments):
            arguments.insert(arguments.index("--resources") + 1, "gpu=1")
    return [sys.executable, "-m", "snakemake", *defaults, *arguments]


def _start(command: Sequence[str], **streams: Any) -> subprocess.Popen[bytes]:
    snakemake = subprocess.Popen(command, env=os.environ | {run_state.CALLER_PRINTS: "1"}, **streams)
    # Ctrl-C reaches Snakemake from the terminal, and it needs time to stop its jobs.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: snakemake.terminate())
    return snakemake


def _watch(command: Sequence[str], verbose: bool) -> int:
    from da4icl.commands.bars import Bars

    with LOG.open("wb") as log, LOG.open(encoding="utf-8", errors="replace") as written, Bars() as bars:
        snakemake, code = _start(command, stderr=log), None
        while code is None:
            with suppress(subprocess.TimeoutExpired):
                code = snakemake.wait(0.25)
            if verbose:
                print(written.read(), end="", file=sys.stderr, flush=True)
            else:
                bars.follow()
    return code


def _cause(is_log_shown: bool) -> str:
    lines = [] if is_log_shown else LOG.read_text(encoding="utf-8", errors="replace").splitlines()
    # A mistake in the config stops Snakemake before any job, with our message as its last words.
    start = max((n for n, line in enumerate(lines) if line.startswith("Error: ")), default=len(lines) - LAST_LINES)
    cause = "\n".join(run_state.errors() or lines[max(start, 0) :])
    return f"{cause}{results_folder.earlier_results()}\nSnakemake's log is {LOG}.".strip()


def run(arguments: list[str], slurm: bool, verbose: bool, summary: bool = True) -> bool:
    """Whether it succeeded."""
    if _given(arguments, "--directory", "-d"):
        raise StudyError("`da4icl run` runs the study in the current folder. Change to that folder instead.")
    if not _given(arguments, "--configfile", "--configfiles", "--config", "-C"):
        load_settings()
    command = _command(arguments, slurm)
    if _given(arguments, *ONLY_LOOKING) or any(re.fullmatch("-[pkFf]+n.*", argument) for argument in arguments):
        return _start(command).wait() == 0

    with run_state.alone():
        run_state.ensure_idle()
        run_state.record_run(slurm)
        run_state.forget_errors()
        shutil.rmtree(run_state.PROGRESS, ignore_errors=True)
        run_state.PROGRESS.mkdir(parents=True)
        failed = _watch(command, verbose)
        if failed:
            print(_cause(verbose), file=sys.stderr)
        # With a target of one's own, results/ may still show other settings.
        elif summary and run_state.PLANNED.exists() and run_state.PLANNED.read_text() == results_folder.shown().name:
            print(results_folder.SUMMARY.read_text(encoding="utf-8"), end="")
        shutil.rmtree(run_state.PROGRESS, ignore_errors=True)
    return not failed
