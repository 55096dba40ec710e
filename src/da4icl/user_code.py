"""Loads what a reference such as `mine.py:name` names, and notes which files that code imports and reads.

A file is read once, and its checksum and its code both come from those bytes, so no result gets another version's key.
What the code imports and reads is known only once it has run, which is after its jobs got their keys. So a study
records each such file's checksum as a job first read it, and a key holds the files that differ from that record.
"""

import ast
import builtins
import dis
import gc
import hashlib
import inspect
import json
import os
import re
import site
import sys
import sysconfig
import time
import traceback
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import invalidate_caches
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import source_from_cache
from pathlib import Path
from threading import RLock
from types import CodeType, FunctionType, ModuleType
from typing import Any

from da4icl.errors import StudyError, some, suggest
from da4icl.files import in_study, private_folder, write_json
from da4icl.hashing import checksum, digest

RECORDS = Path("artifacts/own_code")
MISSING = "missing"
WRITTEN = "written"  # in place of a checksum: the code's own output is none of its inputs
# Libraries open these in compiled code, which raises no audit event.
COMPILED_FORMATS = (".parquet", ".feather", ".arrow", ".h5", ".hdf5", ".safetensors", ".onnx", ".sqlite", ".db", ".bin")
SLOW_LOAD = 0.5  # seconds; such a module may hold a model, whose earlier copy must not wait for the collector
_EVENTS = {"open", "os.mkdir", "os.rename", "os.listdir", "os.scandir", "tempfile.mkdtemp"}
_LIBRARIES = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), Path(__file__).parent]


class Failed(StudyError):
    """A user's code raised an exception, which is this one's cause."""


class WrongResult(StudyError):
    """A user's code returned something of the wrong type or shape."""


def is_reference(value: object) -> bool:
    """Whether a setting names something in a user's file."""
    return isinstance(value, str) and re.fullmatch(r".+\.py:\w+", value) is not None


def file_of(reference: str) -> str:
    """The file that a reference names."""
    return reference.rpartition(":")[0]


def name_of(path: Path) -> str:
    """A path from the study's folder, if it lies there, so that the study can be moved."""
    study = in_study(".").absolute()
    return str(path.relative_to(study) if path.is_relative_to(study) else path)


# What the code reads


def _is_installed(path: str) -> bool:
    return any(Path(path).is_relative_to(str(folder)) for folder in _LIBRARIES)


def _absolute(name: Any) -> Path:
    """A full path with its links unresolved, since they may be pointed elsewhere."""
    return Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100


@cache
def _cached_checksum(path: Path, *size_and_times: int) -> str:
    return checksum(path)


def _checksum_of(path: Path) -> str:
    """The checksum of a file, or of the names of a folder's files."""
    with suppress(OSError):
        if path.is_dir():
            return digest(sorted(file.name for file in path.glob("[!.]*") if file.is_file()))
        if path.is_file():
            stat = path.stat()
            return _cached_checksum(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return MISSING


def _changed(checksums: Mapping[Path, str]) -> dict[Path, str]:
    """The files that no longer have these checksums, with those that they have now."""
    now = {path: _checksum_of(path) for path, earlier in checksums.items() if earlier != WRITTEN}
    return {path: current for path, current in now.items() if current != checksums[path]}


class Reads:
    """What one loaded copy of a user's file has read. That module and its helpers have it as `__user_reads__`."""

    def __init__(self) -> None:
        _start_listening()
        self.checksums: dict[Path, str] = {}  # as each file was first read
        self.created: list[Path] = []  # the files and folders that it made
        outputs = map(in_study, ("artifacts", "logs", ".snakemake"))
        self._ignored = set(map(_absolute, ("/dev", "/etc", "/proc", "/sys", Path.home() / ".cache", *outputs)))
        self._ignored.update(map(_absolute, _LIBRARIES))

    def ignore(self, folder: str | Path) -> None:
        """Takes nothing in this folder for an input."""
        self._ignored.add(_absolute(folder))

    @property
    def inputs(self) -> dict[Path, str]:
        """The checksums, without the files that the code has written."""
        return {path: value for path, value in self.checksums.items() if value != WRITTEN}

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
            self.checksums[path] = _checksum_of(path)

    def remove_created(self) -> None:
        """Deletes what is in `created`."""
        while self.created:
            path = self.created.pop()
            with suppress(OSError):  # it is gone, or a folder that holds something else
                path.rmdir() if path.is_dir() else path.unlink()


def _reader(frame: Any) -> Reads | None:
    """The user's code for which a frame works. None if it works for us, or to import or look up a library."""
    while frame and "__user_reads__" not in frame.f_globals:
        module = str(frame.f_globals.get("__name__"))
        is_ours = module.startswith("da4icl.") and frame.f_code is not _Importer.import_for_user.__code__
        is_import = frame.f_code.co_name == "<module>" and _is_installed(frame.f_code.co_filename)
        if is_ours or is_import or module.startswith("importlib.metadata"):
            return None
        frame = frame.f_back
    return frame and frame.f_globals["__user_reads__"]


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or isinstance(arguments[0], int):
        return
    caller = sys._getframe().f_back
    if caller is None or (reads := _reader(caller)) is None:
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
    sys.addaudithook(_on_audit_event)


def _compiled_files_named(tree: ast.AST, folders: Sequence[str]) -> Iterator[Path]:
    """The files of compiled formats whose names stand in some code, as in `HERE / "data" / "norms" / "x.parquet"`."""
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = {text for text in constants if isinstance(text, str) and text.strip("./")}
    places = set(map(Path, folders))
    for _ in range(2):  # os.path takes a text of any length
        places |= set(filter(os.path.isdir, (place / text for place in places for text in texts)))
    names = [text for text in texts if text.endswith(COMPILED_FORMATS)]
    return filter(os.path.isfile, (place / name for place in places for name in names))


class _Importer(Loader):
    """Runs a user's code, and imports its helper modules into a package that no other loaded file shares.

    So two helpers of one name never meet, an edited one is loaded again, and what it reads counts for each importer.
    """

    def __init__(self, package: str, folders: Sequence[Path], reads: Reads) -> None:
        self._package = package
        self._folders = list(dict.fromkeys(map(str, folders)))
        self._reads = reads
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = self._folders
        sys.meta_path[:] = [self, *(other for other in sys.meta_path if getattr(other, "_package", None) != package)]
        # For a helper that a pickle or `import_module` asks for by name. At the end of the path it hides nothing.
        sys.path += [folder for folder in self._folders if folder not in sys.path]
        invalidate_caches()

    def run(self, tree: ast.Module, module: ModuleType) -> None:
        """Runs code in a module, with our import statement, and with its reads noted."""
        for path in _compiled_files_named(tree, self._folders):
            self._reads.note(path)
        module_builtins = vars(builtins) | {"__import__": self.import_for_user}
        vars(module).update(__builtins__=module_builtins, __user_reads__=self._reads)
        exec(compile(tree, str(module.__file__), "exec", dont_inherit=True), vars(module))

    def _is_helper(self, name: str) -> bool:
        """Whether a top-level name is a module of the user's. Python's own and a library's go first."""
        if f"{self._package}.{name}" in sys.modules:
            return True
        beside = None if name in {*sys.stdlib_module_names, "da4icl"} else PathFinder.find_spec(name, self._folders)
        if beside is None or PathFinder.find_spec(name, list(filter(_is_installed, sys.path))):
            return False
        # A folder without __init__.py may be one of data, and gives way to a module anywhere on the path.
        return bool(beside.origin) or not getattr(PathFinder.find_spec(name), "origin", None)

    def import_for_user(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """Stands in for `__import__`."""
        top = name.partition(".")[0]
        # Compiled code, such as pickle's, passes a list, and then looks the module up under the name that it gave.
        if not level and not isinstance(fromlist, list) and self._is_helper(top):
            module = __import__(f"{self._package}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{self._package}.{top}"]
        try:
            module = __import__(name, globals, locals, fromlist, level)
        except ModuleNotFoundError:  # an optional helper, which counts as soon as it is written
            for folder in self._folders:
                self._reads.note(Path(folder, f"{top}.py"))
            raise
        # No file is opened for a module that was imported earlier.
        for found in (module, *(vars(module).get(member) for member in fromlist or ())):
            if isinstance(found, ModuleType) and (file := vars(found).get("__file__")):
                self._reads.note(file)
        return module

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        path = Path(str(module.__file__))
        self._reads.note(path)
        self.run(ast.parse(path.read_bytes(), path), module)


# Versions of a file


@dataclass(frozen=True)
class UserFile:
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
    def records(self) -> Path:
        """The folder in which the study records what this source reads."""
        return in_study(RECORDS) / digest([self.name, self.source_checksum])

    @cached_property
    def has_read(self) -> dict[Path, str]:
        """The checksums of what it imported or read while it was held. They go into its pickle."""
        return {}


_held: ContextVar[dict[str, UserFile] | None] = ContextVar("users' files", default=None)
# For each file, its loaded copies by their modules' names. A copy is None while it is being run.
_modules: dict[UserFile, dict[str, ModuleType | None]] = {}
_loading = RLock()


def _recorded(file: UserFile) -> dict[Path, str]:
    """The checksums of all that this version of a user's file has read in the study, as it first read each."""
    checksums: dict[Path, str] = {}
    for record in sorted(file.records.glob("*.json")):
        try:
            entries = dict(json.loads(record.read_bytes()))
        except (ValueError, TypeError):
            raise StudyError(
                f"{record} is damaged. Delete all in artifacts/ but memo/ and history/, and run the study again."
            ) from None
        for name, value in entries.items():
            path = in_study(".").absolute() / name
            if path not in checksums or value == WRITTEN:
                checksums[path] = value
    return checksums


def record_reads(files: dict[str, UserFile]) -> None:
    """Adds what held files have read to the study's record. Each addition is a file, so jobs need no lock."""
    for file in files.values():
        known = _recorded(file)
        new = {}
        for path, value in file.has_read.items():
            # An output matters only if it has been taken for an input.
            is_new = known.get(path, WRITTEN) != WRITTEN if value == WRITTEN else path not in known
            if is_new:
                new[name_of(path)] = value
        if new:
            private_folder(in_study(RECORDS.parent))
            write_json(file.records / f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}.json", new)


def _unload_if_stale(file: UserFile) -> None:
    """Forgets the copies of a file that have imported or read something which has changed since."""
    with _loading:
        for name, module in list(_modules.get(file, {}).items()):
            if module and _changed(module.__user_reads__.checksums):
                del _modules[file][name]


def _refuse_changed_reads(file: UserFile) -> None:
    """Raises if the file would now read something else than it has. A missing file is for its own code to report."""
    if edited := [path for path, value in _changed(file.has_read).items() if value != MISSING]:
        raise StudyError(
            f"{some(map(name_of, edited))} changed after {file.name} had read it. Run the study again, or fit the "
            "estimator again."
        )


@contextmanager
def holding(files: dict[str, UserFile]) -> Iterator[None]:
    """Within this, a file stays as `files` has it under its name. One that is not there is added when it is read.

    What a file imports or reads cannot be held, so a change to that is refused.
    """
    for file in files.values():
        _refuse_changed_reads(file)
        _unload_if_stale(file)
    token = _held.set(files)
    try:
        yield
    finally:
        _held.reset(token)
    for file in files.values():
        with _loading:
            for module in filter(None, _modules.get(file, {}).values()):
                file.has_read.update(module.__user_reads__.checksums)
        _refuse_changed_reads(file)


def read_file(name: str, is_script: bool = False, package: str = "") -> UserFile:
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
    file = UserFile(name, path, source, is_script or str(path) == program, package)
    edited = sorted((name_of(path), value) for path, value in _changed(_recorded(file)).items())
    file = replace(file, edited=tuple(edited))
    _unload_if_stale(file)
    if held is not None:
        held[name] = file
    return file


def changed_input(name: str, since: str) -> StudyError:
    """The error for a file of the config's whose checksum is not what it was."""
    message = f"{name} changed after {since}"
    if name.endswith(".py") and in_study(name).is_file():
        edited = some(name for name, _ in read_file(name).edited)
        message += ", or a file that it imports or reads did" + (f" ({edited})" if edited else "")
    return StudyError(f"{message}. Run the study again.")


# Running a file


def _names(code: CodeType, *operations: str) -> Iterator[str]:
    """The names on which some code does these operations, also within its functions and classes."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, *operations)


def _changed_in_place(statement: ast.stmt) -> Iterator[str]:
    """The variables that a statement changes, as `words.append(word)` and `weights[word] = 1` do."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return
    for node in ast.walk(statement):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
                yield name
            case ast.Subscript(ast.Name(name), ctx=ast.Store()) | ast.Attribute(ast.Name(name), ctx=ast.Store()):
                yield name


def _needed_statements(statements: Sequence[ast.stmt], name: str) -> list[ast.stmt]:
    """A script's imports, and the statements that give this name its value, or any name that those read."""
    codes = {statement: compile(ast.Module([statement], []), "<script>", "exec") for statement in statements}
    binds = {
        statement: {step.argval for step in dis.get_instructions(code) if step.opname in ("STORE_NAME", "STORE_GLOBAL")}
        for statement, code in codes.items()
    }
    kept: set[ast.stmt] = {statement for statement in statements if isinstance(statement, ast.Import | ast.ImportFrom)}
    imported = {bound for statement in kept for bound in binds[statement]}  # `np.save(...)` does not change `np`
    sets = {statement: binds[statement] | (set(_changed_in_place(statement)) - imported) for statement in statements}
    needed = {name}
    while further := [statement for statement in statements if statement not in kept and sets[statement] & needed]:
        kept.update(further)
        needed.update(read for statement in further for read in _names(codes[statement], "LOAD_GLOBAL", "LOAD_NAME"))
    return [statement for statement in statements if statement in kept]


def place_of(error: BaseException) -> str | None:
    """The file and line at which an exception was last in a user's code, if it ever was."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_globals.get("__user_file__")
        if file and frame.f_code.co_filename == str(file.path):
            return f"{file.name}, line {line}"
    return None


def is_write_to_shared_array(error: BaseException) -> bool:
    """Whether NumPy has refused to change an array that is read-only."""
    return isinstance(error, ValueError) and "read-only" in str(error)


def _in_one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(".")


@dataclass(frozen=True)
class Definition:
    """A function or class in one version of a user's file. Its pickle holds that file."""

    file: UserFile
    name: str
    copy: str = ""  # definitions that differ in this share no module, and so no variable

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}"

    @property
    def key(self) -> str:
        """A name that changes with the file's checksum, and is safe in a path."""
        return f"{self.name}-{self.file.checksum[:20]}"

    @property
    def _module_name(self) -> str:
        """The same in every job, so that what one job pickles of the user's classes, another can open."""
        file = self.file
        return f"da4icl_own_{digest([file.name, file.source_checksum, self.name if file.is_script else ''])}{self.copy}"

    def _run(self, reads: Reads) -> ModuleType:
        """Runs the file as a new module; of a script, only what the definition needs."""
        file = self.file
        module = sys.modules[self._module_name] = ModuleType(self._module_name)
        vars(module).update(__file__=str(file.path), __package__=file.package, __user_file__=file)
        importer = _Importer(f"{module.__name__}_helpers", [file.path.parent, in_study(".").absolute()], reads)
        try:
            tree = ast.parse(file.source, str(file.path))
            if file.is_script:
                tree.body = _needed_statements(tree.body, self.name)
            importer.run(tree, module)
        except (Exception, SystemExit) as error:
            del sys.modules[module.__name__]
            if isinstance(error, SyntaxError) and error.filename == str(file.path):
                raise StudyError(
                    f"{file.name}, line {error.lineno}: SyntaxError: {error.msg}. Fix that line."
                ) from None
            place = place_of(error) or file.name
            raise StudyError(f"{place}: the file cannot be loaded. {_in_one_line(error)}. Fix that line.") from error
        return module

    def _module(self) -> ModuleType:
        """The module in which to look for the name. Each version of a file is run once for each `copy`."""
        name = self._module_name
        with _loading:
            copies = _modules.setdefault(self.file, {})
            if name not in copies:
                copies[name] = None
                try:
                    copies[name] = self._run(Reads())
                except BaseException:
                    del copies[name]
                    raise
            if module := copies[name]:
                return module
        advice = "Put that work under `if __name__ == '__main__':`."
        raise StudyError(f"{self.file.name} uses {self.name} while it is being loaded. {advice}")

    @property
    def reads(self) -> Reads:
        """What its module has imported and read so far."""
        return self._module().__user_reads__

    def dedicate_to(self, purpose: object) -> None:
        """Loads its module and that one's helpers anew if they have served another purpose, so no variable is left."""
        with _loading:
            if vars(self._module()).setdefault("__user_purpose__", purpose) == purpose:
                return
            started = time.monotonic()
            fresh = _modules[self.file][self._module_name] = self._run(self.reads)
            vars(fresh)["__user_purpose__"] = purpose
        if time.monotonic() - started > SLOW_LOAD:
            gc.collect()

    @property
    def value(self) -> Any:
        """The function or class itself."""
        names = vars(self._module())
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
        with suppress(ValueError):  # a compiled function need not tell
            signature = inspect.signature(function)
            try:
                signature.bind(*parameters)
            except TypeError:
                fault = f"takes ({', '.join(signature.parameters)}), and is called with {len(parameters)} arguments"
                raise StudyError(f"{self.place(member)}: {name} {fault}. {advice}") from None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Gives any exception within the file and line that it came from."""
        try:
            yield
        except StudyError:
            raise
        except Exception as error:
            place = place_of(error) or self.place()
            advice = "Fix it."
            if is_write_to_shared_array(error):
                advice = (
                    "A transcript's arrays are read-only, since all folds share them. Change a copy, from `.copy()`."
                )
            raise Failed(f"{place}: {self} failed with {_in_one_line(error)}. {advice}") from error


def load(reference: str) -> Definition:
    """What a reference names. The file is read now, and run when its `value` is first asked for."""
    return Definition(read_file(file_of(reference)), reference.rpartition(":")[2])


def load_function(reference: str, parameters: Sequence[str], copy: str = "") -> Definition:
    """The function that a reference names, once it is seen to take these arguments."""
    definition = replace(load(reference), copy=copy)
    definition.check_signature(parameters)
    return definition


# Functions and classes that an estimator is given


@dataclass(frozen=True)
class Address:
    """Where a function or class is written. Unlike the object, it means the same in any process."""

    file: str
    name: str
    is_script: bool
    package: str

    def load(self) -> Definition:
        return Definition(read_file(self.file, self.is_script, self.package), self.name)


def _functions(value: Any) -> list[FunctionType]:
    """A function, or those that are written in the body of a class, without their decorators."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    functions = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    return [function for function in functions if function.__globals__.get("__name__") == value.__module__]


def address_of(value: Any) -> Address:
    """Raises unless the value is a function or class at the top level of a file."""
    name = getattr(value, "__qualname__", type(value).__name__)
    advice = "Write it with `def` or `class` at the top level of a .py file, and import it from there."
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        raise StudyError(f"A {type(value).__name__} object has no file by which to tell its results apart. {advice}")
    if not name.isidentifier():
        kind = "A lambda" if name.endswith("<lambda>") else f"{name} is nested in a function or class, and so"
        raise StudyError(f"{kind} cannot be found again in its file. {advice}")
    # An object that was sent to a worker has lost its module, but its functions still know their file.
    namespaces = [function.__globals__ for function in _functions(value)]
    namespace = namespaces[0] if namespaces else getattr(sys.modules.get(value.__module__), "__dict__", {})
    path = Path(namespace.get("__file__") or "")
    if path.suffix != ".py" or not path.is_file():
        raise StudyError(f"{name} is not in a file: it comes from a notebook or a prompt. {advice}")
    return Address(str(path.absolute()), name, value.__module__ == "__main__", namespace.get("__package__") or "")


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float) and value == value


def _differences(in_memory: Any, in_file: Any) -> Iterator[str]:
    """The names of the functions and constants in which two versions of a definition differ."""
    for live, saved in zip(_functions(in_memory), _functions(in_file), strict=False):
        if live.__code__ != saved.__code__:
            yield live.__name__
        names = set(_names(live.__code__, "LOAD_GLOBAL", "LOAD_NAME"))
        spaces = [(live.__globals__, saved.__globals__, names)]
        # And the public attributes that it may read of a helper module, or of its own class.
        attributes = {name for name in _names(live.__code__, "LOAD_ATTR") if not name.startswith("_")}
        owners = [(live.__globals__.get(name), saved.__globals__.get(name)) for name in names]
        for owner, saved_owner in (*owners, (in_memory, in_file)):
            if owner is not saved_owner and all(isinstance(each, ModuleType | type) for each in (owner, saved_owner)):
                spaces.append((vars(owner), vars(saved_owner), attributes))
        for live_space, saved_space, used in spaces:
            for name in used:
                values = live_space.get(name), saved_space.get(name)
                if all(map(_is_plain, values)) and values[0] != values[1]:
                    yield name


def reference_to(value: Any) -> str:
    """The reference to a function, a class or an `Address`. What runs is its file, so it raises if that differs."""
    if isinstance(value, Address):
        return str(value.load())
    definition = address_of(value).load()
    if differing := set(_differences(value, definition.value)):
        # A retrieval may have changed its own variables, and some differ at each load, such as a time.
        unused, twin = (replace(definition, copy=copy).value for copy in ("_unused", "_twin"))
        for name in differing.intersection(_differences(value, unused)).difference(_differences(unused, twin)):
            raise StudyError(
                f"{name} in memory is not as {definition.file.name} has it, and the file is what would run. Reload "
                "the module, make the change in the file, or make the value a setting of the method."
            )
    return str(definition)
