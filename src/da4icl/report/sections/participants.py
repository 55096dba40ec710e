"""Who took part? A clinical paper's Table 1: characteristics down and classes across, over participants."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from da4icl.evaluation.groups import one_row_each
from da4icl.report.privacy import FEWEST, common_categories
from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.render.table import BLANK, Table, p_value
from da4icl.report.results import Results
from da4icl.report.sections.people import FEW_LEFT_BLANK, describing_columns
from da4icl.report.wording import capitalised, column_title, listed


class _Row(NamedTuple):
    """A row's title, and how its cells come from the groups' values."""

    title: str
    describe: Callable[[pd.Series], str]
    gap: Callable[[pd.Series, pd.Series], float] | None = None


def section(results: Results) -> Section:
    corpora = results.transcripts.groupby("corpus", sort=False)
    return Section("participants", "Who took part?", [Exhibit([_table(results, *corpus)]) for corpus in corpora])


def _mean_and_sd(values: pd.Series) -> str:
    return f"{values.mean():z.1f} ({values.std():.1f})" if values.count() >= FEWEST else BLANK


def _count_and_share(category: str, values: pd.Series) -> str:
    count = (values == category).sum()
    return f"{count} ({100 * count / values.count():.0f})" if values.count() >= FEWEST else BLANK


def _count_missing(values: pd.Series) -> str:
    return str(values.isna().sum())


def _mean_gap(first: pd.Series, second: pd.Series) -> float:
    return float(first.mean() - second.mean())


def _share_gap(category: str, first: pd.Series, second: pd.Series) -> float:
    return float(100 * ((first.dropna() == category).mean() - (second.dropna() == category).mean()))


def _rows_for(name: str, values: pd.Series) -> Iterator[_Row]:
    """The rows that one characteristic takes."""
    title = capitalised(column_title(name))
    if pd.api.types.is_numeric_dtype(values):
        yield _Row(f"{title}, mean (SD)", _mean_and_sd, _mean_gap)
    else:
        names = sorted(values.dropna().unique())
        for category in ["female"] if names == ["female", "male"] else names:
            yield _Row(
                f"{title}: {category}, n (%)", partial(_count_and_share, category), partial(_share_gap, category)
            )
    if values.isna().any():
        yield _Row(f"{title} not known, n", _count_missing)


def _people(results: Results, transcripts: pd.DataFrame) -> pd.DataFrame:
    """A row for each participant whom the tests count, or for everyone where no truth is known."""
    truth = transcripts[results.target.column]
    people = one_row_each(transcripts.assign(label=truth if truth.notna().any() else "")).infer_objects()
    for name in people[describing_columns(people, results.settings)].select_dtypes(exclude="number"):
        people[name] = common_categories(people[name], people["participant"])
    return people


def _groups(results: Results, people: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The people of each column, by its name."""
    groups = {label: people[people["label"] == label] for label in results.target.labels}
    return {label: rows for label, rows in groups.items() if len(rows)} or {"All": people}


def _difference(row: _Row, values: Sequence[pd.Series]) -> str:
    """The first of two groups less the second. More groups have no one difference."""
    if not row.gap or len(values) != 2 or min(group.count() for group in values) < FEWEST:
        return ""
    return f"{row.gap(*values):+z.1f}"


def _notes(results: Results, groups: Sequence[str], tests: pd.DataFrame) -> Iterator[str]:
    if len(groups) == 2:
        yield f"A difference is {groups[0]} less {groups[1]}, in percentage points for a share."
    if len(tests):
        subject = f"Each p asks whether the characteristic {results.words.differs}"
        uses = (
            f"{test} for {listed(map(column_title, rows.index))}" for test, rows in tests.groupby("test", sort=False)
        )
        yield f"{subject}: {'; '.join(uses)}. The correction is Holm's, over this table."


def _table(results: Results, corpus: str, transcripts: pd.DataFrame) -> Table:
    people = _people(results, transcripts)
    groups = _groups(results, people)
    tests = results.groups[results.groups["corpus"] == corpus].set_index("covariate")
    table = Table(
        f"participants_{results.corpus_file_names[corpus]}",
        f"The participants of {corpus}" if results.names_corpora else "The participants",
        ["Characteristic", *groups, "Difference", "p", "p, corrected"],
        notes=list(_notes(results, list(groups), tests)),
    )
    table.add("Participants, n", *(str(len(rows)) for rows in groups.values()), "", "", "")
    visits = transcripts["participant"].value_counts()
    counts = [visits[rows["participant"]].sum() for rows in groups.values()]
    if sum(counts) > len(people):
        table.add("Their transcripts, n", *map(str, counts), "", "", "")
        table.notes.append("A participant with several transcripts is described by the first, by id.")
    if left_out := [f"{count}, {reason}" for name, reason, count in results.left_out if name == corpus]:
        table.notes.append(f"Transcripts left out: {'; '.join(left_out)}.")
    for name in describing_columns(people, results.settings):
        values = [rows[name] for rows in groups.values()]
        if any(0 < group.count() < FEWEST for group in values) and FEW_LEFT_BLANK not in table.notes:
            table.notes.append(FEW_LEFT_BLANK)
        p_values = list(map(p_value, tests.loc[name, ["p", "p_holm"]])) if name in tests.index else ["", ""]
        for row in _rows_for(name, people[name]):
            table.add(row.title, *map(row.describe, values), _difference(row, values), *p_values)
            p_values = ["", ""]  # one test covers all of a characteristic's rows
    return table
