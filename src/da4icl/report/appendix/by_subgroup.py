"""Subgroups: the lead method within each sex, and within bands of the other covariates."""

from da4icl.evaluation.metrics import chance_levels
from da4icl.report.privacy import FEWEST, band_titles
from da4icl.report.render.exhibit import Exhibit, Plot, Section
from da4icl.report.render.plotting import Block, Point, forest
from da4icl.report.render.table import BLANK, Table
from da4icl.report.results import Results, View
from da4icl.report.table_rows import MetricRow, rows_of
from da4icl.report.wording import column_title, heading, with_interval

Subgroups = dict[str, list[MetricRow]]  # by name, a row for each metric that is shown


def section(results: Results) -> Section:
    tables = []
    blocks: dict[str, Block] = {}
    for view in results.views:
        subgroups = _subgroups(results, view)
        if subgroups:
            tables.append(_table(results, view, subgroups))
            blocks[results.name_of(view)] = {
                name: [Point(row.mean, row.ci_low, row.ci_high) for row in rows] for name, rows in subgroups.items()
            }
    if not tables:
        return Section("subgroups", "Subgroups")
    caption = f"{results.lead} within each subgroup, with 95% intervals."
    plot = Plot("subgroups", caption, forest(blocks, results.target.subgroup_metrics, chance_levels(results.target)))
    return Section("subgroups", "Subgroups", [Exhibit(tables)], filed=[Exhibit(plot=plot)])


def _subgroups(results: Results, view: View) -> Subgroups:
    of_lead = view.rows_in(results.subgroups[results.subgroups["method"] == results.lead])
    subgroups = {}
    corpus = results.with_truth(view.corpus)
    for covariate, of_covariate in of_lead[of_lead["n_participants"] >= FEWEST].groupby("covariate", sort=False):
        titles = band_titles(corpus[covariate].infer_objects(), corpus["group"])
        for group, rows in of_covariate[of_covariate["group"].isin(titles)].groupby("group", sort=False):
            by_metric = {row.metric: row for row in rows_of(rows, MetricRow)}
            name = f"{column_title(covariate)}: {titles[group]}"
            subgroups[name] = [by_metric[metric] for metric in results.target.subgroup_metrics]
    return subgroups


def _table(results: Results, view: View, subgroups: Subgroups) -> Table:
    header = ["Subgroup", "Transcripts", "Participants", *map(heading, results.target.subgroup_metrics)]
    table = Table(f"subgroups_{results.file_names[view]}", f"{results.lead} by subgroup{results.on(view)}", header)
    table.notes.append(
        f"Small groups can differ widely by chance. Those of fewer than {FEWEST} people are not shown. A number is cut "
        f"into thirds, each named by its mean. {BLANK} is a figure that needs a class which the subgroup lacks. "
        "subgroups.csv has every group, method and metric."
    )
    for name, rows in subgroups.items():
        table.add(name, str(rows[0].n), str(rows[0].n_participants), *map(with_interval, rows))
    return table
