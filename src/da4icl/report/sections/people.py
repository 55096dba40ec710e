"""Who is in each corpus, by class."""

import math

import pandas as pd

from da4icl.config.study import Settings
from da4icl.corpus.record import MODEL_WRITTEN
from da4icl.corpus.words import count_words
from da4icl.errors import some
from da4icl.evaluation.bands import categories
from da4icl.report.paper.published import published
from da4icl.report.render.table import BLANK, Table, with_spread
from da4icl.report.wording import capitalised

SYNTHETIC = f"Made with example transcripts that are {MODEL_WRITTEN}. This says nothing about dementia."
NO_LABEL = "(none)"


def _sexes(rows: pd.DataFrame) -> str:
    sexes = rows["sex"].value_counts()
    known = [f"{sexes.get('male', 0)} / {sexes.get('female', 0)}"] * bool({"male", "female"} & set(sexes.index))
    # A longer value is free text, which a report should not quote.
    others = sexes.drop(["male", "female"], errors="ignore")
    codes = others.groupby([f"coded {code}" if len(str(code)) <= 2 else "other" for code in others.index]).sum()
    return ", ".join(known + [f"{count} {code}" for code, count in codes.items()]) or BLANK


def _summary(values: pd.Series) -> str:
    if values.isna().all():
        return BLANK
    if not pd.api.types.is_numeric_dtype(values):
        return some((f"{count} {name}" for name, count in values.value_counts().items()), 4)
    return with_spread(values.mean(), values.std(), 1) + f" (n = {values.count()})" * bool(values.isna().any())


def further_columns(transcripts: pd.DataFrame, settings: Settings) -> list[str]:
    named = dict.fromkeys(["education", *settings.covariate_names, settings.quantity])
    return [name for name in named if name and name in transcripts and name not in ("age", "sex", "mmse")]


def word_counts(transcripts: pd.DataFrame) -> pd.Series:
    return transcripts["text"].map(count_words, na_action="ignore").astype(float)


def people_table(transcripts: pd.DataFrame, settings: Settings) -> Table:
    further, beside = further_columns(transcripts, settings), settings.report.published
    header = ["Corpus", "Label", "Transcripts", "Participants", "Age", "Male / female", "MMSE", "Median words"]
    header += map(capitalised, further)
    table = Table("table_3", "The cohort" + " (the paper's Table 3)" * beside, header, left=2)
    table.notes.append("Mean ± SD over the transcripts that have a value; n counts those, where some have none.")
    roles = dict(zip(settings.label_names, ("positive", "negative"), strict=False)) if len(settings.labels) == 2 else {}
    transcripts = transcripts.astype({"age": float, "mmse": float})
    for name in transcripts[further].select_dtypes(exclude="number"):
        transcripts[name] = categories(transcripts[name], transcripts["participant"])
    for corpus, everyone in transcripts.groupby("corpus", sort=False):
        for label in (*settings.label_names, NO_LABEL):
            if (rows := everyone[everyone["label"].fillna(NO_LABEL) == label]).empty:
                continue
            counts = str(len(rows)), str(rows["participant"].nunique())
            words = f"{word_counts(rows).median():g}" if rows["text"].notna().any() else BLANK
            age, mmse, *more = (_summary(rows[name]) for name in ("age", "mmse", *further))
            table.add(str(corpus), label, *counts, age, _sexes(rows), mmse, words, *more)
            male, female = (published(3, roles.get(label, ""), str(corpus), sex)[0] for sex in ("male", "female"))
            if beside and not math.isnan(male):
                age = with_spread(*published(3, roles[label], str(corpus), "age"), 1)
                cells = f"{male + female:g}", BLANK, age, f"{male:g} / {female:g}", *[BLANK] * (2 + len(further))
                table.add(str(corpus), f"{label} (published)", *cells, style="published")
    if beside:
        table.notes.append(
            "Published rows are as printed. The paper's own recalls show that it swaps Lu's and Pitt's classes."
        )
    return table
