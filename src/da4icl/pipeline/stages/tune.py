"""Methods' out-of-fold scores on each support set, and under `gamma: auto` their γ. It sees no query."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from da4icl.engine.progress import between, shares
from da4icl.files import write_json
from da4icl.methods.base import Method
from da4icl.methods.fitting.tuning import best, choice_of, trials
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Facts, StrPath, fold_name
from da4icl.pipeline.storage.job_inputs import JobInputs


def tune(data: JobInputs, methods: Sequence[Method], held_out: StrPath, choices: StrPath) -> Facts:
    scores = {}
    chosen: dict[str, dict[str, Any]] = defaultdict(dict)
    for fold, span in shares(data.tasks):
        with between(*span):
            tried = trials(replace(data.task(fold), queries=[]), methods)
        for method, own in zip(methods, tried, strict=True):
            winner = best(own)
            scores[method.key, fold] = winner.held_out
            chosen[method.key][fold_name(fold)] = {
                "chosen": choice_of(method, winner.method),
                "held_out": winner.quality._asdict(),
                "curve": [choice_of(method, trial.method) | trial.quality._asdict() for trial in own],
            }
    schemas.write_scores(held_out, scores)
    write_json(Path(choices), chosen)
    return data.spent(Path(held_out).parent)
