"""What can be told without reading the words: from age, sex and the like, from the length, or from nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from da4icl.corpus.measurements import as_category
from da4icl.corpus.problems import Findings
from da4icl.corpus.words import count_words
from da4icl.forwards import score as score
from da4icl.methods.base import Method, linear_model
from da4icl.methods.linear import linear_values
from da4icl.methods.task import Prepared, Task
from da4icl.retrieval import Transcript
from da4icl.settings.defaults import COVARIATES, LENGTH, MEAN
from da4icl.settings.types import Name

MOST_CATEGORIES = 50  # the commonest; a column of ids or notes would otherwise take one each


def _standardised(rows: NDArray[np.float64], known: int) -> tuple[Any, Any]:
    from sklearn.preprocessing import StandardScaler

    scaled = StandardScaler().fit(rows[:known]).transform(rows)
    return scaled[:known], scaled[known:]


def _columns(name: str, task: Task) -> list[list[float]]:
    """For the support set and then the queries. A missing value takes the support set's median or commonest."""
    values: list[Any] = [transcript.covariates.get(name) for transcript in (*task.support, *task.queries)]
    known = [value for value in values[: len(task.support)] if value is not None]
    if known and all(isinstance(value, float) for value in known):
        usual = median(known)
        return [[value if isinstance(value, float) else usual for value in values]]
    kinds = [kind for kind, _ in Counter(sorted(known)).most_common(MOST_CATEGORIES)]
    written = [kinds[0] if value is None else as_category(value) for value in values] if kinds else []
    # Of two categories, one column says it all.
    return [[float(value == kind) for value in written] for kind in kinds[len(kinds) == 2 :]]


def _covariates(names: Sequence[str], task: Task) -> tuple[Any, Any]:
    columns = [column for name in names for column in _columns(name, task)]
    return _standardised(np.transpose(columns or [[0.0] * (len(task.support) + len(task.queries))]), len(task.support))


def _length(task: Task) -> tuple[Any, Any]:
    words = [[max(count_words(transcript.text), 1)] for transcript in (*task.support, *task.queries)]
    return _standardised(np.log(words), len(task.support))


def shared_covariates(names: Sequence[str], *corpora: Sequence[Transcript]) -> list[str]:
    """Those that someone has in each of these."""
    return [name for name in names if all(any(name in t.covariates for t in corpus) for corpus in corpora)]


class Baseline(Method):
    is_baseline = estimates_numbers = True

    def paper_role(self, defaults: object) -> None:
        return None


class Covariates(Baseline):
    covariates: tuple[Name, ...] = ("age", "sex")
    """Those that it reads. By default the study's."""

    @property
    def covariate_names(self) -> Sequence[str]:
        return self.covariates

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        """Another corpus is scored without the covariates that it lacks."""
        rows: dict[Transcript, Any] = {}
        for corpus in {query.corpus for query in task.queries}:
            asked = [query for query in task.queries if query.corpus == corpus]
            names = shared_covariates(self.covariates, task.support, *[asked] * (corpus != task.support[0].corpus))
            rows |= zip(asked, linear_values(replace(task, queries=asked), partial(_covariates, names)), strict=True)
        return [rows[query] for query in task.queries]

    def description(self, is_number: bool) -> str:
        return f"{linear_model(is_number)} on {', '.join(self.covariates)}"

    def check(self, task: Task, held_out: bool, findings: Findings) -> None:
        if task.support and not shared_covariates(self.covariates, task.support):
            findings.errors.append(
                f"{self.name}: the support set has none of the covariates ({', '.join(self.covariates)}). "
                "Name its columns in `covariates` and `columns`, or remove this method."
            )


class Length(Baseline):
    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return linear_values(task, _length)

    def description(self, is_number: bool) -> str:
        return f"{linear_model(is_number)} on the log of the word count"


class Mean(Baseline):
    """For a number. Of classes, the majority row says the same."""

    def values(self, task: Task, prepared: Prepared) -> ArrayLike:
        return np.full(len(task.queries), task.target.truth(task.support).mean())

    def description(self, is_number: bool) -> str:
        return "the support set's mean"


def unasked(covariates: Sequence[str], is_number: bool, taken: Sequence[str]) -> list[Method]:
    """The baselines that stand beside a study's methods, unless one of those has the name."""
    every: list[Method] = [Covariates(name=COVARIATES, use=COVARIATES, covariates=tuple(covariates))] * bool(covariates)
    every += [Length(name=LENGTH, use=LENGTH), *[Mean(name=MEAN, use=MEAN)] * is_number]
    return [method for method in every if method.name not in taken]
