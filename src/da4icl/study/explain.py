"""One query's demos, prompt and score, from the artifacts of the run that `results/` shows."""

import math
from itertools import pairwise
from typing import Any

from da4icl.anchoring import gamma_by_block
from da4icl.errors import StudyError, suggest
from da4icl.method_settings import Anchored, InContext, method_from
from da4icl.methods.in_context import Questions
from da4icl.methods.scoring import margin_pass
from da4icl.methods.task import ANY_SEED
from da4icl.methods.vectors import sub_prompt
from da4icl.retrieval import Transcript
from da4icl.study import store
from da4icl.study.job import Job
from da4icl.study.node import Artifact, Node
from da4icl.study.publish import last_run

ANCHOR_MARK = "⚓"


def _find(queries: list[Transcript], id_: str, corpus: str | None) -> Transcript:
    corpora = list(dict.fromkeys(query.corpus for query in queries))
    if corpus not in (None, *corpora):
        raise StudyError(f"No evaluated corpus is named '{corpus}'. {suggest(corpus, corpora)}")
    offered = [query for query in queries if corpus in (None, query.corpus)]
    found = [query for query in offered if query.id == id_]
    if not found:
        raise StudyError(f"No query has the id '{id_}'. results/predictions.csv lists them, such as '{offered[0].id}'.")
    if len(found) > 1:
        raise StudyError(f"'{id_}' is in {' and '.join(query.corpus for query in found)}. Choose with --corpus.")
    return found[0]


def _prompt_details(job: Job, method: InContext, query: Transcript, seed: int, scored_as: str) -> dict[str, Any]:
    task, prepared = job.task(), job.prepared()
    prompter, questions = task.model.prompter, Questions(task, method, prepared)
    run = margin_pass(task.model, questions.question(query, seed))
    if run.key.hex() != scored_as:
        raise StudyError("Today's da4icl builds another prompt than the one that was scored. Run the study again.")
    chosen, tokens = questions.demos(query, seed), run.tokens.tolist()
    anchors = prompter.build(task.transcripts(chosen), query).anchors
    demos = [
        {
            "id": demo.id,
            "label": task.by_id[demo.id].label,
            "criterion": demo.criterion,
            "anchor": anchor,
            "vector_of": source.id if source else None,
            "sub_demos": list(source.sub_demos) if source else [],
            "sub_token_ids": sub_prompt(task, *source).tokens.tolist() if source else [],
        }
        for demo, anchor, source in zip(chosen, anchors, questions.sources(query, seed), strict=True)
    ]
    cuts = [0, *(anchor + 1 for anchor in anchors), len(tokens)]
    anchored = method if isinstance(method, Anchored) else None
    return {
        "prompt": ANCHOR_MARK.join(prompter.decode(tokens[a:b]) for a, b in pairwise(cuts)),
        "token_ids": tokens,
        "label_token_ids": list(prompter.deciding),
        "anchoring": anchored.anchoring if anchored else None,
        "gamma": list(gamma_by_block(anchored.gamma if anchored else 0, prompter.card.blocks)),
        "mu": prepared.vectors.mu.tolist() if prepared.vectors and anchored and anchored.mu == "support" else None,
        "demos": demos,
    }


def explain(id_: str, corpus: str | None = None, name: str | None = None, seed: int = 0) -> dict[str, Any]:
    run = last_run()
    name = name or ("da4icl" if "da4icl" in run["scores"] else next(iter(run["scores"])))
    if name not in run["scores"]:
        raise StudyError(f"The last run had no method '{name}'. {suggest(name, run['scores'])}")
    shards = [Artifact(*shard) for shard in run["scores"][name]]
    job = Job(Node.from_dict(shards[0].manifest()["node"]))
    query = _find(list(job.task().queries), id_, corpus)
    rows = (row for shard in shards for row in store.read_rows(shard))
    wanted = {(query.corpus, query.id, seed), (query.corpus, query.id, ANY_SEED)}
    row = next((row for row in rows if (row["corpus"], row["id"], row["seed"]) in wanted), None)
    if row is None:
        raise StudyError(f"{name} has no seed {seed}. Seeds count from 0.")

    explained = {"corpus": query.corpus, "id": query.id, "method": name, "seed": seed}
    explained |= {key: None if math.isnan(row[key]) else row[key] for key in ("margin", "label_mass")}
    explained |= {key: run[key] for key in ("model", "revision", "dtype", "note")}
    explained["labels"] = [label.name for label in job.labels]
    method = method_from(job.params["method"])
    if isinstance(method, InContext) and method.module == InContext.module:
        explained |= _prompt_details(job, method, query, row["seed"], row["prompt"])
    return explained
