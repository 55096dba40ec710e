"""Checks of who is who, which decides whether a person counts once, and is ever scored by their own words."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from da4icl.corpus.hints import further_column_line
from da4icl.corpus.overlap import Overlap
from da4icl.errors import some
from da4icl.methods.task import Task
from da4icl.settings import CorpusSettings, label_key

Rows = Sequence[Mapping[str, Any]]  # of transcripts.parquet
# Folds are uneven when the largest is over twice the smallest, and has at least five transcripts more.
UNEVEN_RATIO = 2
UNEVEN_GAP = 5
MOST_YEARS_APART = 10  # between one person's transcripts

# The part of an id that names a visit.
_VISIT = re.compile(
    r"""
    # P01_v2, sub-01_ses-02_cookie, visit2_P01, P01T2
    (?<![a-z]) (?:v|visit|t|tp|time|timepoint|w|wave|ses|session|y|year|m|month|week|fu) [\W_]? \d{1,2} (?!\d)
    # P01_baseline, post-P01
    | (?<![a-z]) (?:baseline|bl|follow[\W_]?up|fu|pre|post|retest) (?![a-z]) \d?
    # P01_2, P01_2021, P01_2021-03-04, P01 (2)
    | (?<=\d) [\W_]+ (?:\d{1,2} | (?:19|20)\d\d (?:\W?\d\d){0,2}) \)? $
    # P01b
    | (?<=\d) [ab] $
    """,
    re.VERBOSE,
)
_TASK = re.compile(r"(?<=\d)[\W_]+[^\W\d_]+$")  # P01_cookie


def _alike_without(part: re.Pattern[str], rows: Rows) -> list[Rows]:
    """Each set of transcripts whose ids differ only in this part, and that do not count as one person already.

    What is left of an id must have a digit, so `AD` is no person. And a cohort has more people than any of them has
    visits, so site1_01 to site3_20 are not three people.
    """
    by_person = defaultdict(list)
    for row in rows:
        rest = part.sub(" ", row["id"].casefold(), count=1)
        by_person[" ".join(re.findall(r"[^\W_]+", rest)) if re.search(r"\d", rest) else row["id"]].append(row)
    repeats: list[Rows] = [visits for visits in by_person.values() if len({row["id"] for row in visits}) > 1]
    if sum(map(len, repeats)) >= len(repeats) * len(by_person):
        return []
    return [visits for visits in repeats if len({(row["corpus"], row["group"]) for row in visits}) > 1]


def _fit_one_person(rows: Rows) -> bool:
    """Whether the sexes and ages that are known could be those of one person."""
    sexes = {row["sex"] for row in rows if row["sex"]}
    ages = [row["age"] for row in rows if row["age"] is not None]
    return len(sexes) <= 1 and max(ages, default=0) - min(ages, default=0) <= MOST_YEARS_APART


def _apparent_tasks(rows: Rows) -> list[Rows]:
    """Each set of transcripts that seem to be one person's tasks, as P01_cookie and P01_picnic do.

    The last word may as well be a class, as in 01_AD and 01_HC, or a study that numbers its own people. So every set
    must share its label, and at least half of the sets must agree in sex and age, which allows for typing errors.
    """
    tasks = _alike_without(_TASK, rows)
    share_labels = all(len({row["label"] for row in alike}) == 1 and alike[0]["label"] for alike in tasks)
    return tasks if share_labels and sum(map(_fit_one_person, tasks)) >= len(tasks) / 2 else []


def apparent_visits(rows: Rows) -> list[Rows]:
    """Each set of transcripts that seem by their ids to be one person's, and that do not all name their participant."""
    if all(row["named_participant"] for row in rows):
        return []
    repeats = [*_alike_without(_VISIT, rows), *_apparent_tasks(rows)]
    return [visits for visits in repeats if not all(row["named_participant"] for row in visits)]


def _how_to_name(corpus: CorpusSettings) -> str:
    return (
        "Fill a `participant` column in every row, for a folder in a table of `id` and `participant` within it; or "
        "name yours, with "
        f"{further_column_line(corpus, 'participant')}. If all are different people, that column may repeat the ids."
    )


def repeats_within(corpus: CorpusSettings, rows: Rows) -> Iterator[str]:
    """An error if some people seem to have several transcripts, and the corpus does not say who is who."""
    unnamed = [row for row in rows if not row["named_participant"] and row["participant"] == row["id"]]
    visits = sorted({row["visit"] for row in rows if row["visit"]})
    if any(row["visit"] in visits[1:] for row in unnamed):
        evidence = f"transcripts are of the visits {some(visits)}"
    elif repeats := apparent_visits(rows):
        evidence = f"ids such as {some((row['id'] for row in repeats[0]), 3)} seem to be visits of one person"
    else:
        return
    yield (
        f"{corpus.path}: {evidence}, but name no participant. A person would then count several times, or be scored by "
        f"a method that learned from their other visit. {_how_to_name(corpus)}"
    )


def repeats_across(corpus: CorpusSettings, support: Rows, queries: Rows, overlap: Sequence[Overlap]) -> Iterator[str]:
    """An error if, by their ids, queries are further visits of people in the support set."""
    known = {pair.id for pair in overlap if pair.corpus == corpus.name}
    others = [row for row in queries if row["id"] not in known]
    if {row["id"] for row in support} & {row["id"] for row in others}:  # so each corpus numbers its people anew
        return
    for visits in apparent_visits([*support, *others]):
        by_corpus = {row["corpus"]: f"{row['corpus']}/{row['id']}" for row in visits}
        if len(by_corpus) > 1:
            yield (
                f"{corpus.path}: by their ids, {' and '.join(by_corpus.values())} are visits of one person, whom the "
                "methods would both learn from and be tested on. Give both corpora a `participant` column, which "
                "may repeat the ids if all are different people."
            )
            return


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
