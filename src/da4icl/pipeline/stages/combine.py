"""Blends of other methods' scores, and calibrations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from da4icl.methods.abilities import Part
from da4icl.methods.base import Method
from da4icl.methods.fitting.tuning import combined as combined_scores
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, Facts, StrPath, fold_name
from da4icl.pipeline.storage.job_inputs import Files, JobInputs


def combine(
    data: JobInputs,
    scores: Files,
    held_out: Files,
    methods: Sequence[tuple[Method, Sequence[Mapping[str, Sequence[Artifact]]]]],
    combined: StrPath,
) -> Facts:
    """Each method comes with the artifacts of each of its parts."""
    files, found = schemas.ScoreFiles([*scores, *held_out]), {}
    told: dict[str, Facts] = defaultdict(dict)
    for fold in data.tasks:
        task = data.task(fold)
        for method, origins in methods:
            parts = [
                Part(files.of(part.key, fold, origin["score"]), files.of(part.key, fold, origin["tune"]))
                for part, origin in zip(method.parts, origins, strict=True)
            ]
            found[method.name, fold], told[method.name][fold_name(fold)] = combined_scores(task, method, parts)
    schemas.write_scores(combined, found)
    return {"methods": told}
