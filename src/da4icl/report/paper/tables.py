"""The paper's tables, for this run. Each appears when the study has the methods that it needs."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from da4icl.evaluation.significance import seed_tests
from da4icl.report.paper.published import CAVEAT, OURS, RETRIEVALS, published
from da4icl.report.render.table import BLANK, Cell, Table, p_value, with_spread
from da4icl.report.results import Results, View
from da4icl.report.wording import METRIC_NAMES
from da4icl.settings import MAJORITY

_VECTORS = [f"tv-{how}/{retrieval}" for how in ("add", "replace") for retrieval in RETRIEVALS[:2]]
_FAMILIES = ["icl/random", "icl/semantic", "icl-ensemble/random", *_VECTORS]
BASELINES = [f"{family}/{pairs}" for family in _FAMILIES for pairs in range(5)]
ERROR_ROLES = ("icl/random/4", OURS)
RANKS = "The best is bold and the second underlined."
OVER_SEEDS = f"Percent, mean ± SD over seeds. {RANKS}"
TWO_TESTS = "by both tests over seeds (paired t, p < 0.005; Wilcoxon, p < 0.01). They say nothing about other people."
ON_TEST_DATA = "These runs were chosen on the test data, which flatters them."

Value = Callable[[View, str, str], tuple[float, float]]  # a mean and SD in percent


class _Paper:
    def __init__(self, results: Results) -> None:
        self.results, self.roles = results, results.roles
        self.beside = results.settings.report.published
        header = ["Table", "Corpus", "Metric", "Method", "Against", "Difference", "p, t", "p, Wilcoxon"]
        self.tests = Table("seed_tests", "Tests over seeds", header, left=5)
        self.tests.notes.append("A test is not defined where the difference is the same for every seed.")

    def _titled(self, title: str, tables: str) -> str:
        return title + f" (the paper's {tables})" * self.beside

    def _present(self, roles: Sequence[str]) -> list[str]:
        return [role for role in roles if role in self.roles]

    def _mean(self, view: View, method: str, metric: str) -> tuple[float, float]:
        row = self.results.metric(view, method, metric)
        return 100 * row.mean, 100 * row.sd

    def _best_run(self, view: View, method: str, metric: str) -> tuple[float, float]:
        return 100 * self.results.best_seeds(view, method, 1)[metric].iloc[0], math.nan

    def _daggers(
        self, tables: str, metrics: Sequence[str], rivals: Callable[[View, str], dict[str, str]]
    ) -> set[tuple[View, str, str]]:
        """`rivals` gives, for a column, whom each tested method is tested against."""
        marked = set()
        for view, metric in product(self.results.views, metrics):
            for method, rival in rivals(view, metric).items():
                tests = seed_tests(*(self.results.seeds(view, name)[metric].to_numpy() for name in (method, rival)))
                difference = BLANK if math.isnan(tests.difference) else f"{100 * tests.difference:+.2f}"
                where = tables, str(view), METRIC_NAMES[metric]
                self.tests.add(*where, method, rival, difference, p_value(tests.t), p_value(tests.wilcoxon))
                marked |= {(view, method, metric)} if tests.wins else set()
        return marked

    def _grid(
        self,
        number: int,
        title: str,
        roles: Sequence[str],
        metrics: Sequence[str],
        notes: Sequence[str],
        daggers: frozenset[tuple[View, str, str]] | set[tuple[View, str, str]] = frozenset(),
        value: Value | None = None,
    ) -> Table:
        """Methods down, corpora and metrics across."""
        value, columns = value or self._mean, list(product(self.results.views, metrics))
        header = ["Method", *(f"{view} {METRIC_NAMES[metric]}" for view, metric in columns)]
        table = Table(f"table_{number}", self._titled(title, f"Table {number}"), header, together=len(metrics))
        names = {role: self.roles[role] for role in self._present(roles)} | {MAJORITY: MAJORITY}
        values = {(v, name, m): value(v, name, m) for v, m in columns for name in names.values()}
        styles: dict[tuple[View, str, str], str] = {}
        for view, metric in columns:
            means = {name: round(values[view, name, metric][0], 2) for name in names.values()}
            ranked = sorted({mean for mean in means.values() if not math.isnan(mean)}, reverse=True)
            by_mean = dict(zip(ranked, ("best", "second"), strict=False))
            styles |= {(view, name, metric): by_mean.get(mean, "") for name, mean in means.items()}
        for role in (*roles, MAJORITY):
            if name := names.get(role):
                keys = [(view, name, metric) for view, metric in columns]
                table.add(name, *(Cell(with_spread(*values[k]) + "†" * (k in daggers), styles[k]) for k in keys))
            # The paper reports all queries, so a disjoint column has nothing to stand beside.
            printed = [
                with_spread(*published(number, role, view.corpus, metric)) if view.subset == "all" else BLANK
                for view, metric in columns
            ]
            if self.beside and set(printed) != {BLANK} and (name or role == "spz"):
                table.add(f"{name or role} (published)", *printed, style="published")
        is_marked = any(cell.text.endswith("†") for row in table.rows for cell in row[1:])
        table.notes += [note for note in notes if is_marked or not note.startswith("†")] + [CAVEAT] * self.beside
        return table

    def main_results(self) -> Iterator[Table]:
        baselines = [self.roles[role] for role in self._present(BASELINES)]
        if OURS not in self.roles or not baselines:
            return

        def rivals(view: View, metric: str) -> dict[str, str]:
            return {self.roles[OURS]: max(baselines, key=lambda name: self._mean(view, name, metric)[0])}

        every = ("precision", "recall", "f1", "accuracy")
        daggers = self._daggers("1 and 14", every, rivals)
        notes = [OVER_SEEDS, f"† DA4ICL beats the best baseline in its column {TWO_TESTS}"]
        yield self._grid(1, "Main results", [*BASELINES, OURS], every[2:], notes, daggers)
        yield self._grid(14, "Main results, all metrics", [*BASELINES, OURS], every, notes, daggers)

    def anchoring(self) -> Iterator[Table]:
        roles = ["da4icl/add", "da4icl/replace", "icl/dcr/4", OURS]
        if OURS in self.roles and self._present(roles[:2]):
            yield self._grid(2, "Ways of anchoring", roles, ["accuracy"], [OVER_SEEDS])

    def retrieval(self) -> Iterator[Table]:
        groups = {f"icl/{main}/4": [f"da4icl/{main}/{sub}" for sub in RETRIEVALS] for main in RETRIEVALS}
        bases = {
            self.roles[v]: self.roles[base] for base in self._present(list(groups)) for v in self._present(groups[base])
        }
        if bases:
            metrics, roles = ("f1", "accuracy"), [role for base, group in groups.items() for role in (base, *group)]
            notes = [OVER_SEEDS, f"† beats plain ICL with the same main demos {TWO_TESTS}"]
            daggers = self._daggers("6", metrics, lambda view, metric: bases)
            yield self._grid(6, "Anchoring under each retrieval", roles, metrics, notes, daggers)

    def supervised(self) -> Iterator[Table]:
        imported = [method.name.casefold() for method in self.results.settings.methods if method.needs.predictions_file]
        roles = list(dict.fromkeys(["bert-cls", "bert-pool", "spz", "lora-cls", "lora-gen", "tfidf", *imported]))
        if OURS in self.roles and self._present(roles):
            title, metrics = (
                "Supervised baselines, best run chosen on the test data",
                ("accuracy", "precision", "recall", "f1"),
            )
            notes = [f"Percent, for each method's most accurate seed. {ON_TEST_DATA} {RANKS}"]
            yield self._grid(8, title, [*roles, OURS], metrics, notes, value=self._best_run)

    def errors(self) -> Iterator[Table]:
        if len(self._present(ERROR_ROLES)) < len(ERROR_ROLES):
            return
        header = ["Corpus", "Method", "Run", "N", "Errors", "FN", "FP", "Errors %", "FN %", "FP %"]
        table = Table(
            "table_11", self._titled("Errors of two runs chosen on the test data", "Table 11"), header, left=3
        )
        table.notes += [ON_TEST_DATA, *[CAVEAT] * self.beside]

        def add(names: Sequence[str], n: float, fn: float, fp: float, style: str = "") -> None:
            counts = (fn + fp, fn, fp)
            table.add(
                *names, f"{n:g}", *(f"{c:g}" for c in counts), *(f"{100 * c / n:.2f}" for c in counts), style=style
            )

        for view, role in product(self.results.views, (*ERROR_ROLES, MAJORITY)):
            name = self.roles.get(role, MAJORITY)
            for run in self.results.best_seeds(view, name, 2).itertuples():
                seed = f"seed {run.seed}" if role != MAJORITY else BLANK
                add([str(view), name, seed], run.tp + run.fp + run.fn + run.tn, run.fn, run.fp)
            for rank in (1, 2) if self.beside and view.subset == "all" else ():
                n, fn, fp = (published(11, role, view.corpus, f"{count} {rank}")[0] for count in ("n", "fn", "fp"))
                if not math.isnan(n):
                    add([str(view), f"{name} (published)", str(rank)], n, fn, fp, "published")
        yield table

    def cost(self) -> Table:
        header = ["Method", "Tokens if run alone", "Tokens run", "Seconds", "Peak RAM, MB", "Peak GPU, MB"]
        cards = {9: "RTX 8000", 10: "A100"} if self.beside else {}
        header += [f"{unit}, {card} (published)" for card in cards.values() for unit in ("Seconds", "GPU MB")]
        table = Table("table_9_10", self._titled("Cost", "Tables 9 and 10"), header)
        table.notes.append(
            "For all corpora and seeds, with the embedding, task vectors or training that the method needs. Tokens if "
            "run alone are its prompts' after prefix reuse, with an empty memo; sampled answers and training are not "
            "counted. The rest is as observed when each job ran: a job that found passes in the memo took less. "
            "A job that scores several methods is shared out by their tokens alone; the embedding counts for each."
            + " Published figures are for one run."
            * self.beside
        )
        role_of = {name: role for role, name in self.roles.items()}
        for name, cost in self.results.costs.items():
            tokens = (f"{count:,}" if cost.tokens_alone else BLANK for count in (cost.tokens_alone, cost.tokens_run))
            peaks = (f"{peak / 2**20:,.0f}" if peak else BLANK for peak in (cost.peak_ram, cost.peak_gpu))
            printed = [published(n, role_of.get(name, ""), "", key)[0] for n in cards for key in ("seconds", "peak_mb")]
            beside = (Cell(with_spread(figure, digits=0), "published") for figure in printed)
            table.add(name, *tokens, f"{cost.seconds:,.1f}", *peaks, *beside)
        return table


def paper_tables(results: Results) -> list[Table]:
    paper = _Paper(results)
    makers = (paper.main_results, paper.anchoring, paper.retrieval, paper.supervised, paper.errors)
    tables = [table for make in makers for table in make()] if results.views and results.target.is_binary else []
    return [*tables, *[paper.tests] * bool(paper.tests.rows)]


def cost_table(results: Results) -> Table:
    return _Paper(results).cost()
