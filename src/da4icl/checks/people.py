"""Warnings about who is who: they decide whether a person counts once, and is ever scored by their own words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from da4icl.corpus.hints import further_column_line
from da4icl.corpus.overlap import Overlap
from da4icl.corpus.problems import Doubt, Gravity
from da4icl.errors import some
from da4icl.methods.task import Task
from da4icl.settings import CorpusSettings, label_key

Rows = Sequence[Mapping[str, Any]]  # of transcripts.parquet
# Folds are uneven when the largest is over twice the smallest, and has at least five transcripts more.
UNEVEN_RATIO = 2
UNEVEN_GAP = 5


def unnamed(corpus: CorpusSettings, support: Rows) -> Iterator[str]:
    """Warns of transcripts with no participant: folds keep a person together only if the corpus says who is who."""
    ids = [row["id"] for row in support if not row["named_participant"] and row["participant"] == row["id"]]
    if not ids:
        return
    which = f": {some(ids)}" if len(ids) < len(support) else ""
    yield Doubt(
        f"{corpus.name}: {len(ids)} transcripts name no participant, so the folds treat each as a different "
        f"person{which}. If anyone has several, the scores are too high. Give a `participant` column, for a folder in "
        f"its label file; or name yours, with {further_column_line(corpus, 'participant')}.",
        Gravity.UNKNOWN,
    )


def near_copies(name: str, rows: Rows, has_folds: bool) -> Iterator[str]:
    """Warns of participants who count as one person, since their texts are nearly the same."""
    participants_by_group = defaultdict(set)
    for row in rows:
        participants_by_group[row["group"]].add(label_key(row["participant"]))
    joined = [row for row in rows if len(participants_by_group[row["group"]]) > 1]
    if not joined:
        return
    count = len({row["group"] for row in joined})
    people = "1 person" if count == 1 else f"{count} people"
    in_folds = ", and each stays in one fold with its copies" if has_folds else ""
    yield (
        f"{name}: {len(joined)} transcripts are near-copies of another participant's, or by someone who has one. "
        f"They count as {people} in intervals and tests{in_folds}: {some(row['id'] for row in joined)}."
    )


def uneven_folds(name: str, folds: Sequence[Task], kind: str) -> Iterator[str]:
    """Warns of folds that differ much in size, and names the person who makes them so."""
    sizes = sorted((len(fold.queries) for fold in folds), reverse=True)
    if not sizes or sizes[0] <= UNEVEN_RATIO * sizes[-1] or sizes[0] - sizes[-1] < UNEVEN_GAP:
        return
    warning = (
        f"{name}: the {kind} are uneven, with {some(sizes, 20)} transcripts. The largest is scored from a small "
        "support set, and weighs the most."
    )
    ids_by_person = defaultdict(list)
    for fold in folds:
        for transcript in fold.queries:
            ids_by_person[transcript.group].append(transcript.id)
    most = max(ids_by_person.values(), key=len)
    if len(most) > sum(sizes) / len(sizes):
        warning += f" One person has {len(most)} ({some(most, 3)}): check the `participant` column, or keep fewer."
    yield warning


def _numbered(rows: Rows) -> Rows:
    """The transcripts whose participant was taken from an id such as 001-2."""
    return [row for row in rows if not row["named_participant"] and row["participant"] != row["id"]]


def same_numbers(support: Rows, queries: Rows, overlap: Sequence[Overlap]) -> Iterator[str]:
    """Warns of queries with a support transcript's number. Two corpora may be parts of one, or count apart."""
    support_by_number = {label_key(row["participant"]): row for row in _numbered(support)}
    flagged = {(pair.corpus, pair.id) for pair in overlap}
    pairs = []
    for query in _numbered(queries):
        other = support_by_number.get(label_key(query["participant"]))
        if other and (query["corpus"], query["id"]) not in flagged:
            pairs.append(f"{query['corpus']}/{query['id']} and {other['corpus']}/{other['id']}")
    if pairs:
        yield Doubt(
            f"By their ids, {len(pairs)} queries may be by a participant of the support set: {some(pairs, 3)}. They "
            "were taken for different people. If they are not, give both corpora a `participant` column.",
            Gravity.UNKNOWN,
        )
