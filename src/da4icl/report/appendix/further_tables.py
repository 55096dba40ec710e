"""Further tables: those of the paper, with its figures, as far as the study has their methods."""

from da4icl.report.paper.accuracy_tests import accuracy_tests
from da4icl.report.paper.paper_figures import paper_figures
from da4icl.report.paper.paper_tables import SEED_TESTS, paper_tables
from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.results import Results

FIGURE_BESIDE = {"table_6": "figure_5", "table_11": "figure_10"}


def section(results: Results) -> Section:
    plots = {plot.name: plot for plot in paper_figures(results)}
    exhibits = []
    for table in paper_tables(results):
        plot = plots.pop(FIGURE_BESIDE[table.name], None) if table.name in FIGURE_BESIDE else None
        exhibits.append(Exhibit([table], plot, is_folded=table.name == SEED_TESTS))
    exhibits += [Exhibit(plot=plot) for plot in plots.values()]
    tests = [Exhibit([table], is_folded=True) for table in accuracy_tests(results)]
    title = "The paper's tables and figures" if results.settings.report.published else "Further tables"
    # Tests of plain accuracy belong beside the paper's tables. Elsewhere they would only vie with the comparisons.
    return Section("tables", title, [*exhibits, *tests]) if exhibits else Section("tables", title, filed=tests)
