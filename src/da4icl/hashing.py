"""Digests of values, files and source code, and random numbers that depend on nothing but their arguments."""

import ast
import hashlib
import inspect
import json
import textwrap
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE = Path(__file__).parent
# These name every method, so following their imports would tie each stage to the code of all.
_NOT_FOLLOWED = {PACKAGE / name for name in ("__init__.py", "methods/registry.py")}


def digest(value: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def uniform(seed: int, purpose: str, text: str, candidate: str = "") -> float:
    """A draw from [0, 1). No generator is shared, so adding a query or a method moves no other draw."""
    message = f"{seed}\0{purpose}\0{text}\0{candidate}".encode()
    return (int.from_bytes(hashlib.blake2b(message, digest_size=8).digest()) >> 11) / 2**53


def _source_file(module: str) -> Path | None:
    package, *parts = module.split(".")
    base = PACKAGE.joinpath(*parts)
    if package != PACKAGE.name:
        return None
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


class _Code(NamedTuple):
    digest: str
    imports: frozenset[str]


def _bare(source: str | bytes) -> _Code:
    """Code without its comments, docstrings and layout, and the modules that it imports when it runs."""
    tree, imports = ast.parse(source), set()
    waiting: list[Any] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            imports |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
            node.body = []
        for block in filter(None, (getattr(node, name, None) for name in ("body", "orelse", "handlers", "finalbody"))):
            block[:] = [s for s in block if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
            waiting += block
    return _Code(digest(ast.unparse(tree)), frozenset(imports))


@cache
def _read(file: Path) -> tuple[str, list[Path]]:
    code = _bare(file.read_bytes())
    return code.digest, [path for name in code.imports if (path := _source_file(name))]


@cache
def source_digest(*modules: str) -> str:
    """A hash of the code of these modules of ours, and of all that they import from the package. It imports none."""
    found: dict[Path, str] = {}
    waiting = [_source_file(module) for module in modules]
    while waiting:
        file = waiting.pop()
        if file is None:
            raise ModuleNotFoundError(f"One of {modules} is not a module of {PACKAGE.name}")
        if file not in found and file not in _NOT_FOLLOWED:
            found[file], imported = _read(file)
            waiting += imported
    # Templates and reference data count with the code beside them.
    for folder in {file.parent for file in found}:
        found |= {data: checksum(data) for kind in ("*.j2", "*.csv") for data in folder.glob(kind)}
    return digest({file.relative_to(PACKAGE).as_posix(): code for file, code in found.items()})


def package_checksum() -> str:
    """Quick, and changed by any edit."""
    return digest([checksum(file) for file in sorted(PACKAGE.rglob("*.py"))])


@cache
def function_digest(function: Callable[..., Any]) -> str:
    """A hash of a function's code, and of the functions and numbers that it uses from its module."""
    try:
        code = _bare(textwrap.dedent(inspect.getsource(function))).digest
    except (OSError, SyntaxError):  # typed at a prompt, or part of a longer statement
        code = repr((function.__code__.co_code, function.__code__.co_consts))
    used = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    helpers = [function_digest(each) for each in used.values() if inspect.isfunction(each) and each is not function]
    return digest([code, helpers, [repr(each) for each in used.values() if isinstance(each, int | float | tuple)]])
