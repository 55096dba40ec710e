"""A group of methods' margins for one shard of the queries, in all corpora, folds and seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from da4icl.engine.progress import between, shares
from da4icl.hashing import digest
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import score_together
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Facts, StrPath, fold_name
from da4icl.pipeline.storage.job_inputs import JobInputs


def score(data: JobInputs, methods: Sequence[Method], shard: tuple[int, int], scores: StrPath) -> Facts:
    """`shard` is its number, and how many there are."""
    tasks, found = [data.task(fold) for fold in data.tasks], {}
    tasks = [replace(t, queries=[q for q in t.queries if int(digest(q.id), 16) % shard[1] == shard[0]]) for t in tasks]
    told: dict[str, Facts] = defaultdict(dict)
    for (fold, task), span in shares(list(zip(data.tasks, tasks, strict=True)), [len(task.queries) for task in tasks]):
        with between(*span):
            scored = score_together(task, [(data.chosen(m, fold), data.prepared(m, fold)) for m in methods], methods)
        for method, (own, facts) in zip(methods, scored, strict=True):
            found[method.key, fold], told[method.key][fold_name(fold)] = own, facts or {}
    schemas.write_scores(scores, found)
    return data.spent(Path(scores).parent) | {"methods": told}
