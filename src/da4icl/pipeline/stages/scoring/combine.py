"""Blends of other methods' scores, and calibrations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from da4icl.methods.abilities import Part
from da4icl.methods.base import Method
from da4icl.methods.fitting.tuning import combined
from da4icl.pipeline.storage import method_files
from da4icl.pipeline.storage.artifacts import Artifact, StrPath
from da4icl.pipeline.storage.facts import Facts, MethodFacts
from da4icl.pipeline.storage.job_inputs import Files, JobInputs
from da4icl.pipeline.storage.outer_folds import fold_name, is_within


def combine(
    inputs: JobInputs,
    part_scores: Files,
    held_out: Files,
    methods: Sequence[tuple[Method, Sequence[Mapping[str, Sequence[Artifact]]]]],
    scores_file: StrPath,
) -> Facts:
    """Writes the methods' final scores for every task. Each method comes with the artifacts of each of its parts."""
    files = method_files.ScoreFiles([*part_scores, *held_out])
    scores = {}
    facts: dict[str, dict[str, MethodFacts]] = defaultdict(dict)
    for fold in inputs.tasks:
        task = inputs.task(fold)
        for method, origins in methods:
            if not is_within(fold, method.seeds):
                continue
            parts = [
                Part(files.of(part.key, fold, origin["score"]), files.of(part.key, fold, origin["tune"]))
                for part, origin in zip(method.parts, origins, strict=True)
            ]
            result = combined(task, method, parts)
            scores[method.name, fold] = result.scores
            facts[method.name][fold_name(fold)] = result.facts or {}
    method_files.write_scores(scores_file, scores)
    return {"methods": facts}
