"""Each measure's effect, with its interval and its p."""

import math
from collections.abc import Mapping
from functools import singledispatch
from typing import NamedTuple

import numpy as np
import pandas as pd

from da4icl.evaluation.answers import Answers, Estimates, TwoClasses
from da4icl.evaluation.heard.summaries import CONTRAST_COLUMNS, class_cells, class_columns, contrast_cells
from da4icl.evaluation.sample import Rows, Sample
from da4icl.evaluation.significance import holm, mann_whitney
from da4icl.measures.effects import Contrast, NumberContrast, People, Reals, contrasts_of, ranks
from da4icl.target import Target

FEWEST_PEOPLE = 3  # any two are in perfect order, one way or the other


class _Test(NamedTuple):
    """A measure as a method's answers, the metric of those that is its effect, and the effect's p."""

    answers: Answers
    metric: str
    p: float


@singledispatch
def _test(contrast: Contrast, values: Reals) -> _Test:
    """The test of the members' values: Mann and Whitney's, of which the AUROC is the statistic."""
    scores = ranks(values)[:, None]
    p = mann_whitney(values[contrast.truth], values[~contrast.truth])
    return _Test(TwoClasses(contrast.truth, scores > 0, scores), "auroc", p)


@_test.register
def _test_of_a_number(contrast: NumberContrast, values: Reals) -> _Test:
    from scipy.stats import spearmanr

    scores = ranks(values)[:, None]
    # The t test gives 0 for a perfect order, which a few people fall into by chance.
    least = 2 / math.factorial(min(len(values), 100))
    p = max(float(spearmanr(values, contrast.truth).pvalue), least)
    return _Test(Estimates(ranks(contrast.truth), scores, scores), "r", p)


def _sample_of(contrast: Contrast) -> Sample:
    """The contrast's members, as queries without answers. Nothing is fitted to them, so they have no folds."""
    names = [f"{member:09d}" for member in contrast.members]
    return Sample(pd.DataFrame({"corpus": "", "id": names, "participant": names, "label": contrast.truth}), {})


def columns(target: Target) -> list[str]:
    """The columns of `measure_effects`."""
    figures = ["effect", "ci_low", "ci_high", "p", "p_holm", "n_participants"]
    return ["measure", *CONTRAST_COLUMNS, *figures, *class_columns("median", target)]


def measure_effects(by_measure: Mapping[str, Reals], people: People, target: Target) -> Rows:
    """A row for each contrast of each measure that varies. `by_measure` has each person's value, or NaN."""
    samples: dict[bytes, Sample] = {}  # most measures are known of the same people, who are resampled once
    rows: Rows = []
    for name, values in by_measure.items():
        for of_everyone in contrasts_of(target, people):
            contrast = of_everyone.among(~np.isnan(values))
            known = values[contrast.members]
            if len(known) < FEWEST_PEOPLE or not contrast.is_defined or not np.ptp(known):
                continue
            members = contrast.members.tobytes()
            if members not in samples:
                samples[members] = _sample_of(contrast)
            test = _test(contrast, known)
            low, high = samples[members].measure(test.answers).intervals[test.metric]
            rows.append(
                {
                    "measure": name,
                    **contrast_cells(contrast),
                    "effect": contrast.effects(values[:, None]).item(),
                    "ci_low": round(low, 12),
                    "ci_high": round(high, 12),
                    "p": test.p,
                    "n_participants": len(known),
                    **class_cells("median", np.median, values, people, target),
                }
            )
    return [row | {"p_holm": p} for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True)]
