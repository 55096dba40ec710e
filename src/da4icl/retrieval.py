"""Which support transcripts become a prompt's demos: diverse and contrastive retrieval (DCR) and its rivals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.delivery import Delivery
from da4icl.errors import StudyError
from da4icl.hashing import uniform

CRITERIA = ("similar", "dissimilar", "similar_length", "dissimilar_length")
FAR_FIRST = ("dissimilar_length", "dissimilar", "similar_length", "similar")


@dataclass(frozen=True, eq=False)
class Transcript:
    """A transcript as methods see it. A query has no label."""

    corpus: str
    id: str
    text: str
    label: str | None = None
    group: str = ""  # equal for a participant's visits and for near-copies, within the support set
    length: int = 0  # ℓ(d), in tokens
    embedding: NDArray[np.float32] | None = None  # φ(d)
    states: NDArray[np.float32] | None = None  # (layers, width): h(ℓ), averaged over its zero-shot prompt
    value: float | None = None  # where a number is predicted, this stands in for the label
    covariates: Mapping[str, float | str] = field(default_factory=dict)  # such as age; never the predicted number
    delivery: Delivery = Delivery()  # noqa: RUF009  # it is frozen

    @property
    def is_known(self) -> bool:
        """Whether the transcript has the label or the number that is predicted."""
        return self.label is not None or self.value is not None


class Demo(NamedTuple):
    """A support transcript that a prompt shows, and the criterion that chose it."""

    id: str
    criterion: str


Pair = tuple[Demo, ...]  # one demo of each class, the positive class first


def cosines(centre: Transcript, support: Sequence[Transcript]) -> NDArray[np.float64]:
    """The cosine between the centre's φ and that of each support transcript.

    In float64, since they crowd near 1; and row by row, so that equal embeddings tie exactly.
    """
    phi = np.array([transcript.embedding for transcript in support], np.float64)
    phi_centre = np.array(centre.embedding, np.float64)
    return (phi * phi_centre).sum(1) / np.sqrt((phi * phi).sum(1) * (phi_centre * phi_centre).sum())


def _best_pairs(
    support: Sequence[Transcript], labels: Sequence[str], rounds: Sequence[tuple[str, NDArray[np.float64]]]
) -> list[Pair]:
    """For each (criterion, costs): the cheapest transcript of each class not yet taken. Ties go to the smaller id."""
    free = {label: [i for i, transcript in enumerate(support) if transcript.label == label] for label in labels}
    for label, members in free.items():
        if len(members) < len(rounds):
            raise StudyError(
                f"Retrieval needs {len(rounds)} training transcripts labelled {label} and has {len(members)} left. "
                "Add transcripts to the training set, or use fewer pairs."
            )
    pairs = []
    for criterion, costs in rounds:
        pair = []
        for members in free.values():
            _, _, best = min((costs[i], support[i].id, i) for i in members)
            members.remove(best)
            pair.append(Demo(support[best].id, criterion))
        pairs.append(tuple(pair))
    return pairs


def dcr(centre: Transcript, support: Sequence[Transcript], labels: Sequence[str]) -> list[Pair]:
    """Eq. 3 and 21 to 26: a contrastive pair for each of the four criteria."""
    cosine = cosines(centre, support)
    length_gap = np.abs([float(centre.length - transcript.length) for transcript in support])
    return _best_pairs(support, labels, list(zip(CRITERIA, (-cosine, cosine, length_gap, -length_gap), strict=True)))


def semantic(centre: Transcript, support: Sequence[Transcript], labels: Sequence[str], pairs: int) -> list[Pair]:
    """The pairs whose φ is most like the centre's."""
    return _best_pairs(support, labels, [("similar", -cosines(centre, support))] * pairs)


def prototype(support: Sequence[Transcript], labels: Sequence[str], pairs: int) -> list[Pair]:
    """For each class, the transcripts whose φ is most like that class's mean φ. No query has a part in it."""
    cosine = np.zeros(len(support))
    for label in {transcript.label for transcript in support}:
        rows = [i for i, transcript in enumerate(support) if transcript.label == label]
        members = [support[i] for i in rows]
        mean = np.array([member.embedding for member in members], np.float64).mean(0)
        cosine[rows] = cosines(replace(members[0], embedding=mean), members)
    return _best_pairs(support, labels, [("prototype", -cosine)] * pairs)


def by_gain(support: Sequence[Transcript], gains: NDArray[np.float64], labels: Sequence[str], pairs: int) -> list[Pair]:
    """The pairs with the highest gains, of which each support transcript has one."""
    return _best_pairs(support, labels, [("gain", -gains)] * pairs)


def random(
    centre: Transcript, support: Sequence[Transcript], labels: Sequence[str], pairs: int, seed: int, purpose: str
) -> list[Pair]:
    """Random pairs, which depend only on the seed, the purpose, the centre's text and the support's ids."""
    draws = np.array([uniform(seed, purpose, centre.text, transcript.id) for transcript in support])
    return _best_pairs(support, labels, [("random", draws)] * pairs)


def arrange(pairs: Sequence[Pair], order: str, draw: Callable[[str], float]) -> tuple[Demo, ...]:
    """The demos in prompt order. `draw` gives the random rank of a pair, by its first demo's id."""
    if order == "shuffled":
        pairs = sorted(pairs, key=lambda pair: draw(pair[0].id))
    elif order == "far_first":
        # The far demos are much the same for every query, so that prompts share long prefixes.
        rank = {criterion: place for place, criterion in enumerate(FAR_FIRST)}
        pairs = sorted(pairs, key=lambda pair: rank.get(pair[0].criterion, 0))
    return tuple(demo for pair in pairs for demo in pair)
