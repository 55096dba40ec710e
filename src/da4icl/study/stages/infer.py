"""One seed's answers, for every method."""

from da4icl.methods.decision import says_positive
from da4icl.methods.task import ANY_SEED, NEGATIVE, NO_ANSWER, POSITIVE
from da4icl.settings import UNREADABLE
from da4icl.study import store
from da4icl.study.job import Job


def infer(job: Job) -> None:
    seed, task = job.params["seed"], job.task()
    texts = {(query.corpus, query.id): query.text for query in task.queries}
    names = {POSITIVE: task.labels[0], NEGATIVE: task.labels[1], NO_ANSWER: UNREADABLE}
    predictions = []
    for method, temperature in job.params["temperatures"]:
        for shard in job.parents(f"scores of {method}"):
            for row in store.read_rows(shard):
                if row["seed"] not in (seed, ANY_SEED):
                    continue
                answer = row["answer"]
                if answer is None:
                    positive = says_positive(row["margin"], temperature, seed, texts[row["corpus"], row["id"]])
                    answer = POSITIVE if positive else NEGATIVE
                predictions.append(row | {"method": method, "seed": seed, "predicted": names[answer]})
    with job.writing() as path:
        store.write_rows(path, predictions, store.PREDICTIONS)
