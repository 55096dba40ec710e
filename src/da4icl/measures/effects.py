"""How well a word's rate alone tells the truth, over participants: by its AUROC, or for a number by Spearman's ρ.

Most people never say most words, so the rates stay sparse and the work grows only with the words that were said.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.measures.speech import words_in
from da4icl.retrieval import Transcript
from da4icl.target import Quantity, Target

Reals = NDArray[np.float64]
Sparse = Any  # an array of scipy.sparse, which is slow to import

FEWEST_SPEAKERS = 5  # of a word that is used, so that none points to one person


class People(NamedTuple):
    """The participants behind some labelled transcripts. Near-copies count as one person, as visits do."""

    visits: list[list[int]]  # for each person, the indices of their transcripts
    truth: NDArray[Any]  # (people,): the name of each one's class, or their mean value

    def means(self, values: Reals) -> Reals:
        """From (transcripts, any) to (people, any): each person's mean over the visits that have a value."""
        means = values[[visits[0] for visits in self.visits]].astype(float, copy=False)
        for person, visits in enumerate(self.visits):
            if len(visits) > 1:
                counts = (~np.isnan(values[visits])).sum(0)
                means[person] = np.nansum(values[visits], 0) / np.where(counts > 0, counts, np.nan)
        return means.round(10, out=means)


def people_of(target: Target, transcripts: Sequence[Transcript]) -> People:
    """The transcripts' participants. One whose class changed counts once: in the first class, with its visits."""
    by_person = defaultdict(list)
    for index, transcript in enumerate(transcripts):
        by_person[transcript.group or transcript.id].append(index)
    visits = list(by_person.values())
    if isinstance(target, Quantity):
        values = target.truth(transcripts)
        return People(visits, np.array([values[indices].mean() for indices in visits]))
    labels = np.array([transcript.label for transcript in transcripts], object)
    visits = [[index for index in indices if labels[index] == labels[indices[0]]] for indices in visits]
    return People(visits, labels[[indices[0] for indices in visits]])


def ranks(values: Reals) -> Reals:
    """The ranks along the first axis, less their mean. Ties share theirs."""
    from scipy.stats import rankdata

    return np.asarray(rankdata(values, axis=0) - (len(values) + 1) / 2)


def unit_ranks(values: Reals) -> Reals:
    """Those ranks scaled to length 1, so that the product of two is Spearman's ρ. A constant's are 0."""
    centred = ranks(values)
    lengths = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(lengths > 0, lengths, 1))


def _sparse_ranks(rates: Sparse) -> Sparse:
    """Each column's ranks less the rank that its zeros share, so that zeros stay zeros. No rate is negative."""
    from scipy.stats import rankdata

    ranked = rates.tocsc(copy=True)
    nonzeros = np.diff(ranked.indptr)
    column = np.repeat(np.arange(len(nonzeros)), nonzeros)
    # One ranking serves all columns, since each is put wholly above the one before.
    stacked = column * ranked.nnz + rankdata(ranked.data, "dense")
    among_nonzeros = rankdata(stacked) - ranked.indptr[column]
    ranked.data = among_nonzeros + (ranked.shape[0] - nonzeros[column] - 1) / 2
    return ranked


class Contrast(NamedTuple):
    """What an effect is about: one class against another, or a number.

    An effect less chance is `weights @ ranked(rates)`, so that permuting the truth costs one product.
    """

    members: NDArray[np.int_]  # the indices of the people whom it concerns
    truth: NDArray[Any]  # (members,): whether each is in the class `label`, or their number
    label: str | None = None
    against: str | None = None

    @property
    def is_of_classes(self) -> bool:
        return self.label is not None

    @property
    def chance(self) -> float:
        return 0.5 if self.is_of_classes else 0.0

    @property
    def weights(self) -> Reals:
        """A weight for each member. They add up to 0, so the ranks need not be centred."""
        if self.is_of_classes:
            return np.asarray((self.truth - self.truth.mean()) / (self.truth.sum() * (~self.truth).sum()))
        return unit_ranks(self.truth)

    def ranked(self, rates: Sparse) -> Sparse:
        """The members' ranks, (members, words), given everyone's rates."""
        ranked = _sparse_ranks(rates[self.members])
        if self.is_of_classes:
            return ranked
        lengths = np.sqrt((ranked * ranked).sum(0) - ranked.sum(0) ** 2 / len(self.members))  # once they are centred
        ranked.data /= np.repeat(np.where(lengths > 0, lengths, np.inf), np.diff(ranked.indptr))
        return ranked

    def effects(self, rates: Sparse) -> Reals:
        """Each word's effect."""
        return np.round(self.chance + self.weights @ self.ranked(rates), 12)


def contrasts_of(target: Target, people: People) -> list[Contrast]:
    """Each class against the last, or the number. A contrast whose members all have one truth is left out."""
    contrasts = [Contrast(np.arange(len(people.truth)), people.truth)] if isinstance(target, Quantity) else []
    for label in target.labels[:-1]:
        members = np.flatnonzero((people.truth == label) | (people.truth == target.labels[-1]))
        contrasts.append(Contrast(members, people.truth[members] == label, label, target.labels[-1]))
    return [contrast for contrast in contrasts if len(np.unique(contrast.truth)) > 1]


def _rates(transcript: Transcript) -> dict[str, float]:
    """How often the transcript has each of its words, per 100 words."""
    words = words_in(transcript)
    return {word: 100 * count / len(words) for word, count in Counter(words).items()}


def word_rates(transcripts: Sequence[Transcript], words: Sequence[str]) -> Reals:
    """The rates of a few words, (transcripts, words)."""
    return np.array([[rates.get(word, 0) for word in words] for rates in map(_rates, transcripts)], float)


def common_words(transcripts: Sequence[Transcript], people: People) -> tuple[list[str], Sparse]:
    """The words that enough people said, in alphabetical order, and each person's mean rates, (people, words)."""
    from scipy.sparse import csc_array
    from sklearn.feature_extraction import DictVectorizer

    def summed_rates(visits: list[int]) -> Counter[str]:
        totals: Counter[str] = Counter()
        for index in visits:
            totals.update(_rates(transcripts[index]))
        return totals

    vectorizer = DictVectorizer()
    rates = csc_array(vectorizer.fit_transform(map(summed_rates, people.visits)))
    visit_counts = np.array(list(map(len, people.visits)))
    rates.data = (rates.data / visit_counts[rates.indices]).round(10)  # so that equal rates tie
    common = np.flatnonzero(np.diff(rates.indptr) >= FEWEST_SPEAKERS)
    return [vectorizer.feature_names_[column] for column in common], rates[:, common]


def strongest_words(transcripts: Sequence[Transcript], target: Target, count: int) -> list[str]:
    """The common words whose effects lie farthest from chance in these labelled transcripts. Ties go by spelling."""
    people = people_of(target, transcripts)
    contrasts = contrasts_of(target, people)
    if not contrasts:
        return []
    words, rates = common_words(transcripts, people)
    distances = np.max([np.abs(contrast.effects(rates) - contrast.chance) for contrast in contrasts], 0).round(10)
    return [words[column] for column in np.argsort(-distances, kind="stable")[:count]]
