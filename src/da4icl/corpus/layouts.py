"""Corpora whose files' names say who speaks and in which task."""

import re
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.formats.registry import clean_id
from da4icl.settings import Columns


class Layout(NamedTuple):
    """How one public corpus names its files and its columns."""

    pattern: re.Pattern[str]  # of an id, with the groups person and task
    tasks: Mapping[str, str]  # by each value that `gem` may have
    columns: Mapping[str, str]  # of its table

    def task(self, gem: str) -> str | None:
        """The task that the setting `gem` chooses, if the layout has it."""
        return self.tasks.get(gem.casefold())


TAUKADIAL = Layout(
    re.compile(r"(?P<person>taukdial-\d+)-(?P<task>\d)", re.IGNORECASE),
    {picture: picture for picture in "123"},
    {"id": "tkdname"},
)
PROCESS = Layout(
    re.compile(r"(?P<person>.+)__(?P<task>CTD|PFT|SFT)", re.IGNORECASE),
    {"cookie": "ctd"} | {task: task for task in ("ctd", "pft", "sft")},
    {"id": "Record-ID", "label": "Class", "mmse": "Converted-MMSE"},
)
# The label file of ADReSS's test set. What 1 and 0 mean in any other table, only the config can say.
ADRESS_COLUMNS = {"id", "age", "gender", "label", "mmse"}
ADRESS_CODES = {"1": "AD", "0": "HC"}


def is_adress_label_file(columns: Set[str], ids: Iterable[str]) -> bool:
    """Whether a table has the columns and the ids, such as S160, of ADReSS's label file."""
    return columns == ADRESS_COLUMNS and all(re.fullmatch(r"S\d{3}", id_) for id_ in ids)


class Named(NamedTuple):
    """What a file's name says."""

    layout: Layout
    person: str
    task: str


def named(name: str) -> Named | None:
    """The person and the task in a file's name or an id, if it follows a layout."""
    for layout in (TAUKADIAL, PROCESS):
        if parts := layout.pattern.fullmatch(clean_id(name)):
            return Named(layout, parts["person"], parts["task"].casefold())
    return None


def layout_of(paths: Iterable[Path]) -> Layout | None:
    """The layout of the first file that follows one."""
    for path in paths:
        if name := named(path.name):
            return name.layout
    return None


def with_columns(columns: Columns, layout: Layout | None) -> Columns:
    """The user's columns, with the layout's names for the meanings that the user has not named."""
    names = layout.columns if layout else {}
    usual = {meaning: name for meaning, name in names.items() if not getattr(columns, meaning)}
    return columns.model_copy(update=usual)
