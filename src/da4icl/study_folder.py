"""Where a study's relative paths start.

That is the working directory, unless Python has opened a study that lies elsewhere. The working directory belongs to
the caller and to all its threads, so it is never changed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path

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
