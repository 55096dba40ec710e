"""How well? The lead method's outcome in a sentence, and each method beside the baselines."""

import math
from collections.abc import Iterator, Sequence
from functools import singledispatch
from itertools import product

from da4icl.evaluation.intervals import people_needed, people_needed_for_error
from da4icl.evaluation.metrics import chance_levels
from da4icl.report.design import fitted_here, imported_scores, knows_participant, means_over, overlap_note
from da4icl.report.glossary import definition, gloss
from da4icl.report.render.exhibit import Exhibit, Paragraph, Plot, Section
from da4icl.report.render.plotting import Point, forest
from da4icl.report.render.table import BLANK, Cell, Table
from da4icl.report.results import MOST_FEATURED, Results, View
from da4icl.report.sections.thresholds import has_misplaced_threshold, threshold_fault
from da4icl.report.sections.verdicts import verdicts
from da4icl.report.table_rows import MetricRow
from da4icl.report.wording import (
    counted,
    heading,
    in_percent,
    in_sentence,
    in_words,
    listed,
    mean_count,
    number,
    with_interval,
)
from da4icl.target import Classes, ManyClasses, Quantity, Target

TITLE = "How well?"
MOST_COLUMNS = 4
NO_POINT = Point(math.nan, math.nan, math.nan)


def section(results: Results) -> Section:
    views = results.headline_views
    opening = [Paragraph(sentence(results, view), "answer") for view in views]
    opening += [Paragraph(text, "" if views else "answer") for text in not_counted(results)]
    tables = {view: _table_of(results, view) for view in results.views}
    if not views:
        return Section("answer", TITLE, opening=opening, filed=[Exhibit(list(tables.values()))])
    opening.append(Paragraph(" ".join([definition(results, results.lead), *_design(results)])))
    remarks = [" ".join(filter(None, _remarks(results, view))) for view in views]
    closing = [Paragraph(text) for text in remarks if text]
    shown = tables.pop(views[0]) if len(views) == 1 else _table_of_all(results)
    exhibits = [Exhibit([shown], _plot(results))]
    return Section("answer", TITLE, exhibits, opening, closing=closing, filed=[Exhibit(list(tables.values()))])


# In words


def not_counted(results: Results) -> Iterator[str]:
    """Which queries the headline figures leave out, or why there are no such figures."""
    if not results.evaluated:
        yield f"No query has a {results.target.column}, so there are predictions but no metrics."
    support = results.settings.support
    for corpus in results.evaluated:
        overlaps = results.with_truth(corpus)["overlap"]
        if overlaps.all():
            yield (
                f"On {corpus}, there is no result: every labelled transcript shares its text or its participant with "
                f"the support corpus, {support}. Test on other people, or set `folds` to cross-validate."
            )
        elif overlaps.any():
            yield (
                f"“Disjoint” leaves out {overlaps.sum()} of the {len(overlaps)} transcripts of {corpus}, for sharing a "
                f"text or a participant with {support}."
            )


def sentence(results: Results, view: View) -> str:
    """How well the lead method does on these queries."""
    return results.said_of(view, f"the method {results.lead} {_outcome(results.target, results, view)}.")


@singledispatch
def _outcome(target: Target, results: Results, view: View) -> str:
    """What the sentence says after the lead method's name."""
    raise NotImplementedError


@_outcome.register
def _outcome_for_classes(target: Classes, results: Results, view: View) -> str:
    lead = results.lead
    balanced = results.metric(view, lead, "balanced_accuracy")
    if math.isnan(balanced.mean):
        accuracy = in_words(results.metric(view, lead, "accuracy"))
        return f"has an accuracy of {accuracy}, which says little, since a class is absent"
    found = _found(target, results, view)
    answers = results.labelled(view, lead)["predicted"].unique()
    if len(answers) == 1 and answers[0] in target.labels:
        found = f"it called everyone {answers[0]}"
    if has_misplaced_threshold(results, view, lead):
        ranks = f"ranks the classes, with an AUROC of {in_words(results.metric(view, lead, 'auroc'))}"
        return f"{ranks}, but {threshold_fault(results, view, lead)}: {found}"
    distinction = results.words.distinction
    claim = f"tells {distinction} with"
    chance = chance_levels(target)["balanced_accuracy"]
    if balanced.ci_high < chance:
        claim = f"does worse than chance at telling {distinction}, with"
    elif not results.beats_chance(view, lead):
        claim = f"is not shown to tell {distinction}, with"
    return f"{claim} a balanced accuracy of {in_words(balanced)}, where chance is {chance:.0%}: {found}"


@_outcome.register
def _outcome_for_a_number(target: Quantity, results: Results, view: View) -> str:
    lead = results.lead
    rmse = results.metric(view, lead, "rmse")
    guessing = results.guessing(view)
    claim = results.words.does if results.beats_chance(view, lead) else f"is not shown to {results.words.aim},"
    if rmse.ci_low > guessing:
        claim = "does worse than guessing,"
    outcome = f"{claim} with an RMSE of {in_words(rmse)}"
    return outcome if math.isnan(guessing) else f"{outcome}; always guessing the mean gives {number('rmse', guessing)}"


def _shares_found(target: Classes, results: Results, view: View) -> dict[str, tuple[float, str]]:
    """For each class, the share of its transcripts that the lead method got right, and that in words."""
    counts = results.confusion(view, results.lead)
    shares = {}
    for label in target.labels:
        right, size = counts.loc[label, label], counts.loc[label].sum()
        shares[label] = right / size, f"{mean_count(right)} of {mean_count(size)} {label}"
    return shares


def _on_average(results: Results, view: View) -> str:
    return "on average " if results.answers_vary(view, results.lead) else ""


@singledispatch
def _found(target: Classes, results: Results, view: View) -> str:
    """How many of each class the lead method got right."""
    counts = listed(words for _, words in _shares_found(target, results, view).values())
    return f"{_on_average(results, view)}{counts} were found"


@_found.register
def _found_of_many(target: ManyClasses, results: Results, view: View) -> str:
    shares = _shares_found(target, results, view)
    lowest = min(share for share, _ in shares.values())
    missed = [label for label, (share, _) in shares.items() if math.isclose(share, lowest)]
    found = f"{_on_average(results, view)}{listed(shares[label][1] for label in missed)} were found"
    others = [words for label, (_, words) in shares.items() if label not in missed]
    return f"it misses {listed(missed)} most, as {found}, against {listed(others)}" if others else found


def _remarks(results: Results, view: View) -> Iterator[str]:
    """What follows the table: the lead's further metrics, how the methods compare, and how many people it takes."""
    rows = [results.metric(view, results.lead, metric) for metric in results.words.further_metrics]
    figures = [
        f"a {in_sentence(row.metric)} of {in_words(row, is_first=False)}" for row in rows if not math.isnan(row.mean)
    ]
    if figures and len(results.headline_views) == 1:
        yield f"The method {results.lead} has {listed(figures)}."
    yield verdicts(results, view)
    yield _people_needed(results.target, results, view)


@singledispatch
def _people_needed(target: Target, results: Results, view: View) -> str:
    """How many people would narrow the interval of the lead's first main metric, if it has one."""
    row = results.metric(view, results.lead, target.main_metrics[0])
    if not row.ci_low < row.ci_high:
        return ""
    rough, fine = (people_needed(row.mean, (row.ci_low, row.ci_high), row.n_participants, half) for half in (0.1, 0.05))
    return (
        f"At this {in_sentence(row.metric)}{results.on(view)}, about {counted(rough, 'participant')} would give an "
        f"interval of ±10 points (20 from end to end), and {fine:,} one of ±5."
    )


@_people_needed.register
def _people_needed_for_a_number(target: Quantity, results: Results, view: View) -> str:
    row = results.metric(view, results.lead, "rmse")
    if not 0 < row.ci_low < row.ci_high < math.inf:
        return ""
    rough, fine = (people_needed_for_error((row.ci_low, row.ci_high), row.n_participants, part) for part in (0.1, 0.05))
    return (
        f"About {counted(rough, 'participant')} would give the RMSE{results.on(view)} an interval of ±10% of its "
        f"value, and {fine:,} one of ±5%."
    )


def _design(results: Results) -> Iterator[str]:
    """What the methods had learned from."""
    settings = results.settings
    fitted = fitted_here(results)
    if view := results.headline_view(settings.support):
        is_known = knows_participant(results.with_truth(view.corpus)).all()
        scored, others = ("person", "people") if is_known else ("transcript", "transcripts")
        yield (
            f"The figures of {fitted}{results.on(view)} are from {settings.folds}-fold cross-validation: each "
            f"{scored} was scored after learning only from other {others}."
        )
        yield from _spread_over_draws(results, view)
    if corpora := [view.corpus for view in results.headline_views if not results.folds_of(view)]:
        yield f"For {listed(corpora)}, {fitted} learned from {settings.support}."
    yield from imported_scores(results)


def _spread_over_draws(results: Results, view: View) -> Iterator[str]:
    if not results.settings.is_redrawn(view.corpus):
        return
    yield from means_over(results, [view], results.featured, "draws of the folds")
    metric = results.target.main_metrics[0]
    by_draw = results.seeds(view, results.lead)[metric]
    if by_draw.count() > 1:
        unit = "%" if in_percent(metric) else ""
        ends = dict.fromkeys(number(metric, end) + unit for end in (by_draw.min(), by_draw.max()))
        spread = f"ran from {' to '.join(ends)}" if len(ends) > 1 else "was the same in each"
        yield f"The {in_sentence(metric)} of {results.lead} {spread}."


def size_of(results: Results, view: View) -> str:
    """How many people the view has, and how many transcripts if those are more."""
    row = results.metric(view, results.lead, results.target.main_metrics[0])
    people = counted(row.n_participants, "participant")
    return people if row.n == row.n_participants else f"{row.n:,} transcripts of {people}"


# The featured methods and the baselines


Columns = Sequence[tuple[View, str]]  # each one's view and metric


def _columns(results: Results) -> Columns:
    """The main metrics of each view, or where those would be too many, the first one alone."""
    metrics = results.target.main_metrics
    if len(results.headline_views) * len(metrics) > MOST_COLUMNS:
        metrics = metrics[:1]
    return list(product(results.headline_views, metrics))


def rows_shown(results: Results, most: int = MOST_FEATURED) -> list[str]:
    """The names of the first methods, and of the baselines that any view has."""
    yardsticks = dict.fromkeys(name for view in results.headline_views for name in results.yardsticks(view))
    return [*results.featured[:most], *yardsticks]


def _figures(results: Results, name: str, columns: Columns) -> list[MetricRow | None]:
    """A row's figure in each column. A baseline has none for a corpus that lacks what it reads."""
    return [
        results.metric(view, name, metric) if name in (*results.methods, *results.yardsticks(view)) else None
        for view, metric in columns
    ]


def cells(results: Results, name: str, columns: Columns) -> list[str]:
    """A row's figures with their intervals."""
    return [with_interval(row) if row else BLANK for row in _figures(results, name, columns)]


def _with_rows(results: Results, table: Table, columns: Columns) -> Table:
    for name in rows_shown(results):
        if any(_figures(results, name, columns)):
            style = results.style_of(name)
            table.add(Cell(name, style, gloss(results, name)), *cells(results, name, columns), style=style)
    table.notes.append(f"In brackets are 95% intervals, and the baselines come last. {results.words.glossary}")
    return table


def _table_of(results: Results, view: View) -> Table:
    metrics = results.target.main_metrics
    title = f"Results{results.on(view)} for {size_of(results, view)}"
    table = Table(f"overview_{results.file_names[view]}", title, ["Method", *map(heading, metrics)])
    table.notes += overlap_note(results, view)
    return _with_rows(results, table, [(view, metric) for metric in metrics])


def _table_of_all(results: Results) -> Table:
    columns = _columns(results)
    sizes = listed(f"{view} ({size_of(results, view)})" for view in results.headline_views)
    header = ["Method", *(f"{view}: {heading(metric)}" for view, metric in columns)]
    return _with_rows(results, Table("overview", f"Results on {sizes}", header), columns)


def _plot(results: Results) -> Plot:
    columns = _columns(results)[:MOST_COLUMNS]
    points = {}
    for name in rows_shown(results):
        is_yardstick = name not in results.methods
        points[results.titled(name)] = [
            Point(row.mean, row.ci_low, row.ci_high, is_yardstick) if row else NO_POINT
            for row in _figures(results, name, columns)
        ]
    titles = [results.name_of(view) for view, _ in columns]
    figure = forest({"": points}, [metric for _, metric in columns], chance_levels(results.target), titles=titles)
    which = f"{len(results.featured)} of the {len(results.methods)} methods" if results.is_crowded else "The methods"
    return Plot("overview", f"{which}, and in grey the baselines, with 95% intervals. Chance is dotted.", figure)
