"""The input: who was left out, the notes on how it was read, and the cohort by transcript."""

import pandas as pd
from matplotlib.figure import Figure

from da4icl.corpus.problems import gravity_of
from da4icl.report.render.exhibit import Exhibit, Plot, Section
from da4icl.report.render.plotting import COLOURS, short
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.sections.people import further_columns, people_table, word_counts
from da4icl.report.wording import capitalised, column_title

MOST_PANELS = 5


def section(results: Results) -> Section:
    people = Exhibit([people_table(results.transcripts, results.settings)])
    exhibits = [Exhibit([_left_out_table(results)])] if results.left_out else []
    filed = [Exhibit(plot=_box_plots(results))]
    # The section on who took part says all that this table does, but for the paper's figures.
    if results.settings.report.published:
        exhibits.append(people)
    else:
        filed.append(people)
    return Section("input", "The input: what was left out, and notes", exhibits, points=_notes(results), filed=filed)


def _notes(results: Results) -> list[str]:
    """What reading the input found, but for what casts doubt on the answer."""
    findings = results.findings
    messages = [warning for warning in findings.warnings if not gravity_of(warning)]
    if results.settings.report.details:  # these say who has which label
        messages += [f"Left out: {results.as_shown(message)}" for message in findings.left_out]
    return list(map(results.as_shown, [*messages, *findings.notes]))


def _left_out_table(results: Results) -> Table:
    table = Table("left_out", "Left out of the metrics", ["Corpus", "Why", "Transcripts"], left=2)
    for corpus, reason, count in results.left_out:
        table.add(corpus, reason, str(count))
    return table


def _classes(results: Results, people: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The people of each class in each corpus, by a name for them."""
    classes = {}
    for corpus, everyone in people.groupby("corpus", sort=False):
        for label in results.settings.label_names:
            rows = everyone[everyone["label"] == label]
            if len(rows):
                classes[f"{corpus}, {label}" if len(results.settings.corpora) > 1 else label] = rows
    return classes


def _box_plots(results: Results) -> Plot | None:
    """The spread of each number in each class, if there are two classes and a number besides the length."""
    people = results.transcripts.assign(Words=word_counts(results.transcripts))
    numbers = people[["age", *further_columns(people, results.settings), "mmse"]].select_dtypes("number")
    recorded = list(numbers.dropna(axis="columns", how="all"))
    columns = [*recorded[: MOST_PANELS - 1], "Words"]
    classes = _classes(results, people)
    if not recorded or len(classes) < 2:
        return None
    figure = Figure(figsize=(1.2 + 1.7 * len(columns), 0.8 + 0.3 * len(classes)), layout="constrained")
    all_axes = figure.subplots(1, len(columns), sharey=True)
    for column, axes in zip(columns, all_axes, strict=True):
        axes.boxplot(
            [rows[column].dropna() for rows in classes.values()],
            orientation="horizontal",
            whis=(5, 95),
            showfliers=False,
            medianprops={"color": COLOURS[0], "linewidth": 2},
            widths=0.55,
            manage_ticks=False,
        )
        axes.set_xlabel(short(capitalised(column_title(column))))
        axes.locator_params("x", nbins=4)
    names = list(map(short, classes))
    all_axes[0].set(yticks=range(1, len(names) + 1), yticklabels=names, ylim=(len(names) + 0.5, 0.5))
    return Plot("cohort", "By class: the median, the middle half, and from the 5th to the 95th percentile.", figure)
