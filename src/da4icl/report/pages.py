"""The two pages, the summary and the methods text: what their templates are given."""

import textwrap
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import yaml

from da4icl import __version__
from da4icl.corpus.record import CORRECTION, TEXT
from da4icl.evaluation.differences import ALPHA
from da4icl.evaluation.intervals import SHARED_TRAINING, SHARED_TRAINING_OF_ANSWERS, SHARED_TRAINING_OF_ERRORS
from da4icl.evaluation.metrics import chance_levels, metric_named, metrics_of
from da4icl.findings import Severity
from da4icl.measures.effects import FEWEST_SPEAKERS
from da4icl.methods.base import OnModel
from da4icl.methods.baselines import default_baselines
from da4icl.methods.questions import TOP_K
from da4icl.methods.registry import caveats_of
from da4icl.prompt import low_mass_warning, placeholders
from da4icl.report import (
    about_methods,
    accuracy,
    card,
    comparisons,
    follow_up,
    limitations,
    paper_figures,
    people,
    performance,
    predictions,
    speech,
    sweeps,
)
from da4icl.report.results import Results
from da4icl.report.table import Table, as_text
from da4icl.report.templates import in_html, render
from da4icl.report.wording import heading
from da4icl.settings import INNER_FOLDS, fill
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, LENGTH
from da4icl.settings.types import MEAN

SUMMARY_METHODS = 3
SUMMARY_VIEWS = 4
GLOSS_LETTERS = 50

Tables = Mapping[str, Sequence[Table]]
Images = Mapping[str, tuple[int, str]]  # each figure's width in pixels, and its SVG in base 64


def context_of(results: Results) -> dict[str, Any]:
    """What every template about a run can use. The modules compute the facts that its sentences state."""
    return {
        "results": results,
        "settings": results.settings,
        "target": results.target,
        "primary": results.primary,
        "nouns": results.nouns,
        "chance": chance_levels(results.target),
        "about_methods": about_methods,
        "accuracy": accuracy,
        "comparisons": comparisons,
        "follow_up": follow_up,
        "paper_figures": paper_figures,
        "performance": performance,
        "predictions": predictions,
        "speech": speech,
        "sweeps": sweeps,
        "low_mass_warning": low_mass_warning,
        "metric_named": metric_named,
        "Severity": Severity,
        "ALPHA": ALPHA,
        "COVARIATES": COVARIATES,
        "FEW_WORDS": FEW_WORDS,
        "LENGTH": LENGTH,
        "MEAN": MEAN,
    }


def report_html(results: Results, tables: Tables, images: Images, unprintable: str) -> str:
    """`unprintable` has the letters that no installed font could draw."""
    facts = {
        "tables": tables,
        "images": images,
        "unprintable": unprintable,
        "limitations": limitations.limitations(results),
        "methods_paragraphs": methods_paragraphs(results),
        "today": date.today(),
    }
    return render("report.html.j2", context_of(results) | facts, lambda text: in_html(results.titled(text)))


def people_html(results: Results, tables: Tables, images: Images) -> str:
    facts = {
        "tables": tables,
        "images": images,
        "people": people,
        "caveats": caveats_of(*results.settings.methods),
        "config": yaml.safe_dump(results.run["config"], sort_keys=False, allow_unicode=True, default_flow_style=None),
    }
    return render("people.html.j2", context_of(results) | facts, in_html)


def limitation_texts(results: Results) -> list[str]:
    """The report's limitations as plain text, but for those that only point to another file."""
    found = [each for each in limitations.limitations(results) if each.kind != "private_warnings"]
    lines = render("limitations.txt.j2", context_of(results) | {"limitations": found}, results.titled).splitlines()
    return list(filter(None, lines))


def methods_paragraphs(results: Results) -> list[str]:
    settings = results.settings
    prompt = settings.prompt.for_classes(len(settings.labels))
    labels = placeholders([label.text for label in settings.labels])
    baselines = default_baselines(results.covariates, results.target, list(results.methods))
    facts = {
        "version": __version__,
        "card": card,
        "prompt": prompt,
        "uses_prompt": any(isinstance(part, OnModel) for part in settings.parts),
        # A prompt's line breaks must show in one paragraph.
        "filled": {
            key: fill(getattr(prompt, key), **labels).replace("\n", r"\n") for key in ("system", "demo", "query")
        },
        "baselines": [method for method in baselines if method.name in results.by_method],
        "compared_metrics": [metric for metric in metrics_of(type(results.target)) if metric.is_compared],
        "CORRECTION": CORRECTION,
        "FEWEST_SPEAKERS": FEWEST_SPEAKERS,
        "INNER_FOLDS": INNER_FOLDS,
        "SHARED_TRAINING": SHARED_TRAINING,
        "SHARED_TRAINING_OF_ANSWERS": SHARED_TRAINING_OF_ANSWERS,
        "SHARED_TRAINING_OF_ERRORS": SHARED_TRAINING_OF_ERRORS,
        "TEXT": TEXT,
        "TOP_K": TOP_K,
    }
    lines = render("methods.txt.j2", context_of(results) | facts, results.titled).splitlines()
    return list(filter(None, lines))


def _summary_table(results: Results) -> Table:
    """With one view, its main metrics and what each row is. With several, the first main metric of each."""
    views = results.headline_views[:SUMMARY_VIEWS]
    columns = [(view, metric) for view in views for metric in results.main_metrics(view)[: 1 if views[1:] else 2]]
    best = [performance.best_method(results, *column) for column in columns]
    methods = list(dict.fromkeys([*results.featured[:SUMMARY_METHODS], *best]))
    names = [name for name in performance.rows_shown(results, methods) if name != results.target.baseline]
    total = len(results.methods)
    which = f" ({len(methods)} of {total} methods, including the best)" if len(methods) < total else ""
    if len(views) > 1:
        first = results.target.main_metrics[0]
        header = [str(view) if metric == first else f"{view}: {heading(metric)}" for view, metric in columns]
        table = Table("", f"{heading(first)}, with 95% intervals{which}", ["Method", *header])
        for name in names:
            table.add(name, *performance.cells(results, name, columns))
        return table
    (view,) = views
    title = f"Results{results.on(view)} for {results.size_of(view)}"
    if (folds := results.folds_of(view)) and len(results.external) < len(results.methods):
        title += f", in {folds}-fold cross-validation" + (" unless fitted elsewhere" if results.external else "")
    table = Table("", title + which, ["Method", "What it is", *(heading(metric) for _, metric in columns)], left=2)
    for name in names:
        explanation = textwrap.shorten(results.gloss(name), GLOSS_LETTERS, placeholder="…")
        table.add(name, explanation, *performance.cells(results, name, columns))
    return table


def summary(results: Results) -> str:
    """`summary.txt`, which a run prints at its end: about fifteen lines."""
    every = limitations.limitations(results)
    table = as_text(_summary_table(results).reworded(results.paths).trimmed()) if results.headline_views else ""
    facts = {"table": table, "limitations": every, "told": limitations.for_summary(every)}
    lines = render("summary.txt.j2", context_of(results) | facts, results.paths).splitlines()
    return "\n" + "".join(f"{line}\n" for line in lines if line.strip())
