"""Who is who. Each person must count once, and never be scored by a method that learned from their other visit.

Signs that someone has several transcripts are refused until a `participant` column settles it. They lie in the folders,
in a column that is not read, in the visits, and in the ids.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from da4icl.corpus.cells import any_table
from da4icl.corpus.headers import CellsByHeader, columns_line, further_column_line, named_columns, suggested_headers
from da4icl.corpus.overlap import Overlap, Rows
from da4icl.corpus.record import Record, id_key
from da4icl.errors import some
from da4icl.findings import Findings
from da4icl.settings import CorpusSettings, label_key
from da4icl.settings.study import column_key

MOST_YEARS_APART = 10  # between one person's transcripts

# The part of an id that names a visit.
VISIT_IN_ID = re.compile(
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
_VISIT_HEADER = re.compile(r"(session|wave|timepoint|visit)(id|no|number|code)?|viscode|redcapeventname")
# A header such as MRN, study_id, StudyID, NHS number or name; but not amyloid.
_NAMES_SOMEONE = re.compile(r".*(?:[a-z]I[Dd]|(?i:(?<![a-z])(?:id|mrn|number|nr)))|(?i:(?:full|patient)?[ _]?name)")
MOST_VISITS = 4  # on average; a column with fewer values than that allows is one of sites or raters


def join_participants(corpus: CorpusSettings, records: Sequence[Record], findings: Findings) -> None:
    """Gives each participant one spelling, the longest, where the corpus has several such as 007 and 7."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for record in records:
        if record.participant:
            spellings[id_key(record.participant)].add(record.participant)
    for record in records:
        if record.participant:
            record.participant = max(sorted(spellings[id_key(record.participant)]), key=len)
    if joined := [" and ".join(sorted(names)) for names in spellings.values() if len(names) > 1]:
        findings.note(
            f"{corpus.name}: participants who differ only in case, spacing or leading zeros are one person: "
            f"{some(joined)}."
        )


def note_visits(corpus: CorpusSettings, records: Sequence[Record], findings: Findings) -> None:
    """Says that ids were read as visits; or refuses that, if it makes a few people of many who differ."""
    numbered = [record for record in records if record.participant and not record.named_participant]
    people = len({record.participant for record in numbered})
    if people == len(numbered):
        return
    message = (
        f"{corpus.name}: {len(numbered)} ids such as {numbered[0].id} were read as visits of {people} participants."
    )
    descriptions = {(record.participant, record.label, record.sex) for record in numbered}
    if people**2 < len(numbered) and len(descriptions) > people:
        findings.error(f"{message} Their labels or sexes differ, so give a `participant` column.")
    else:
        findings.note(f"{message} If that is wrong, give a `participant` column.")


def _repeats_column(table: CellsByHeader) -> tuple[str, str] | None:
    """The meaning and the header of a column of people that has someone twice, or of a column of several visits."""
    values = {name: list(filter(None, cells)) for name, cells in table.items()}
    people = suggested_headers("participant", table)
    for name in people:
        if 2 < len(set(values[name])) < len(values[name]):  # two values are a role, or yes and no
            return "participant", name
    if any(len(set(values[name])) == len(table[name]) for name in people):
        return None
    for name in filter(_NAMES_SOMEONE.fullmatch, table):
        distinct = len(set(values[name]))
        if max(len(values[name]) / MOST_VISITS, MOST_VISITS) <= distinct <= 0.9 * len(values[name]):
            return "participant", name
    visits = [name for name in table if _VISIT_HEADER.fullmatch(column_key(name)) and len(set(values[name])) > 1]
    return ("visit", visits[0]) if visits else None


def repeats_in_files(
    corpus: CorpusSettings, records: Sequence[Record], tables: Sequence[Path], read_columns: Set[str]
) -> Iterator[str]:
    """Errors for a corpus without participants that has a folder for each person, or an unread column of repeats."""
    if any(record.participant for record in records):
        return
    sizes = Counter(Path(record.place).parent for record in records)
    if len(sizes) > 2 * MOST_VISITS and 1 < sizes.total() / len(sizes) <= MOST_VISITS:  # as in AD/P01/first.txt
        folder, size = sizes.most_common(1)[0]
        yield (
            f"{folder}: this folder has {size} transcripts, and seems to be one person's. Say who is who in a "
            f"table of `id` and `participant` in {corpus.path}, so that each person stays in one fold."
        )
    for path in tables:
        cells = any_table(path, corpus.encoding)
        if found := _repeats_column({name: cells[name] for name in cells if column_key(name) not in read_columns}):
            meaning, header = found
            headers = {**named_columns(corpus), "participant": header if meaning == "participant" else None}
            yield (
                f"{path}: its column '{header}' suggests that some people have several transcripts, which must stay in "
                f"one fold. Name the column that says who is who, with {columns_line(corpus, headers)}. If each "
                "transcript is by a different person, name the column of ids there."
            )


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
    repeats = [*_alike_without(VISIT_IN_ID, rows), *_apparent_tasks(rows)]
    return [visits for visits in repeats if not all(row["named_participant"] for row in visits)]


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
        "a method that learned from their other visit. Fill a `participant` column in every row, for a folder in a "
        "table of `id` and `participant` within it; or name yours, with "
        f"{further_column_line(corpus, 'participant')}. If all are different people, that column may repeat the ids."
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


def near_copies(corpus: CorpusSettings, rows: Rows, has_folds: bool) -> Iterator[str]:
    """Warns of participants who count as one person, since their texts are nearly the same."""
    participants_by_group = defaultdict(set)
    for row in rows:
        participants_by_group[row["group"]].add(label_key(row["participant"]))
    joined = [row for row in rows if len(participants_by_group[row["group"]]) > 1]
    if not joined:
        return
    count = len({row["group"] for row in joined})
    in_folds = ", and each stays in one fold with its copies" if has_folds else ""
    if corpus.is_speech:
        what = "transcripts are near-copies of another participant's, or by someone who has one"
        units = "1 person" if count == 1 else f"{count} people"
    else:
        what, units = "texts are near-copies of another", str(count)
    yield (
        f"{corpus.name}: {len(joined)} {what}. "
        f"They count as {units} in intervals and tests{in_folds}: {some(row['id'] for row in joined)}."
    )
