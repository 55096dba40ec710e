"""The two pages, the summary, the methods paragraph and the model card: what their templates are given."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import yaml

from da4icl import __version__
from da4icl.config.study import Settings
from da4icl.corpus.record import CORRECTION, TEXT
from da4icl.engine.lock import LockedModel
from da4icl.evaluation.intervals import SHARED_TRAINING
from da4icl.evaluation.metrics import chance_levels, metric_named, metrics_of
from da4icl.findings import Severity
from da4icl.measures.effects import FEWEST_SPEAKERS
from da4icl.methods.base import Method
from da4icl.methods.baselines import default_baselines
from da4icl.methods.questions import TOP_K
from da4icl.methods.registry import caveats_of
from da4icl.prompt import low_mass_warning, placeholders
from da4icl.report import about_methods, limitations, paper_figures, people, performance, predictions, speech, sweeps
from da4icl.report.results import Results, views_of
from da4icl.report.table import Table, as_markdown, as_text, in_markdown
from da4icl.report.templates import in_html, render
from da4icl.report.wording import counted, heading, nouns_of, number, with_interval
from da4icl.settings import INNER_FOLDS, MAJORITY, fill
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, LENGTH, TIMING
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
        "paper_figures": paper_figures,
        "performance": performance,
        "predictions": predictions,
        "speech": speech,
        "sweeps": sweeps,
        "low_mass_warning": low_mass_warning,
        "metric_named": metric_named,
        "Severity": Severity,
        "FEW_WORDS": FEW_WORDS,
        "LENGTH": LENGTH,
    }


def report_html(results: Results, tables: Tables, images: Images, unprintable: str) -> str:
    """`unprintable` has the letters that no installed font could draw."""
    facts = {
        "tables": tables,
        "images": images,
        "unprintable": unprintable,
        "limitations": limitations.limitations(results),
        "methods_paragraph": methods_paragraph(results),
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


def methods_paragraph(results: Results) -> str:
    settings = results.settings
    prompt = settings.prompt.for_classes(len(settings.labels))
    labels = placeholders([label.text for label in settings.labels])
    covariates = list(results.confounds["covariate"].dropna().unique())
    baselines = default_baselines(covariates, results.target, list(results.methods))
    facts = {
        "version": __version__,
        "prompt": prompt,
        # A prompt's line breaks must show in one paragraph.
        "filled": {
            key: fill(getattr(prompt, key), **labels).replace("\n", r"\n") for key in ("system", "demo", "query")
        },
        "covariates": covariates,
        "baselines": [method for method in baselines if method.name in results.by_method],
        "compared_metrics": [metric for metric in metrics_of(type(results.target)) if metric.is_compared],
        "CORRECTION": CORRECTION,
        "FEWEST_SPEAKERS": FEWEST_SPEAKERS,
        "INNER_FOLDS": INNER_FOLDS,
        "SHARED_TRAINING": SHARED_TRAINING,
        "TEXT": TEXT,
        "TOP_K": TOP_K,
    }
    return render("methods.txt.j2", context_of(results) | facts, results.titled).strip()


def _summary_table(results: Results) -> Table:
    """With one view, its main metrics and what each row is. With several, the first main metric of each."""
    views = results.headline_views[:SUMMARY_VIEWS]
    metrics = results.target.main_metrics[: 1 if len(views) > 1 else 2]
    best = [performance.best_method(results, view, metric) for view in views for metric in metrics]
    methods = list(dict.fromkeys([*results.featured[:SUMMARY_METHODS], *best]))
    names = [name for name in performance.rows_shown(results, methods) if name != results.target.baseline]
    total = len(results.methods)
    which = f" ({len(methods)} of {total} methods, with the best)" if len(methods) < total else ""
    if len(views) > 1:
        table = Table("", f"{heading(metrics[0])}, with 95% intervals{which}", ["Method", *map(str, views)])
        for name in names:
            table.add(name, *performance.cells(results, name, [(view, metrics[0]) for view in views]))
        return table
    (view,) = views
    title = f"Results{results.on(view)} for {results.size_of(view)}"
    if (folds := results.folds_of(view)) and len(results.imported) < len(results.methods):
        title += f", in {folds}-fold cross-validation" + (" unless imported" if results.imported else "")
    table = Table("", title + which, ["Method", "What it is", *map(heading, metrics)], left=2)
    for name in names:
        explanation = textwrap.shorten(results.gloss(name), GLOSS_LETTERS, placeholder="…")
        table.add(name, explanation, *performance.cells(results, name, [(view, metric) for metric in metrics]))
    return table


def summary(results: Results) -> str:
    """`summary.txt`, which a run prints at its end: about fifteen lines."""
    every = limitations.limitations(results)
    table = as_text(_summary_table(results).reworded(results.paths).trimmed()) if results.headline_views else ""
    facts = {"table": table, "limitations": every, "told": limitations.for_summary(every)}
    lines = render("summary.txt.j2", context_of(results) | facts, results.paths).splitlines()
    return "\n" + "".join(f"{line}\n" for line in lines if line.strip())


def _card_tables(method: Method, settings: Settings, metrics: pd.DataFrame, unit: str) -> Iterator[Table]:
    """For each view, the method's main metrics beside the baselines'."""
    metrics = metrics[metrics["method"].isin([method.name, COVARIATES, LENGTH, FEW_WORDS, TIMING, MEAN, MAJORITY])]
    shown = settings.prediction_target.main_metrics
    for view in views_of(metrics):
        rows = view.rows_in(metrics)
        how = f"cross-validated in {settings.folds} folds" if view.corpus == settings.support else "held out"
        title = f"{view}, {how}: {counted(rows['n' if unit == 'text' else 'n_participants'].iloc[0], unit)}"
        table = Table("", title, ["Method", *map(heading, shown)], notes=[f"With 95% intervals over {unit}s."])
        for name, of_method in rows.groupby("method", sort=False):
            cells = {
                row.metric: number(row.metric, row.mean) if name == MAJORITY else with_interval(row)
                for row in of_method[of_method["metric"].isin(shown)].itertuples()
            }
            table.add(str(name), *(cells[metric] for metric in shown))
        yield table


def model_card(
    method: Method,
    settings: Settings,
    support: Sequence[Mapping[str, Any]],
    metrics: pd.DataFrame,
    models: Sequence[LockedModel],
    note: str | None,
) -> str:
    """An exported method's card, in Markdown. It holds counts and figures, and nothing of any one person.

    `support` has the support set's rows, and `note` is what every output must say.
    """
    target = settings.prediction_target
    nouns = nouns_of(settings, any(row["named_participant"] for row in support))
    context = {
        "method": method,
        "settings": settings,
        "target": target,
        "nouns": nouns,
        "transcripts": len(support),
        "class_sizes": [f"{sum(row['label'] == label for row in support)} {label}" for label in target.labels],
        "participants": len({row["group"] for row in support}),
        "models": list(dict.fromkeys(models)),
        "tables": list(map(as_markdown, _card_tables(method, settings, metrics, nouns.participant))),
        "disclosures": list(dict.fromkeys(getattr(part, "discloses", "") for part in method.parts)),
        "note": note,
        "version": __version__,
        "FEWEST_SPEAKERS": FEWEST_SPEAKERS,
    }
    return render("model_card.md.j2", context, in_markdown)
