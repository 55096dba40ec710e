"""Everything that a report is made from."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from da4icl.config.study import Settings
from da4icl.corpus.problems import Findings
from da4icl.report.paper import published
from da4icl.report.sections.people import SYNTHETIC
from da4icl.report.wording import Titles
from da4icl.target import Target, target_of

MOST_FEATURED = 12
LEADING_ROLES = (
    published.OURS,
    "icl/dcr/4",
    "icl/semantic/4",
    "icl/random/4",
    "icl/random/0",
    "bert-cls",
    "lora-cls",
    "tfidf",
)


class Cost(NamedTuple):
    """Summed over the model jobs that a method needs."""

    tokens_alone: int
    tokens_run: int
    seconds: float
    peak_ram: int
    peak_gpu: int


class States(NamedTuple):
    method: str
    ids: list[str]
    vectors: np.ndarray  # (demos, blocks, width)


class Choice(NamedTuple):
    """What one method took from one support set, and how it did on that set's inner folds."""

    method: str
    fold: int | None  # the outer fold that was held out, if any
    gamma: str
    layer: str
    threshold: float = math.nan
    slope: float = math.nan
    balanced_accuracy: float = math.nan
    auroc: float = math.nan
    rmse: float = math.nan


class GammaCurve(NamedTuple):
    method: str
    fold: int | None
    chosen: str
    points: dict[str, tuple[float, float]]  # by γ, the held-out balanced accuracy and AUROC


class View(NamedTuple):
    corpus: str
    subset: str

    def __str__(self) -> str:
        return self.corpus + " (disjoint)" * (self.subset == "disjoint")


@dataclass
class Results:
    settings: Settings
    run: dict[str, Any]
    findings: Findings
    transcripts: pd.DataFrame
    overlap: pd.DataFrame
    predictions: pd.DataFrame
    metrics: pd.DataFrame
    runs: pd.DataFrame
    comparisons: pd.DataFrame
    differences: pd.DataFrame
    subgroups: pd.DataFrame
    confounds: pd.DataFrame
    added: pd.DataFrame
    errors: pd.DataFrame
    baselines: pd.DataFrame  # the predictions of those that came unasked
    excluded: dict[str, dict[str, int]]  # for each corpus, the transcripts that were left out, by the reason
    seconds: float  # of all jobs
    costs: dict[str, Cost]
    method_facts: dict[str, list[dict[str, Any]]]  # a method's score jobs' facts
    states: States | None
    choices: list[Choice] = field(default_factory=list)
    gamma_curves: list[GammaCurve] = field(default_factory=list)

    @cached_property
    def methods(self) -> list[str]:
        return [method.name for method in self.settings.methods]

    @cached_property
    def target(self) -> Target:
        return target_of(self.settings.label_names, self.settings.quantity)

    @cached_property
    def titled(self) -> Titles:
        return Titles(self.settings.methods)

    @cached_property
    def lead(self) -> str:
        """The name of the method that the study is about."""
        return self.settings.lead_method

    @cached_property
    def featured(self) -> list[str]:
        """As many as a figure can show, the lead first."""
        compared = [name for pair in self.settings.comparisons for name in pair if name in self.methods]
        leading = [
            self.settings.reference_method,
            *compared,
            *(self.roles[r] for r in LEADING_ROLES if r in self.roles),
        ]
        is_crowded = len(self.methods) > MOST_FEATURED
        return list(dict.fromkeys([self.lead, *leading * is_crowded, *self.methods]))[:MOST_FEATURED]

    def yardsticks(self, view: View) -> list[str]:
        """The rows that came unasked."""
        return [name for name in self.of(view, self.metrics)["method"].unique() if name not in self.methods]

    @property
    def main_metrics(self) -> tuple[str, ...]:
        return ("rmse", "mae", "r") if self.settings.quantity else ("balanced_accuracy", "auroc")

    @property
    def swept_metric(self) -> str:
        """What curves over γ or over models show."""
        return "rmse" if self.settings.quantity else "accuracy"

    @cached_property
    def file_names(self) -> dict[View, str]:
        """A corpus may be named anything; its files may not."""
        names: dict[View, str] = {}
        for view in self.views:
            name = re.sub(r"[^a-z0-9]+", "_", str(view).lower()).strip("_")[:60] or "corpus"
            while name in names.values():
                name += "_"
            names[view] = name
        return names

    @cached_property
    def calibrated(self) -> list[str]:
        return [method.name for method in self.settings.methods if method.calibrate]

    def models_of(self, method: str) -> list[dict[str, Any]]:
        """Entries of the run's `models`. A blend may have several."""
        return [model for model in self.run["models"] if method in model["methods"]]

    def folds_of(self, view: View) -> int | None:
        """How many, if the view is cross-validated."""
        return self.settings.folds if view.corpus == self.settings.support else None

    @cached_property
    def roles(self) -> dict[str, str]:
        return published.roles(self.settings)

    @cached_property
    def note(self) -> str | None:
        """What every output must say."""
        return SYNTHETIC if self.transcripts["synthetic"].any() else None

    @cached_property
    def views(self) -> list[View]:
        """Each evaluated corpus, and its disjoint queries where those are fewer."""
        sizes = self.metrics.drop_duplicates(["corpus", "n"])
        return [View(*key) for key in zip(sizes["corpus"], sizes["subset"], strict=True)]

    @cached_property
    def _metrics(self) -> dict[tuple[str, ...], Any]:
        return {(row.corpus, row.subset, row.method, row.metric): row for row in self.metrics.itertuples()}

    @cached_property
    def _runs(self) -> dict[tuple[str, ...], pd.DataFrame]:
        return dict(iter(self.runs.groupby(["corpus", "subset", "method"])))

    @cached_property
    def by_method(self) -> dict[str, pd.DataFrame]:
        return dict(iter(self.predictions.groupby("method"))) | dict(iter(self.baselines.groupby("method")))

    def metric(self, view: View, method: str, name: str) -> Any:
        """A row of `metrics`."""
        return self._metrics[*view, method, name]

    def seeds(self, view: View, method: str) -> pd.DataFrame:
        return self._runs[*view, method]

    def best_seeds(self, view: View, method: str, count: int) -> pd.DataFrame:
        return self.seeds(view, method).sort_values(["accuracy", "f1"], ascending=False, kind="stable").head(count)

    @staticmethod
    def of(view: View, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[(rows["corpus"] == view.corpus) & (rows["subset"] == view.subset)]

    def labelled(self, view: View, method: str) -> pd.DataFrame:
        """The method's predictions for the view's queries."""
        rows, people = self.by_method[method], self.transcripts[self.transcripts["corpus"] == view.corpus]
        ids = people["id"][~(people["overlap"] & (view.subset == "disjoint"))]
        return rows[(rows["corpus"] == view.corpus) & rows["id"].isin(ids) & rows["label"].notna()]
