"""Digests of values, files and code, and random numbers that depend on nothing but their arguments."""

import ast
import hashlib
import inspect
import json
import textwrap
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent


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


@cache
def package_checksum() -> str:
    """A hash of the package's code, templates and data. It is in every job's key."""
    files = sorted(file for file in PACKAGE.rglob("*") if file.suffix in (".py", ".j2", ".csv"))
    return digest({file.relative_to(PACKAGE).as_posix(): checksum(file) for file in files})


def _without_docstrings(source: str) -> str:
    """Python code in one layout, without its comments and docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree)


@cache
def function_digest(function: Callable[..., Any]) -> str:
    """A hash of a function's code, and of the functions and numbers that it uses. It keys an edit in the cache."""
    try:
        code = digest(_without_docstrings(textwrap.dedent(inspect.getsource(function))))
    except (OSError, SyntaxError):  # typed at a prompt, or part of a longer statement
        code = repr((function.__code__.co_code, function.__code__.co_consts))
    used = [function.__globals__.get(name) for name in function.__code__.co_names]
    helpers = [function_digest(value) for value in used if inspect.isfunction(value) and value is not function]
    numbers = [repr(value) for value in used if isinstance(value, int | float | tuple)]
    return digest([code, helpers, numbers])
