"""The checks for what could change a study's conclusion. `templates/limitations.j2` has the words for each."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any, Literal, NamedTuple

import pandas as pd

from da4icl.evaluation.differences import ALPHA
from da4icl.evaluation.metrics import chance_levels, metric_named
from da4icl.findings import Severity
from da4icl.methods.registry import caveats_of
from da4icl.prompt import LOW_MASS
from da4icl.report.about_methods import covariates_of
from da4icl.report.performance import has_misplaced_threshold
from da4icl.report.provenance import diagnostics
from da4icl.report.results import Results, View
from da4icl.report.speech import shortcuts
from da4icl.report.wording import Row, in_sentence, number
from da4icl.settings import UNREADABLE
from da4icl.settings.defaults import COVARIATES

MOST_IN_SUMMARY = 3  # besides those that it always has


class Limitation(NamedTuple):
    """A reason not to believe the answer."""

    kind: str  # the name of its macro
    facts: dict[str, Any]  # that macro's arguments
    severity: Severity = Severity.UNKNOWN
    in_summary: Literal["never", "if serious", "always"] = "never"  # what the summary does not tell, it counts


def limitations(results: Results) -> list[Limitation]:
    """All limitations, the most serious first."""
    of_input = list(_of_the_input(results))
    found = [
        *(limitation for limitation in of_input if limitation.severity > Severity.UNKNOWN),
        *_no_disjoint_queries(results),
        *_worse_than_chance(results),
        *_one_sided_answers(results),
        *_misplaced_thresholds(results),
        *_confounds(results),
        *_imbalances(results),
        *_shortcuts(results),
        *_flat_calibrations(results),
        *_odd_answers(results),
        *(limitation for limitation in of_input if limitation.severity <= Severity.UNKNOWN),
    ]
    for caveat in caveats_of(*results.settings.methods):
        found.append(Limitation("message", {"text": caveat}, Severity.SLIGHT, "always"))
    return sorted(found, key=lambda limitation: limitation.severity, reverse=True)


def for_summary(every: list[Limitation]) -> list[Limitation]:
    serious = [place for place, limitation in enumerate(every) if limitation.in_summary == "if serious"]
    told = serious[:MOST_IN_SUMMARY]
    return [limitation for place, limitation in enumerate(every) if limitation.in_summary == "always" or place in told]


def _of_the_input(results: Results) -> Iterator[Limitation]:
    """A run prints these as it finds them, so the summary does not. Those without a public form are only counted."""
    warnings = [warning for warning in results.findings.ranked_warnings() if warning.severity > Severity.SLIGHT]
    for text in dict.fromkeys(warning.public for warning in warnings if warning.public):
        severity = max(warning.severity for warning in warnings if warning.public == text)
        yield Limitation("message", {"text": results.as_shown(text)}, severity)
    if private := [warning for warning in warnings if not warning.public]:
        yield Limitation("private_warnings", {"count": len(private)}, private[0].severity)


def _no_disjoint_queries(results: Results) -> Iterator[Limitation]:
    """The summary's first sentences say so already."""
    for corpus in results.evaluated:
        if not results.headline_view(corpus):
            yield Limitation("overlap", {"corpus": corpus}, Severity.INVALID)


def _of_methods(results: Results, kind: str, severity: Severity, methods: list[str], **facts: Any) -> Limitation:
    """A limitation of some methods. It has this severity, and may stand in the summary, if the primary one has it."""
    if results.primary in methods:
        return Limitation(kind, {"methods": methods, **facts}, severity, "if serious")
    return Limitation(kind, {"methods": methods, **facts})


def _below_chance(results: Results, view: View, method: str) -> str | None:
    """The first main metric whose whole interval lies on the wrong side of chance, with its value."""
    levels = chance_levels(results.target)
    for name in results.target.main_metrics:
        row = results.metric(view, method, name)
        if row.ci_high < levels.get(name, math.nan) or (name == "rmse" and row.ci_low > results.guessing(view)):
            return f"{in_sentence(name)} {number(name, row.mean)}"
    return None


def _worse_than_chance(results: Results) -> Iterator[Limitation]:
    names = [results.primary, *results.methods]
    for view in results.headline_views:
        for name in results.comparators_in(view):
            if results.settings.cutoffs[name] is not None and _below_chance(results, view, name):
                yield Limitation("reversed_comparator", {"view": view, "name": name}, Severity.INVALID, "if serious")
        if below := {name: value for name in names if (value := _below_chance(results, view, name))}:
            with_values = [f"{name} ({value})" for name, value in below.items()]
            answers = results.labelled(view, next(iter(below)))["predicted"]
            facts = {"view": view, "with_values": with_values, "unreadable": answers.eq(UNREADABLE).mean()}
            yield _of_methods(results, "worse_than_chance", Severity.INVALID, list(below), **facts)


def _only_answer(predictions: pd.DataFrame) -> str | None:
    """The answer that a method gave all of a corpus, unless that is no fault: there is one query, or it is right."""
    answers = predictions["predicted"].unique()
    if len(answers) > 1 or answers[0] == UNREADABLE or predictions["id"].nunique() < 2:
        return None
    if (predictions["label"] == answers[0]).all():
        return None
    return answers[0] if isinstance(answers[0], str) else f"{answers[0]:.2f}"


def _one_sided_answers(results: Results) -> Iterator[Limitation]:
    """For each corpus, the methods that gave one answer to all who do not overlap the support set."""
    disjoint = results.transcripts.loc[~results.transcripts["overlap"], ["corpus", "id"]]
    for corpus, rows in results.predictions.merge(disjoint).groupby("corpus", sort=False):
        methods_by_answer = defaultdict(list)
        for method, predictions in rows.groupby("method", sort=False):
            if answer := _only_answer(predictions):
                methods_by_answer[answer].append(method)
        for answer, methods in methods_by_answer.items():
            facts = {
                "queries": results.headline_view(corpus) or corpus,
                "count": rows["id"].nunique(),
                "answer": answer,
                "methods": methods,
                "tied": [method for method in methods if rows["margin"][rows["method"] == method].nunique() == 1],
            }
            severity = Severity.INVALID if results.primary in methods else Severity.UNKNOWN
            yield Limitation("one_answer", facts, severity, "if serious")


def _misplaced_thresholds(results: Results) -> Iterator[Limitation]:
    """Of the methods besides the primary one, of which the answer itself says so."""
    alike = defaultdict(list)
    for view, name in product(results.headline_views, results.methods):
        if name != results.primary and has_misplaced_threshold(results, view, name):
            alike[view, name in results.calibrated].append(name)
    for (view, _), methods in alike.items():
        yield Limitation("misplaced_threshold", {"view": view, "methods": methods})


def _confounded(results: Results, view: View) -> Iterator[tuple[Row, list[Row]]]:
    """Each baseline that is a confound, with the row of each covariate that is one by itself, the best first."""
    rows = view.rows_in(results.confounds)
    for baseline in rows[rows["covariate"].isna()].itertuples():
        if not baseline.confound:
            continue
        alone = rows[rows["confound"]].dropna(subset="covariate")
        if baseline.baseline in results.methods:
            alone = alone[alone["covariate"].isin(covariates_of(results.methods[baseline.baseline]))]
        elif baseline.baseline != COVARIATES:
            alone = alone.head(0)
        alone = alone.sort_values("mean", ascending=metric_named(baseline.metric).less_is_better, kind="stable")
        yield baseline, list(alone.itertuples())


def _confounds(results: Results) -> Iterator[Limitation]:
    """Each baseline that reads no words and beats chance, and that the best method does not clearly beat."""
    for view in results.headline_views:
        for row, alone in _confounded(results, view):
            yield Limitation("confound", {"view": view, "row": row, "alone": alone}, Severity.INVALID, "if serious")


def _imbalances(results: Results) -> Iterator[Limitation]:
    """For each corpus, the characteristics that differ between the classes, but for one that a confound has named."""
    for corpus, rows in results.groups.groupby("corpus", sort=False):
        view = results.headline_view(corpus) or View(corpus, "disjoint")  # the second has no rows
        expected = {alone[0].covariate for _, alone in _confounded(results, view) if alone}
        # Patients score lower on a test of cognition by definition.
        expected |= {*results.settings.cutoffs, "mmse"} - set(results.settings.covariate_names)
        rows = rows[(rows["p_holm"] < ALPHA) & ~rows["covariate"].isin(expected)]
        if len(rows):
            facts = {"corpus": corpus, "rows": list(rows.itertuples())}
            yield Limitation("imbalance", facts, Severity.BIASED, "if serious")


def _shortcuts(results: Results) -> Iterator[Limitation]:
    for view in results.headline_views:
        for row in shortcuts(results, view).values():
            yield Limitation("shortcut", {"view": view, "row": row}, Severity.BIASED, "always")


def _flat_calibrations(results: Results) -> Iterator[Limitation]:
    flat = [choice.method for choice in results.choices if choice.slope == 0]
    if methods := list(dict.fromkeys(flat)):
        fits = sum(choice.method in methods for choice in results.choices)
        yield _of_methods(results, "flat_calibration", Severity.BIASED, methods, flat=len(flat), fits=fits)


def _odd_answers(results: Results) -> Iterator[Limitation]:
    by_method = diagnostics(results).set_index("method")
    flags = {
        "low_label_mass": by_method["median_label_mass"] < LOW_MASS,
        "unreadable": by_method["unreadable"] > 0,
        "cut_by_encoder": by_method["cut_by_encoder"] > 0,
    }
    for kind, is_flagged in flags.items():
        if is_flagged.any():
            yield _of_methods(results, kind, Severity.BIASED, list(by_method.index[is_flagged]))
    for model in results.run["models"]:
        measured = by_method.loc[model["methods"]].dropna(subset="within_noise")
        if model["margin_noise"] is not None and measured["within_noise"].any():
            facts = {"model": model, "close": int(measured["within_noise"].sum()), "margins": measured["answers"].sum()}
            yield Limitation("rounding", facts)
