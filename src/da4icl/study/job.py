"""What surrounds every job: its log, its progress, its errors, and the record that finishes its artifact."""

import gc
import json
import logging
import math
import platform
import resource
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pydantic_core import to_jsonable_python

from da4icl.corpus.files import input_checksum
from da4icl.engine.cache import installed
from da4icl.errors import StudyError
from da4icl.files import private_folder
from da4icl.fitting.models import Models
from da4icl.hashing import digest, package_checksum
from da4icl.study.artifacts import ARTIFACTS
from da4icl.study.inputs import Inputs
from da4icl.study.keys import Job
from da4icl.study.run_state import DONE, ERRORS, PROGRESS, JobProgress, message_of
from da4icl.user_code import UserFile, changed_input, holding, place_of, record_reads

log = logging.getLogger("da4icl")

PACKAGES = ("da4icl", "snakemake", "tokenizers", "numpy", "scipy", "scikit-learn")
PROGRESS_SECONDS = 1  # between two writes of a job's progress, which on a cluster go to a shared file system

Facts = dict[str, Any]  # what a job observed
Stage = Callable[[Job, Inputs, Any], Facts | None]  # is given a rule's job, its inputs and its `output`


def peak_memory() -> Facts:
    """The most bytes that this process has held: `peak_ram`, and `peak_gpu` if it has used CUDA."""
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    peak = {"peak_ram": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_a_unit}
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        peak["peak_gpu"] = sum(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count())))
    return peak


def check_users_files(job: Job, suffix: str = "") -> None:
    """Raises if a file of the user's is not the one that went into the job's key."""
    for kind in ("files", "fold_file", "corrections"):
        for name, planned in job.settings.get(kind, {}).items():
            if name.endswith(suffix) and input_checksum(name) != planned:
                raise changed_input(name, "this run was planned")


def _model_facts(models: Models) -> Facts:
    """What the job took from its model and from the cache."""
    engines = models.engines.values()
    versions = [("python", platform.python_version()), *sorted(installed(*PACKAGES) | models.cache.versions)]
    return {
        "devices": sorted(models.cache.devices),
        "versions": versions,
        "tokens": sum(engine.tokens for engine in engines),
        "tokens_asked": {caller: count for engine in engines for caller, count in engine.tokens_asked.items()},
    }


def make_artifact(stage: Stage, job: Job, input: Sequence[str], output: Any) -> None:
    """Runs a stage in an empty folder, and writes the record once all went well."""
    if package_checksum() != job.study.code:
        raise StudyError("da4icl's code changed after this run was planned. Run the study again.")
    started = time.monotonic()
    private_folder(ARTIFACTS)
    shutil.rmtree(job.artifact.folder, ignore_errors=True)
    job.artifact.folder.mkdir(parents=True)
    inputs = Inputs.of(job, input)
    user_files: dict[str, UserFile] = {}
    with holding(user_files):  # the job runs the code that is checked here, whatever becomes of its file meanwhile
        check_users_files(job, ".py")
        of_stage = stage(job, inputs, output) or {}
    record_reads(user_files)
    if job.rule != "report":  # which checks before it replaces results/, where the fold file may lie
        check_users_files(job)
    facts = _model_facts(inputs.models) | peak_memory() | {"seconds": round(time.monotonic() - started, 2)} | of_stage
    record = {"rule": job.rule, "settings": to_jsonable_python(job.settings), "inputs": list(input), "facts": facts}
    job.artifact.finish(record)
    if facts["tokens"]:
        log.info(f"{facts['tokens']:,} tokens went through the model")


class _ProgressFile(logging.Handler):
    """Keeps a job's progress and warnings in a file, where `da4icl run` sees them from any node of a cluster."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._file = PROGRESS / f"{job.rule}-{job.key}.json"
        self._state = JobProgress(title=job.title, is_model_job=job.loads_model, warnings=[], done=0, state="starting")
        self._written_at = -math.inf

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            self._state["warnings"].append(f"{getattr(record, 'heading', 'Warning')}: {record.getMessage()}")
        elif hasattr(record, "task"):
            self._state["task"] = record.getMessage()
        elif hasattr(record, "progress"):
            self._state |= {"done": record.progress, "state": record.getMessage()}
        if time.monotonic() - self._written_at >= PROGRESS_SECONDS:
            self.flush()

    def flush(self) -> None:
        self._written_at = time.monotonic()
        with suppress(OSError):  # there is no folder unless `da4icl run` is watching
            self._file.write_text(json.dumps(self._state))


def _start_log(log_file: str, title: str) -> None:
    for handler in (logging.FileHandler(log_file, "w", encoding="utf-8"), logging.StreamHandler()):
        handler.setFormatter(logging.Formatter(f"%(asctime)s {title}: %(message)s", "%H:%M:%S"))
        handler.setLevel(logging.INFO)
        log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.propagate = False


def _message_for(error: Exception, log_file: str, title: str) -> str:
    if isinstance(error, StudyError):
        return str(error)
    if place := place_of(error):
        return f"{place}: {title} failed with {type(error).__name__}: {error}\n{log_file} has the traceback."
    if isinstance(error, OSError):
        return f"Cannot finish {title}: {message_of(error)}"
    return f"{title} failed with {type(error).__name__}: {error}\n{log_file} has the traceback."


@contextmanager
def logged(log_file: str, title: str) -> Iterator[None]:
    """Logs a script's work. An error ends the process, and is also kept in a file for the run to end on."""
    _start_log(log_file, title)
    try:
        yield
    except Exception as error:
        message = _message_for(error, log_file, title)
        log.error(message, exc_info=not isinstance(error, StudyError | OSError))
        with suppress(OSError):  # a full disk, which the run then finds for itself
            ERRORS.mkdir(parents=True, exist_ok=True)
            (ERRORS / f"{digest(log_file)}.txt").write_text(message, encoding="utf-8")
        sys.exit(1)
    log.info(DONE, extra={"progress": 1})


def run(stage: Stage, snakemake: Any) -> None:
    """Runs a stage as a rule's script."""
    job = snakemake.params.job
    with logged(snakemake.log[0], job.title):
        log.addHandler(_ProgressFile(job))  # which logging flushes once more when the process ends
        log.info("starting", extra={"progress": 0})  # a log with a line in it shows that a cluster started the job
        make_artifact(stage, job, snakemake.input, snakemake.output)
    gc.freeze()  # else Python would spend a fifth of a small job on collecting its libraries' objects as it exits
