"""The model card of an exported method. It holds counts and figures, and nothing of any one person."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from da4icl import __version__
from da4icl.config.study import Settings
from da4icl.engine.lock import LockedModel
from da4icl.methods.base import Method
from da4icl.report.render.formats import as_markdown, in_markdown
from da4icl.report.render.table import Table
from da4icl.report.wording import column_title, counted, heading, listed, with_interval
from da4icl.settings import MAJORITY
from da4icl.settings.defaults import COVARIATES, LENGTH, MEAN

LIMITS = """## Limits

- This is a research tool, not a diagnostic device. A score is not a diagnosis.
- The figures hold for people like these, given the same task, in the same language, and transcribed in the same way.
  Check the method on labelled transcripts of your own before you rely on it.
- Where the rows `covariates` or `length` do about as well, it may have learned those and not the condition.
- If it was chosen as the best of several methods by these figures, they flatter it.
- A probability assumes that the classes are as common as they were here."""
ALSO_HELD = (
    "It also holds the study's labels, the prompt of any language model, the path of a model that came from a folder, "
    "and the reading settings, such as `speaker` and `drop_phrases`. Look at them in export.json. Share these files "
    "only as far as your data agreement allows for a model that was fitted on the data."
)


def _figures(method: Method, settings: Settings, metrics: pd.DataFrame) -> Iterator[str]:
    shown = ("rmse", "mae", "r") if settings.quantity else ("balanced_accuracy", "auroc")
    rows = metrics[metrics["method"].isin([method.name, COVARIATES, LENGTH, MEAN, MAJORITY])]
    sizes = rows.drop_duplicates(["corpus", "n"])
    for corpus, subset, size in zip(sizes["corpus"], sizes["subset"], sizes["n_participants"], strict=True):
        how = f"cross-validated in {settings.folds} folds" if corpus == settings.support else "held out"
        title = f"{corpus}{' (disjoint)' * (subset == 'disjoint')}, {how}: {counted(size, 'participant')}"
        table = Table("", title, ["Method", *map(heading, shown)], notes=["With 95% intervals over participants."])
        for name, own in rows[(rows["corpus"] == corpus) & (rows["subset"] == subset)].groupby("method", sort=False):
            by_metric = {row.metric: row for row in own.itertuples()}
            table.add(str(name), *(with_interval(by_metric[metric]) for metric in shown))
        yield as_markdown(table).strip()
    if settings.folds:
        yield "Each fold was scored by a fit to the other folds. This export is the fit to all of them."
    else:
        yield (
            "The study was not cross-validated." + " It had no labelled queries, so there are no figures." * rows.empty
        )


def model_card(
    method: Method,
    settings: Settings,
    support: Sequence[Mapping[str, Any]],
    metrics: pd.DataFrame,
    models: Sequence[LockedModel],
    note: str | None,
) -> str:
    quantity, people = settings.quantity, len({row["group"] for row in support})
    aim = f"estimates {column_title(quantity)}" if quantity else f"tells {listed(settings.label_names)} apart"
    classes = listed(f"{sum(row['label'] == name for row in support)} {name}" for name in settings.label_names)
    description = method.description(settings.prediction_target)
    about = [
        f"It {aim} from transcripts. It is {description}{', calibrated' * method.calibrate}.",
        f"It was fitted on {counted(len(support), 'transcript')} of {counted(people, 'participant')} in the corpus "
        f"{settings.support}{f': {classes}' * (not quantity)}. da4icl {__version__} exported it.",
        *(f"It needs the model {m.name} at revision {m.revision}, in {m.precision}." for m in dict.fromkeys(models)),
        *filter(None, [note]),
    ]
    paragraphs = [
        f"# Model card: {in_markdown(method.name)}",
        *map(in_markdown, about),
        "```sh\nda4icl predict NEW_TRANSCRIPTS --from THIS_FOLDER\n```",
        "## How well it did",
        *_figures(method, settings, metrics),
        LIMITS,
        "## What can be learned from these files",
        "They hold no transcript and no id, and no pickle: loading them runs no code. They are still not anonymous.",
        *dict.fromkeys(getattr(part, "discloses", "") for part in method.parts),
        ALSO_HELD,
    ]
    return "\n\n".join(paragraphs) + "\n"
