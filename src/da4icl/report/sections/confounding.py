"""In words: whether something other than what people said tells the classes apart as well as the methods do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from da4icl.evaluation.metrics import metric_named
from da4icl.evaluation.significance import ALPHA
from da4icl.report.results import Results, View
from da4icl.report.sections.verdicts import better_than
from da4icl.report.table_rows import AddedRow, ConfoundRow, rows_of
from da4icl.report.wording import capitalised, column_title, corrected_p, in_sentence, listed, number
from da4icl.settings.defaults import COVARIATES, LENGTH


class Wording(NamedTuple):
    """One thing, said for the page and for the summary."""

    text: str
    brief: str


def figure_of(row: ConfoundRow) -> str:
    """A baseline's figure with its metric, as in "AUROC 0.89"."""
    return f"{in_sentence(row.metric)} {number(row.metric, row.mean)}"


def against_the_best(results: Results, view: View, row: ConfoundRow) -> Wording:
    """A clause on how the best method stands to a baseline that it does not clearly beat."""
    best = f"{row.best} ({number(row.metric, results.metric(view, row.best, row.metric).mean)})"
    is_ahead = row.difference < 0 if metric_named(row.metric).less_is_better else row.difference > 0
    standing = "not clearly better" if is_ahead else "no better"
    if row.standing == "worse":
        standing = "clearly worse"
    brief = text = f"{best} is {standing}"
    if row.n_methods > 1:
        brief = f"the best of {row.n_methods} methods, {best}, is {standing}"
        text = f"{brief}, in a test that corrects for having picked it"
    if pd.isna(row.p):
        text = f"{brief}, though the two cannot be tested on these people"
    # The two metrics can disagree, and a reader has just been told of the other.
    main_metric = results.target.main_metrics[0]
    if row.metric != main_metric and (winners := better_than(results, view, row.baseline)):
        text += f", though in {in_sentence(main_metric)} {winners[0]} is better"
    return Wording(text, brief)


def confounds(results: Results) -> Iterator[Wording]:
    """A warning for each baseline that beats chance, and that the best method does not clearly beat."""
    for view in results.headline_views:
        for baseline, rivals in _confounded(results, view):
            yield _confound(results, view, baseline, rivals)


def _confounded(results: Results, view: View) -> Iterator[tuple[ConfoundRow, list[ConfoundRow]]]:
    """Each baseline that is a confound, with the row of each of its covariates alone, the best first."""
    rows = rows_of(view.rows_in(results.confounds), ConfoundRow)
    alone = [row for row in rows if row.is_one_covariate]
    for baseline in rows:
        if baseline.confound and not baseline.is_one_covariate:
            names = _covariates_of(results, baseline.baseline, alone)
            sign = 1 if metric_named(baseline.metric).less_is_better else -1
            rivals = [row for row in alone if row.covariate in names]
            yield baseline, sorted(rivals, key=lambda row: (pd.isna(row.mean), sign * row.mean))


def _covariates_of(results: Results, baseline: str, alone: Sequence[ConfoundRow]) -> Sequence[str]:
    """The names of the covariates that a baseline reads."""
    if baseline in results.methods:
        return results.method_named(baseline).needs.covariates
    return [row.covariate for row in alone] if baseline == COVARIATES else []


def _input_of(results: Results, baseline: str) -> str:
    """What a baseline reads, if that is no covariate."""
    kind = results.method_named(baseline).use if baseline in results.methods else baseline
    return "the length of the transcript" if kind == LENGTH else f"what {baseline} reads"


def _confound(results: Results, view: View, baseline: ConfoundRow, rivals: Sequence[ConfoundRow]) -> Wording:
    cause = column_title(rivals[0].covariate) if rivals else _input_of(results, baseline.baseline)
    if len(rivals) > 1:
        subject = "the covariates reach"
        ending = f" Alone, {cause} does best, with {figure_of(rivals[0])}."
    else:
        subject = "that alone reaches"
        ending = ""
    start = f"A possible confound{results.on(view)}: {cause}."
    reach = f"{subject} {figure_of(baseline)}"
    best = against_the_best(results, view, baseline)
    return Wording(
        f"{start} Without reading a word, {reach}, and {best.text}.{ending}",
        f"{start} {capitalised(reach)}, and {best.brief}.",
    )


def imbalances(results: Results) -> Iterator[Wording]:
    """For each corpus, the characteristics that differ between the classes, but for one that a confound has named."""
    for corpus, rows in results.groups.groupby("corpus", sort=False):
        view = results.headline_view(corpus) or View(corpus, "disjoint")  # the second has no rows
        expected = {rivals[0].covariate for _, rivals in _confounded(results, view) if rivals}
        if "mmse" not in results.settings.covariate_names:  # patients score lower by definition
            expected.add("mmse")
        rows = rows[(rows["p_holm"] < ALPHA) & ~rows["covariate"].isin(expected)]
        if rows.empty:
            continue
        names = list(map(column_title, rows["covariate"]))
        with_p = [f"{name} ({corrected_p(p)})" for name, p in zip(names, rows["p_holm"], strict=True)]
        start = results.words.imbalance
        text = f"{start} {listed(with_p)}, so a method may be hearing that."
        brief = f"{start} {listed(names)}, so a method may be hearing that."
        yield Wording(results.said_of(corpus, text) + _added(results, view), results.said_of(corpus, brief))


def _added(results: Results, view: View) -> str:
    """A sentence, after a space, on what the lead method adds to the covariates, if that was tested."""
    for row in rows_of(view.rows_in(results.added), AddedRow):
        if row.method == results.lead:
            change = f"from {number(row.metric, row.covariates)} to {number(row.metric, row.together)}"
            verdict = "a gain beyond chance" if row.adds else "which is no clear gain"
            return (
                f" Given to a regression on the covariates, the score of {results.lead} takes its "
                f"{in_sentence(row.metric)} {change}, {verdict}."
            )
    return ""
