"""Digests of values, files and source code, and random numbers that depend on nothing but their arguments."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent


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


@cache
def _imports(file: Path) -> frozenset[Path]:
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return frozenset(path for name in names if (path := _source_file(name)))


@cache
def source_digest(*modules: str) -> str:
    """A hash of these modules of ours and of all that they import from the package, without importing any."""
    found: set[Path] = set()
    waiting = [_source_file(module) for module in modules]
    while waiting:
        file = waiting.pop()
        if file is None:
            raise ModuleNotFoundError(f"One of {modules} is not a module of {PACKAGE.name}")
        if file not in found:
            found.add(file)
            waiting += _imports(file)
    # The top file holds only the version number, which decides no result.
    found.discard(PACKAGE / "__init__.py")
    # Templates and reference data count with the code beside them.
    found |= {
        data for folder in {file.parent for file in found} for kind in ("*.j2", "*.csv") for data in folder.glob(kind)
    }
    return digest({file.relative_to(PACKAGE).as_posix(): checksum(file) for file in found})
