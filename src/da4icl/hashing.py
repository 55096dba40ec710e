"""Digests of values, files and source code, and random numbers that depend on nothing but their arguments."""

import ast
import hashlib
import inspect
import json
import textwrap
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE = Path(__file__).parent
# These name every method, so following their imports would tie each stage to the code of all.
_NOT_FOLLOWED = {PACKAGE / "__init__.py", PACKAGE / "methods/registry.py"}
_DATA_SUFFIXES = (".j2", ".csv")  # templates and reference data, which count with the code beside them

# What `source_digest` has given, by its modules' names. Parsing the package takes a while, so a run keeps these.
known_source_digests: dict[str, str] = {}


def digest(value: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def checksum(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def uniform(seed: int, purpose: str, text: str, candidate: str = "") -> float:
    """A draw from [0, 1). No generator is shared, so adding a query or a method moves no other draw."""
    message = f"{seed}\0{purpose}\0{text}\0{candidate}".encode()
    return (int.from_bytes(hashlib.blake2b(message, digest_size=8).digest()) >> 11) / 2**53


class _Code(NamedTuple):
    digest: str  # without comments, docstrings and layout
    imports: frozenset[str]  # the modules that it imports when it runs, and the names that it takes from them


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _parse(source: str | bytes) -> _Code:
    tree = ast.parse(source)
    imports = set()
    waiting: list[Any] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            imports |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
            node.body = []
        for part in ("body", "orelse", "handlers", "finalbody"):
            if block := getattr(node, part, None):
                block[:] = [statement for statement in block if not _is_docstring(statement)]
                waiting += block
    return _Code(digest(ast.unparse(tree)), frozenset(imports))


@cache
def _parse_file(file: Path) -> _Code:
    return _parse(file.read_bytes())


@cache
def _source_file(module: str) -> Path | None:
    """The file of one of our modules, or None for any other name."""
    package, *parts = module.split(".")
    if package != PACKAGE.name:
        return None
    base = PACKAGE.joinpath(*parts)
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


def source_files(modules: Iterable[str]) -> set[Path]:
    """The files of these modules of ours, and of all that they import from the package. It imports none."""
    waiting = []
    for module in modules:
        file = _source_file(module)
        if file is None:
            raise ModuleNotFoundError(f"{module} is not a module of {PACKAGE.name}")
        waiting.append(file)
    files = set()
    while waiting:
        file = waiting.pop()
        if file not in files and file not in _NOT_FOLLOWED:
            files.add(file)
            waiting += filter(None, map(_source_file, _parse_file(file).imports))
    return files


def source_digest(*modules: str) -> str:
    """A hash of the code in these modules' `source_files`, and of the templates and data beside those."""
    names = " ".join(modules)
    if names not in known_source_digests:
        digests = {file: _parse_file(file).digest for file in source_files(modules)}
        for folder in {file.parent for file in digests}:
            digests |= {file: checksum(file) for file in folder.iterdir() if file.suffix in _DATA_SUFFIXES}
        by_name = {file.relative_to(PACKAGE).as_posix(): code for file, code in digests.items()}
        known_source_digests[names] = digest(by_name)
    return known_source_digests[names]


def package_checksum() -> str:
    """A hash of all that `source_digest` can read. It is quick, and any edit changes it."""
    hasher = hashlib.sha256()
    for name in sorted(str(file) for file in PACKAGE.rglob("*") if file.suffix in (".py", *_DATA_SUFFIXES)):
        hasher.update(name.removeprefix(str(PACKAGE)).encode())
        hasher.update(Path(name).read_bytes())
    return hasher.hexdigest()


@cache
def function_digest(function: Callable[..., Any]) -> str:
    """A hash of a function's code, and of the functions and numbers that it uses from its module."""
    try:
        code = _parse(textwrap.dedent(inspect.getsource(function))).digest
    except (OSError, SyntaxError):  # typed at a prompt, or part of a longer statement
        code = repr((function.__code__.co_code, function.__code__.co_consts))
    used = [function.__globals__.get(name) for name in function.__code__.co_names]
    helpers = [function_digest(value) for value in used if inspect.isfunction(value) and value is not function]
    numbers = [repr(value) for value in used if isinstance(value, int | float | tuple)]
    return digest([code, helpers, numbers])
