"""An exported method's model card, and its study's profile, which an external validation puts beside its own."""

from collections.abc import Iterator, Sequence

import pandas as pd

from da4icl import __version__
from da4icl.config.study import Settings
from da4icl.corpus.overlap import Rows
from da4icl.engine.lock import LockedModel
from da4icl.evaluation.covariates import one_row_each
from da4icl.evaluation.metrics import METRIC_TABLE
from da4icl.fitting.export import StudyFacts
from da4icl.measures.effects import FEWEST_SPEAKERS
from da4icl.methods.base import Method
from da4icl.report.cohort import characteristic_rows, describing_columns
from da4icl.report.results import Results, defined_metrics, headline_views_of, views_of
from da4icl.report.run_record import RunRecord
from da4icl.report.table import Table, as_markdown, in_markdown
from da4icl.report.templates import render
from da4icl.report.wording import BLANK, column_title, counted, heading, listed, nouns_of, with_interval
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, LENGTH, TIMING
from da4icl.settings.types import MEAN

TASK = "Task and language"
SIZE = "Sample"
NOT_STATED = "not stated"


def _metrics_shown(settings: Settings, rows: pd.DataFrame) -> list[str]:
    return defined_metrics(["sensitivity", "specificity", *settings.prediction_target.main_metrics], rows)


def profile(settings: Settings, transcripts: pd.DataFrame, metrics: pd.DataFrame) -> dict[str, str]:
    """A study's task, the people of these transcripts, and one method's figures on the first corpus that has some."""
    target = settings.prediction_target
    people = one_row_each(transcripts.assign(label=transcripts[target.column])).infer_objects()
    classes = [f"{(people['label'] == label).sum()} {label}" for label in target.labels]
    facts = {TASK: settings.title or NOT_STATED}
    facts[SIZE] = listed(classes) if classes else str(len(people))
    for name in describing_columns(people, settings) if settings.is_speech else ():
        facts |= {title: text for title, text, _ in characteristic_rows(name, people, [people.index]) if text != BLANK}
    for view in headline_views_of(metrics)[:1]:
        rows = {row.metric: row for row in view.rows_in(metrics).itertuples()}
        shown = _metrics_shown(settings, view.rows_in(metrics))
        if view.corpus not in set(transcripts["corpus"]):
            facts["Size of the separate test set"] = str(rows[shown[0]].n_participants)
        facts |= {heading(name): with_interval(rows[name]) for name in shown}
    return facts


def development_tables(results: Results) -> Iterator[Table]:
    """For each exported method, the study that it came from beside each corpus that it is validated on."""
    for number, (name, export) in enumerate(results.exports.items(), 1):
        metrics = results.metrics[results.metrics["method"] == name]
        profiles = {"Development study": export.facts.profile or {TASK: NOT_STATED}}
        for corpus in results.evaluated:
            title = f"This study, {corpus}" if results.names_corpora else "This study"
            profiles[title] = profile(results.settings, results.analysed(corpus), metrics[metrics["corpus"] == corpus])
        title = f"Where {name} was developed, and where it is validated"
        table = Table(f"development_{number}", title, ["Characteristic", *profiles], left=1 + len(profiles))
        for key in dict.fromkeys(key for facts in reversed(profiles.values()) for key in facts):
            table.add(key, *(facts.get(key, BLANK) for facts in profiles.values()))
        table.notes.append(
            "In brackets after a result is its 95% interval. The model holds no names, so we could not check that "
            f"no {results.nouns.participant} is in both studies."
        )
        yield table


def _card_tables(method: Method, settings: Settings, metrics: pd.DataFrame, unit: str) -> Iterator[Table]:
    """For each view, the method's main metrics beside the comparators' and the baselines'."""
    names = [method.name, *settings.cutoffs, COVARIATES, LENGTH, FEW_WORDS, TIMING, MEAN]
    metrics = metrics[metrics["method"].isin(names)]
    for view in views_of(metrics):
        rows = view.rows_in(metrics)
        shown = _metrics_shown(settings, rows)
        how = f"cross-validated in {settings.folds} folds" if view.corpus == settings.support else "held out"
        title = f"{view}, {how}: {counted(rows['n' if unit == 'text' else 'n_participants'].iloc[0], unit)}"
        table = Table("", title, ["Method", *map(heading, shown)], notes=[f"With 95% intervals over {unit}s."])
        for name, of_method in rows.groupby("method", sort=False):
            cells = {row.metric: with_interval(row) for row in of_method.itertuples()}
            table.add(column_title(str(name)), *(cells[metric] for metric in shown))
        yield table


def model_card(
    method: Method,
    settings: Settings,
    run: RunRecord,
    facts: StudyFacts,
    support: Rows,
    metrics: pd.DataFrame,
    models: Sequence[LockedModel],
) -> str:
    """An exported method's card, in Markdown. It holds counts and figures, and nothing of any one person."""
    nouns = nouns_of(settings, any(row["named_participant"] for row in support))
    results = [metric.heading for metric in METRIC_TABLE]
    context = {
        "method": method,
        "settings": settings,
        "target": settings.prediction_target,
        "nouns": nouns,
        "facts": facts,
        "population": {key: value for key, value in facts.profile.items() if key not in results},
        "transcripts": len(support),
        "models": list(dict.fromkeys(models)),
        "tables": list(map(as_markdown, _card_tables(method, settings, metrics, nouns.participant))),
        "limitations": run.get("limitations", []),
        "disclosures": list(dict.fromkeys(getattr(part, "discloses", "") for part in method.parts)),
        "note": run.get("note"),
        "version": __version__,
        "FEWEST_SPEAKERS": FEWEST_SPEAKERS,
    }
    return render("model_card.md.j2", context, in_markdown)
