"""The baselines: what can be told from age, sex and the like, from the length, the times, five words, or nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.corpus.rows import as_category
from da4icl.corpus.words import count_words
from da4icl.findings import Findings
from da4icl.measures.effects import strongest_words, word_rates
from da4icl.measures.speech import TIME_MEASURES
from da4icl.methods.base import Method, Needs, Portable
from da4icl.methods.linear import linear_values, linear_weights
from da4icl.methods.measures import standardised_measures
from da4icl.methods.task import Arrays, Prepared, Task
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import COVARIATES, FEW_WORDS, LENGTH, TIMING
from da4icl.settings.types import MEAN, Name
from da4icl.target import Target

MOST_CATEGORIES = 50  # the commonest; a column of ids or notes would otherwise take one each
WORDS_KEPT = 5  # by `few-words`


def _standardised(rows: NDArray[np.float64], task: Task) -> tuple[Any, Any]:
    """Rows for the support set and then the queries, as features in the support set's standard units."""
    from sklearn.preprocessing import StandardScaler

    known = len(task.support)
    scaled = StandardScaler().fit(rows[:known]).transform(rows)
    return scaled[:known], scaled[known:]


def _columns(name: str, task: Task) -> list[list[float]]:
    """A covariate's columns, for the support set and then the queries.

    A missing value takes the support set's median or commonest value.
    """
    values: list[Any] = [transcript.covariates.get(name) for transcript in (*task.support, *task.queries)]
    known = [value for value in values[: len(task.support)] if value is not None]
    if not known:
        return []
    if all(isinstance(value, float) for value in known):
        usual = median(known)
        return [[value if isinstance(value, float) else usual for value in values]]
    categories = [category for category, _ in Counter(sorted(known)).most_common(MOST_CATEGORIES)]
    filled = [categories[0] if value is None else as_category(value) for value in values]
    if len(categories) == 2:  # one column says it all
        categories = categories[1:]
    return [[float(value == category) for value in filled] for category in categories]


def _covariates(names: Sequence[str], task: Task) -> tuple[Any, Any]:
    columns = [column for name in names for column in _columns(name, task)]
    constant = [0.0] * (len(task.support) + len(task.queries))
    return _standardised(np.transpose(columns or [constant]), task)


def _log_lengths(transcripts: Sequence[Transcript]) -> NDArray[np.float64]:
    return np.log([[max(count_words(transcript.text), 1)] for transcript in transcripts])


def _length(task: Task) -> tuple[Any, Any]:
    return _standardised(_log_lengths([*task.support, *task.queries]), task)


def _few_words(task: Task) -> tuple[Any, Any]:
    transcripts = [*task.support, *task.queries]
    words = strongest_words(task.support, task.target, WORDS_KEPT)
    return _standardised(word_rates(transcripts, words) if words else np.zeros((len(transcripts), 1)), task)


def shared_covariates(names: Sequence[str], *corpora: Sequence[Transcript]) -> list[str]:
    """The names of the covariates that someone has in each of these corpora."""
    return [name for name in names if all(any(name in t.covariates for t in corpus) for corpus in corpora)]


class Baseline(Method):
    """A method that reads few of the words or none, which the others must beat."""

    estimates_numbers = True

    def can_score(self, task: Task, corpus: Sequence[Transcript]) -> bool:
        """Whether the task's support set and this corpus both have what the baseline reads."""
        return True


class Covariates(Baseline):
    """A linear model on the covariates. Every study that has covariates includes it as a baseline."""

    covariates: tuple[Name, ...] = ("age", "sex")
    """The covariates that the method reads. By default the study's."""

    @property
    def needs(self) -> Needs:
        return replace(super().needs, covariates=self.covariates)

    def can_score(self, task: Task, corpus: Sequence[Transcript]) -> bool:
        return bool(shared_covariates(self.covariates, task.support, corpus))

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        rows: dict[Transcript, Any] = {}
        for corpus in {query.corpus for query in task.queries}:
            queries = [query for query in task.queries if query.corpus == corpus]
            names = shared_covariates(self.covariates, task.support)
            if corpus != task.support[0].corpus:  # another corpus is scored without the covariates that it lacks
                names = shared_covariates(names, queries)
            values = linear_values(replace(task, queries=queries), partial(_covariates, names))
            rows.update(zip(queries, values, strict=True))
        return [rows[query] for query in task.queries]

    def description(self, target: Target) -> str:
        return f"{target.linear_model} on {', '.join(self.covariates)}"

    def check(self, task: Task, held_out: bool, findings: Findings) -> None:
        if task.support and not shared_covariates(self.covariates, task.support):
            findings.error(
                f"{self.name}: the training set has none of the covariates ({', '.join(self.covariates)}). "
                "List the headers of its columns in `covariates`, or remove this method."
            )


class CutOff(Baseline):
    """An existing test, which is positive below its cut-off. Its name is that of its column."""

    cutoff: float

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return [self.cutoff - float(query.covariates[self.name]) for query in task.queries]


class Length(Baseline, Portable):
    """A linear model on the log of the number of words. Every study includes it as a baseline."""

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return linear_values(task, _length)

    def learned(self, task: Task, prepared: Prepared) -> Arrays:
        lengths = _log_lengths(task.support)
        weights, intercept = linear_weights(task, _length, _length(task)[0])
        weights = weights / (lengths.std() or 1)
        return {"weights": weights, "intercept": intercept - lengths.mean() * weights[0]}

    def values_from(self, task: Task, learned: Arrays) -> ArrayLike:
        return np.asarray(_log_lengths(task.queries) * learned["weights"] + learned["intercept"])

    def description(self, target: Target) -> str:
        return f"{target.linear_model} on the log of the word count"


class FewWords(Baseline):
    """A linear model on the rates of the few words with the largest effect, which each support set chooses anew."""

    def can_score(self, task: Task, corpus: Sequence[Transcript]) -> bool:
        return bool(strongest_words(task.support, task.target, WORDS_KEPT))

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return linear_values(task, _few_words)

    def description(self, target: Target) -> str:
        return f"{target.linear_model} on the rates of the {WORDS_KEPT} words that differ most in the training set"


class Timing(Baseline):
    """A linear model on the times that need no words."""

    def can_score(self, task: Task, corpus: Sequence[Transcript]) -> bool:
        """Where most have no times, the row would only show how their missing values were filled."""
        return all(
            2 * sum(bool(t.delivery.turns) for t in transcripts) >= max(len(transcripts), 1)
            for transcripts in (task.support, corpus)
        )

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        times = [measure for measure in TIME_MEASURES if not measure.needs_words]
        return linear_values(task, partial(standardised_measures, times))

    def description(self, target: Target) -> str:
        return f"{target.linear_model} on the length of the speech in seconds and on its silences"


class Mean(Baseline):
    """The support set's mean, for a number. Of classes, the majority row says the same."""

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return np.full(len(task.queries), task.target.truth(task.support).mean())

    def description(self, target: Target) -> str:
        return "the training set's mean"


def default_baselines(covariates: Sequence[str], target: Target, taken: Sequence[str]) -> list[Baseline]:
    """The baselines that stand beside a study's methods, unless one of those has `taken` the name."""
    baselines: list[Baseline] = []
    if covariates:
        baselines.append(Covariates(name=COVARIATES, use=COVARIATES, covariates=tuple(covariates)))
    baselines.append(Length(name=LENGTH, use=LENGTH))
    baselines.append(FewWords(name=FEW_WORDS, use=FEW_WORDS))
    baselines.append(Timing(name=TIMING, use=TIMING))
    if target.baseline == MEAN:
        baselines.append(Mean(name=MEAN, use=MEAN))
    return [method for method in baselines if method.name not in taken]
