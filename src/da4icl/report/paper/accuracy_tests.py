"""Plain accuracy against the reference method, tested over participants and, as in the paper, over seeds."""

from collections.abc import Iterator

from da4icl.report.render.table import Table, p_value
from da4icl.report.results import Results
from da4icl.report.table_rows import ComparisonRow, rows_of

HEADER = ["Method", "Difference", "p, participants", "p, Holm", "p, t over seeds", "p, Wilcoxon over seeds"]
NOTE = (
    "Differences are in points of plain accuracy, which a method can win by never finding the rarer class. The test "
    "over participants asks whether one would hold for other people; Holm's correction is over this table's rows. "
    "Tests over seeds measure sampling noise alone, and are not defined where every seed has the same difference."
)


def accuracy_tests(results: Results) -> Iterator[Table]:
    """A table for each view, if the study has two methods that choose among classes."""
    if results.comparisons.empty:
        return
    for view, file_name in results.file_names.items():
        title = f"Accuracy against {results.settings.reference_method}{results.on(view)}"
        table = Table(f"comparison_{file_name}", title, HEADER, notes=[NOTE])
        for row in rows_of(view.rows_in(results.comparisons), ComparisonRow):
            p_values = map(p_value, (row.p, row.p_holm, row.p_t, row.p_wilcoxon))
            table.add(row.method, f"{100 * row.difference:+.1f}", *p_values)
        yield table
