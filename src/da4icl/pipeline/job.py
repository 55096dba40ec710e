"""What surrounds every script: its log, its errors, and the record that finishes its artifact.

Every job imports this file, so it imports nothing that only some need.
"""

import gc
import json
import logging
import os
import platform
import resource
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from da4icl.errors import StudyError
from da4icl.files import keep_private, private_folder, write_json
from da4icl.hashing import checksum, digest, package_checksum
from da4icl.own_code.loading import OwnFile, changed_input, holding, place_of, record_reads
from da4icl.pipeline import startup
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.run_state import ERRORS, PROGRESS, JobProgress, message_of
from da4icl.pipeline.storage.artifacts import ARTIFACTS, FORMAT, RECORD, sealed
from da4icl.pipeline.storage.facts import Facts

# A script's first param is a `Planned`, so this runs before the script or its other params import anything large.
startup.speed_up_job()

log = logging.getLogger("da4icl")

PACKAGES = ("da4icl", "snakemake", "tokenizers", "numpy", "scipy", "scikit-learn")


class Planned(NamedTuple):
    """A job as its script gets it."""

    node: Node
    package: str  # the `package_checksum` when it was planned

    def __repr__(self) -> str:
        """Snakemake compares params by this."""
        return self.node.artifact.name


def peak_memory() -> Facts:
    """The most bytes that this process has held: `peak_ram`, and `peak_gpu` if it has used CUDA."""
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    peak = Facts(peak_ram=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_a_unit)
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        peak["peak_gpu"] = sum(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count())))
    return peak


def _versions() -> list[tuple[str, str]]:
    from da4icl.engine.memo import installed

    return [("python", platform.python_version()), *sorted(installed(*PACKAGES))]


def _check_users_files(node: Node, names: Iterable[str]) -> None:
    """Raises if one of these files of the user's is not the one that went into the job's key."""
    if not node.files:
        return
    from da4icl.corpus.listing import input_checksum

    for name in names:
        if input_checksum(name) != node.files[name]:
            raise changed_input(name, "this run was planned")


def _write_record(node: Node, inputs: Mapping[str, Any], facts: Facts) -> None:
    folder = node.artifact.folder
    files = {
        path.relative_to(folder).as_posix(): {"bytes": path.stat().st_size, "sha256": checksum(path)}
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    record = {
        "format": FORMAT,
        "node": node.described | {"title": node.title},
        "inputs": {name: list(map(str, paths)) for name, paths in inputs.items()},
        "files": files,
        "facts": facts,
    }
    write_json(folder / RECORD, sealed(record))


@contextmanager
def recording(node: Node, inputs: Mapping[str, Any]) -> Iterator[Facts]:
    """Gives the job an empty folder and a place for its facts, and writes the record once all went well."""
    started = time.monotonic()
    folder = node.artifact.folder
    private_folder(ARTIFACTS)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    facts = Facts()
    own_files: dict[str, OwnFile] = {}
    with holding(own_files):  # the job runs the code that is checked here, whatever becomes of its file meanwhile
        _check_users_files(node, [name for name in node.files if name.endswith(".py")])
        yield facts
    record_reads(own_files)
    _check_users_files(node, node.files)
    facts["seconds"] = round(time.monotonic() - started, 2)
    facts |= peak_memory()
    facts["versions"] = [*facts.get("versions", ()), *_versions()]
    _write_record(node, inputs, facts)
    keep_private(folder)


def _title(node: Node) -> str:
    return f"{node.stage} {node.title}".strip()


class _ProgressFile(logging.Handler):
    """Keeps a job's progress and warnings in a file, where `da4icl run` sees them from any node of a cluster."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._file = PROGRESS / f"{node.stage}-{node.artifact.name}.json"
        self._state = JobProgress(
            title=_title(node), is_model_job=node.loads_model, warnings=[], done=0, left=None, is_done=False
        )

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            self._state["warnings"].append(f"{getattr(record, 'heading', 'Warning')}: {record.getMessage()}")
        elif progress := getattr(record, "progress", None):
            self._state["done"], self._state["left"] = progress
            self._state["is_done"] = record.msg == "done"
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
def script(log_file: str, title: str) -> Iterator[None]:
    """Logs a script's work, and then ends the process. An error is also kept in a file, for the run to end on."""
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
    log.info("done", extra={"progress": (1, 0)})
    # All is on disk, and taking torch apart would add a second to every job.
    sys.stdout.flush()
    os._exit(0)


@contextmanager
def job(snakemake: Any) -> Iterator[Facts]:
    """The `script` of a planned job, which writes an artifact. It yields the place for the job's facts."""
    node, planned_package = snakemake.params.node
    with script(snakemake.log[0], _title(node)):
        log.addHandler(_ProgressFile(node))
        if node.loads_model:
            gc.set_threshold(100_000)  # sooner than in other jobs, since its garbage can hold tensors
        log.debug("started", extra={"progress": (0, None)})
        if package_checksum() != planned_package and node.current_code() != node.described["code"]:
            raise StudyError("da4icl's code changed after this run was planned. Run the study again.")
        with recording(node, snakemake.input) as facts:
            yield facts
        if facts.get("tokens"):
            log.info(f"{facts['tokens']:,} tokens went through the model")
