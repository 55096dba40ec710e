"""One query's demos, prompt and score, from the artifacts of the run that `results/` shows."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from da4icl.anchoring import gamma_by_block
from da4icl.errors import StudyError, suggest
from da4icl.method_settings import Anchored, DeltaKnn, Ensemble, InContext, TaskVector
from da4icl.methods.delta_knn import DeltaQuestions
from da4icl.methods.in_context import Questions
from da4icl.methods.scoring import margin_pass
from da4icl.methods.task import ANY_SEED, Score
from da4icl.methods.vectors import sub_prompt
from da4icl.retrieval import Transcript
from da4icl.study import store
from da4icl.study.finished import finished
from da4icl.study.job import Job
from da4icl.study.node import Artifact, Node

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


def _prompt_details(job: Job, method: InContext, score: Score) -> dict[str, Any]:
    task, prepared = job.task(), job.prepared()
    query, seed = next(query for query in task.queries if (query.corpus, query.id) == score[:2]), score.seed
    prompter = task.model.prompter
    questions = (
        DeltaQuestions(task, method, prepared) if isinstance(method, DeltaKnn) else Questions(task, method, prepared)
    )
    run = margin_pass(task.model, questions.question(query, seed))
    if run.key.hex() != score.prompt:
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
        "gamma": list(gamma_by_block(anchored.bands if anchored else 0, prompter.card.blocks)),
        "mu": prepared.vectors.mu.tolist() if prepared.vectors and anchored and anchored.mu == "support" else None,
        "demos": demos,
    }


def _row(artifacts: Sequence[Artifact], query: Transcript, seed: int) -> tuple[Artifact, Score] | None:
    wanted = {(query.corpus, query.id, seed), (query.corpus, query.id, ANY_SEED)}
    return next(((a, score) for a in artifacts for score in store.read_scores(a) if score[:3] in wanted), None)


def explain(id_: str, corpus: str | None = None, name: str | None = None, seed: int = 0) -> dict[str, Any]:
    run, name, nodes = finished(name, preferred=["da4icl"])
    finals = [node.artifact for node in nodes]
    scored = {score[:2]: None for final in finals for score in store.read_scores(final)}
    query = _find([Transcript(*key, text="") for key in scored], id_, corpus)
    if not (found := _row(finals, query, seed)):
        raise StudyError(f"{name} has no seed {seed}. Seeds count from 0.")
    node, score = Node.of(found[0]), found[1]

    explained = {"corpus": query.corpus, "id": query.id, "method": name, "seed": seed, "fold": node.params.get("fold")}
    readings = {key: getattr(score, key) for key in ("margin", "label_mass", "probability", "threshold")}
    explained |= {key: None if math.isnan(value) else value for key, value in readings.items()}
    explained |= {key: run[key] for key in ("model", "revision", "dtype", "note")}
    explained["labels"] = [label["name"] for label in node.params["labels"]]
    if node.stage == "combine":
        parts = list(filter(None, (_row(shards, query, seed) for shards in node.blended)))
        if len(parts) > 1:
            names = next([part["name"] for part in m["of"]] for m in run["config"]["methods"] if m["name"] == name)
            margins = [{"method": part, "margin": own.margin} for part, (_, own) in zip(names, parts, strict=True)]
            used = [model for model in run["models"] if name in model["methods"]]
            model = used[0] if len(used) == 1 else {}
            explained |= {"model": model.get("name"), "revision": model.get("revision"), "dtype": model.get("dtype")}
            return explained | {"parts": margins}
        node = Node.of(parts[0][0])

    job = Job(node)
    if locked := job.params.get("model"):
        explained |= {"model": locked["name"], "revision": locked["revision"], "dtype": locked["dtype"]}
    method = job.method()
    if isinstance(method, InContext) and not isinstance(method, Ensemble | TaskVector):
        explained |= _prompt_details(job, method, score)
    return explained
