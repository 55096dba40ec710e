"""Use it in a config as `use: examples/own_score.py:BatchCalibrated`."""

from collections import defaultdict
from statistics import fmean

from da4icl.methods import Anchored, Scored


class BatchCalibrated(Anchored):
    """Batch calibration, which subtracts the queries' mean margin.

    It needs a batch in which the classes are about equally common, and gives a single query a margin of 0.
    """

    def score(self, task, prepared):
        assert len(task.labels) == 2, "Among more classes, each one's value would need its own mean."
        batches = defaultdict(list)
        for score in super().score(task, prepared).scores:
            batches[score.corpus, score.seed].append(score)
        scores = []
        for batch in batches.values():
            mean = fmean(score.margin for score in batch)
            scores += [score._replace(margin=score.margin - mean, answer=None) for score in batch]
        return Scored(scores)
