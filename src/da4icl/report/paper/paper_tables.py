"""The paper's tables, for this run. Each appears when the study has the methods that it needs."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product

from da4icl.evaluation.metrics import metric_named
from da4icl.evaluation.significance import seed_tests
from da4icl.report.paper.published import CAVEAT, Spread, published
from da4icl.report.render.table import BLANK, Cell, Table, p_value, with_spread
from da4icl.report.results import Results, View
from da4icl.report.roles import OURS, RETRIEVALS
from da4icl.settings import MAJORITY

_VECTORS = [f"tv-{how}/{retrieval}" for how in ("add", "replace") for retrieval in ("random", "semantic")]
_FAMILIES = ["icl/random", "icl/semantic", "icl-ensemble/random", *_VECTORS]
BASELINES = [f"{family}/{pairs}" for family in _FAMILIES for pairs in range(5)]
ERROR_ROLES = ("icl/random/4", OURS)
SEED_TESTS = "seed_tests"  # the name of the table of all tests behind the daggers
RANKS = "The best is bold and the second underlined; that is a ranking, and no test."
OVER_SEEDS = f"Percent, mean ± SD over seeds. {RANKS}"
UNDRAWN = f"Percent. {RANKS}"
TWO_TESTS = (
    "by both tests over seeds (paired t, p < 0.005; Wilcoxon, p < 0.01). That shows only that the gain recurs from "
    "seed to seed on these same people. It does not show that it would hold for other people, or that both classes "
    "are found: the comparisons test that."
)
ON_TEST_DATA = "These runs were chosen on the test data, which flatters them, and no figure is corrected for that."

Place = tuple[View, str, str]  # of a cell: its view, method and metric
Value = Callable[[View, str, str], Spread]  # what stands in that place, in percent


def has_paper_tables(results: Results) -> bool:
    """Whether the study is like the paper's: of two classes, and with labelled queries."""
    return bool(results.views) and results.target.is_binary


def paper_tables(results: Results) -> list[Table]:
    """Those of the paper's tables that the study has the methods for, and the tests behind their daggers."""
    if not has_paper_tables(results):
        return []
    paper = _Paper(results)
    tables = [*paper.main_results(), *paper.anchoring(), *paper.retrieval(), *paper.supervised(), *paper.errors()]
    if paper.tests.rows:
        tables.append(paper.tests)
    return tables


def _ranks(means: Mapping[str, float]) -> dict[str, str]:
    """The style of each method in one column. Means that are printed alike share a rank."""
    rounded = {name: round(mean, 2) for name, mean in means.items()}
    highest_first = sorted({mean for mean in rounded.values() if not math.isnan(mean)}, reverse=True)
    styles = dict(zip(highest_first, ("best", "second"), strict=False))
    return {name: styles.get(mean, "") for name, mean in rounded.items()}


def _error_cells(size: float, false_negatives: float, false_positives: float) -> list[str]:
    counts = (false_negatives + false_positives, false_negatives, false_positives)
    return [f"{size:g}", *(f"{count:g}" for count in counts), *(f"{100 * count / size:.2f}" for count in counts)]


class _Paper:
    """Makes the tables, and gathers in `tests` every test over seeds that one of them rests on."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.roles = results.roles
        self.views = sorted(results.views, key=lambda view: (results.evaluated.index(view.corpus), view.subset))
        self.beside_paper = results.settings.report.published
        header = ["Table", "Corpus", "Metric", "Method", "Against", "Difference", "p, t", "p, Wilcoxon"]
        self.tests = Table(SEED_TESTS, "Tests over seeds", header, left=5)
        self.tests.notes.append("A test is not defined where the difference is the same for every seed.")

    def main_results(self) -> Iterator[Table]:
        """Tables 1 and 14."""
        baselines = self._methods(BASELINES)
        if OURS not in self.roles or not baselines:
            return

        def best_baseline(view: View, metric: str) -> dict[str, str]:
            return {self.roles[OURS]: max(baselines, key=lambda name: self._over_seeds(view, name, metric).mean)}

        roles = [*BASELINES, OURS]
        metrics = ("precision", "recall", "f1", "accuracy")
        daggers = self._daggers("1 and 14", metrics, best_baseline)
        notes = [OVER_SEEDS, f"† DA4ICL beats the best baseline in its column {TWO_TESTS}"]
        yield self._grid(1, "Main results", roles, ("f1", "accuracy"), notes, daggers)
        yield self._grid(14, "Main results, all metrics", roles, metrics, notes, daggers)

    def anchoring(self) -> Iterator[Table]:
        """Table 2."""
        other_ways = ["da4icl/add", "da4icl/replace"]
        if OURS in self.roles and self._methods(other_ways):
            yield self._grid(2, "Ways of anchoring", [*other_ways, "icl/dcr/4", OURS], ["accuracy"], [OVER_SEEDS])

    def retrieval(self) -> Iterator[Table]:
        """Table 6."""
        roles = []
        rivals: dict[str, str] = {}  # for each anchored method, plain ICL with the same main demos
        for main in RETRIEVALS:
            plain = f"icl/{main}/4"
            anchored = [f"da4icl/{main}/{sub}" for sub in RETRIEVALS]
            roles += [plain, *anchored]
            if plain in self.roles:
                rivals |= dict.fromkeys(self._methods(anchored), self.roles[plain])
        if rivals:
            metrics = ("f1", "accuracy")
            notes = [OVER_SEEDS, f"† beats plain ICL with the same main demos {TWO_TESTS}"]
            daggers = self._daggers("6", metrics, lambda view, metric: rivals)
            yield self._grid(6, "Anchoring under each retrieval", roles, metrics, notes, daggers)

    def supervised(self) -> Iterator[Table]:
        """Table 8."""
        imported = [method.name.casefold() for method in self.results.settings.methods if method.needs.predictions_file]
        roles = list(dict.fromkeys(["bert-cls", "bert-pool", "spz", "lora-cls", "lora-gen", "tfidf", *imported]))
        if OURS in self.roles and self._methods(roles):
            title = "Supervised baselines, best run chosen on the test data"
            metrics = ("accuracy", "precision", "recall", "f1")
            notes = [f"Percent, for each method's most accurate seed. {ON_TEST_DATA} {RANKS}"]
            yield self._grid(8, title, [*roles, OURS], metrics, notes, value=self._of_best_run)

    def errors(self) -> Iterator[Table]:
        """Table 11."""
        if not all(role in self.roles for role in ERROR_ROLES):
            return
        header = ["Corpus", "Method", "Run", "N", "Errors", "FN", "FP", "Errors %", "FN %", "FP %"]
        table = self._table(11, "Errors of the best runs, chosen on the test data", header, [ON_TEST_DATA])
        table.left = 3
        for view, role in product(self.views, (*ERROR_ROLES, MAJORITY)):
            name = self.roles.get(role, MAJORITY)
            for run in self.results.best_seeds(view, name, 2).itertuples():
                seed = BLANK if role == MAJORITY else f"seed {run.seed}"
                table.add(str(view), name, seed, *_error_cells(run.tp + run.fp + run.fn + run.tn, run.fn, run.fp))
            if not self.beside_paper or view.subset != "all":
                continue
            for rank in (1, 2):
                size, fn, fp = (published(11, role, view.corpus, f"{key} {rank}").mean for key in ("n", "fn", "fp"))
                if not math.isnan(size):
                    table.add(
                        str(view), f"{name} (published)", str(rank), *_error_cells(size, fn, fp), style="published"
                    )
        yield table

    def _methods(self, roles: Iterable[str]) -> list[str]:
        """The names of the methods that play these roles, as far as the study has them."""
        return [self.roles[role] for role in roles if role in self.roles]

    def _over_seeds(self, view: View, method: str, metric: str) -> Spread:
        row = self.results.metric(view, method, metric)
        return Spread(100 * row.mean, 100 * row.sd)

    def _of_best_run(self, view: View, method: str, metric: str) -> Spread:
        return Spread(100 * self.results.best_seeds(view, method, 1)[metric].iloc[0])

    def _daggers(
        self, tables: str, metrics: Sequence[str], rivals: Callable[[View, str], dict[str, str]]
    ) -> set[Place]:
        """The places that earn a †. `rivals` gives, for a column, whom each tested method is tested against."""
        daggers = set()
        # Draws of the folds split the same people again, so with enough of them any difference would earn one.
        views = [view for view in self.views if not self.results.settings.is_redrawn(view.corpus)]
        for view, metric in product(views, metrics):
            for method, rival in rivals(view, metric).items():
                ours, theirs = (self.results.seeds(view, name)[metric].to_numpy() for name in (method, rival))
                tests = seed_tests(ours, theirs)
                difference = BLANK if math.isnan(tests.difference) else f"{100 * tests.difference:+.2f}"
                where = tables, str(view), metric_named(metric).title
                self.tests.add(*where, method, rival, difference, p_value(tests.t), p_value(tests.wilcoxon))
                if tests.wins:
                    daggers.add((view, method, metric))
        return daggers

    def _table(self, number: int, title: str, header: list[str], notes: Sequence[str]) -> Table:
        """An empty table, which names the paper's only where that one's figures stand beside ours."""
        table = Table(f"table_{number}", title, header, notes=list(notes))
        if self.beside_paper:
            table.title += f" (the paper's Table {number})"
            table.notes.append(CAVEAT)
        return table

    def _grid(
        self,
        number: int,
        title: str,
        roles: Sequence[str],
        metrics: Sequence[str],
        notes: Sequence[str],
        daggers: Collection[Place] = (),
        value: Value | None = None,
    ) -> Table:
        """A table with methods down, and corpora and metrics across. By default it holds the means over seeds."""
        columns = list(product(self.views, metrics))
        names = {role: self.roles[role] for role in roles if role in self.roles} | {MAJORITY: MAJORITY}
        cells = self._cells(list(names.values()), columns, daggers, value or self._over_seeds)
        if not any(cell.text.endswith("†") for cell in cells.values()):
            notes = [note for note in notes if not note.startswith("†")]
        if not any("±" in cell.text for cell in cells.values()):
            notes = [UNDRAWN if note == OVER_SEEDS else note for note in notes]
        header = ["Method", *(f"{view} {metric_named(metric).title}" for view, metric in columns)]
        table = self._table(number, title, header, notes)
        table.together = len(metrics)
        for role in (*roles, MAJORITY):
            name = names.get(role)
            if name:
                table.add(name, *(cells[view, name, metric] for view, metric in columns))
            if self.beside_paper and (name or role == "spz"):
                # The paper reports all queries, so a disjoint column has nothing to stand beside.
                printed = [
                    with_spread(*published(number, role, view.corpus, metric)) if view.subset == "all" else BLANK
                    for view, metric in columns
                ]
                if set(printed) != {BLANK}:
                    table.add(f"{name or role} (published)", *printed, style="published")
        return table

    def _cells(
        self, methods: Sequence[str], columns: Sequence[tuple[View, str]], daggers: Collection[Place], value: Value
    ) -> dict[Place, Cell]:
        """Each method's cell in each column, with its rank and any dagger."""
        cells = {}
        for view, metric in columns:
            spreads = {name: value(view, name, metric) for name in methods}
            ranks = _ranks({name: spread.mean for name, spread in spreads.items()})
            for name, spread in spreads.items():
                dagger = "†" if (view, name, metric) in daggers else ""
                cells[view, name, metric] = Cell(with_spread(*spread) + dagger, ranks[name])
        return cells
