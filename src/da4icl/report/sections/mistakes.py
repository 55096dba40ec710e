"""Where the methods go wrong: confusion matrices, estimates against the truth, and subgroups."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from da4icl.evaluation.bands import bands
from da4icl.report.render.plotting import COLOURS, Exhibit, Plot, Point, forest, panels, short
from da4icl.report.render.table import BLANK, Table
from da4icl.report.results import Results, View
from da4icl.report.sections.overview import chance
from da4icl.report.wording import column_title, heading, number, with_interval
from da4icl.settings import UNREADABLE

MOST_PANELS, MOST_WRITTEN = 3, 8  # methods; classes whose counts fit in their cells


def _matrix(results: Results, view: View, method: str, answers: list[str]) -> pd.DataFrame:
    """True labels down and answers across, as a mean over seeds."""
    rows = results.labelled(view, method)
    counts = pd.crosstab(rows["label"], rows["predicted"]) / rows["seed"].nunique()
    return counts.reindex(index=results.settings.label_names, columns=answers, fill_value=0)


def confusion(results: Results) -> Iterator[Exhibit]:
    if results.settings.quantity or not results.views:
        return
    labels, names = list(results.settings.label_names), results.featured[:MOST_PANELS]
    answers = [
        *labels,
        *[UNREADABLE] * any((results.by_method[name]["predicted"] == UNREADABLE).any() for name in names),
    ]
    cells = list(product(results.views, names))
    titles = [results.titled(name) + f" on {view}" * (len(results.views) > 1) for view, name in cells]
    figure, all_axes = panels(titles, "True label", columns=len(names))
    side = 0.9 + 0.4 * min(len(answers), MOST_WRITTEN)
    figure.set_size_inches(0.7 + side * len(names), 0.3 + side * len(results.views))
    header = ["Corpus", "Method", "True label", *(f"Said {answer}" for answer in answers), "Right (%)"]
    table = Table("confusion", "Answers by true label", header, left=3)
    table.notes.append("Transcripts, as a mean over seeds. errors.csv names every method's errors.")
    for (view, name), title, axes in zip(cells, titles, all_axes, strict=True):
        counts = _matrix(results, view, name, answers)
        shares = counts.div(counts.sum(axis="columns"), axis="index")
        axes.pcolormesh(
            *(np.arange(size + 1) - 0.5 for size in shares.shape[::-1]), shares, cmap="Blues", vmin=0, vmax=1
        )
        for (row, column), count in np.ndenumerate(counts.to_numpy()) if len(labels) <= MOST_WRITTEN else ():
            colour = "white" if shares.iloc[row, column] > 0.6 else "black"
            axes.text(column, row, f"{round(count, 1):g}", ha="center", va="center", color=colour)
        axes.set(xticks=range(len(answers)), xticklabels=[short(each, 10) for each in answers], xlabel="Answer")
        axes.set(
            yticks=range(len(labels)), yticklabels=[short(each, 14) for each in labels], ylim=(len(labels) - 0.5, -0.5)
        )
        axes.set_title(short(title, round(11 * side)))
        axes.tick_params(length=0)
        axes.tick_params("x", labelrotation=90 * (max(map(len, answers)) > 7))
        axes.spines[:].set_visible(False)
        for label in labels:
            said = (f"{round(count, 1):g}" for count in counts.loc[label])
            table.add(str(view), name, label, *said, number("recall", shares.loc[label, label]))
    which = f" of {len(names)} of the methods" * (len(names) < len(results.methods))
    yield Exhibit([table], Plot("confusion", f"Confusion matrices{which}. The shade is the share of the row.", figure))


def estimates(results: Results) -> Iterator[Exhibit]:
    if not results.settings.quantity or not results.views:
        return
    what, names = column_title(results.settings.quantity), results.featured[:MOST_PANELS]
    cells = list(product(results.views, names))
    titles = [results.titled(name) + f" on {view}" * (len(results.views) > 1) for view, name in cells]
    figure, all_axes = panels(titles, f"Estimated {what}", columns=len(names))
    header = ["Corpus", "Method", f"True {what}", "Transcripts", "Mean error", "MAE"]
    table = Table("estimates", f"Errors by the true {what}", header, left=3)
    table.notes.append("An error is the estimate less the truth. errors.csv has each transcript's, the largest first.")
    for (view, name), axes in zip(cells, all_axes, strict=True):
        rows = results.labelled(view, name).groupby("id", as_index=False)[["label", "predicted"]].mean()
        ends = [rows["label"].min(), rows["label"].max()]
        axes.plot(ends, ends, color="0.7", linewidth=0.8)
        axes.scatter(rows["label"], rows["predicted"], 14, COLOURS[0], alpha=0.6, linewidths=0)
        axes.set_xlabel(f"True {what}")
        for band, errors in (rows["predicted"] - rows["label"]).groupby(
            bands(rows["label"], rows["id"]), observed=True
        ):
            table.add(
                str(view), name, str(band), str(len(errors)), f"{errors.mean():+z.2f}", f"{errors.abs().mean():.2f}"
            )
    caption = "Each transcript's estimate, as a mean over seeds, against the truth. Right ones lie on the line."
    yield Exhibit([table], Plot("estimates", caption, figure))


def subgroups(results: Results) -> Iterator[Exhibit]:
    metrics = results.main_metrics[:2] if results.settings.quantity else ("accuracy", "balanced_accuracy")
    tables, blocks = [], {}
    for view, file in results.file_names.items():
        rows = results.of(view, results.subgroups)
        header = ["Subgroup", "Transcripts", "Participants", *map(heading, metrics)]
        table, points = Table(f"subgroups_{file}", f"{results.lead} by subgroup, on {view}", header), {}
        for (covariate, group), own in rows[rows["method"] == results.lead].groupby(["covariate", "group"], sort=False):
            by_metric, name = {row.metric: row for row in own.itertuples()}, f"{column_title(covariate)}: {group}"
            shown = [by_metric[metric] for metric in metrics]
            table.add(name, str(shown[0].n), str(shown[0].n_participants), *map(with_interval, shown))
            points[name] = [Point(row.mean, row.ci_low, row.ci_high) for row in shown]
        if points:
            table.notes.append(
                f"A number is cut into thirds. {BLANK} is a figure that needs a class which the subgroup lacks. "
                "subgroups.csv has every method and metric."
            )
            tables.append(table)
            blocks[str(view)] = points
    if tables:
        caption = f"{results.lead} within each subgroup, with 95% intervals. Small groups can differ widely by chance."
        lines = {name: value for name, value in chance(results).items() if name in metrics}
        yield Exhibit(tables, Plot("subgroups", caption, forest(blocks, metrics, lines)))
