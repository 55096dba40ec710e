"""What casts doubt? Only what could change the conclusion, the gravest first."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import pandas as pd

from da4icl.findings import Severity
from da4icl.methods.abilities import caveats_of
from da4icl.prompt import LOW_MASS, low_mass_warning
from da4icl.report.diagnostics import diagnostics
from da4icl.report.render.exhibit import Paragraph, Section
from da4icl.report.results import Results, View
from da4icl.report.sections import confounding, heard
from da4icl.report.sections.thresholds import has_misplaced_threshold, threshold_fault
from da4icl.report.wording import counted, first_few, in_sentence, number
from da4icl.settings import UNREADABLE

MOST_NAMES = 4


class Doubt(NamedTuple):
    """A reason not to believe the answer."""

    gravity: Severity
    text: str
    brief: str = ""  # for the summary, which only counts those that have none
    is_always_told: bool = False  # the summary always has it, however many graver ones there are


def section(results: Results) -> Section:
    points = [doubt.text for doubt in doubts(results)]
    opening = [] if points else [Paragraph("None of the checks found anything that could change the conclusion.")]
    closing = []
    if slight := [finding for finding in results.findings.items if finding.severity == Severity.SLIGHT]:
        text = f"Reading the input gave {counted(len(slight), 'minor warning')}. {_where(results)}"
        closing.append(Paragraph(text, "note"))
    return Section("doubts", "What casts doubt?", opening=opening, points=points, closing=closing)


def doubts(results: Results) -> list[Doubt]:
    """All doubts, the gravest first. Those about the input have no brief, since a run prints them as it finds them."""
    by_method = diagnostics(results).set_index("method")
    of_input = list(_about_the_input(results))
    caveats = caveats_of(*results.settings.methods)
    found = [
        *(doubt for doubt in of_input if doubt.gravity > Severity.UNKNOWN),
        *_no_disjoint_queries(results),
        *_worse_than_chance(results),
        *_one_sided_answers(results),
        *_misplaced_thresholds(results),
        *(Doubt(Severity.INVALID, *warning) for warning in confounding.confounds(results)),
        *(Doubt(Severity.BIASED, *warning) for warning in confounding.imbalances(results)),
        *_shortcuts(results),
        *_flat_calibrations(results),
        *_odd_answers(results, by_method),
        *_rounding_noise(results, by_method),
        *(doubt for doubt in of_input if doubt.gravity <= Severity.UNKNOWN),
        *(Doubt(Severity.SLIGHT, caveat, caveat, is_always_told=True) for caveat in caveats),
    ]
    return sorted(found, key=lambda doubt: doubt.gravity, reverse=True)


def _about_the_input(results: Results) -> Iterator[Doubt]:
    """The warnings that could change the conclusion. Those without a public form are only counted."""
    warnings = [warning for warning in results.findings.ranked_warnings() if warning.severity > Severity.SLIGHT]
    for text, gravity in {warning.public: warning.severity for warning in warnings}.items():
        if text:
            yield Doubt(gravity, results.as_shown(text))
    if private := [warning for warning in warnings if not warning.public]:
        count = counted(len(private), "warning")
        text = f"{count} about the input could change the conclusion, and may name people or files. {_where(results)}"
        yield Doubt(max(warning.severity for warning in private), text)


def _where(results: Results) -> str:
    return f"{'people.html' if results.settings.report.details else '`da4icl check`'} lists every warning."


def _about(results: Results, methods: list[str], text: str, brief: str = "") -> Doubt:
    """A doubt about some methods. It is graver, and stands in the summary, if the lead is among them."""
    if results.lead in methods:
        return Doubt(Severity.BIASED, text, brief or text)
    return Doubt(Severity.UNKNOWN, text)


def _shortcuts(results: Results) -> Iterator[Doubt]:
    """Each row that does as well from little of the speech. The page has more under another question."""
    for view in results.headline_views:
        for name, wording in heard.shortcuts_in(results, view):
            text = f"{heard.SHORTCUTS[name]} alone may do as well as the methods: see “{heard.TITLE}”"
            yield Doubt(Severity.BIASED, results.said_of(view, text), wording.brief, is_always_told=True)


def _no_disjoint_queries(results: Results) -> Iterator[Doubt]:
    """The answer says so too, which is why the summary needs no brief."""
    for corpus in results.evaluated:
        if not results.headline_view(corpus):
            text = f"Every labelled transcript of {corpus} overlaps the support set, so no figure for it is valid."
            yield Doubt(Severity.INVALID, text)


def _why_worse(results: Results, view: View) -> str:
    """What to look for where a method does worse than chance."""
    if results.target.labels:
        advice = "Check that no labels are swapped, and that any imported scores are for the right class."
    else:
        advice = "Check that all true values, and any imported estimates, are on one scale."
    return f"{advice} In cross-validation, finding no signal can do this too." if results.folds_of(view) else advice


def _worse_than_chance(results: Results) -> Iterator[Doubt]:
    for view in results.headline_views:
        rows = {name: results.below_chance(view, name) for name in dict.fromkeys([results.lead, *results.methods])}
        figures = [
            f"{name} ({in_sentence(row.metric)} {number(row.metric, row.mean)})" for name, row in rows.items() if row
        ]
        if figures:
            fault = f"results are clearly worse than guessing for {first_few(figures, MOST_NAMES)}."
            text = f"{results.said_of(view, fault)} {_why_worse(results, view)}"
            yield Doubt(Severity.INVALID, text, text) if rows[results.lead] else Doubt(Severity.UNKNOWN, text)


def _only_answer(predictions: pd.DataFrame) -> str | None:
    """The answer that a method gave all of a corpus, unless that is no fault: there is one query, or it is right."""
    answers = predictions["predicted"].unique()
    if len(answers) > 1 or answers[0] == UNREADABLE or predictions["id"].nunique() < 2:
        return None
    if (predictions["label"] == answers[0]).all():
        return None
    return answers[0] if isinstance(answers[0], str) else f"{answers[0]:.2f}"


def _one_sided_answers(results: Results) -> Iterator[Doubt]:
    """For each corpus, the methods that gave one answer to all who do not overlap the support set."""
    disjoint = results.transcripts.loc[~results.transcripts["overlap"], ["corpus", "id"]]
    for corpus, rows in results.predictions.merge(disjoint).groupby("corpus", sort=False):
        methods_by_answer = defaultdict(list)
        for method, predictions in rows.groupby("method", sort=False):
            if answer := _only_answer(predictions):
                methods_by_answer[answer].append(method)
        for answer, methods in methods_by_answer.items():
            everyone = f"all {counted(rows['id'].nunique(), 'transcript')}"
            text = f"{everyone} got the same answer, {answer}, from {first_few(methods, MOST_NAMES)}."
            text = results.said_of(results.headline_view(corpus) or corpus, text)
            if tied := [method for method in methods if rows["margin"][rows["method"] == method].nunique() == 1]:
                text += f" Every score of {first_few(tied, MOST_NAMES)} is the same too."
            yield Doubt(Severity.INVALID if results.lead in methods else Severity.UNKNOWN, text, text)


def _misplaced_thresholds(results: Results) -> Iterator[Doubt]:
    """Of the methods besides the lead, of which the answer itself says so."""
    methods_by_fault = defaultdict(list)
    for view, name in product(results.headline_views, results.methods):
        if name != results.lead and has_misplaced_threshold(results, view, name):
            methods_by_fault[view, threshold_fault(results, view, name)].append(name)
    for (view, fault), methods in methods_by_fault.items():
        ranks = f"the scores of {first_few(methods, MOST_NAMES)} rank the classes beyond chance"
        yield Doubt(Severity.UNKNOWN, results.said_of(view, f"{ranks}, but {fault}."))


def _odd_answers(results: Results, by_method: pd.DataFrame) -> Iterator[Doubt]:
    if methods := list(by_method.index[by_method["median_label_mass"] < LOW_MASS]):
        text = low_mass_warning(first_few(methods, MOST_NAMES), results.settings.prompt)
        yield _about(results, methods, text, low_mass_warning(results.lead, results.settings.prompt))
    flags = {
        "Some answers named no label and count as wrong, for": by_method["unreadable"] > 0,
        "Some transcripts were cut to the encoder's 512 tokens, for": by_method["cut_by_encoder"] > 0,
    }
    for words, is_flagged in flags.items():
        if methods := list(by_method.index[is_flagged]):
            yield _about(results, methods, f"{words} {first_few(methods, MOST_NAMES)}.", f"{words} {results.lead}.")


def _flat_calibrations(results: Results) -> Iterator[Doubt]:
    methods = list(dict.fromkeys(choice.method for choice in results.choices if choice.slope == 0))
    if not methods:
        return
    names = first_few(methods, MOST_NAMES)
    flat = sum(choice.slope == 0 for choice in results.choices)
    fits = sum(choice.method in methods for choice in results.choices)
    how_often = f" in {flat} of {fits} fits" if flat < fits else ""
    fault = f"Held-out support scores did not rise with the {results.words.scored_class} class{how_often}, for {names}"
    text = f"{fault}. There the probability is only that class's share, and the answers mean little."
    yield _about(results, methods, text, f"{fault}.")


def _rounding_noise(results: Results, by_method: pd.DataFrame) -> Iterator[Doubt]:
    models = results.run["models"]
    for model in models:
        noise = model["margin_noise"]
        measured = by_method.loc[model["methods"]].dropna(subset="within_noise")
        if noise is None or not measured["within_noise"].any():
            continue
        setting = (
            f"{model['precision']} with {results.paths.of_model(model['name'])}"
            if len(models) > 1
            else model["precision"]
        )
        boundary = "their threshold" if results.calibrated else "zero"
        yield Doubt(
            Severity.UNKNOWN,
            f"In {setting}, computing a prompt in another way moved its margin by up to {noise:.3f}. "
            f"{measured['within_noise'].sum():,.0f} of {measured['answers'].sum():,} margins are that "
            f"close to {boundary}.",
        )
