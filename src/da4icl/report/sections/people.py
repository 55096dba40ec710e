"""Who is in each corpus, by class. This is the paper's Table 3, and `da4icl check` prints it."""

import math

import pandas as pd

from da4icl.config.study import Settings
from da4icl.corpus.words import count_words
from da4icl.errors import some
from da4icl.report.paper.published import published
from da4icl.report.privacy import FEWEST, common_categories
from da4icl.report.render.table import BLANK, Table, with_spread
from da4icl.report.wording import capitalised

NO_LABEL = "(none)"
FEW_LEFT_BLANK = f"A cell that would describe fewer than {FEWEST} people is left blank."
_ALWAYS_SHOWN = ("label", "age", "sex", "mmse")


def further_columns(transcripts: pd.DataFrame, settings: Settings) -> list[str]:
    """The names of the columns that describe people, besides those that the table always has."""
    names = dict.fromkeys(["education", *settings.covariate_names, settings.prediction_target.column])
    return [name for name in names if name in transcripts and name not in _ALWAYS_SHOWN]


def describing_columns(transcripts: pd.DataFrame, settings: Settings) -> list[str]:
    """The names of the columns that describe people, and that someone of these has a value in."""
    names = ["age", "sex", *further_columns(transcripts, settings), "mmse"]
    return [name for name in names if transcripts[name].notna().any()]


def word_counts(transcripts: pd.DataFrame) -> pd.Series:
    """The number of words in each transcript, or NaN where there is no text yet."""
    return transcripts["text"].map(count_words, na_action="ignore").astype(float)


def _sexes(rows: pd.DataFrame) -> str:
    counts = rows["sex"].value_counts()
    parts = []
    if "male" in counts or "female" in counts:
        parts.append(f"{counts.get('male', 0)} / {counts.get('female', 0)}")
    others = counts.drop(["male", "female"], errors="ignore")
    # A longer value is free text, which a report should not quote.
    names = [f"coded {code}" if len(str(code)) <= 2 else "other" for code in others.index]
    parts += [f"{count} {name}" for name, count in others.groupby(names).sum().items()]
    return ", ".join(parts) or BLANK


def _summary(values: pd.Series) -> str:
    """The mean ± SD of numbers, or the counts of the commonest categories."""
    if values.isna().all():
        return BLANK
    if not pd.api.types.is_numeric_dtype(values):
        return some((f"{count} {name}" for name, count in values.value_counts().items()), 4)
    spread = with_spread(values.mean(), values.std(), 1)
    return f"{spread} (n = {values.count()})" if values.isna().any() else spread


def _cells(rows: pd.DataFrame, further: list[str], fewest: int) -> list[str]:
    """What the table says of one class of one corpus."""
    too_few = [
        name for name in ("age", "sex", "mmse", *further) if rows["participant"][rows[name].notna()].nunique() < fewest
    ]
    rows = rows.assign(**dict.fromkeys(too_few, math.nan))
    return [
        str(len(rows)),
        str(rows["participant"].nunique()),
        _summary(rows["age"]),
        _sexes(rows),
        _summary(rows["mmse"]),
        f"{word_counts(rows).median():g}" if rows["text"].notna().any() else BLANK,
        *(_summary(rows[name]) for name in further),
    ]


def _add_published(table: Table, corpus: str, label: str, role: str) -> None:
    """Adds the paper's row for the positive or the negative class, if it has a corpus of this name."""
    male = published(3, role, corpus, "male").mean
    female = published(3, role, corpus, "female").mean
    if math.isnan(male):
        return
    age = with_spread(*published(3, role, corpus, "age"), 1)
    cells = [corpus, f"{label} (published)", f"{male + female:g}", BLANK, age, f"{male:g} / {female:g}"]
    table.add(*cells, *[BLANK] * (len(table.header) - len(cells)), style="published")


def people_table(transcripts: pd.DataFrame, settings: Settings, fewest: int = FEWEST) -> Table:
    """The size, age, sex, MMSE, length and further columns of each class in each corpus.

    A cell is blank unless it describes `fewest` people or more.
    """
    further = further_columns(transcripts, settings)
    header = ["Corpus", "Label", "Transcripts", "Participants", "Age", "Male / female", "MMSE", "Median words"]
    table = Table("table_3", "The cohort", [*header, *map(capitalised, further)], left=2)
    table.notes.append("Mean ± SD over the transcripts that have a value; n counts those, where some have none.")
    if fewest > 1:
        table.notes.append(FEW_LEFT_BLANK)
    roles = {}  # by label, for those that have rows in the paper
    if settings.report.published:
        table.title += " (the paper's Table 3)"
        table.notes.append(
            "Published rows are as printed. The paper's own recalls show that it swaps Lu's and Pitt's classes."
        )
        if len(settings.labels) == 2:
            roles = dict(zip(settings.label_names, ("positive", "negative"), strict=True))

    transcripts = transcripts.astype({"age": float, "mmse": float})
    words = list(transcripts[further].select_dtypes(exclude="number"))
    for corpus, rows in transcripts.groupby("corpus", sort=False):
        everyone = rows.assign(**{name: common_categories(rows[name], rows["participant"], fewest) for name in words})
        for label in (*settings.label_names, NO_LABEL):
            in_class = everyone[everyone["label"].fillna(NO_LABEL) == label]
            if in_class.empty:
                continue
            table.add(str(corpus), label, *_cells(in_class, further, fewest))
            if label in roles:
                _add_published(table, str(corpus), label, roles[label])
    return table
