"""The files that a user's code imports or reads, as Python's audit events show them.

Most are known only once the code has run, which is after its jobs got their keys. So a study records each file's
checksum as a job first read it, and a key holds the files that differ from that record.
"""

import ast
import json
import os
import site
import sys
import sysconfig
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from da4icl.errors import StudyError
from da4icl.files import private_folder, write_json
from da4icl.hashing import PACKAGE, checksum, digest
from da4icl.study_folder import in_study

RECORDS = Path("artifacts/own_code")
IMPORTER = "da4icl.own_code.helpers"  # our only module that opens files on a user's behalf
MISSING = "missing"
WRITTEN = "written"  # in place of a checksum: the code's own output is none of its inputs
# Libraries open these in compiled code, which raises no audit event.
COMPILED_FORMATS = (".parquet", ".feather", ".arrow", ".h5", ".hdf5", ".safetensors", ".onnx", ".sqlite", ".db", ".bin")
NAMED_FOLDERS = 2  # the most that are looked for before such a name, as in HERE / "data" / "norms" / "x.parquet"

_EVENTS = frozenset(("open", "os.mkdir", "os.rename", "os.listdir", "os.scandir", "tempfile.mkdtemp"))
_LIBRARIES: tuple[str | Path, ...] = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    PACKAGE,
)
_SYSTEM: tuple[str | Path, ...] = ("/dev", "/etc", "/proc", "/sys", Path.home() / ".cache")


def is_installed(path: str | Path) -> bool:
    """Whether a path is part of Python, of an installed library or of this package."""
    return any(Path(path).is_relative_to(folder) for folder in _LIBRARIES)


def _absolute(name: Any) -> Path:
    """A full path with its links unresolved, since they may be pointed elsewhere."""
    return Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100


@cache
def _checksum(path: Path, *stat: int) -> str:
    """A file's checksum, which is taken again when its size or either of its times has moved."""
    return checksum(path)


def _state_of(path: Path) -> str:
    """The checksum of a file, or of the names of a folder's files."""
    try:
        if path.is_dir():
            return digest(sorted(file.name for file in path.glob("[!.]*") if file.is_file()))
        stat = path.stat()
        return _checksum(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) if path.is_file() else MISSING
    except OSError:
        return MISSING


def changed(checksums: Mapping[Path, str]) -> dict[Path, str]:
    """The files that no longer have these checksums, with those that they have now."""
    now = {path: _state_of(path) for path, state in checksums.items() if state != WRITTEN}
    return {path: state for path, state in now.items() if state != checksums[path]}


class Reads:
    """What one loaded copy of a user's file has read. That module and its helpers have it as `__own_reads__`."""

    def __init__(self) -> None:
        _start_listening()
        self.checksums: dict[Path, str] = {}  # as each file was first read
        self.created: list[Path] = []  # the files and folders that it made
        self._ignored: set[Path] = set()
        for folder in (*_SYSTEM, *_LIBRARIES, *map(in_study, ("artifacts", "logs", ".snakemake"))):
            self.ignore(folder)

    def ignore(self, folder: str | Path) -> None:
        """Takes nothing in this folder for an input."""
        self._ignored.add(_absolute(folder))

    @property
    def inputs(self) -> dict[Path, str]:
        """The checksums, without the files that the code has written."""
        return {path: state for path, state in self.checksums.items() if state != WRITTEN}

    def note(self, name: Any, is_written: bool = False) -> None:
        """Notes a file or folder that the code uses."""
        path = _absolute(name)
        if "__pycache__" in (path.name, path.parent.name):
            if is_written or path.suffix != ".pyc":
                return
            path = Path(source_from_cache(str(path)))
        if not self._ignored.isdisjoint([path, *path.parents]):
            return
        if is_written:
            if not os.path.lexists(path):
                self.created.append(path)
            self.checksums[path] = self.checksums[path.parent] = WRITTEN  # its folder's listing changes with it
        elif path not in self.checksums:
            self.checksums[path] = _state_of(path)

    def note_named(self, tree: ast.AST, folders: list[str]) -> None:
        """Notes the files of compiled formats whose names stand in some code, also apart from their folders' names."""
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        texts = {text for text in constants if isinstance(text, str) and text.strip("./")}
        places = set(map(Path, folders))
        for _ in range(NAMED_FOLDERS):  # os.path takes a text of any length
            places |= set(filter(os.path.isdir, (place / text for place in places for text in texts)))
        names = [text for text in texts if text.endswith(COMPILED_FORMATS)]
        for path in filter(os.path.isfile, (place / name for place in places for name in names)):
            self.note(path)

    def remove_created(self) -> None:
        """Deletes what is in `created`."""
        while self.created:
            path = self.created.pop()
            with suppress(OSError):  # it is gone, or a folder that holds something else
                path.rmdir() if path.is_dir() else path.unlink()


def _reader(frame: Any) -> Reads | None:
    """The user's code for which a frame works. None if it works for us, or to import or look up a library."""
    while frame:
        if "__own_reads__" in frame.f_globals:
            return frame.f_globals["__own_reads__"]
        module = str(frame.f_globals.get("__name__"))
        is_ours = module.startswith("da4icl.") and module != IMPORTER
        is_import = frame.f_code.co_name == "<module>" and is_installed(frame.f_code.co_filename)
        if is_ours or is_import or module.startswith("importlib.metadata"):
            return None
        frame = frame.f_back
    return None


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or isinstance(arguments[0], int):
        return
    caller = sys._getframe().f_back
    reads = _reader(caller)
    if caller is None or reads is None:
        return
    if event == "open":
        reads.note(arguments[0], is_written=bool(arguments[2] & (os.O_CREAT | os.O_TRUNC)))
    elif event == "os.mkdir":
        if not os.path.lexists(arguments[0]):
            reads.note(arguments[0], is_written=True)
    elif event == "os.rename":
        reads.note(arguments[1], is_written=True)
        if _absolute(arguments[0]) not in reads.created:  # a file that was there before is only moved
            reads.created[:] = [path for path in reads.created if path != _absolute(arguments[1])]
    elif event == "tempfile.mkdtemp":
        reads.ignore(arguments[0])
    elif "importlib" not in caller.f_code.co_filename:  # which lists every folder on the path
        reads.note(arguments[0] or ".")


@cache
def _start_listening() -> None:
    sys.addaudithook(_on_event)


def name_of(path: Path) -> str:
    """A path from the study's folder, if it lies there, so that the study can be moved."""
    study = in_study(".").absolute()
    return str(path.relative_to(study) if path.is_relative_to(study) else path)


def recorded(version: str) -> dict[Path, str]:
    """The checksums of all that this version of a user's file has read in the study, as it first read each."""
    study = in_study(".").absolute()
    checksums: dict[Path, str] = {}
    for file in sorted((study / RECORDS / version).glob("*.json")):
        try:
            entries = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError):
            raise StudyError(
                f"{file} is damaged. Delete all in artifacts/ but memo/ and history/, and run the study again."
            ) from None
        for name, state in entries.items():
            if study / name not in checksums or state == WRITTEN:
                checksums[study / name] = state
    return checksums


def record(version: str, checksums: Mapping[Path, str]) -> None:
    """Adds what is new to the study's record. Each addition is a file of its own, so jobs need no lock."""
    known = recorded(version)
    new = {}
    for path, state in checksums.items():
        # An output matters only if it has been taken for an input.
        is_new = known.get(path, WRITTEN) != WRITTEN if state == WRITTEN else path not in known
        if is_new:
            new[name_of(path)] = state
    if new:
        private_folder(in_study(RECORDS.parent))
        write_json(in_study(RECORDS) / version / f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.json", new)
