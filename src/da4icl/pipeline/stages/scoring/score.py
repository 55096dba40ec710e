"""A group of methods' margins for one shard of the queries, in all corpora, folds and seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from da4icl.engine.progress import between, shares
from da4icl.hashing import digest
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import score_together
from da4icl.methods.task import Task
from da4icl.pipeline.storage import method_files, schemas
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.facts import Facts, MethodFacts
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.pipeline.storage.outer_folds import fold_name, is_within


def _shard_of(task: Task, number: int, shards: int) -> Task:
    """The task with one shard of its queries. A query's id decides its shard, so a new query moves no other."""
    return replace(task, queries=[query for query in task.queries if int(digest(query.id), 16) % shards == number])


def score(
    inputs: JobInputs,
    methods: Sequence[Method],
    draws: Mapping[str, int],
    shard: tuple[int, int],
    layers: bool,
    scores_file: StrPath,
) -> Facts:
    """Writes the methods' scores for every task.

    `draws` has, by a method's key, in how many draws of the folds it runs.
    `shard` is the shard's number, and how many there are. With `layers`, what each block showed goes beside the scores.
    """
    tasks = {fold: _shard_of(inputs.task(fold), *shard) for fold in inputs.tasks_within(max(draws.values()))}
    if layers:
        tasks = {fold: replace(task, frozen=replace(task.model, reads_layers=True)) for fold, task in tasks.items()}
    scores = {}
    facts: dict[str, dict[str, MethodFacts]] = defaultdict(dict)
    for fold, span in shares(list(tasks), [len(task.queries) for task in tasks.values()]):
        running = [method for method in methods if is_within(fold, draws[method.key])]
        ready = [(inputs.chosen(method, fold), inputs.prepared(method, fold)) for method in running]
        with between(*span):
            results = score_together(tasks[fold], ready, payers=running)
        for method, result in zip(running, results, strict=True):
            scores[method.key, fold] = result.scores
            facts[method.key][fold_name(fold)] = result.facts or {}
    method_files.write_scores(scores_file, scores)
    if layers:
        method_files.write_layers(Path(scores_file).with_name(schemas.LAYER_FILE), scores)
    return inputs.spent(Path(scores_file).parent) | {"methods": facts}
