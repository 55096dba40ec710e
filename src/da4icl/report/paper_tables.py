"""The paper's tables, for this run, and the numbers that it printed. Each appears if the study has its methods."""

import csv
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np

from da4icl.evaluation.differences import FEWEST_SEEDS, seed_tests
from da4icl.evaluation.metrics import metric_named
from da4icl.methods.bert import Bert, Spz
from da4icl.methods.in_context import InContext
from da4icl.methods.questions import TOP_K
from da4icl.methods.registry import caveats_of
from da4icl.report import paper_layouts as layouts
from da4icl.report.about_methods import DA4ICL, imported_file
from da4icl.report.paper_layouts import Corpora, Layout, Place, Rows, Significance
from da4icl.report.results import Results, View
from da4icl.report.table import Cell, Table
from da4icl.report.wording import BLANK, counted, listed, p_value, with_spread
from da4icl.settings import MAJORITY, UNREADABLE

ERROR_ROWS = ["icl/random/4", DA4ICL]
TITLES = {
    1: "Main results",
    14: "Main results, all metrics",
    2: "Ways of anchoring",
    6: "Anchoring under each retrieval",
    8: "Supervised baselines",
}
BEST_RUN_TABLE = 8  # the others have means over seeds
MARKS = {True: "✓", False: "✗"}

UNTESTABLE = "A gain that is the same for every seed cannot be tested, and has no mark."
RANKS = "The best is bold and the second underlined, which is a ranking and not a test."
TWO_TESTS = (
    "by both tests over seeds (paired t, p < 0.005; Wilcoxon, p < 0.01). That shows that the gain recurs on these "
    "queries, and not that it would hold for others."
)
ON_TEST_DATA = "These runs were chosen on the test data, so their figures are optimistic."
AS_PUBLISHED = "The published figures are the paper's own, whose language model was Llama-3.1-8B-Instruct."

Spread = tuple[float, float]  # a mean and its SD, either of which may be NaN
Daggers = Mapping[Place, bool | None]  # for each place that has enough seeds; None where its gain cannot be tested
Rivals = Callable[[View, str], Mapping[str, str]]  # for a view and a metric, the row that each row is tested against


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


def _corpora(results: Results) -> Corpora:
    """Beside the paper, the corpora have its titles: Test, Lu and Pitt."""
    is_papers = results.settings.report.published
    return {
        view: str(view).capitalize() if is_papers and _is_published(view) else str(view) for view in _views(results)
    }


def _is_published(view: View) -> bool:
    return not math.isnan(published(1, DA4ICL, view.corpus, "f1")[0])


def paper_tables(results: Results) -> Iterator[Table]:
    """Tables 1, 14, 2, 6, 8 and 11, any published twins, and the tests behind their daggers."""
    if not has_paper_tables(results):
        return
    names = results.paper_rows
    header = ["Table", "Corpus", "Metric", "Method", "Against", "Difference", "p, t", "p, Wilcoxon"]
    tests = Table("seed_tests", "Tests over seeds", header, left=5)
    tests.notes.append("A test is not defined where the difference is the same for every seed.")

    if DA4ICL in names and (baselines := [row for row in layouts.BASELINE_ROWS if row in names]):

        def best_baseline(view: View, metric: str) -> dict[str, str]:
            return {DA4ICL: max(baselines, key=lambda row: results.metric(view, names[row], metric).mean)}

        daggers = _daggers(results, tests, "1 and 14", list(layouts.METRICS), best_baseline)
        meaning = "N is the number of demos of each class. † marks where DA4ICL beats the best baseline"
        yield from _with_twin(results, 1, layouts.table_1, daggers, meaning)
        yield from _with_twin(results, 14, layouts.table_14, daggers, meaning)

    if DA4ICL in names and names.keys() & {"da4icl/add", "da4icl/replace"}:
        yield from _with_twin(results, 2, layouts.table_2)

    if plain_rows := layouts.plain_rows(names):
        daggers = _daggers(results, tests, "6", ("f1", "accuracy"), lambda view, metric: plain_rows)
        meaning = "Sig. is ✓ where every figure of a row has †, which marks where PVA beats the ICL row above it"
        yield from _with_twin(results, 6, layouts.table_6, daggers, meaning)

    titles = layouts.SUPERVISED | {row: name for row, name in names.items() if imported_file(results.methods[name])}
    if isinstance(results.methods.get(names.get("spz", "")), Spz):
        titles["spz"] += " (reconstruction)"
    if DA4ICL in names and names.keys() & titles:
        yield _ours(results, BEST_RUN_TABLE, layouts.table_8(_corpora(results), names, titles), {}, "")
        yield from _twin(results, BEST_RUN_TABLE, layouts.table_8)

    if names.keys() >= set(ERROR_ROWS):
        yield _errors_table(results)
    yield tests


def _daggers(results: Results, tests: Table, tables: str, metrics: Sequence[str], rivals: Rivals) -> Daggers:
    """Which places earn a †. Adds all tests to `tests`."""
    daggers = {}
    # Repeated folds split the same people again, so with enough repeats any difference would earn one.
    views = [view for view in _views(results) if not results.settings.is_redrawn(view.corpus)]
    for view, metric in product(views, metrics):
        for row, rival in rivals(view, metric).items():
            names = results.paper_rows[row], results.paper_rows[rival]
            by_seed = [results.seeds(view, name)[metric].to_numpy() for name in names]
            test = seed_tests(*by_seed)
            difference = BLANK if math.isnan(test.difference) else f"{100 * test.difference:+.2f}"
            where = tables, str(view), metric_named(metric).title
            tests.add(*where, *names, difference, p_value(test.t), p_value(test.wilcoxon))
            if min(map(len, by_seed)) >= FEWEST_SEEDS:
                daggers[Place(view, row, metric)] = None if test.difference > 0 and math.isnan(test.t) else test.wins
    return daggers


# Captions


def _decoding(results: Results) -> str:
    settings = results.settings
    if settings.calibrate:
        return "A threshold on the labels' logits, fitted on the training set, gave the answers."
    if settings.decode == "generate":
        return f"Answers were generated at temperature {settings.temperature:g} with top-k {TOP_K}."
    if settings.temperature:
        return f"Answers were drawn from the labels' logits at temperature {settings.temperature:g}."
    return "Each answer is the label with the higher logit."


def about_the_run(results: Results, names: Collection[str]) -> list[str]:
    """For a caption: the model, γ, the seeds and the decoding of these methods, and their unreadable answers."""
    settings = results.settings
    model = results.run["models"][0]
    parameters = model["parameters"]
    size = f"{parameters / 1e9:.1f}B" if parameters >= 1e9 else f"{parameters / 1e6:.3g}M"
    gamma = "γ chosen on the training set"
    if settings.gamma != "auto":
        bands = ", ".join(f"{band:g}" for band in np.ravel(settings.gamma))
        gamma = f"γ = ({bands})" if np.ndim(settings.gamma) else f"γ = {bands}"
    layers = "" if settings.blocks == "all" else f" in layers {settings.blocks}"
    fewest, most = (extreme(results.methods[name].seeds for name in names) for extreme in (min, max))
    seeds = ("" if fewest == most else f"{fewest} to ") + counted(most, "seed")
    sentences = [
        f"The model is {results.paths.of_model(model['name'])} ({size} parameters, {model['precision']}), with "
        f"{gamma}{layers} and {seeds}.",
        _decoding(results),
    ]
    prompted = [name for name in names if isinstance(results.methods[name], InContext)]
    rows = results.predictions[results.predictions["method"].isin(prompted)]
    is_unreadable = rows["predicted"] == UNREADABLE
    if is_unreadable.any():
        overall = f"{100 * is_unreadable.mean():.3g}%"
        worst = f"{100 * is_unreadable.groupby(rows['method']).mean().max():.3g}%"
        at_most = "" if worst == overall else f" (up to {worst} for one method)"
        sentences.append(
            f"Of the generated answers, {overall} were unreadable{at_most}: they name no label, and count as wrong."
        )
    return sentences


def _about_daggers(results: Results, layout: Layout, daggers: Daggers, meaning: str) -> str:
    if outcomes := [daggers[place] for place in layout.places if place in daggers]:
        return " ".join([meaning, TWO_TESTS, *([UNTESTABLE] if None in outcomes else [])])
    if all(results.settings.is_redrawn(view.corpus) for view in results.views):
        return f"{meaning}, but it is not tested where each seed draws its own folds."
    return f"{meaning}, but there are too few seeds for † to be possible: it takes {FEWEST_SEEDS}."


def _about_corpora(results: Results) -> Iterator[str]:
    corpora = _corpora(results)
    shares = (f"{100 * results.metric(view, MAJORITY, 'accuracy').mean:.1f}% on {corpora[view]}" for view in corpora)
    yield f"Always giving the commonest label has an accuracy of {listed(shares)}."
    if overlapping := [corpora[view] for view in corpora if view not in results.headline_views]:
        disjoint = "; “disjoint” leaves those out" if any(view.subset == "disjoint" for view in corpora) else ""
        yield f"The figures for {listed(overlapping)} count cases that overlap the training set{disjoint}."


def _about_methods(results: Results, rows: Collection[str]) -> Iterator[str]:
    """What a reader of the paper must know of these rows' methods."""
    methods = {row: results.methods[results.paper_rows[row]] for row in rows}
    if encoders := dict.fromkeys(method.encoder for method in methods.values() if isinstance(method, Bert)):
        yield f"The encoder is {listed(map(results.paths.of_model, encoders))}."
    if isinstance(methods.get("spz"), Spz):
        yield "SPZ is a reconstruction from its abstract and one figure, and may differ from its authors' system."
    if any(caveats_of(method) for row, method in methods.items() if row.startswith("tv-replace/")):
        yield "In TV_Van^Rep, all queries of a seed share the vector, so an answer's first token ignores the query."


# Filling a layout


def _filled(
    name: str, title: str, layout: Layout, spreads: Mapping[Place, Spread], marks: Mapping[object, str]
) -> Table:
    """`marks` has what follows some figures, and each row's significance."""
    means = defaultdict(set)  # those that are printed alike share a rank
    for (view, _, metric), (mean, _) in spreads.items():
        if not math.isnan(mean):
            means[view, metric].add(round(mean, 2))

    def cell(entry: str | Place | Significance) -> str | Cell:
        if isinstance(entry, str):
            return entry
        if isinstance(entry, Significance):
            return marks[entry]
        if entry not in spreads:
            return BLANK
        ranked = sorted(means[entry.view, entry.metric], reverse=True)
        styles = dict(zip(ranked, ("best", "second"), strict=False)) if len(ranked) > 1 else {}
        mean, sd = spreads[entry]
        return Cell(with_spread(mean, sd) + marks.get(entry, ""), styles.get(round(mean, 2), ""))

    table = Table(name, title, layout.header, left=layout.left, together=layout.together, merged=layout.merged)
    table.scripted = layouts.SCRIPTED
    for block in layout.blocks:
        table.rules.add(len(table.rows))
        for line in block:
            table.add(*map(cell, line))
    return table


def _percent(results: Results, number: int, place: Place) -> Spread:
    view, row, metric = place
    if number == BEST_RUN_TABLE:
        return 100 * results.best_seeds(view, results.paper_rows[row], 1)[metric].iloc[0], math.nan
    figure = results.metric(view, results.paper_rows[row], metric)
    return 100 * figure.mean, 100 * figure.sd


def _ours(results: Results, number: int, layout: Layout, daggers: Daggers, meaning: str) -> Table:
    """A table of this run. `meaning` says what a † stands for, if the table can have one."""
    spreads = {place: _percent(results, number, place) for place in layout.places if place.row in results.paper_rows}
    rows = list(dict.fromkeys(place.row for place in spreads))
    marks: dict[object, str] = {place: "†" for place, wins in daggers.items() if wins}
    for row in rows:
        outcomes = [wins for place, wins in daggers.items() if place.row == row]
        is_known = False in outcomes or (outcomes and all(outcomes))
        marks[Significance(row)] = MARKS[all(outcomes)] if is_known else "n/a"
    table = _filled(f"table_{number}", _title(results, number, TITLES[number]), layout, spreads, marks)

    if number == BEST_RUN_TABLE:
        table.notes.append(f"Figures are percentages, for each method's most accurate seed. {ON_TEST_DATA}")
    else:
        has_sd = not all(math.isnan(sd) for _, sd in spreads.values())
        table.notes.append(f"Figures are percentages{', as mean ± SD over seeds' if has_sd else ''}.")
    table.notes += [*about_the_run(results, [results.paper_rows[row] for row in rows]), RANKS]
    if meaning:
        table.notes.append(_about_daggers(results, layout, daggers, meaning))
    table.notes += [*_about_corpora(results), *_about_methods(results, rows)]
    return table


def _twin(results: Results, number: int, lay_out: Callable[[Corpora, Rows], Layout]) -> Iterator[Table]:
    """With `report.published`, the table as the paper printed it, for those of its corpora that the study has."""
    corpora = {view: title for view, title in _corpora(results).items() if view.subset == "all" and _is_published(view)}
    if not (results.settings.report.published and corpora):
        return
    rows = {row for table, row, *_ in _printed() if table == number}
    layout = lay_out(corpora, rows)
    printed = partial(published, number)
    spreads = {place: printed(place.row, place.view.corpus, place.metric) for place in layout.places}
    marks: dict[object, str] = {Significance(row): MARKS[printed(row, "", "significant")[0] == 1] for row in rows}
    title = f"{TITLES[number]}, as published (the paper's Table {number})"
    table = _filled(f"table_{number}_published", title, layout, spreads, marks)
    table.notes += [AS_PUBLISHED, "They are percentages.", RANKS]
    if number == 1:
        table.notes.append("The paper's † marks are left out.")
    yield table


def _with_twin(
    results: Results,
    number: int,
    lay_out: Callable[[Corpora, Rows], Layout],
    daggers: Daggers | None = None,
    meaning: str = "",
) -> Iterator[Table]:
    yield _ours(results, number, lay_out(_corpora(results), results.paper_rows), daggers or {}, meaning)
    yield from _twin(results, number, lay_out)


def _title(results: Results, number: int, title: str) -> str:
    return f"{title} (as in the paper's Table {number})" if results.settings.report.published else title


# Errors, and plain accuracy


def _error_cells(size: float, false_negatives: float, false_positives: float) -> list[str]:
    counts = (false_negatives + false_positives, false_negatives, false_positives)
    return [f"{size:g}", *(f"{count:g}" for count in counts), *(f"{100 * count / size:.2f}" for count in counts)]


def _errors_table(results: Results) -> Table:
    header = ["Corpus", "Method", "Run", "N", "Errors", "FN", "FP", "Errors %", "FN %", "FP %"]
    table = Table("table_11", _title(results, 11, "Errors of the best runs"), header, left=3)
    table.notes += [ON_TEST_DATA, *about_the_run(results, [results.paper_rows[row] for row in ERROR_ROWS])]
    if results.settings.report.published:
        table.notes.append(AS_PUBLISHED)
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
    unit = f"{results.nouns.participant}s"
    header = ["Method", "Difference", f"p, {unit}", "p, Holm", "p, t over seeds", "p, Wilcoxon over seeds"]
    note = (
        "Differences are in points of plain accuracy, which a method can win by never finding the rarer class. The "
        f"test over {unit} asks whether one would hold for other {results.nouns.people}; Holm's correction is over "
        "this table's rows. Tests over seeds measure sampling noise alone, and are not defined where every seed has "
        "the same difference."
    )
    for view in results.views if len(results.comparisons) else ():
        title = f"Accuracy against {results.settings.reference_method}{results.on(view)}"
        table = Table(f"comparison_{results.file_names[view]}", title, header, notes=[note])
        for row in view.rows_in(results.comparisons).itertuples():
            p_values = map(p_value, (row.p, row.p_holm, row.p_t, row.p_wilcoxon))
            table.add(row.method, f"{100 * row.difference:+.1f}", *p_values)
        yield table
