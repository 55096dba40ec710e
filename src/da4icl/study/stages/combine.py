"""A blend of other methods' scores, a calibration, or both."""

from collections.abc import Callable, Sequence

from da4icl.methods.blend import Part, blend
from da4icl.methods.calibration import calibrated
from da4icl.methods.task import Score, Scored
from da4icl.methods.tuning import quality
from da4icl.study import store
from da4icl.study.job import Job
from da4icl.study.node import Artifact


def combined(job: Job, scores_of: Callable[[Sequence[Artifact]], list[Score]]) -> Scored:
    """`scores_of` gives a part's scores from its shards: those that are stored, or those of new transcripts."""
    parts = [
        Part(scores_of(shards), store.read_scores(held_out))
        for shards, held_out in zip(job.node.blended, job.parents("held_out"), strict=True)
    ]
    task, calibrate = job.task(), job.params["calibrate"]
    scores, held_out = blend(parts) if len(parts) > 1 else parts[0]
    scored = calibrated(task, scores, held_out) if calibrate else Scored(list(scores))
    return Scored(scored.scores, {"held_out": quality(task, held_out, calibrate)._asdict()} | (scored.facts or {}))


def combine(job: Job) -> None:
    scored = combined(job, lambda shards: [score for shard in shards for score in store.read_scores(shard)])
    with job.writing() as path:
        store.write_scores(path, scored.scores)
    job.facts |= scored.facts or {}
