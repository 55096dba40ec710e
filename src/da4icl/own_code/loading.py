"""Loads what a reference such as `mine.py:name` names.

A file is read once, and its checksum and its code both come from those bytes, so no result gets another version's key.
"""

import ast
import gc
import hashlib
import inspect
import re
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from da4icl.errors import StudyError, some, suggest
from da4icl.hashing import digest
from da4icl.own_code import reads
from da4icl.own_code.helpers import Helpers
from da4icl.own_code.reads import Reads
from da4icl.own_code.scripts import needed_statements
from da4icl.study_folder import in_study

_MODULE_PREFIX = "da4icl_own_"
SLOW_LOAD = 0.5  # seconds; such a module may hold a model, whose earlier copy must not wait for the collector
READ_ONLY = "A transcript's arrays are read-only, since all folds share them. Change a copy, from `.copy()`."


class Failed(StudyError):
    """A user's code raised an exception, which is this one's cause."""


class WrongResult(StudyError):
    """A user's code returned something of the wrong type or shape."""


@dataclass(frozen=True)
class OwnFile:
    """One version of a user's Python file."""

    name: str  # as the config has it
    path: Path  # absolute
    source: bytes = field(repr=False)
    is_script: bool = False  # it is the program that is running, so its own work must not be done again
    package: str = ""  # where its relative imports start
    # What it imports or reads and has been edited since the study first read it: names, and checksums.
    edited: tuple[tuple[str, str], ...] = ()

    @cached_property
    def source_checksum(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    @property
    def checksum(self) -> str:
        """Changes with any edit of the file, or of one that it has imported or read in this study."""
        return digest([self.source_checksum, self.edited]) if self.edited else self.source_checksum

    @property
    def record_name(self) -> str:
        """The name under which a study records what this source reads."""
        return digest([self.name, self.source_checksum])

    @cached_property
    def has_read(self) -> dict[Path, str]:
        """The checksums of what it imported or read while it was held. They go into its pickle."""
        return {}


_held: ContextVar[dict[str, OwnFile] | None] = ContextVar("users' files", default=None)
# By file, `only` and `copy`. None while one is being run.
_modules: dict[tuple[OwnFile, str, str], ModuleType | None] = {}
_loading = RLock()


def is_reference(value: object) -> bool:
    """Whether a setting names something in a user's file."""
    return isinstance(value, str) and re.fullmatch(r".+\.py:\w+", value) is not None


def file_of(reference: str) -> str:
    """The file that a reference names."""
    return reference.rpartition(":")[0]


def _loaded(file: OwnFile) -> dict[tuple[OwnFile, str, str], Reads]:
    """What each loaded copy of a file has read, by its key in `_modules`."""
    with _loading:
        return {key: module.__own_reads__ for key, module in _modules.items() if module and key[0] == file}


def _unload_if_stale(file: OwnFile) -> None:
    """Forgets the copies of a file that have imported or read something which has changed since."""
    for key, of_copy in _loaded(file).items():
        if reads.changed(of_copy.checksums):
            _modules.pop(key, None)


def _check_reads(file: OwnFile) -> None:
    """Raises if the file would now read something else than it has. A missing file is for its own code to report."""
    if edited := [path for path, state in reads.changed(file.has_read).items() if state != reads.MISSING]:
        raise StudyError(
            f"{some(map(reads.name_of, edited))} changed after {file.name} had read it. Run the study again, or fit "
            "the estimator again."
        )


@contextmanager
def holding(files: dict[str, OwnFile]) -> Iterator[None]:
    """Within this, a file stays as `files` has it under its name. One that is not there is added when it is read.

    What a file imports or reads cannot be held, so a change to that is refused.
    """
    for file in files.values():
        _check_reads(file)
        _unload_if_stale(file)
    token = _held.set(files)
    try:
        yield
    finally:
        _held.reset(token)
    for file in files.values():
        for of_copy in _loaded(file).values():
            file.has_read.update(of_copy.checksums)
        _check_reads(file)


def record_reads(files: dict[str, OwnFile]) -> None:
    """Adds what these files read while they were held to the study's record, from which later keys are made."""
    for file in files.values():
        reads.record(file.record_name, file.has_read)


def read(name: str, is_script: bool = False, package: str = "") -> OwnFile:
    """The file of this name: as it is held, or else as it is on the disk."""
    held = _held.get()
    if held is not None and name in held:
        return held[name]
    path = in_study(name).absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise StudyError(
            f"{name} cannot be read: {error.strerror} ({path}). Give its path from the study's folder, or in full."
        ) from None
    program = getattr(sys.modules.get("__main__"), "__file__", None)
    file = OwnFile(name, path, source, is_script or str(path) == program, package)
    edited = reads.changed(reads.recorded(file.record_name))
    file = replace(file, edited=tuple(sorted((reads.name_of(path), state) for path, state in edited.items())))
    _unload_if_stale(file)
    if held is not None:
        held[name] = file
    return file


def changed_input(name: str, since: str) -> StudyError:
    """The error for a file of the config's whose checksum is not what it was."""
    message = f"{name} changed after {since}"
    if name.endswith(".py") and in_study(name).is_file():
        edited = some(name for name, _ in read(name).edited)
        message += ", or a file that it imports or reads did" + (f" ({edited})" if edited else "")
    return StudyError(f"{message}. Run the study again.")


def place_of(error: BaseException) -> str | None:
    """The file and line at which an exception was last in a user's code, if it ever was."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_globals.get("__own_file__")
        if file and frame.f_code.co_filename == str(file.path):
            return f"{file.name}, line {line}"
    return None


def is_write_to_shared_array(error: BaseException) -> bool:
    """Whether NumPy has refused to change an array that is read-only."""
    return isinstance(error, ValueError) and "read-only" in str(error)


def _in_one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(".")


def _run(file: OwnFile, only: str, copy: str, reads: Reads) -> ModuleType:
    """Runs a file as a module of its own; with `only`, just the statements that this name needs."""
    try:
        tree = ast.parse(file.source, str(file.path))
        if only:
            tree.body = needed_statements(tree.body, only)
        compile(tree, str(file.path), "exec", dont_inherit=True)  # which finds errors that parsing does not
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise StudyError(f"{file.name}, line {line}: SyntaxError: {error.args[0]}. Fix that line.") from None
    # The name is the same in every job, so that what one job pickles of the user's classes, another can open.
    module = ModuleType(_MODULE_PREFIX + digest([file.name, file.source_checksum, only]) + copy)
    vars(module).update(__file__=str(file.path), __package__=file.package, __own_file__=file)
    sys.modules[module.__name__] = module
    helpers = Helpers(f"{module.__name__}_helpers", [file.path.parent, in_study(".").absolute()], reads)
    try:
        helpers.run(tree, module)
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        place = place_of(error) or file.name
        raise StudyError(f"{place}: the file cannot be loaded. {_in_one_line(error)}. Fix that line.") from error
    return module


def _module(file: OwnFile, name: str, copy: str) -> ModuleType:
    """The module in which to look for a name. Each version of a file is run once for each `copy`."""
    key = file, name if file.is_script else "", copy
    with _loading:
        if key not in _modules:
            _modules[key] = None
            try:
                _modules[key] = _run(*key, Reads())
            except BaseException:
                del _modules[key]
                raise
        module = _modules[key]
    if module is None:
        raise StudyError(
            f"{file.name} uses {name} while it is being loaded. Put that work under `if __name__ == '__main__':`."
        )
    return module


@dataclass(frozen=True)
class Definition:
    """A function or class in one version of a user's file. Its pickle holds that file."""

    file: OwnFile
    name: str
    copy: str = ""  # definitions that differ in this share no module, and so no variable

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}"

    @property
    def key(self) -> str:
        """A name that changes with the file's checksum, and is safe in a path."""
        return f"{self.name}-{self.file.checksum[:20]}"

    @property
    def reads(self) -> Reads:
        """What its module has imported and read so far."""
        return _module(self.file, self.name, self.copy).__own_reads__

    def dedicate_to(self, purpose: object) -> None:
        """Loads its module and that one's helpers anew if they have served another purpose, so no variable is left."""
        with _loading:
            module = _module(self.file, self.name, self.copy)
            if vars(module).setdefault("__own_purpose__", purpose) == purpose:
                return
            key = next(key for key, loaded in _modules.items() if loaded is module)
            started = time.monotonic()
            _modules[key] = fresh = _run(*key, module.__own_reads__)
            vars(fresh)["__own_purpose__"] = purpose
        del module
        if time.monotonic() - started > SLOW_LOAD:
            gc.collect()

    @property
    def value(self) -> Any:
        """The function or class itself."""
        names = vars(_module(self.file, self.name, self.copy))
        if self.name not in names:
            defined = [name for name, value in names.items() if getattr(value, "__module__", "") == names["__name__"]]
            advice = suggest(self.name, defined) if defined else "Define it at the top level of the file."
            raise StudyError(f"{self.file.name} has no function or class '{self.name}'. {advice}")
        return names[self.name]

    def place(self, member: str = "") -> str:
        """The file and line of the definition, or of a member of its class, for a message."""
        statements = ast.parse(self.file.source).body
        place = self.file.name
        for name in (self.name, member):
            for statement in reversed(statements):
                if isinstance(statement, ast.FunctionDef | ast.ClassDef) and statement.name == name:
                    place = f"{self.file.name}, line {statement.lineno}"
                    statements = statement.body
                    break
        return place

    def check_signature(self, parameters: Sequence[str], member: str = "") -> None:
        """Raises unless the function, or this member of the class, can be called with these arguments, in order."""
        function = getattr(self.value, member) if member else self.value
        name = member or self.name
        advice = f"Write `def {name}({', '.join(parameters)}):`."
        if not callable(function) or inspect.isclass(function):
            raise StudyError(f"{self.place(member)}: {name} is not a function. {advice}")
        try:
            signature = inspect.signature(function)
        except ValueError:  # a compiled function need not tell
            return
        try:
            signature.bind(*parameters)
        except TypeError:
            raise StudyError(
                f"{self.place(member)}: {name} takes ({', '.join(signature.parameters)}), and is called with "
                f"{len(parameters)} arguments. {advice}"
            ) from None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Gives any exception within the file and line that it came from."""
        try:
            yield
        except StudyError:
            raise
        except Exception as error:
            place = place_of(error) or self.place()
            advice = READ_ONLY if is_write_to_shared_array(error) else "Fix it."
            raise Failed(f"{place}: {self} failed with {_in_one_line(error)}. {advice}") from error


def load(reference: str) -> Definition:
    """What a reference names. The file is read now, and run when its `value` is first asked for."""
    return Definition(read(file_of(reference)), reference.rpartition(":")[2])


def load_function(reference: str, parameters: Sequence[str], copy: str = "") -> Definition:
    """The function that a reference names, once it is seen to take these arguments."""
    definition = replace(load(reference), copy=copy)
    definition.check_signature(parameters)
    return definition
