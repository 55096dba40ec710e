"""How well one number alone tells the truth, over participants: by its AUROC, or for a number by Spearman's ρ."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from da4icl.retrieval import Transcript
from da4icl.target import Quantity, Target

Reals = NDArray[np.float64]


@dataclass(frozen=True)
class People:
    """The participants behind some labelled transcripts. Near-copies count as one person, as visits do."""

    visits: list[list[int]]  # for each person, the places of their transcripts
    truth: NDArray[Any]  # (people,): the name of each one's class, or their mean value

    def __len__(self) -> int:
        return len(self.visits)

    def means(self, values: Reals) -> Reals:
        """From (transcripts, any) to (people, any): each person's mean over the visits that have a value."""
        means = values[[visits[0] for visits in self.visits]].astype(float, copy=False)
        for person, visits in enumerate(self.visits):
            if len(visits) > 1:
                counts = (~np.isnan(values[visits])).sum(0)
                means[person] = np.nansum(values[visits], 0) / np.where(counts > 0, counts, np.nan)
        return means.round(10, out=means)


def _visits(transcripts: Sequence[Transcript]) -> list[list[int]]:
    by_person = defaultdict(list)
    for place, transcript in enumerate(transcripts):
        by_person[transcript.group or transcript.id].append(place)
    return list(by_person.values())


@singledispatch
def people_of(target: Target, transcripts: Sequence[Transcript]) -> People:
    """The transcripts' participants. One whose class changed counts once: in the first class, with its visits."""
    visits = []
    labels = []
    for places in _visits(transcripts):
        label = transcripts[places[0]].label
        visits.append([place for place in places if transcripts[place].label == label])
        labels.append(label)
    return People(visits, np.array(labels, object))


@people_of.register
def _people_with_values(target: Quantity, transcripts: Sequence[Transcript]) -> People:
    visits = _visits(transcripts)
    values = target.truth(transcripts)
    return People(visits, np.array([values[places].mean() for places in visits]))


def ranks(values: Reals) -> Reals:
    """The ranks along the first axis, less their mean. Ties share theirs."""
    from scipy.stats import rankdata

    return np.asarray(rankdata(values, axis=0) - (len(values) + 1) / 2)


def unit_ranks(values: Reals) -> Reals:
    """Those ranks scaled to length 1, so that the product of two is Spearman's ρ. A constant's are 0."""
    centred = ranks(values)
    lengths = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(lengths > 0, lengths, 1))


@dataclass(frozen=True)
class Contrast:
    """What an effect is about. An effect less chance is `weights @ ranked(values)`, so permuting is one product."""

    chance: ClassVar[float]

    members: NDArray[np.int_]  # the places of the people whom it concerns
    truth: NDArray[Any]  # (members,)
    label: str | None = None  # the class that is compared
    against: str | None = None  # with this one

    @property
    def is_defined(self) -> bool:
        """Whether the members differ in their truth."""
        return len(np.unique(self.truth)) > 1

    @property
    def weights(self) -> Reals:
        """A weight for each member, which depends on the truth alone."""
        raise NotImplementedError

    def ranked(self, values: Reals) -> Reals:
        """The members' values as ranks, (members, any), given (people, any)."""
        raise NotImplementedError

    def effects(self, values: Reals) -> Reals:
        """The effect of each column of (people, any)."""
        return np.round(self.chance + self.weights @ self.ranked(values), 12)

    def among(self, is_kept: NDArray[np.bool_]) -> Self:
        """The contrast of only some people. `is_kept` has a flag for everyone."""
        kept = is_kept[self.members]
        return replace(self, members=self.members[kept], truth=self.truth[kept])


class ClassContrast(Contrast):
    """One class against another. `truth` is true for the first, and the effect is the AUROC."""

    chance = 0.5

    @property
    def weights(self) -> Reals:
        return np.asarray(self.truth / (self.truth.sum() * (~self.truth).sum()))

    def ranked(self, values: Reals) -> Reals:
        return ranks(values[self.members])


class NumberContrast(Contrast):
    """A number. The effect is Spearman's ρ."""

    chance = 0.0

    @property
    def weights(self) -> Reals:
        return unit_ranks(self.truth)

    def ranked(self, values: Reals) -> Reals:
        return unit_ranks(values[self.members])


@singledispatch
def contrasts_of(target: Target, people: People) -> list[Contrast]:
    """Each class against the last, where both have someone."""
    *others, last = target.labels
    contrasts: list[Contrast] = []
    for label in others:
        members = np.flatnonzero((people.truth == label) | (people.truth == last))
        contrasts.append(ClassContrast(members, people.truth[members] == label, label, last))
    return [contrast for contrast in contrasts if contrast.is_defined]


@contrasts_of.register
def _contrast_of_a_number(target: Quantity, people: People) -> list[Contrast]:
    contrast = NumberContrast(np.arange(len(people)), people.truth)
    return [contrast] if contrast.is_defined else []
