"""Who took part? A clinical paper's Table 1: characteristics down and classes across, over participants."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from da4icl.evaluation.subgroups import categories
from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.render.table import BLANK, Table
from da4icl.report.results import Results
from da4icl.report.sections.people import describing_columns
from da4icl.report.wording import capitalised, column_title

Describe = Callable[[pd.Series], str]  # what a cell says of one group's values


def section(results: Results) -> Section:
    corpora = results.transcripts.groupby("corpus", sort=False)
    return Section("participants", "Who took part?", [Exhibit([_table(results, *corpus)]) for corpus in corpora])


def _mean_and_sd(values: pd.Series) -> str:
    if values.count() < 2:
        return f"{values.mean():z.1f}" if values.count() else BLANK
    return f"{values.mean():z.1f} ({values.std():.1f})"


def _count_and_share(category: str, values: pd.Series) -> str:
    count = (values == category).sum()
    return f"{count} ({100 * count / values.count():.0f})" if values.count() else BLANK


def _count_missing(values: pd.Series) -> str:
    return str(values.isna().sum())


def _rows_for(name: str, values: pd.Series) -> Iterator[tuple[str, Describe]]:
    """The title of each row that one characteristic takes, with how to fill it."""
    title = capitalised(column_title(name))
    if pd.api.types.is_numeric_dtype(values):
        yield f"{title}, mean (SD)", _mean_and_sd
    else:
        names = sorted(values.dropna().unique())
        for category in ["female"] if names == ["female", "male"] else names:
            yield f"{title}: {category}, n (%)", partial(_count_and_share, category)
    if values.isna().any():
        yield f"{title} not known, n", _count_missing


def _groups(results: Results, people: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The people of each column, by its name."""
    groups = {label: people[people["label"] == label] for label in results.target.labels}
    return {label: rows for label, rows in groups.items() if len(rows)} or {"All": people}


def _table(results: Results, corpus: str, transcripts: pd.DataFrame) -> Table:
    known = transcripts.dropna(subset=results.target.column)
    transcripts = known if len(known) else transcripts
    people = transcripts.sort_values("id", kind="stable").drop_duplicates("participant").infer_objects()
    columns = describing_columns(people, results.settings)
    for name in people[columns].select_dtypes(exclude="number"):
        people[name] = categories(people[name], people["participant"])
    groups = _groups(results, people)
    title = f"Characteristics of the participants{f' in {corpus}' if results.names_corpora else ''}"
    table = Table(f"participants_{results.corpus_file_names[corpus]}", title, ["Characteristic", *groups])
    table.add("Participants, n", *(str(len(rows)) for rows in groups.values()))
    if len(people) < len(transcripts):
        counts = [transcripts["participant"].isin(rows["participant"]).sum() for rows in groups.values()]
        table.add("Transcripts, n", *map(str, counts))
        table.notes.append("A participant with several transcripts is described by the first.")
    for name in columns:
        for row_title, describe in _rows_for(name, people[name]):
            table.add(row_title, *(describe(rows[name]) for rows in groups.values()))
    return table
