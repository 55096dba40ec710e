"""The outer folds of a cross-validated study: drawn, or read from the user's table."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.tables.reading import read_table
from da4icl.errors import StudyError, some
from da4icl.hashing import uniform
from da4icl.methods.fitting.folds import fold_numbers
from da4icl.retrieval import Transcript
from da4icl.settings import label_key


class Splitting(NamedTuple):
    folds: int
    fold_file: str | None


def _given(transcripts: Sequence[Transcript], folds: int, path: Path) -> dict[str, int]:
    table = read_table(path, {"id": ("id",), "fold": ("fold",)}, Findings())
    if "fold" not in table.meanings:
        raise Unreadable(f"{path}: no column 'fold'. Give it the columns `id` and `fold`.")
    problems, given = table.bad_rows, dict[str, str]()
    known = {transcript.id for transcript in transcripts}
    for row in (row if row.id in known else row.as_exported() for row in table.rows):
        if row.id in given:
            problems.append(f"{row.place}: duplicate id '{row.id}'. Remove one row.")
        given[row.id] = label_key(row.get("fold"))
    placed = [transcript for transcript in transcripts if given.get(transcript.id)]
    if missing := [t.id for t in transcripts if t.is_known and not given.get(t.id)]:
        problems.append(f"{path}: no fold for {some(missing)}. Add them, or remove fold_file.")
    names = sorted({given[transcript.id] for transcript in placed}, key=lambda name: (len(name), name))
    if len(names) != folds:
        problems.append(f"{path}: it has {len(names)} folds, and `folds` is {folds}. Make them agree.")
    groups = defaultdict(list)
    for transcript in placed:
        groups[transcript.group].append(transcript.id)
    problems += [
        f"{path}: {some(ids)} are one person's or near-copies, and lie in different folds. Put them in one."
        for ids in groups.values()
        if len({given[id_] for id_ in ids}) > 1
    ]
    if problems:
        raise Unreadable(*problems)
    return {transcript.id: names.index(given[transcript.id]) for transcript in placed}


def assign_folds(transcripts: Sequence[Transcript], labels: Sequence[str], splitting: Splitting) -> dict[str, int]:
    """By id. A transcript without a label goes with its group, so that it too is scored by a stranger's fold."""
    if splitting.fold_file:
        numbers = _given(transcripts, splitting.folds, Path(splitting.fold_file).expanduser())
    else:
        labelled = [transcript for transcript in transcripts if transcript.is_known]
        try:
            numbers = dict(zip((t.id for t in labelled), fold_numbers(labelled, labels, splitting.folds), strict=True))
        except StudyError as error:
            raise Unreadable(f"folds: {error} Use fewer folds, or check where labels come from.") from None
    of_group = {transcript.group: numbers[transcript.id] for transcript in transcripts if transcript.id in numbers}
    return {t.id: of_group.get(t.group, int(uniform(0, "fold", t.group) * splitting.folds)) for t in transcripts}
