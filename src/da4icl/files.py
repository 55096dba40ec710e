"""Where a study's paths start, and writing files that a crash cannot leave half done and others cannot read.

Paths start in the working directory, unless Python has opened a study that lies elsewhere. The working directory
belongs to the caller and to all its threads, so it is never changed.
"""

import io
import json
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import Any

from da4icl.hashing import digest

_WORKING_DIRECTORY = Path()
_folder = ContextVar("study folder", default=_WORKING_DIRECTORY)


@contextmanager
def opened(folder: Path) -> Iterator[None]:
    """Within this, and in this thread alone, `in_study` starts from the folder."""
    token = _folder.set(folder.absolute())
    try:
        yield
    finally:
        _folder.reset(token)


def in_study(path: str | PathLike[str]) -> Path:
    """A path from a study's config or records, as it can be opened."""
    return _folder.get() / Path(path).expanduser()


def keep_private(path: Path, within: bool = True) -> None:
    """Takes all access away from others, from a file or from all in a folder. The group's stays as it was made."""
    with suppress(OSError):  # gone meanwhile, or a colleague's
        mode = path.stat().st_mode
        if mode & stat.S_IRWXO:
            path.chmod(stat.S_IMODE(mode) & ~stat.S_IRWXO)
    with suppress(OSError):
        if within and path.is_dir():
            for child in path.iterdir():
                if not child.is_symlink():
                    keep_private(child)


def private_folder(path: Path) -> None:
    """Makes a folder that others cannot read and that git ignores, whatever .gitignore lies above it."""
    path.mkdir(parents=True, exist_ok=True)
    keep_private(path, within=False)
    ignore = path / ".gitignore"
    if not ignore.exists():
        with replacing(ignore) as scratch:
            scratch.write_text("# This folder holds transcripts, or what is made from them.\n*\n", encoding="utf-8")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch name to write to, and renames it to `path` once that has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        keep_private(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def link(source: Path, path: Path) -> None:
    """Gives a file a second name, or makes a copy where the file system cannot."""
    if path != source:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        try:
            path.hardlink_to(source)
        except OSError:
            shutil.copy2(source, path)


def write_json(path: Path, value: object) -> None:
    """Writes a value as indented JSON, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def print_any_character() -> None:
    """Makes the standard output UTF-8. A cluster's locale is often ASCII, where ± or an accent would be an error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


def sealed(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record with a hash of its contents, by which damage shows."""
    contents = json.loads(json.dumps({key: value for key, value in record.items() if key != "seal"}))
    return dict(contents, seal=digest(contents))


def read_sealed(path: Path) -> dict[str, Any] | None:
    """A sealed record, if it is there and whole."""
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        record = json.loads(path.read_bytes())
        if record.get("seal") == sealed(record)["seal"]:
            return dict(record)
    return None
