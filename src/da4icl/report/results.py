"""Everything that a report is made from."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from da4icl.config.study import Settings
from da4icl.corpus.labels import IGNORED
from da4icl.evaluation.metrics import chance_levels
from da4icl.findings import Findings
from da4icl.fitting.export import Export
from da4icl.measures.speech import Measure
from da4icl.measures.word_lists import measures_of
from da4icl.methods.base import Method
from da4icl.report.about_methods import DA4ICL, GLOSSES, Titles, gloss, is_external, paper_rows
from da4icl.report.privacy import Paths
from da4icl.report.run_record import ModelRecord, RunRecord
from da4icl.report.wording import SYNTHETIC, Nouns, Row, column_title, counted, first_few, listed, nouns_of
from da4icl.settings import MAJORITY, UNREADABLE
from da4icl.settings.types import MEAN
from da4icl.target import Target

MOST_FEATURED = 12
# The rows of the paper that a figure shows first, where it cannot show every method.
FEATURED_ROWS = (DA4ICL, "icl/dcr/4", "icl/semantic/4", "icl/random/4", "icl/random/0", "bert-cls", "lora-cls", "tfidf")


class States(NamedTuple):
    """A method's task vectors, with the id of each one's demo."""

    method: str
    ids: list[str]
    vectors: np.ndarray  # (demos, layers, width)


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
    draw: int | None = None  # the seed whose fold it is, where each has its own


class GammaCurve(NamedTuple):
    """How each candidate for γ did on one support set's inner folds."""

    method: str
    fold: int | None
    chosen: str
    points: dict[str, tuple[float, float]]  # by γ, the held-out balanced accuracy and AUROC
    draw: int | None = None


class View(NamedTuple):
    """A set of queries that has metrics: `all` of a corpus's, or those that are `disjoint` from the support set."""

    corpus: str
    subset: str

    def __str__(self) -> str:
        return f"{self.corpus} (disjoint)" if self.subset == "disjoint" else self.corpus

    def rows_in(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of a table of statistics that are about these queries."""
        return table[(table["corpus"] == self.corpus) & (table["subset"] == self.subset)]


def defined_metrics(wanted: Sequence[str], metrics: pd.DataFrame) -> list[str]:
    """Those that some method has in these rows. Where a class is absent there are none, and accuracy stands in."""
    defined = set(metrics.query("method != @MAJORITY").dropna(subset="mean")["metric"])
    return [name for name in wanted if name in defined] or ["accuracy"]


def views_of(metrics: pd.DataFrame) -> list[View]:
    """Each evaluated corpus. Where some of its transcripts overlap the support set, the disjoint ones come first."""
    views = []
    for corpus, rows in metrics.groupby("corpus", sort=False):
        if rows.groupby("subset")["n"].max().nunique() > 1:
            views.append(View(corpus, "disjoint"))
        views.append(View(corpus, "all"))
    return views


def headline_views_of(metrics: pd.DataFrame) -> list[View]:
    """For each corpus, its queries that do not overlap the support set. A corpus that has none is left out."""
    corpora = metrics.loc[metrics["subset"] == "disjoint", "corpus"].unique()
    views = views_of(metrics)
    return [next(view for view in views if view.corpus == corpus) for corpus in corpora]


def _file_names(every: Iterable[View | str]) -> dict[View | str, str]:
    """A different name for each view or corpus. A corpus may be named anything; its files may not."""
    names: dict[View | str, str] = {}
    for queries in every:
        name = re.sub(r"[^a-z0-9]+", "_", str(queries).lower()).strip("_")[:60] or "corpus"
        while name in names.values():
            name += "_"
        names[queries] = name
    return names


@dataclass
class Results:
    """A finished run. Each frame is the result file of its name."""

    settings: Settings
    run: RunRecord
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
    scores: pd.DataFrame
    accuracy: pd.DataFrame
    visits: pd.DataFrame
    groups: pd.DataFrame  # how the classes differ in age, sex and the like; it has no file of its own
    errors: pd.DataFrame
    baselines: pd.DataFrame  # the predictions of the comparators, and of the baselines that every study gets
    measures: pd.DataFrame
    measure_effects: pd.DataFrame
    word_effects: pd.DataFrame  # words.csv
    heard: pd.DataFrame
    excluded: dict[str, dict[str, int]]  # for each corpus, the transcripts that were left out, by the reason
    jobs: pd.DataFrame  # each one's rule, tokens, seconds and peaks of memory, as they were when it ran
    tokens: dict[str, int]  # by method, those that it takes alone and with an empty cache
    method_facts: Mapping[str, Sequence[Mapping[str, Any]]]  # by method, the facts of its score jobs
    states: States | None
    choices: list[Choice] = field(default_factory=list)
    gamma_curves: list[GammaCurve] = field(default_factory=list)
    exports: Mapping[str, Export] = field(default_factory=dict)  # by the name of each exported method
    layers: pd.DataFrame | None = None  # with `report.layers`

    # The study

    @cached_property
    def target(self) -> Target:
        """What the study predicts."""
        return self.settings.prediction_target

    @cached_property
    def nouns(self) -> Nouns:
        return nouns_of(self.settings, self.transcripts["named_participant"].any())

    @property
    def has_people_page(self) -> bool:
        return self.settings.report.details and self.settings.is_speech

    @property
    def differs(self) -> str:
        """What a word or a measure does if it is associated with the target."""
        if self.target.labels:
            return "differs significantly between the classes"
        return f"is significantly associated with {column_title(self.target.column)}"

    @cached_property
    def note(self) -> str | None:
        """What every output must say."""
        return SYNTHETIC if self.transcripts["synthetic"].any() else None

    @cached_property
    def left_out(self) -> list[tuple[str, str, int]]:
        """The corpus, the reason and the count of the transcripts that were excluded or have no truth."""
        column = self.target.column
        left_out = []
        for corpus, rows in self.transcripts.groupby("corpus", sort=False):
            counts = self.excluded[corpus] | {f"no {column_title(column)}": int(rows[column].isna().sum())}
            left_out += [(corpus, reason, count) for reason, count in counts.items() if count]
        return left_out

    @property
    def excludes_a_class(self) -> bool:
        return any(reason.startswith(IGNORED) for _, reason, _ in self.left_out)

    def as_shown(self, message: str) -> str:
        """A message about the input, without the name of the only corpus before it."""
        return message if self.names_corpora else message.removeprefix(f"{self.settings.support}: ")

    @cached_property
    def measure_table(self) -> dict[str, Measure]:
        """Each measure's title and definition, by its name."""
        return measures_of(self.settings.vocabulary)

    # Its methods

    @cached_property
    def methods(self) -> dict[str, Method]:
        """The study's methods, by name."""
        return {method.name: method for method in self.settings.methods}

    @cached_property
    def paths(self) -> Paths:
        """Takes the config's paths out of a text."""
        return Paths(self.settings.methods, self.run)

    @cached_property
    def titled(self) -> Titles:
        """Rewrites the names of methods in a text, for a reader and without paths."""
        return Titles(self.settings.methods, self.paths)

    def description(self, method: Method) -> str:
        """What a method is, without paths."""
        return self.paths.within(method, method.description(self.target))

    def gloss_of(self, method: Method) -> str:
        """A few words on what a method, or a part of a blend, is."""
        return gloss(method, self.paths) or self.description(method)

    def _comparator_gloss(self, name: str) -> str:
        if (cutoff := self.settings.cutoffs[name]) is not None:
            return f"an existing test, positive below {cutoff:g}"
        rows = self.baselines[self.baselines["method"] == name].merge(self.transcripts[["corpus", "id", name]])
        if not self.target.is_binary or not pd.api.types.is_numeric_dtype(rows[name]) or rows[name].nunique() < 2:
            return "an existing test, in a regression of its own"
        # Each fold has a cut-off of its own. A line through all their margins crosses 0 near the mean of those.
        slope, intercept = np.polyfit(rows[name], rows["margin"], 1)
        if not (rows[name].min() * slope + intercept) * (rows[name].max() * slope + intercept) < 0:
            return "an existing test, with a fitted cut-off"
        return f"an existing test, with a fitted cut-off near {-intercept / slope:.3g}"

    def gloss(self, name: str) -> str:
        """A few words on what a method, a comparator or a baseline is."""
        if name in self.methods:
            return self.gloss_of(self.methods[name])
        if name in self.settings.cutoffs:
            return self._comparator_gloss(name)
        if name in GLOSSES:
            return GLOSSES[name]
        return f"only {listed(map(column_title, self.covariates))}"

    @cached_property
    def covariates(self) -> list[str]:
        """The names of those that the baseline `covariates` reads, which are those that the support corpus has."""
        support = self.transcripts[self.transcripts["corpus"] == self.settings.support]
        known = support.dropna(axis="columns", how="all").columns.drop(self.target.column, errors="ignore")
        return [name for name in self.settings.covariate_names if name in known]

    @cached_property
    def external(self) -> list[str]:
        """The names of the methods that were fitted elsewhere: exported ones, and those with imported scores."""
        return [name for name, method in self.methods.items() if is_external(method)]

    @property
    def fitted_here(self) -> str:
        """Words for the rows that this study fitted."""
        own = [name for name in self.methods if name not in self.external]
        return first_few(["the baselines", *own], 8) if self.external else "the methods"

    @property
    def external_note(self) -> str:
        """A sentence on each kind of method that was fitted elsewhere."""
        sentences = []
        if self.exports:
            sentences.append(
                f"For {first_few(list(self.exports), 8)}, this is an external validation of a fixed model: nothing in "
                f"it was fitted here, and it scored each {self.nouns.transcript} once."
            )
        if imported := [name for name in self.external if name not in self.exports]:
            sentences.append(
                f"Scores were imported for {first_few(imported, 8)}, and this study does not show what data those were "
                "fitted on."
            )
        return " ".join(sentences)

    @cached_property
    def primary(self) -> str:
        """The name of the method that the study is about."""
        return self.settings.primary_method

    @cached_property
    def paper_rows(self) -> dict[str, str]:
        """The name of the method that fills each row of the paper's tables."""
        return paper_rows(self.settings)

    @property
    def is_crowded(self) -> bool:
        """Whether there are more methods than a figure can show."""
        return len(self.methods) > MOST_FEATURED

    @cached_property
    def featured(self) -> list[str]:
        """The names of as many methods as a figure can show, the primary one first."""
        names = [self.primary]
        if self.is_crowded:
            names.append(self.settings.reference_method)
            names += [name for pair in self.settings.comparisons for name in pair if name in self.methods]
            names += [self.paper_rows[row] for row in FEATURED_ROWS if row in self.paper_rows]
        return list(dict.fromkeys([*names, *self.methods]))[:MOST_FEATURED]

    @cached_property
    def calibrated(self) -> list[str]:
        """The names of the calibrated methods. Estimates of a number are never calibrated."""
        return [method.name for method in self.settings.methods if method.calibrate and self.target.labels]

    @cached_property
    def with_probabilities(self) -> list[str]:
        """The names of the methods that give a probability: the calibrated ones, here or where they were exported."""
        return [name for name in self.methods if name in self.by_method and self.by_method[name]["probability"].any()]

    def comparators_in(self, view: View) -> list[str]:
        """The names of the existing tests that have metrics for these queries."""
        return [name for name in self.baselines_in(view) if name in self.settings.cutoffs]

    def comparators_left_out(self, view: View) -> list[str]:
        """The names of those that have none, although some of these people took them."""
        taken = self.analysed(view.corpus).dropna(axis="columns", how="all")
        shown = [*self.methods, *self.comparators_in(view)]
        return [name for name in self.settings.cutoffs if name in taken and name not in shown]

    def baselines_in(self, view: View) -> list[str]:
        """The names of the comparators and then the baselines, of those that the report shows for these queries."""
        names = [
            name for name in view.rows_in(self.metrics)["method"].unique() if name not in (*self.methods, MAJORITY)
        ]
        return sorted(names, key=lambda name: name not in self.settings.cutoffs)

    def style_of(self, method: str) -> str:
        """The style of a method's row in a table, which sets the baselines apart."""
        return "" if method in (*self.methods, *self.settings.cutoffs) else "baseline"

    def models_of(self, method: str) -> list[ModelRecord]:
        """The language models that a method ran on. A blend may have several."""
        return [model for model in self.run["models"] if method in model["methods"]]

    # Its queries

    @cached_property
    def views(self) -> list[View]:
        """Each evaluated corpus, after its disjoint queries where those are fewer."""
        return views_of(self.metrics)

    @cached_property
    def file_names(self) -> dict[View | str, str]:
        """Each view's and each corpus's part of a file's name."""
        return _file_names(self.views) | _file_names(corpus.name for corpus in self.settings.corpora)

    def folds_of(self, view: View) -> int | None:
        """The number of folds, if the view is cross-validated."""
        return self.settings.folds if view.corpus == self.settings.support else None

    @cached_property
    def headline_views(self) -> list[View]:
        """The views that the conclusions are about: for each corpus, the queries that no method learned from."""
        return headline_views_of(self.metrics)

    def headline_view(self, corpus: str) -> View | None:
        """A corpus's headline view, if it has one."""
        return next((view for view in self.headline_views if view.corpus == corpus), None)

    @cached_property
    def evaluated(self) -> list[str]:
        """The names of the corpora that have metrics."""
        return list(self.metrics["corpus"].unique())

    @property
    def described_corpora(self) -> list[str]:
        """The corpora whose words and measures are shown: those that were evaluated, or else the support corpus."""
        return self.evaluated or [self.settings.support]

    def with_truth(self, corpus: str) -> pd.DataFrame:
        """The corpus's transcripts whose label, or number, is known."""
        return self.transcripts[self.transcripts["corpus"] == corpus].dropna(subset=self.target.column)

    def analysed(self, corpus: str) -> pd.DataFrame:
        """Those of them that the main results count, which do not overlap the support set."""
        return self.with_truth(corpus).query("not overlap")

    def knows_participant(self, corpus: str) -> pd.Series:
        """For each of those transcripts, whether a column or an id such as 001-2 says whose it is."""
        rows = self.with_truth(corpus)
        return rows["named_participant"] | (rows["participant"] != rows["id"])

    def size_of(self, view: View) -> str:
        """How many people the view has, and how many transcripts if those are more."""
        row = self.metric(view, self.primary, self.target.main_metrics[0])
        if self.nouns.participant == "text":
            return counted(row.n, "text")
        people = counted(row.n_participants, "participant")
        return people if row.n == row.n_participants else f"{row.n:,} {self.nouns.transcript}s of {people}"

    def unit_of(self, view: View) -> str:
        """What the view's counts are of: participants, unless someone has several transcripts."""
        row = self.metric(view, self.primary, self.target.main_metrics[0])
        return self.nouns.participant if row.n == row.n_participants else self.nouns.transcript

    @property
    def names_corpora(self) -> bool:
        """Whether a reader must be told which corpus is meant, since there are several."""
        return len(self.settings.corpora) > 1

    def name_of(self, queries: View | str) -> str:
        """The name of a view or a corpus, as the title of a panel. The only corpus has none."""
        return str(queries) if self.names_corpora else ""

    def on(self, queries: View | str) -> str:
        """What a title ends on to name a view or a corpus, such as " on test"."""
        return f" on {queries}" if self.names_corpora else ""

    # Its figures

    @cached_property
    def _metrics(self) -> dict[tuple[View, str, str], Row]:
        return {(View(row.corpus, row.subset), row.method, row.metric): row for row in self.metrics.itertuples()}

    @cached_property
    def _runs(self) -> dict[tuple[str, ...], pd.DataFrame]:
        return dict(iter(self.runs.groupby(["corpus", "subset", "method"])))

    @cached_property
    def by_method(self) -> dict[str, pd.DataFrame]:
        """The predictions of each method and baseline."""
        return dict(iter(self.predictions.groupby("method"))) | dict(iter(self.baselines.groupby("method")))

    def metric(self, view: View, method: str, name: str) -> Row:
        """One metric of one method. It has an SD only if seeds drew something."""
        row = self._metrics[view, method, name]
        return row if self.repeat_count(view, method) > 1 else row._replace(sd=math.nan)

    def main_metrics(self, view: View) -> list[str]:
        """Those of the target's that are defined for these queries."""
        return defined_metrics(self.target.main_metrics, view.rows_in(self.metrics))

    def repeat_count(self, view: View, method: str) -> int:
        """Over how many seeds the method's figures are means. It is 1 where the seeds drew nothing."""
        if not self.settings.varies_by_seed(method, view.corpus):
            return 1
        runs = self.seeds(view, method)
        # An imported table may hold one seed's answers, which then stand for every seed.
        if method in self.external and (runs.drop(columns=["seed", "is_median"], errors="ignore").nunique() <= 1).all():
            return 1
        return len(runs)

    def by_repeat_count(self, views: Sequence[View], methods: Iterable[str]) -> dict[int, list[str]]:
        """The names of the methods, by the most seeds that they have in any of the views."""
        names: dict[int, list[str]] = {}
        for name in methods:
            names.setdefault(max(self.repeat_count(view, name) for view in views), []).append(name)
        return names

    def answers_vary(self, view: View, method: str) -> bool:
        """Whether the method's answers for these queries differ from seed to seed."""
        return bool((self.labelled(view, method).groupby("id")["predicted"].nunique() > 1).any())

    def beats_chance(self, view: View, method: str, metric: str | None = None) -> bool:
        """Whether a metric's whole interval lies above chance: by default the first main one that has such a level.

        By default, estimates of a number must also be nearer the truth than guessing the mean is.
        """
        levels = chance_levels(self.target)
        if metric is None and self.metric(view, method, self.target.main_metrics[0]).mean >= self.guessing(view):
            return False
        metric = metric or next(name for name in self.target.main_metrics if name in levels)
        return self.metric(view, method, metric).ci_low > levels[metric]

    def guessing(self, view: View) -> float:
        """The RMSE of always guessing the mean. It is NaN for classes."""
        row = self._metrics.get((view, MEAN, "rmse"))
        return row.mean if row else math.nan

    def seeds(self, view: View, method: str) -> pd.DataFrame:
        """The method's rows of `runs`."""
        return self._runs[view.corpus, view.subset, method]

    def best_seeds(self, view: View, method: str, count: int) -> pd.DataFrame:
        """The method's most accurate rows of `runs`."""
        return self.seeds(view, method).sort_values(["accuracy", "f1"], ascending=False, kind="stable").head(count)

    def counted(self, view: View, method: str) -> pd.DataFrame:
        """The method's predictions in its median repeat, from which every count of right and wrong answers is made."""
        rows = self.labelled(view, method)
        return rows[rows["seed"] == self.seeds(view, method).query("is_median")["seed"].item()]

    def confusion(self, view: View, method: str) -> pd.DataFrame:
        """The method's counts of transcripts, with true labels down and answers across."""
        counts = self.counted(view, method).groupby(["label", "predicted"]).size().unstack(fill_value=0)
        labels = list(self.target.labels)
        return counts.reindex(index=labels, columns=[*labels, UNREADABLE], fill_value=0)

    def shares_found(self, view: View, method: str) -> pd.Series:
        """For each class, the share of its transcripts that the method got right."""
        counts = self.confusion(view, method)
        return np.diag(counts) / counts.sum(axis="columns")

    def labelled(self, view: View, method: str) -> pd.DataFrame:
        """The method's predictions for the view's queries, of all seeds."""
        queries = self.transcripts[self.transcripts["corpus"] == view.corpus]
        if view.subset == "disjoint":
            queries = queries[~queries["overlap"]]
        rows = self.by_method[method]
        return rows[(rows["corpus"] == view.corpus) & rows["id"].isin(queries["id"]) & rows["label"].notna()]
