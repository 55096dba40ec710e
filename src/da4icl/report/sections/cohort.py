"""The cohort's section: who is in it, how the classes differ besides their words, and who was left out."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from da4icl.report.render.plotting import COLOURS, Exhibit, Plot, short
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.sections.people import further_columns, people_table, word_counts
from da4icl.report.wording import capitalised, column_title

MOST_PANELS = 5


def left_out(results: Results) -> list[tuple[str, str, int]]:
    """Each as its corpus, the reason, and a number of transcripts."""
    truth, found = results.settings.quantity or "label", []
    for corpus, rows in results.transcripts.groupby("corpus", sort=False):
        reasons = results.excluded[str(corpus)] | {f"no {column_title(truth)}": int(rows[truth].isna().sum())}
        found += [(str(corpus), why, count) for why, count in reasons.items() if count]
    return found


def _spreads(results: Results) -> Plot | None:
    people = results.transcripts.assign(Words=word_counts(results.transcripts))
    numbers = people[["age", *further_columns(people, results.settings), "mmse"]].select_dtypes("number")
    names = [*list(numbers.dropna(axis="columns", how="all"))[: MOST_PANELS - 1], "Words"]
    groups = {
        f"{corpus}, " * (len(results.settings.corpora) > 1) + label: rows
        for corpus, everyone in people.groupby("corpus", sort=False)
        for label in results.settings.label_names
        if len(rows := everyone[everyone["label"] == label])
    }
    if len(names) < 2 or len(groups) < 2:
        return None
    figure = Figure(figsize=(1.2 + 1.7 * len(names), 0.8 + 0.3 * len(groups)), layout="constrained")
    all_axes = figure.subplots(1, len(names), sharey=True)
    for name, axes in zip(names, all_axes, strict=True):
        values = [rows[name].dropna() for rows in groups.values()]
        style = {"medianprops": {"color": COLOURS[0], "linewidth": 2}, "widths": 0.55, "manage_ticks": False}
        axes.boxplot(values, orientation="horizontal", whis=(5, 95), showfliers=False, **style)
        axes.set_xlabel(short(capitalised(column_title(name))))
        axes.locator_params("x", nbins=4)
    all_axes[0].set(
        yticks=range(1, len(groups) + 1), yticklabels=list(map(short, groups)), ylim=(len(groups) + 0.5, 0.5)
    )
    return Plot("cohort", "By class: the median, the middle half, and from the 5th to the 95th percentile.", figure)


def exhibits(results: Results) -> Iterator[Exhibit]:
    tables = [people_table(results.transcripts, results.settings)]
    if rows := left_out(results):
        table = Table("left_out", "Left out of the metrics", ["Corpus", "Why", "Transcripts"], left=2)
        for corpus, why, count in rows:
            table.add(corpus, why, str(count))
        tables.append(table)
    yield Exhibit(tables, _spreads(results))
