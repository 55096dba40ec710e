"""The paper's tables, for this run, and the numbers that it printed. Each appears if the study has its methods."""

import csv
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path

from da4icl.evaluation.differences import seed_tests
from da4icl.evaluation.metrics import metric_named
from da4icl.report.about_methods import DA4ICL, imported_file
from da4icl.report.results import Results, View
from da4icl.report.table import Cell, Table
from da4icl.report.wording import BLANK, p_value, with_spread
from da4icl.settings import MAJORITY

RETRIEVALS = ("random", "semantic", "dcr")
_VECTORS = [f"tv-{how}/{retrieval}" for how in ("add", "replace") for retrieval in ("random", "semantic")]
_FAMILIES = ["icl/random", "icl/semantic", "icl-ensemble/random", *_VECTORS]
BASELINE_ROWS = [f"{family}/{pairs}" for family in _FAMILIES for pairs in range(5)]
ANCHORING_ROWS = ["da4icl/add", "da4icl/replace"]
SUPERVISED_ROWS = ["bert-cls", "bert-pool", "spz", "lora-cls", "lora-gen", "tfidf"]
ERROR_ROWS = ["icl/random/4", DA4ICL]
BEST_RUN_TABLE = 8  # the others have means over seeds

RANKS = "The best is bold and the second underlined; that is a ranking, and no test."
TWO_TESTS = (
    "by both tests over seeds (paired t, p < 0.005; Wilcoxon, p < 0.01). That shows only that the gain recurs from "
    "seed to seed on these same people. It does not show that it would hold for other people, or that both classes "
    "are found: the comparisons test that."
)
ON_TEST_DATA = "These runs were chosen on the test data, which flatters them, and no figure is corrected for that."

Place = tuple[View, str, str]  # of a cell: its view, method and metric
Spread = tuple[float, float]  # a mean and its SD, either of which may be NaN


@cache
def _printed() -> dict[tuple[int, str, str, str], Spread]:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        return {
            (int(row["table"]), row["role"], row["corpus"], row["metric"]): (
                float(row["mean"]),
                float(row["sd"] or "nan"),
            )
            for row in csv.DictReader(file)
        }


def published(table: int, row: str, corpus: str, metric: str) -> Spread:
    """What one of the paper's tables gives for a row, a corpus and a metric."""
    return _printed().get((table, row, corpus.casefold(), metric), (math.nan, math.nan))


def has_paper_tables(results: Results) -> bool:
    """Whether the study is like the paper's: of two classes, and with labelled queries."""
    return bool(results.views) and results.target.is_binary


def _views(results: Results) -> list[View]:
    """The paper reports all queries, so those stand before the disjoint ones."""
    return sorted(results.views, key=lambda view: (results.evaluated.index(view.corpus), view.subset))


def paper_tables(results: Results) -> Iterator[Table]:
    """Tables 1, 14, 2, 6, 8 and 11, and the tests behind their daggers."""
    if not has_paper_tables(results):
        return
    names = results.paper_rows
    ours = names.get(DA4ICL)
    header = ["Table", "Corpus", "Metric", "Method", "Against", "Difference", "p, t", "p, Wilcoxon"]
    tests = Table("seed_tests", "Tests over seeds", header, left=5)
    tests.notes.append("A test is not defined where the difference is the same for every seed.")
    main_metrics = ("f1", "accuracy")

    if ours and (baselines := [names[row] for row in BASELINE_ROWS if row in names]):

        def best_baseline(view: View, metric: str) -> dict[str, str]:
            return {ours: max(baselines, key=lambda name: results.metric(view, name, metric).mean)}

        rows = [*BASELINE_ROWS, DA4ICL]
        metrics = ("precision", "recall", *main_metrics)
        daggers = _daggers(results, tests, "1 and 14", metrics, best_baseline)
        meaning = "DA4ICL beats the best baseline in its column"
        yield _grid(results, 1, "Main results", rows, main_metrics, daggers, meaning)
        yield _grid(results, 14, "Main results, all metrics", rows, metrics, daggers, meaning)

    if ours and names.keys() & ANCHORING_ROWS:
        yield _grid(results, 2, "Ways of anchoring", [*ANCHORING_ROWS, "icl/dcr/4", DA4ICL], ["accuracy"])

    rows = []
    plain_icl: dict[str, str] = {}  # for each anchored method, the one with the same main demos
    for main in RETRIEVALS:
        plain = f"icl/{main}/4"
        anchored = [f"da4icl/{main}/{sub}" for sub in RETRIEVALS]
        rows += [plain, *anchored]
        plain_icl |= {names[row]: names[plain] for row in anchored if row in names and plain in names}
    if plain_icl:
        daggers = _daggers(results, tests, "6", main_metrics, lambda view, metric: plain_icl)
        meaning = "beats plain ICL with the same main demos"
        yield _grid(results, 6, "Anchoring under each retrieval", rows, main_metrics, daggers, meaning)

    imported = [name.casefold() for name, method in results.methods.items() if imported_file(method)]
    rows = list(dict.fromkeys([*SUPERVISED_ROWS, *imported]))
    if ours and names.keys() & rows:
        title = "Supervised baselines, best run chosen on the test data"
        yield _grid(results, BEST_RUN_TABLE, title, [*rows, DA4ICL], ("accuracy", "precision", "recall", "f1"))

    if names.keys() >= set(ERROR_ROWS):
        yield _errors_table(results)
    yield tests


def _daggers(
    results: Results, tests: Table, tables: str, metrics: Sequence[str], rivals: Callable[[View, str], dict[str, str]]
) -> set[Place]:
    """The places that earn a †. `rivals` gives, for a column, whom each method is tested against. Adds to `tests`."""
    daggers = set()
    # Repeated folds split the same people again, so with enough repeats any difference would earn one.
    views = [view for view in _views(results) if not results.settings.is_redrawn(view.corpus)]
    for view, metric in product(views, metrics):
        for method, rival in rivals(view, metric).items():
            test = seed_tests(*(results.seeds(view, name)[metric].to_numpy() for name in (method, rival)))
            difference = BLANK if math.isnan(test.difference) else f"{100 * test.difference:+.2f}"
            where = tables, str(view), metric_named(metric).title
            tests.add(*where, method, rival, difference, p_value(test.t), p_value(test.wilcoxon))
            if test.wins:
                daggers.add((view, method, metric))
    return daggers


def _numbered(results: Results, number: int, title: str, header: list[str], notes: list[str]) -> Table:
    """An empty table, which names the paper's only where that one's figures stand beside ours."""
    table = Table(f"table_{number}", title, header, notes=notes)
    if results.settings.report.published:
        table.title += f" (the paper's Table {number})"
        table.notes.append(
            "Published rows are the paper's, for Llama-3.1-8B-Instruct with its prompt, on the corpora of these names."
        )
    return table


def _percent(results: Results, number: int, view: View, method: str, metric: str) -> Spread:
    if number == BEST_RUN_TABLE:
        return 100 * results.best_seeds(view, method, 1)[metric].iloc[0], math.nan
    row = results.metric(view, method, metric)
    return 100 * row.mean, 100 * row.sd


def _ranks(spreads: Mapping[str, Spread]) -> dict[str, str]:
    """The style of each method in one column. Means that are printed alike share a rank."""
    rounded = {name: round(mean, 2) for name, (mean, _) in spreads.items()}
    highest_first = sorted({mean for mean in rounded.values() if not math.isnan(mean)}, reverse=True)
    styles = dict(zip(highest_first, ("best", "second"), strict=False))
    return {name: styles.get(mean, "") for name, mean in rounded.items()}


def _grid(
    results: Results,
    number: int,
    title: str,
    rows: Sequence[str],
    metrics: Sequence[str],
    daggers: Collection[Place] = (),
    dagger_meaning: str = "",
) -> Table:
    """A table with methods down, and corpora and metrics across."""
    columns = list(product(_views(results), metrics))
    names = {row: results.paper_rows[row] for row in rows if row in results.paper_rows} | {MAJORITY: MAJORITY}
    cells: dict[str, list[Cell]] = {name: [] for name in names.values()}
    for view, metric in columns:
        spreads = {name: _percent(results, number, view, name, metric) for name in cells}
        for name, rank in _ranks(spreads).items():
            dagger = "†" if (view, name, metric) in daggers else ""
            cells[name].append(Cell(with_spread(*spreads[name]) + dagger, rank))

    texts = "".join(cell.text for of_method in cells.values() for cell in of_method)
    if number == BEST_RUN_TABLE:
        notes = [f"Percent, for each method's most accurate seed. {ON_TEST_DATA} {RANKS}"]
    else:
        notes = [f"Percent, mean ± SD over seeds. {RANKS}" if "±" in texts else f"Percent. {RANKS}"]
    if "†" in texts:
        notes.append(f"† {dagger_meaning} {TWO_TESTS}")
    header = ["Method", *(f"{view} {metric_named(metric).title}" for view, metric in columns)]
    table = _numbered(results, number, title, header, notes)
    table.together = len(metrics)

    for row in (*rows, MAJORITY):
        if row in names:
            table.add(names[row], *cells[names[row]])
        if results.settings.report.published and (row in names or row == "spz"):
            # The paper reports all queries, so a disjoint column has nothing to stand beside.
            printed = [
                with_spread(*published(number, row, view.corpus, metric)) if view.subset == "all" else BLANK
                for view, metric in columns
            ]
            if set(printed) != {BLANK}:
                table.add(f"{names.get(row, row)} (published)", *printed, style="published")
    return table


def _error_cells(size: float, false_negatives: float, false_positives: float) -> list[str]:
    counts = (false_negatives + false_positives, false_negatives, false_positives)
    return [f"{size:g}", *(f"{count:g}" for count in counts), *(f"{100 * count / size:.2f}" for count in counts)]


def _errors_table(results: Results) -> Table:
    header = ["Corpus", "Method", "Run", "N", "Errors", "FN", "FP", "Errors %", "FN %", "FP %"]
    table = _numbered(results, 11, "Errors of the best runs, chosen on the test data", header, [ON_TEST_DATA])
    table.left = 3
    for view, row in product(_views(results), (*ERROR_ROWS, MAJORITY)):
        name = results.paper_rows.get(row, MAJORITY)
        for run in results.best_seeds(view, name, 2).itertuples():
            seed = BLANK if row == MAJORITY else f"seed {run.seed}"
            table.add(str(view), name, seed, *_error_cells(run.tp + run.fp + run.fn + run.tn, run.fn, run.fp))
        if not results.settings.report.published or view.subset != "all":
            continue
        for rank in (1, 2):
            size, fn, fp = (published(11, row, view.corpus, f"{key} {rank}")[0] for key in ("n", "fn", "fp"))
            if not math.isnan(size):
                table.add(str(view), f"{name} (published)", str(rank), *_error_cells(size, fn, fp), style="published")
    return table


def accuracy_test_tables(results: Results) -> Iterator[Table]:
    """Plain accuracy against the reference method, tested over participants and, as in the paper, over seeds."""
    header = ["Method", "Difference", "p, participants", "p, Holm", "p, t over seeds", "p, Wilcoxon over seeds"]
    note = (
        "Differences are in points of plain accuracy, which a method can win by never finding the rarer class. The "
        "test over participants asks whether one would hold for other people; Holm's correction is over this table's "
        "rows. Tests over seeds measure sampling noise alone, and are not defined where every seed has the same "
        "difference."
    )
    for view in results.views if len(results.comparisons) else ():
        title = f"Accuracy against {results.settings.reference_method}{results.on(view)}"
        table = Table(f"comparison_{results.file_names[view]}", title, header, notes=[note])
        for row in view.rows_in(results.comparisons).itertuples():
            p_values = map(p_value, (row.p, row.p_holm, row.p_t, row.p_wilcoxon))
            table.add(row.method, f"{100 * row.difference:+.1f}", *p_values)
        yield table
