"""A blend of other methods' scores, a calibration, or both."""

from collections.abc import Sequence

from da4icl.methods.blend import Part, blend
from da4icl.methods.calibration import calibrated
from da4icl.methods.task import Score, Scored
from da4icl.methods.tuning import quality
from da4icl.study import store
from da4icl.study.job import Job


def combined(job: Job, raw: Sequence[Sequence[Score]]) -> Scored:
    """`raw` has each part's scores: those that are stored, or those of new transcripts."""
    parts = [
        Part(scores, store.read_scores(held_out)) for scores, held_out in zip(raw, job.parents("held_out"), strict=True)
    ]
    task, calibrate = job.task(), job.params["calibrate"]
    scores, held_out = blend(parts) if len(parts) > 1 else parts[0]
    scored = calibrated(task, scores, held_out) if calibrate else Scored(list(scores))
    return Scored(scored.scores, {"held_out": quality(task, held_out, calibrate)._asdict()} | (scored.facts or {}))


def combine(job: Job) -> None:
    scored = combined(job, [[s for shard in shards for s in store.read_scores(shard)] for shards in job.node.blended])
    with job.writing() as path:
        store.write_scores(path, scored.scores)
    job.facts |= scored.facts or {}
