"""The mean of other methods' margins, each standardised on its own held-out support scores."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from da4icl.methods.calibration import CONSTANT
from da4icl.methods.task import ANY_SEED, NEGATIVE, POSITIVE, Score, by_seed


class Part(NamedTuple):
    scores: Sequence[Score]  # of the queries
    held_out: Sequence[Score]  # of the support set, out of fold


def _mean(parts: Sequence[Part], chosen: Sequence[Sequence[Score]]) -> list[Score]:
    """`chosen` holds, for each part, the scores to blend."""
    references, blended = [by_seed(part.held_out) for part in parts], []
    drawn = [set(reference) for reference in references if ANY_SEED not in reference]
    groups = list(map(by_seed, chosen))
    for seed in sorted(set.intersection(*drawn)) if drawn else [ANY_SEED]:
        sums: dict[tuple[str, str], float] = defaultdict(float)
        for reference, scores in zip(references, groups, strict=True):
            own = seed if seed in reference else ANY_SEED
            margins = np.array([score.margin for score in reference[own]])
            mean, sd = float(margins.mean()), float(margins.std())
            for score in scores.get(own, ()):
                sums[score.corpus, score.id] += (score.margin - mean) / sd if sd >= CONSTANT else 0
        blended += [
            Score(*key, seed, total / len(parts), POSITIVE if total > 0 else NEGATIVE) for key, total in sums.items()
        ]
    return blended


def blend(parts: Sequence[Part]) -> Part:
    """For the seeds that all parts have. A part whose held-out scores are all equal counts as 0."""
    return Part(_mean(parts, [part.scores for part in parts]), _mean(parts, [part.held_out for part in parts]))
