"""Methods' out-of-fold scores on each support set, and under `gamma: auto` their γ. It sees no query."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from da4icl.engine.progress import between, shares
from da4icl.files import write_json
from da4icl.methods.base import Method
from da4icl.methods.fitting.tuning import best, choice_of, trials
from da4icl.pipeline.storage import method_files
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.facts import Facts, Tuning
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.pipeline.storage.outer_folds import fold_name, is_within


def tune(
    inputs: JobInputs,
    methods: Sequence[Method],
    draws: Mapping[str, int],
    held_out_file: StrPath,
    choices_file: StrPath,
) -> Facts:
    """Writes, for each method and task, the best candidate's held-out scores and how every candidate did.

    `draws` has, by a method's key, in how many draws of the folds it runs.
    """
    scores = {}
    choices: dict[str, dict[str, Tuning]] = defaultdict(dict)
    for fold, span in shares(inputs.tasks_within(max(draws.values()))):
        running = [method for method in methods if is_within(fold, draws[method.key])]
        with between(*span):
            all_trials = trials(replace(inputs.task(fold), queries=[]), running)
        for method, method_trials in zip(running, all_trials, strict=True):
            winner = best(method_trials)
            scores[method.key, fold] = winner.held_out
            choices[method.key][fold_name(fold)] = {
                "chosen": choice_of(method, winner.method),
                "held_out": winner.quality._asdict(),
                "curve": [choice_of(method, trial.method) | trial.quality._asdict() for trial in method_trials],
            }
    method_files.write_scores(held_out_file, scores)
    write_json(Path(choices_file), choices)
    return inputs.spent(Path(held_out_file).parent)
