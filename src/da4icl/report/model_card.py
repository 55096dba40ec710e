"""The model card of an exported method. It holds counts and figures, and nothing of any one person."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from da4icl import __version__
from da4icl.config.study import Settings
from da4icl.engine.lock import LockedModel
from da4icl.measures.single_words import FEWEST_SPEAKERS
from da4icl.methods.base import Method
from da4icl.report.render.formats import as_markdown, in_markdown
from da4icl.report.render.table import Table
from da4icl.report.results import View, views_of
from da4icl.report.table_rows import MetricRow, rows_of
from da4icl.report.target_words import words_for
from da4icl.report.wording import counted, heading, listed, number, with_interval
from da4icl.settings import MAJORITY
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, LENGTH, MEAN, TIMING

LIMITS = """## Limits

- This is a research tool, not a diagnostic device. A score is not a diagnosis.
- The figures hold for people like these, given the same task, in the same language, and transcribed in the same way.
  Check the method on labelled transcripts of your own before you rely on it.
- Where the rows `covariates` or `length` do about as well, it may have learned those and not the condition.
  Where `few-words` or `timing` do, it may rest on five words, or on the silences.
- If it was chosen as the best of several methods by these figures, they flatter it.
- A probability assumes that the classes are as common as they were here."""
ALSO_HELD = (
    f"So that `predict` can notice another task, the words that at least {FEWEST_SPEAKERS} people said are here as "
    "salted hashes, with the number of those people. "
    "It also holds the study's labels, the prompt of any language model, the path of a model that came from a folder, "
    "and the reading settings, such as `speaker` and `drop_phrases`. Look at them in export.json. Share these files "
    "only as far as your data agreement allows for a model that was fitted on the data."
)


def _about(
    method: Method, settings: Settings, support: Sequence[Mapping[str, Any]], models: Sequence[LockedModel]
) -> list[str]:
    """What the method is, what it was fitted on, and which models it needs."""
    target = settings.prediction_target
    description = method.description(target)
    if method.calibrate:
        description += ", calibrated"
    people = len({row["group"] for row in support})
    data = f"{counted(len(support), 'transcript')} of {counted(people, 'participant')} in the corpus {settings.support}"
    class_sizes = [f"{sum(row['label'] == label for row in support)} {label}" for label in target.labels]
    if class_sizes:
        data += f": {listed(class_sizes)}"
    paragraphs = [
        f"It {words_for(target).does} from transcripts. It is {description}.",
        f"It was fitted on {data}. da4icl {__version__} exported it.",
    ]
    for model in dict.fromkeys(models):
        paragraphs.append(f"It needs the model {model.name} at revision {model.revision}, in {model.precision}.")
    return paragraphs


def _metrics_table(view: View, settings: Settings, metrics: pd.DataFrame) -> Table:
    shown = settings.prediction_target.main_metrics
    rows = view.rows_in(metrics)
    how = f"cross-validated in {settings.folds} folds" if view.corpus == settings.support else "held out"
    title = f"{view}, {how}: {counted(rows['n_participants'].iloc[0], 'participant')}"
    table = Table("", title, ["Method", *map(heading, shown)], notes=["With 95% intervals over participants."])
    for name, of_method in rows.groupby("method", sort=False):
        by_metric = {row.metric: row for row in rows_of(of_method, MetricRow)}
        figures = [by_metric[metric] for metric in shown]
        cells = [number(row.metric, row.mean) if name == MAJORITY else with_interval(row) for row in figures]
        table.add(str(name), *cells)
    return table


def _performance(method: Method, settings: Settings, metrics: pd.DataFrame) -> list[str]:
    """The method's main metrics beside the baselines', and how they came about."""
    metrics = metrics[metrics["method"].isin([method.name, COVARIATES, LENGTH, FEW_WORDS, TIMING, MEAN, MAJORITY])]
    tables = [as_markdown(_metrics_table(view, settings, metrics)).strip() for view in views_of(metrics)]
    if settings.folds:
        draws = len(settings.draws_of(method))
        how = "Each fold was scored by a fit to the other folds"
        if draws > 1:
            how += f", and the figures are means over {draws} draws of the folds"
        return [*tables, f"{how}. This export is the fit to all of them."]
    if tables:
        return [*tables, "The study was not cross-validated."]
    return ["The study was not cross-validated. It had no labelled queries, so there are no figures."]


def model_card(
    method: Method,
    settings: Settings,
    support: Sequence[Mapping[str, Any]],
    metrics: pd.DataFrame,
    models: Sequence[LockedModel],
    note: str | None,
) -> str:
    """The card in Markdown. `support` has the support set's rows, and `note` is what every output must say."""
    about = _about(method, settings, support, models)
    if note:
        about.append(note)
    paragraphs = [
        f"# Model card: {in_markdown(method.name)}",
        *map(in_markdown, about),
        "```sh\nda4icl predict NEW_TRANSCRIPTS --from THIS_FOLDER\n```",
        "## How well it did",
        *_performance(method, settings, metrics),
        LIMITS,
        "## What can be learned from these files",
        "They hold no transcript and no id, and no pickle: loading them runs no code. They are still not anonymous.",
        *dict.fromkeys(getattr(part, "discloses", "") for part in method.parts),
        ALSO_HELD,
    ]
    return "\n\n".join(paragraphs) + "\n"
