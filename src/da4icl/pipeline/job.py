"""What surrounds every script: its log, its errors, and the record that finishes its artifact."""

import gc
import json
import logging
import os
import platform
import resource
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from da4icl.corpus.listing import file_checksum
from da4icl.engine.memo import installed
from da4icl.errors import StudyError
from da4icl.files import keep_private, write_json
from da4icl.hashing import checksum, digest, package_checksum
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.run_state import ERRORS, PROGRESS
from da4icl.pipeline.storage.artifacts import FORMAT, RECORD, Facts, sealed

log = logging.getLogger("da4icl")

PACKAGES = ("da4icl", "snakemake", "tokenizers", "numpy", "scipy", "scikit-learn")


def peak_memory() -> dict[str, int]:
    peak = {"peak_ram": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)}
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        peak["peak_gpu"] = sum(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count())))
    return peak


@contextmanager
def recording(node: Node, inputs: Mapping[str, Any]) -> Iterator[Facts]:
    """Gives the job an empty folder and a place for its facts, and writes the record once all went well."""
    folder, facts, started = node.artifact.folder, Facts(), time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    yield facts
    for name, planned in node.files.items():
        if file_checksum(Path(name).expanduser()) != planned:
            raise StudyError(f"{name} changed after this run was planned. Run the study again.")
    facts |= {"seconds": round(time.monotonic() - started, 2)} | peak_memory()
    facts["versions"] = [
        *facts.get("versions", ()),
        ("python", platform.python_version()),
        *sorted(installed(*PACKAGES)),
    ]
    files = {
        path.relative_to(folder).as_posix(): {"bytes": path.stat().st_size, "sha256": checksum(path)}
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }
    read = {name: list(map(str, group)) for name, group in inputs.items()}
    described = node.described | {"title": node.title}
    record = {"format": FORMAT, "node": described, "inputs": read, "files": files, "facts": facts}
    write_json(folder / RECORD, sealed(record))
    keep_private(folder)


def _title(node: Node) -> str:
    return f"{node.stage} {node.title}".strip()


class _Bar(logging.Handler):
    """Keeps a job's progress and warnings in a file, where `da4icl run` sees them from any node of a cluster."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._file = PROGRESS / f"{node.stage}-{node.artifact.name}.json"
        self._state: dict[str, Any] = {"title": _title(node), "is_model_job": node.loads_model, "warnings": []}

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            self._state["warnings"].append(record.getMessage())
        elif progress := getattr(record, "progress", None):
            self._state |= {"done": progress[0], "left": progress[1], "is_done": record.msg == "done"}
        with suppress(OSError):  # there is no folder unless `da4icl run` is watching
            self._file.write_text(json.dumps(self._state))


@contextmanager
def script(log_file: str, title: str) -> Iterator[None]:
    """Ends the process. An error is also kept in a file, so that the run can end on it."""
    for handler in (logging.FileHandler(log_file, "w", encoding="utf-8"), logging.StreamHandler()):
        handler.setFormatter(logging.Formatter(f"%(asctime)s {title}: %(message)s", "%H:%M:%S"))
        handler.setLevel(logging.INFO)
        log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.propagate = False
    gc.set_threshold(100_000)  # collecting while torch and scikit-learn are imported costs a tenth of that time
    try:
        yield
    except Exception as error:
        message = f"{title} failed with {type(error).__name__}: {error}\n{log_file} has the traceback."
        if isinstance(error, OSError):
            message = f"Cannot finish {title}: {error}. If the disk is full, `da4icl clean` frees some."
        message = str(error) if isinstance(error, StudyError) else message
        log.error(message, exc_info=not isinstance(error, StudyError | OSError))
        ERRORS.mkdir(parents=True, exist_ok=True)
        (ERRORS / f"{digest(log_file)}.txt").write_text(message, encoding="utf-8")
        sys.exit(1)
    log.info("done", extra={"progress": (1, 0)})
    # All is on disk, and taking torch apart would add a second to every job.
    sys.stdout.flush()
    os._exit(0)


@contextmanager
def job(snakemake: Any) -> Iterator[Facts]:
    node, planned_package = snakemake.params.node
    with script(snakemake.log[0], _title(node)):
        log.addHandler(_Bar(node))
        log.debug("started", extra={"progress": (0, None)})
        if package_checksum() != planned_package and node.current_code() != node.described["code"]:
            raise StudyError("da4icl's code changed after this run was planned. Run the study again.")
        with recording(node, snakemake.input) as facts:
            yield facts
        if facts.get("tokens"):
            log.info(f"{facts['tokens']:,} tokens went through the model")
