"""Who took part: the cohort by transcript, as in the paper's Table 3, and by participant, as in a clinical Table 1."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from da4icl.config.study import Settings
from da4icl.corpus.words import count_words
from da4icl.errors import some
from da4icl.evaluation.covariates import one_row_each
from da4icl.report.paper_tables import published
from da4icl.report.privacy import FEWEST, common_categories
from da4icl.report.results import Results
from da4icl.report.table import Table
from da4icl.report.wording import BLANK, capitalised, column_title, listed, p_value, with_spread

NO_LABEL = "(none)"
FEW_LEFT_BLANK = f"A cell that would describe fewer than {FEWEST} people is left blank."
_ALWAYS_SHOWN = ("label", "age", "sex", "mmse")


def _further_columns(transcripts: pd.DataFrame, settings: Settings) -> list[str]:
    """The names of the columns that describe people, besides those that the table always has."""
    names = dict.fromkeys(["education", *settings.measured_columns])
    return [name for name in names if name in transcripts and name not in _ALWAYS_SHOWN]


def describing_columns(transcripts: pd.DataFrame, settings: Settings) -> list[str]:
    """The names of the columns that describe people, and that someone of these has a value in."""
    names = ["age", "sex", *_further_columns(transcripts, settings), "mmse"]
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
    male, _ = published(3, role, corpus, "male")
    female, _ = published(3, role, corpus, "female")
    if math.isnan(male):
        return
    age = with_spread(*published(3, role, corpus, "age"), 1)
    cells = [corpus, f"{label} (published)", f"{male + female:g}", BLANK, age, f"{male:g} / {female:g}"]
    table.add(*cells, *[BLANK] * (len(table.header) - len(cells)), style="published")


def _texts_table(transcripts: pd.DataFrame, settings: Settings) -> Table:
    table = Table("table_3", "The texts", ["Corpus", "Label", "Texts", "Median words"], left=2)
    for corpus, rows in transcripts.groupby("corpus", sort=False):
        for label in (*settings.label_names, NO_LABEL):
            if len(in_class := rows[rows["label"].fillna(NO_LABEL) == label]):
                table.add(str(corpus), label, str(len(in_class)), f"{word_counts(in_class).median():g}")
    return table


def people_table(transcripts: pd.DataFrame, settings: Settings, fewest: int = FEWEST) -> Table:
    """The size, age, sex, MMSE, length and further columns of each class in each corpus.

    A cell is blank unless it describes `fewest` people or more.
    """
    if not settings.is_speech:
        return _texts_table(transcripts, settings)
    further = _further_columns(transcripts, settings)
    header = ["Corpus", "Label", "Transcripts", "Participants", "Age", "Male / female", "MMSE", "Median words"]
    table = Table("table_3", "The cohort", [*header, *map(capitalised, further)], left=2)
    table.notes.append("Figures are mean ± SD. If some values are missing, n counts the others.")
    if transcripts.groupby(["corpus", "participant"])["label"].nunique().gt(1).any():
        table.notes.append("A participant whose label changed counts under each.")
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


def _flow_table(results: Results, corpus: str) -> Table:
    """Nothing is known of an excluded transcript's speaker, so participants are counted only at the end."""
    unit = results.nouns.transcript
    exclusions = {reason: count for name, reason, count in results.left_out if name == corpus}
    kept = results.with_truth(corpus)
    total = len(kept) + sum(exclusions.values())
    is_tested = corpus != results.settings.support or bool(results.settings.folds)
    if is_tested and kept["overlap"].any():
        exclusions[f"shares {results.nouns.shared} with the training set"] = kept["overlap"].sum()
        kept = results.analysed(corpus)
    of_corpus = f" in {corpus}" if results.names_corpora else ""
    table = Table(
        f"flow_{results.file_names[corpus]}", f"Flow of {results.nouns.participant}s{of_corpus}", ["Step", "n"]
    )
    table.add(f"{unit.title()}s available", str(total))
    for reason, count in exclusions.items():
        table.add(f"Excluded: {reason}", str(count))
    table.add(f"{unit.title()}s {'analysed' if is_tested else 'used for training'}", str(len(kept)), style="best")
    if results.nouns.participant != unit:
        table.add("Participants who gave them", str(kept["participant"].nunique()), style="best")
    if not exclusions:
        table.notes.append("There were no exclusions.")
    return table


def flow_tables(results: Results) -> Iterator[Table]:
    for corpus in results.transcripts["corpus"].unique():
        yield _flow_table(results, corpus)


# By participant


def _described(values: Sequence[pd.Series], texts: Sequence[str], means: Sequence[float]) -> list[str]:
    """Each group's text, if it describes enough people; and of two groups, the first one's mean less the second's."""
    is_enough = [group.count() >= FEWEST for group in values]
    cells = [text if enough else BLANK for text, enough in zip(texts, is_enough, strict=True)]
    return [*cells, f"{means[0] - means[1]:+z.1f}" if is_enough == [True, True] else ""]


def characteristic_rows(name: str, people: pd.DataFrame, groups: Sequence[pd.Index]) -> Iterator[list[str]]:
    """The rows that one column takes, for some groups of these people: a title, each group's cell and a difference."""
    title = capitalised(column_title(name))
    is_number = pd.api.types.is_numeric_dtype(people[name])
    everyone = people[name] if is_number else common_categories(people[name], people["participant"])
    values = [everyone[members] for members in groups]
    if is_number:
        texts = [f"{group.mean():z.1f} ({group.std():.1f})" for group in values]
        yield [f"{title}, mean (SD)", *_described(values, texts, [group.mean() for group in values])]
    else:
        categories = sorted(everyone.dropna().unique())
        for category in ["female"] if categories == ["female", "male"] else categories:
            counts = [(group == category).sum() for group in values]
            shares = [100 * count / max(group.count(), 1) for count, group in zip(counts, values, strict=True)]
            texts = [f"{count} ({share:.0f})" for count, share in zip(counts, shares, strict=True)]
            yield [f"{title}: {category}, n (%)", *_described(values, texts, shares)]
    if everyone.isna().any():
        yield [f"{title} not known, n", *(str(group.isna().sum()) for group in values), ""]


def _participants_table(results: Results, corpus: str, transcripts: pd.DataFrame) -> Table:
    # The participants whom the tests count, or everyone where no truth is known.
    truth = transcripts[results.target.column]
    people = one_row_each(transcripts.assign(label=truth if truth.notna().any() else "")).infer_objects()
    columns = describing_columns(people, results.settings)
    groups = {label: people[people["label"] == label] for label in results.target.labels}
    groups = {label: rows for label, rows in groups.items() if len(rows)} or {"All": people}
    tests = results.groups[results.groups["corpus"] == corpus].set_index("covariate")

    title = f"The participants of {corpus}" if results.names_corpora else "The participants"
    header = ["Characteristic", *groups, "Difference", "p", "p, corrected"]
    table = Table(f"participants_{results.file_names[corpus]}", title, header)
    if len(groups) == 2:
        table.notes.append(f"A difference is {' minus '.join(groups)}, in percentage points for a share.")
    if len(tests):
        by_test = tests.groupby("test", sort=False)
        uses = listed(f"{test} ({', '.join(map(column_title, rows.index))})" for test, rows in by_test)
        table.notes.append(f"The tests are {uses}, with Holm's correction over this table.")
    table.add("Participants, n", *(str(len(rows)) for rows in groups.values()), "", "", "")
    if truth.count() > len(people):
        table.notes.append("A participant with several transcripts is described, and classed, by the first.")
    if any(0 < count < FEWEST for rows in groups.values() for count in rows[columns].count()):
        table.notes.append(FEW_LEFT_BLANK)
    for name in columns:
        p_values = list(map(p_value, tests.loc[name, ["p", "p_holm"]])) if name in tests.index else ["", ""]
        for cells in characteristic_rows(name, people, [rows.index for rows in groups.values()]):
            table.add(*cells, *p_values)
            p_values = ["", ""]  # one test covers all of a characteristic's rows
    return table


def participants_tables(results: Results) -> Iterator[Table]:
    """For each corpus, characteristics down and classes across."""
    for corpus, transcripts in results.transcripts.groupby("corpus", sort=False) if results.settings.is_speech else ():
        disjoint = transcripts[~transcripts["overlap"]]
        yield _participants_table(results, corpus, disjoint if len(disjoint) else transcripts)
