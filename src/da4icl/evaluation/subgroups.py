"""A covariate's values as a few groups that can be shown, and the metrics within each group."""

from collections.abc import Sequence

import pandas as pd

from da4icl.evaluation.sample import FIGURES, Rows, Sample

COLUMNS = ["covariate", "group", "method", *FIGURES]
BANDS = 3
MOST_CATEGORIES = 12
FEWEST_PEOPLE = 3  # who must share a long value, for it to be shown
MISSING = "missing"
OTHER = "other"


def categories(values: pd.Series, people: pd.Series) -> pd.Series:
    """The values, with `OTHER` for a long one that few people share: it may be free text, which is not to be quoted."""
    people_by_value = people.groupby(values).nunique().sort_values(ascending=False, kind="stable")
    quotable = [
        value
        for value, count in people_by_value.items()
        if value in ("male", "female") or len(value) <= 2 or count >= FEWEST_PEOPLE
    ]
    return values.where(values.isin(quotable[:MOST_CATEGORIES]) | values.isna(), OTHER)


def bands(values: pd.Series, people: pd.Series) -> pd.Series:
    """Each value's group, as ordered categories: thirds of a number, unless it has no more values than that."""
    if pd.api.types.is_numeric_dtype(values):
        # Equal values stay in one band, that of their middle rank.
        thirds = ((values.rank() - 0.5) * BANDS // values.count()) if values.nunique() > BANDS else values
        ends = values.groupby(thirds).agg(["min", "max"])
        order = [f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in ends.to_numpy()]
        names = thirds.map(dict(zip(ends.index, order, strict=True))).astype(object)
    else:
        names = categories(values, people)
        order = sorted(names.dropna().unique(), key=lambda name: (name == OTHER, name))
    return names.fillna(MISSING).astype(pd.CategoricalDtype(list(dict.fromkeys([*order, MISSING]))))


def subgroups(covariates: Sequence[str], transcripts: pd.DataFrame, sample: Sample) -> Rows:
    """The metrics within each sex, and within the bands of each covariate.

    Bands are cut on the whole corpus, so that they are the same for its disjoint queries.
    """
    corpus = transcripts[transcripts["corpus"] == sample.corpus].dropna(subset="label")
    rows: Rows = []
    for covariate in dict.fromkeys(["sex", *covariates]):
        if covariate not in corpus or corpus[covariate].isna().all():
            continue
        groups = bands(corpus[covariate].infer_objects(), corpus["group"])[sample.queries.index]
        for group in groups.cat.remove_unused_categories().cat.categories:
            subgroup = sample.among((groups == group).to_numpy())
            rows += [{"covariate": covariate, "group": group} | row for row in subgroup.metrics()]
    return rows
