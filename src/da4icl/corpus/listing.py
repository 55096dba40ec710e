"""The files in a folder, and a file's checksum. Every job imports this, so it imports no reader."""

import os
from pathlib import Path

from da4icl.errors import StudyError
from da4icl.hashing import checksum
from da4icl.own_code.loading import read
from da4icl.study_folder import in_study


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def files_under(root: Path) -> list[Path]:
    """Every visible file, through links too. A folder that cannot be listed stands for itself, to be refused later."""
    if not root.is_dir():
        return [root]
    files: list[Path] = []
    refusals: list[OSError] = []
    for folder, subfolders, names in os.walk(root, onerror=refusals.append, followlinks=True):
        here = Path(folder)
        above = {step.resolve() for step in (here, *here.parents)}  # a link to one of these would be a circle
        subfolders[:] = [name for name in subfolders if not _is_hidden(name) and (here / name).resolve() not in above]
        files += [here / name for name in names if not _is_hidden(name)]
    return sorted([*files, *(Path(refusal.filename) for refusal in refusals)])


def file_checksum(path: Path) -> str:
    """A file's checksum, or `unreadable`. Reading the file then says why."""
    try:
        return checksum(path)
    except OSError:
        return "unreadable"


def input_checksum(name: str) -> str:
    """The checksum of a file that the config names. For Python code it is that of the version that would be run."""
    if not name.endswith(".py"):
        return file_checksum(in_study(name))
    try:
        return read(name).checksum
    except StudyError:
        return "unreadable"
