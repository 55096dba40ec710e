"""What the primary comparisons show, in words. They follow the first of the main metrics, never plain accuracy."""

from collections import defaultdict

from da4icl.evaluation.metrics import metric_named
from da4icl.evaluation.significance import ALPHA
from da4icl.report.results import Results, View
from da4icl.report.table_rows import DifferenceRow, rows_of
from da4icl.report.wording import first_few, in_sentence

MOST_NAMES = 4
# Each standing, in the order in which they are told. {others} are the methods that are compared against.
BETTER = "better than {others} beyond chance"
LESS_BAD = "ahead of {others}, but not itself shown to beat chance"
WORSE = "worse than {others} beyond chance"
UNCLEAR = "not clearly different from {others}"


def _standing(results: Results, view: View, row: DifferenceRow) -> str:
    if row.p_holm >= ALPHA:
        return UNCLEAR
    is_ahead = row.difference < 0 if metric_named(row.metric).less_is_better else row.difference > 0
    if not is_ahead:
        return WORSE
    return BETTER if results.beats_chance(view, row.method) else LESS_BAD


def _tested(results: Results, view: View) -> list[DifferenceRow]:
    differences = view.rows_in(results.differences).dropna(subset="p_holm")
    return rows_of(differences[differences["metric"] == results.target.main_metrics[0]], DifferenceRow)


def better_than(results: Results, view: View, name: str) -> list[str]:
    """The methods that a primary comparison shows to be better than this row."""
    rows = _tested(results, view)
    return [row.method for row in rows if row.reference == name and _standing(results, view, row) == BETTER]


def verdicts(results: Results, view: View) -> str:
    """A sentence on the view's primary comparisons, or nothing if it has none."""
    metric = results.target.main_metrics[0]
    rivals: dict[tuple[str, str], list[str]] = defaultdict(list)  # by standing and method
    for row in _tested(results, view):
        rivals[_standing(results, view, row), row.method].append(row.reference)
    methods: dict[tuple[str, str], list[str]] = defaultdict(list)  # by standing, and the names of their rivals
    for (standing, method), names in rivals.items():
        methods[standing, first_few(names, MOST_NAMES)].append(method)
    clauses = []
    for standing, others in sorted(methods, key=lambda key: (BETTER, LESS_BAD, WORSE, UNCLEAR).index(key[0])):
        names = methods[standing, others]
        verb = "is" if len(names) == 1 else "are"
        is_a_crowd = standing == UNCLEAR and len(names) > MOST_NAMES
        subject = f"{len(names)} methods" if is_a_crowd else first_few(names, MOST_NAMES)
        clauses.append(f"{subject} {verb} {standing.format(others=others)}")
    if clauses:
        return f"In {in_sentence(metric)}{results.on(view)}, {'; '.join(clauses)}."
    differences = view.rows_in(results.differences)
    if differences.loc[differences["metric"] == metric, "difference"].notna().any():
        return f"With so few participants{results.on(view)}, a difference between methods has no interval and no test."
    return ""
