"""One method's margins for one shard of the queries, for all corpora and seeds."""

from dataclasses import replace
from importlib import import_module

from da4icl.hashing import digest
from da4icl.method_settings import Imported, method_from
from da4icl.study import store
from da4icl.study.job import Job


def score(job: Job) -> None:
    method, task = method_from(job.params["method"]), job.task()
    shard, shards = job.params["shard"]
    task = replace(task, queries=[query for query in task.queries if int(digest(query.id), 16) % shards == shard])
    scored = import_module(f"da4icl.methods.{method.module}").score(task, method, job.prepared())
    if isinstance(method, Imported):
        job.check_source(method.path)
    with job.writing() as path:
        store.write_rows(path, (row._asdict() for row in scored.scores), store.SCORES)
    job.facts |= scored.facts or {}
