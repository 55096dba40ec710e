"""Loads what a reference such as `mine.py:name` names.

A file is read once, and its checksum and its code both come from those bytes, so no result gets another version's key.
"""

import ast
import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from da4icl.errors import StudyError, suggest
from da4icl.hashing import digest
from da4icl.own_code.scripts import needed_statements
from da4icl.study_folder import in_study

_MODULE_PREFIX = "da4icl_own_"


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

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.source).hexdigest()


_held: ContextVar[dict[str, OwnFile] | None] = ContextVar("users' files", default=None)
_modules: dict[tuple[OwnFile, str], ModuleType | None] = {}  # None while one is being run
_loading = RLock()


def is_reference(value: object) -> bool:
    """Whether a setting names something in a user's file."""
    return isinstance(value, str) and re.fullmatch(r".+\.py:\w+", value) is not None


def file_of(reference: str) -> str:
    """The file that a reference names."""
    return reference.rpartition(":")[0]


@contextmanager
def holding(files: dict[str, OwnFile]) -> Iterator[None]:
    """Within this, a file stays as `files` has it under its name. One that is not there is added when it is read."""
    token = _held.set(files)
    try:
        yield
    finally:
        _held.reset(token)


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
    if held is not None:
        held[name] = file
    return file


def place_of(error: BaseException) -> str | None:
    """The file and line at which an exception was last in a user's code, if it ever was."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_globals.get("__own_file__")
        if file and frame.f_code.co_filename == str(file.path):
            return f"{file.name}, line {line}"
    return None


def _in_one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(".")


def _run(file: OwnFile, only: str) -> ModuleType:
    """Runs a file as a module of its own; with `only`, just the statements that this name needs."""
    try:
        tree = ast.parse(file.source, str(file.path))
        if only:
            tree.body = needed_statements(tree.body, only)
        code = compile(tree, str(file.path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise StudyError(f"{file.name}, line {line}: SyntaxError: {error.args[0]}. Mend that line.") from None
    # The name is the same in every job, so that what one job pickles of the user's classes, another can open.
    module = ModuleType(_MODULE_PREFIX + digest([file.name, file.checksum, only]))
    vars(module).update(__file__=str(file.path), __package__=file.package, __own_file__=file)
    sys.modules[module.__name__] = module
    try:
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        place = place_of(error) or file.name
        raise StudyError(f"{place}: the file cannot be loaded. {_in_one_line(error)}. Mend that line.") from error
    return module


def _module(file: OwnFile, name: str) -> ModuleType:
    """The module in which to look for a name. Each version of a file is run once."""
    only = name if file.is_script else ""
    with _loading:
        if (file, only) not in _modules:
            _modules[file, only] = None
            try:
                _modules[file, only] = _run(file, only)
            except BaseException:
                del _modules[file, only]
                raise
        module = _modules[file, only]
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

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}"

    @property
    def key(self) -> str:
        """A name that changes with any edit of the file, and is safe in a path."""
        return f"{self.name}-{self.file.checksum[:20]}"

    @property
    def value(self) -> Any:
        """The function or class itself."""
        names = vars(_module(self.file, self.name))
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
            raise Failed(
                f"{place_of(error) or self.place()}: {self} failed with {_in_one_line(error)}. Mend it."
            ) from error


def load(reference: str) -> Definition:
    """What a reference names. The file is read now, and run when its `value` is first asked for."""
    return Definition(read(file_of(reference)), reference.rpartition(":")[2])


def load_function(reference: str, parameters: Sequence[str]) -> Definition:
    """The function that a reference names, once it is seen to take these arguments."""
    definition = load(reference)
    definition.check_signature(parameters)
    return definition
