"""The run in progress: what its jobs report, and who runs it, so that only a dead run's lock is ever cleared."""

import errno
import fcntl
import getpass
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from da4icl.errors import StudyError, some
from da4icl.files import keep_private, private_folder, write_json

RESULTS = Path("results")
SUMMARY = RESULTS / "summary.txt"
RUNNER = Path(".snakemake/da4icl-run.json")
TURN = Path(".snakemake/da4icl-run.lock")
LOCKS = Path(".snakemake/locks")
ERRORS = Path("logs/errors")  # what the jobs of the last run could not fix
PROGRESS = Path("logs/progress")  # a file for each job, while `da4icl run` watches
CALLER_PRINTS = "DA4ICL_CALLER_PRINTS_RESULTS"
DONE = "done"  # the last `state` of a job's progress
CHANGED = "Changed since the last run: "  # begins each line of Snakemake's log that names a changed setting
FOLDERS = (Path("artifacts"), Path("logs"), Path(".snakemake"))  # where a run works
PROBE_BYTES = 2**20
DISK_FULL = (
    "The disk is full, or your quota on it is used up. Free some space, and try again; finished work is kept. "
    "`da4icl clean` lists what the study no longer needs."
)


class JobProgress(TypedDict):
    """A job's file in `PROGRESS`."""

    title: str
    is_model_job: bool
    warnings: list[str]  # as the terminal shows them
    task: NotRequired[str]  # which of its folds it is at
    done: float  # the share of the batch at hand
    state: str  # the same in words


def close_study() -> None:
    """Shuts others out: before a run, so that nothing is ever open; and after it, for what Snakemake wrote."""
    for folder in FOLDERS:
        keep_private(folder, within=False)
        for child in folder.iterdir():
            if not child.is_symlink():
                # An environment's files are links into a cache that may be shared.
                keep_private(child, within=child.name not in ("conda", "singularity"))
    keep_private(RESULTS, within=False)


def forget_errors() -> None:
    """Removes the errors that an earlier run's jobs left."""
    shutil.rmtree(ERRORS, ignore_errors=True)


def message_of(error: Exception) -> str:
    """An error's own words, and for a full disk the way out."""
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return f"{error}. {DISK_FULL}" if is_full else str(error)


def _write_failure() -> str | None:
    """Why nothing can be written in the study, if that is so."""
    try:
        with tempfile.TemporaryFile(dir=".") as probe:
            probe.write(os.urandom(PROBE_BYTES))
            os.fsync(probe.fileno())
    except OSError as error:
        return f"Cannot write in {Path.cwd()}: {message_of(error)}"
    return None


def errors() -> list[str]:
    """The messages of the jobs that failed in the last run, each once.

    On a full disk a job leaves an empty message or none, and so does Snakemake itself.
    """
    messages = {path.read_text(encoding="utf-8", errors="replace") or DISK_FULL for path in ERRORS.glob("*.txt")}
    if not any(DISK_FULL in message for message in messages) and (failure := _write_failure()):
        messages.add(failure)
    return sorted(f"\nError: {message}" for message in messages)


def record_run(cluster: bool, stamp: str = "") -> None:
    """Notes that this process runs the study, and makes its folders. `stamp` will exist once its results do."""
    for folder in FOLDERS:
        private_folder(folder)
    write_json(RUNNER, {"host": socket.gethostname(), "pid": os.getpid(), "cluster": cluster, "stamp": stamp})


def _recorded_run() -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(RUNNER.read_bytes()))
    return {}


def has_results() -> bool:
    """Whether `results/` is of the last run's settings. With a target of one's own, it may still be of others."""
    return Path(_recorded_run().get("stamp", "")).is_file()


def _is_of_workflow(command: list[str]) -> bool:
    """Whether a process with this command line is Snakemake, or one of its scripts."""
    return any(Path(word).name == "snakemake" or ".snakemake/scripts/" in word for word in command[:4])


def _local_processes() -> Iterator[str]:
    """Snakemake and its jobs, which outlive it when it alone is killed."""
    import psutil

    ours = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _is_of_workflow(process.cmdline()) and process.pid not in ours and Path(process.cwd()) == Path.cwd():
                yield f"process {process.pid}"


class ClusterJob(NamedTuple):
    """A line of `squeue`."""

    id: str
    state: str
    reason: str  # why it waits
    folder: str


def cluster_jobs() -> list[ClusterJob] | None:
    """The user's SLURM jobs that run or wait in this folder, or None if `squeue` fails."""
    command = ["squeue", "--noheader", "--user", getpass.getuser(), "--format", "%i|%T|%r|%Z"]
    try:
        queue = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    jobs = [ClusterJob(*line.split("|", 3)) for line in queue.splitlines() if line.count("|") >= 3]
    return [job for job in jobs if Path(job.folder) == Path.cwd() and job.id != os.environ.get("SLURM_JOB_ID")]


@contextmanager
def alone() -> Iterator[None]:
    """Keeps out a second `da4icl run` from the first moment, before Snakemake has a lock or a process to be seen."""
    private_folder(TURN.parent)
    with TURN.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StudyError("This study is still running: another `da4icl run`. Wait for that, or stop it.") from None
        except OSError:  # some shared file systems have no locks, and then Snakemake's own must do
            pass
        yield


def ensure_idle() -> None:
    """Raises unless no run of this study can be alive, and clears the lock that a dead one left."""
    locked = LOCKS.exists() and any(LOCKS.iterdir())
    record = _recorded_run()
    alive = list(_local_processes())
    if locked and record.get("cluster"):
        jobs = cluster_jobs()
        alive += (
            ["SLURM jobs that `squeue` could not list"] if jobs is None else [f"SLURM job {job.id}" for job in jobs]
        )
    if alive:
        raise StudyError(f"This study is still running: {', '.join(alive)}. Wait for that, or stop it.")
    if locked and record.get("host") != socket.gethostname():
        who = f"process {record.get('pid')} on {record.get('host')}" if record else "a run that left no record"
        raise StudyError(f"This study is locked by {who}. If that and its jobs are gone: `da4icl run --unlock`.")
    shutil.rmtree(LOCKS, ignore_errors=True)


def summary() -> str:
    """What a run prints at its end."""
    kept = sorted(RESULTS.rglob("*.yours"))
    ending = f"A run writes its files anew. Your versions are kept as {some(kept)}.\n" if kept else ""
    return SUMMARY.read_text(encoding="utf-8") + ending


def earlier_results() -> str:
    """What to add to the message of a run that failed."""
    return "\nThis run did not finish, so results/ still shows an earlier one." if SUMMARY.exists() else ""
