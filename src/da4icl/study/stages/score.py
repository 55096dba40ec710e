"""One method's margins for one shard of the queries, for all corpora and seeds."""

from dataclasses import replace

from da4icl.hashing import digest
from da4icl.methods.preparing import module_of
from da4icl.study import store
from da4icl.study.job import Job


def score(job: Job) -> None:
    method, task = job.method(), job.task()
    shard, shards = job.params["shard"]
    task = replace(task, queries=[query for query in task.queries if int(digest(query.id), 16) % shards == shard])
    scored = module_of(method).score(task, method, job.prepared())
    job.check_sources()
    with job.writing() as path:
        store.write_scores(path, scored.scores)
    job.facts |= scored.facts or {}
