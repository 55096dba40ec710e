"""The report's contents, in the order in which a reader needs them."""

from typing import NamedTuple

from da4icl.report.paper.figures import paper_figures
from da4icl.report.paper.tables import cost_table, paper_tables
from da4icl.report.render.plotting import Exhibit
from da4icl.report.results import MOST_FEATURED, Results
from da4icl.report.sections import answer, choices, cohort, confounds, curves, gamma, mistakes, overview, scale
from da4icl.report.sections.metrics import comparison_tables, diagnostics_table, results_tables

FIGURE_OF = {"table_6": "figure_5", "table_11": "figure_10"}


class Section(NamedTuple):
    id: str
    title: str
    exhibits: list[Exhibit]
    text: list[str]


def _paper(results: Results) -> list[Exhibit]:
    plots = paper_figures(results)
    tables = [
        Exhibit([table], plots.pop(FIGURE_OF.get(table.name, ""), None), table.name == "seed_tests")
        for table in paper_tables(results)
    ]
    return [*tables, *(Exhibit(plot=plot) for plot in plots.values())]


def sections(results: Results) -> list[Section]:
    """Call it, and save its figures, under `plotting.STYLE`."""
    is_long, is_number = len(results.methods) > MOST_FEATURED, bool(results.settings.quantity)
    # For a number, the overview's table says all that these do, unless it leaves methods out.
    in_full = [Exhibit([table], is_folded=is_long or is_number) for table in results_tables(results)]
    accuracy = [Exhibit([table], is_folded=True) for table in comparison_tables(results)]
    compared = [text for view in results.views for text in answer.primary(results, view)]
    for view in results.views if not is_number else ():
        compared += [answer.headline(results, view), *(answer.verdicts(results, view) if not is_long else ())]
    chosen = [*choices.exhibits(results), *gamma.scalars(results), *gamma.schedules(results), *scale.exhibits(results)]
    made = [Exhibit([table], is_folded=is_long) for table in (diagnostics_table(results), cost_table(results))]
    paper = "The paper's tables and figures" if results.settings.report.published else "Further tables"
    every = [
        Section("answer", "The answer", [*overview.overview(results), *in_full], []),
        Section("cohort", "Cohort", [*cohort.exhibits(results), *confounds.exhibits(results)], []),
        Section("comparisons", "Comparisons", [*overview.differences(results), *accuracy], compared),
        Section("curves", "ROC and calibration", [*curves.roc(results), *curves.reliability(results)], []),
        Section("errors", "Errors", [*mistakes.confusion(results), *mistakes.estimates(results)], []),
        Section("subgroups", "Subgroups", list(mistakes.subgroups(results)), []),
        Section("settings", "Choices and sweeps", chosen, []),
        Section("tables", paper, _paper(results), []),
        Section("made", "Methods", made, []),
    ]
    return [section for section in every if section.exhibits or section.text or section.id == "answer"]
