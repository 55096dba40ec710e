"""One query's demos, prompt and score, and its speaker beside the others, from the run that `results/` shows."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

from da4icl.commands.explain_output import ANCHOR_MARK, Explanation, Query, Row, describe_person, overall, truth_of
from da4icl.corpus.record import id_key
from da4icl.corpus.visits import visit_orders
from da4icl.engine.passes import Edit
from da4icl.errors import StudyError, suggest
from da4icl.fitting.fitted import Combination
from da4icl.methods.anchored import Anchored
from da4icl.methods.base import External, Method, layer_number
from da4icl.methods.blend import Blend
from da4icl.methods.ensemble import Ensemble
from da4icl.methods.exported import Exported
from da4icl.methods.in_context import InContext, answer_temperature
from da4icl.methods.preparing import sub_prompt, with_embeddings
from da4icl.methods.questions import Question, margin_pass, question_about
from da4icl.methods.registry import caveats_of
from da4icl.methods.task import ANY_SEED, Chosen, Prepared, Score, Task, VectorSource
from da4icl.methods.task_vector import TaskVector
from da4icl.report.run_record import RunRecord
from da4icl.retrieval import Demo
from da4icl.settings import UNREADABLE
from da4icl.study.finished import FinishedStudy
from da4icl.study.inputs import Inputs, ScoredMethod
from da4icl.study.study import Fold
from da4icl.target import Target
from da4icl.user_code import file_of, is_reference

# Up to an end mark. A decimal point is none, nor are the three dots that stand for a pause.
SENTENCE = re.compile(r"\S.*?(?:(?<=[^\s.])(?!\.\.)[.!?]+[\"”»)]*(?=\s|$)| [.!?](?=\s|$)|[。！？]+|$)\s*", re.DOTALL)


# The score and the answer


def _last_visits(participant: str, queries: Sequence[Query], rows: Mapping[Query, Row]) -> list[Query]:
    """In each corpus, the participant's last query."""
    orders = visit_orders(list(rows.values()))
    by_corpus = defaultdict(list)
    for query in queries:
        if id_key(rows[query]["participant"]) == id_key(participant):
            by_corpus[query[0]].append(query)
    return [max(own, key=lambda query: (orders.get(query, -1), query)) for own in by_corpus.values()]


def _find(queries: Collection[Query], rows: Mapping[Query, Row], id_: str, corpus: str | None) -> Query:
    """The one query of this id, or else this participant's last, in this corpus if one is named."""
    corpora = list(dict.fromkeys(name for name, _ in queries))
    if corpus not in (None, *corpora):
        raise StudyError(f"No evaluated corpus is named '{corpus}'. {suggest(corpus, corpora)}")
    offered = [(name, other_id) for name, other_id in queries if corpus in (None, name)]
    found = [(name, other_id) for name, other_id in offered if other_id == id_] or _last_visits(id_, offered, rows)
    if not found:
        _, example = offered[0]
        raise StudyError(
            f"No scored transcript has the id or the participant '{id_}'. "
            f"results/predictions.csv lists them, such as '{example}'."
        )
    if len(found) > 1:
        raise StudyError(f"'{id_}' is in {' and '.join(name for name, _ in found)}. Choose with --corpus.")
    return found[0]


def _readings(score: Score) -> Explanation:
    readings = {key: getattr(score, key) for key in ("margin", "label_mass", "probability", "threshold")}
    return {key: None if math.isnan(value) else value for key, value in readings.items()}


def _model(run: RunRecord, method: Method) -> Explanation:
    """The method's language model. One that uses none shows the study's, and a blend over several shows none."""
    used = [model for model in run["models"] if method.name in model["methods"]]
    model: Mapping[str, Any] = {}
    if len(used) == 1:
        model = used[0]
    elif not isinstance(method, Blend):
        model = {**run, "name": run["model"]}
    described = {"model": model.get("name"), "revision": model.get("revision"), "dtype": model.get("dtype")}
    if model.get("quantize") not in (None, "none"):
        described["quantize"] = model["quantize"]
    return described


def _answers(method: Method, target: Target, score: Score, seed: int, text: str) -> Explanation:
    """This seed's answer, as predictions.csv has it."""
    answer = target.answer_for_seed(score, answer_temperature(method), seed, text)
    answers: Explanation = {"predicted": target.predicted(score.margin, answer, score.values)}
    if not target.labels:
        return answers | {"target": target.column, "margin": None}
    scores = {name: value for name, value in zip(target.labels, score.values, strict=False) if not math.isnan(value)}
    return answers | {"scores": scores} if scores else answers


def _part_margins(scored: ScoredMethod, fold: Fold | None, query: Query, seed: int) -> Iterator[Explanation]:
    """The margin of each part of a blend, before it is standardised."""
    for part, inputs in scored.parts:
        for score in inputs.scores(part, "scores.parquet", seed={seed, ANY_SEED})[fold]:
            if score.query == query:
                yield {"method": part.name, "margin": score.margin}


# The prompt


class _Part(NamedTuple):
    """One part of a method as it scored one query."""

    method: Method  # with any γ that was chosen
    task: Task  # with that query alone
    prepared: Prepared

    @classmethod
    def of(cls, method: Method, inputs: Inputs, fold: Fold | None, query: Query, seed: int) -> Self:
        task = inputs.task(fold)
        queries = [transcript for transcript in task.queries if (transcript.corpus, transcript.id) == query]
        return cls(
            inputs.chosen(method, fold), replace(task, queries=queries, repeat=seed), inputs.prepared(method, fold)
        )


def _shown(task: Task, question: Question, tokens: Sequence[int]) -> Explanation:
    """A prompt as text, with a mark after each anchor; its tokens; and its demos."""
    cuts = [0, *(anchor + 1 for anchor in question.anchors), len(tokens)]
    return {
        "prompt": ANCHOR_MARK.join(task.model.prompter.decode(tokens[start:end]) for start, end in pairwise(cuts)),
        "token_ids": tokens,
        "demos": [
            {"id": demo.id, "label": task.by_id[demo.id].label, "criterion": demo.criterion, "anchor": anchor}
            for demo, anchor in zip(question.demos, question.anchors, strict=True)
        ],
    }


def _label_prompt(task: Task, question: Question) -> Explanation:
    """A prompt up to where the labels' logits are read, and the tokens of those."""
    prompter = task.model.prompter
    explained = _shown(task, question, margin_pass(task.model, question).tokens.tolist())
    explained["label_token_ids"] = list(prompter.deciding)
    if len(prompter.labels) > 2:  # of two, their deciding tokens say all
        explained["partings"] = [parting._asdict() for parting in prompter.partings]
    return explained


def _task_vector_prompts(method: TaskVector, task: Task, prepared: Prepared, seed: int) -> Explanation:
    """The query's own prompt, and the one whose last hidden state is mixed into it."""
    (query,) = task.queries
    source = method.vector_question(task, prepared.demos, query, seed)
    layer = layer_number(method.with_chosen_layer(task).layer, task.model.prompter.info.layers)
    vector = {"pseudo_query": source.query.id, "layer": layer, "strength": method.strength}
    vector |= _shown(task, source, source.tokens.tolist())
    return _label_prompt(task, question_about(task, query, seed)) | {"task_vector": vector}


def _prompts(method: InContext, task: Task, prepared: Prepared, score: Score, seed: int) -> Explanation:
    """The prompt or prompts behind the score of the task's one query."""
    if isinstance(method, TaskVector):
        return _task_vector_prompts(method, task, prepared, seed)
    if isinstance(method, Ensemble):
        return {"members": [_label_prompt(task, question) for question in method.questions(task, prepared)]}
    return _one_prompt(method, task, prepared, score)


def _one_prompt(method: InContext, task: Task, prepared: Prepared, score: Score) -> Explanation:
    """All that plain Transformers needs to recompute the margin of the task's one query."""
    prompter = task.model.prompter
    (question,) = method.questions(task, prepared)
    # A user's `score` may not say which prompt it came from.
    if score.prompt not in ("", margin_pass(task.model, question).key.hex()):
        raise StudyError("Today's da4icl builds another prompt than the one that was scored. Run the study again.")
    explained = _label_prompt(task, question)
    if method.readout == "states":
        (by_layer,) = method.values_by_layer(task, prepared, [question])
        explained |= {"readout": method.readout, "block_scores": by_layer.tolist()}
    explained |= {"anchoring": None, "gamma": [0.0] * prompter.info.layers, "mu": None}
    sources: Sequence[VectorSource | None] = [None] * len(question.demos)
    if isinstance(method, Anchored):
        explained |= {"anchoring": method.anchoring, "gamma": list(method.gamma_by_layer(prompter.info.layers))}
        if prepared.vectors and question.edits:
            sources = method.vector_sources(task, prepared, question)
            explained["mu"] = prepared.vectors.mu.tolist() if method.mu == "support" else None
    for demo, source in zip(explained["demos"], sources, strict=True):
        demo["vector_of"] = source.id if source else None
        demo["sub_demos"] = list(source.sub_demos) if source else []
        demo["sub_token_ids"] = sub_prompt(task, *source).tokens.tolist() if source else []
    return explained


# The influence of each sentence and demo


class _Omissions(NamedTuple):
    """One query's scores when something is left out."""

    texts: Sequence[Score]  # for each shortened text
    demos: dict[str, Score]  # by the id of the demo that was left out


def _omissions_in_prompt(method: InContext, task: Task, prepared: Prepared, texts: Sequence[str]) -> _Omissions:
    """The query's scores with each of these texts, and without each of its demos.

    Each demo that stays keeps its edit. All prompts share prefixes, so each costs only what follows the gap.
    """
    (whole,) = method.questions(task, prepared)
    edits = dict(zip(whole.demos, whole.edits, strict=False))

    def shortened(demos: Sequence[Demo], text: str) -> Question:
        question = question_about(task, replace(whole.query, text=text), whole.seed, demos)
        moved = tuple(
            Edit(anchor, edits[demo].change, len(question.tokens) if edits[demo].mu_span else 0)
            for demo, anchor in zip(demos, question.anchors, strict=True)
            if demo in edits
        )
        return question._replace(edits=moved, zero_shot=whole.zero_shot)

    questions = [shortened(whole.demos, text) for text in texts]
    for omitted in whole.demos:
        questions.append(shortened([demo for demo in whole.demos if demo != omitted], whole.query.text))
    scores = method.model_copy(update={"decode": "margin"}).answer(task, prepared, questions)
    without_demo = {demo.id: score for demo, score in zip(whole.demos, scores[len(texts) :], strict=True)}
    return _Omissions(scores[: len(texts)], without_demo)


def _omissions(part: _Part, texts: Sequence[str]) -> _Omissions:
    method, task, prepared = part
    if isinstance(method, Ensemble):
        raise StudyError(
            "An ensemble's votes are drawn, so a change in them shows no influence. Choose another method."
        )
    if isinstance(method, InContext) and not isinstance(method, TaskVector):
        return _omissions_in_prompt(method, task, prepared, texts)
    # Whatever demos the query had, it keeps.
    (query,) = task.queries
    variants = [replace(query, id=str(n), text=text, embedding=None, states=None) for n, text in enumerate(texts)]
    demos: Chosen = {}
    for slot, of_slot in prepared.demos.items():
        if (slot.corpus, slot.id) == (query.corpus, query.id):
            demos |= {slot._replace(id=variant.id): of_slot for variant in variants}
    task = with_embeddings(replace(task, queries=variants), method.needs)
    scores = method.score(task, replace(prepared, demos=demos)).scores
    return _Omissions([score for score in scores if score.is_for(task.repeat or 0)], {})


def _influence(parts: Sequence[_Part], combination: Combination, predicted: str | float) -> Explanation:
    """For each sentence and demo of the parts' one query: the predicted class's margin without it, less that with it.

    So what speaks for the answer is negative.
    """
    task = parts[0].task
    text = task.queries[0].text
    sentences = list(SENTENCE.finditer(text))
    shortened = [(text[: sentence.start()] + text[sentence.end() :]).strip() for sentence in sentences]
    omissions = [_omissions(part, [text, *shortened]) for part in parts]
    demos = list(dict.fromkeys(id_ for omitted in omissions for id_ in omitted.demos))

    def numbered(omitted: _Omissions) -> list[Score]:
        # A part that did not show a demo scores the same without it.
        scores = [*omitted.texts, *(omitted.demos.get(id_, omitted.texts[0]) for id_ in demos)]
        return [score._replace(id=str(number)) for number, score in enumerate(scores)]

    scores = combination.apply(task, list(map(numbered, omissions)))
    whole, *margins = (task.target.margin_for(score, predicted) for score in scores)
    changes = iter(margin - whole for margin in margins)
    return {
        "influence_on": predicted,
        "sentence_influence": [{"sentence": match[0].strip(), "influence": next(changes)} for match in sentences],
        "demo_influence": [{"id": id_, "label": task.by_id[id_].label, "influence": next(changes)} for id_ in demos],
    }


# The command


def explain(
    id_: str, corpus: str | None = None, name: str | None = None, seed: int = 0, with_influence: bool = False
) -> Explanation:
    """All that it takes to recompute one query's score by the method of this name, for one seed."""
    study = FinishedStudy.open()
    settings = study.settings
    target = settings.prediction_target
    method = study.method(name, "explaining")
    # A retrieval of the user's is not run again, so its file may have changed.
    references = [reference for part in method.parts for reference in (part.use, getattr(part, "anchoring", ""))]
    method = study.with_own_code(method, map(file_of, filter(is_reference, references)))
    scored = study.scored(method)
    scores = {score.query: (fold, score) for _, fold, score in scored.scores([seed])}
    rows = {(row["corpus"], row["id"]): row for row in scored.inputs[0].rows}
    query = _find(scores or [score.query for *_, score in scored.scores([0])], rows, id_, corpus)
    if query not in scores:
        raise StudyError(f"{method.name} has no seed {seed}. Seeds count from 0.")
    fold, score = scores[query]
    outcomes = overall(method.name, target)

    explained: Explanation = {"corpus": score.corpus, "id": score.id, "method": method.name, "seed": seed}
    explained["fold"] = fold.number if fold and not isinstance(method, Exported) else None
    explained |= _readings(score) | _model(study.run, method)
    explained["note"] = " ".join(filter(None, [*caveats_of(method), study.run.get("note")])) or None
    explained["labels"] = list(settings.label_names)
    explained["label"] = truth_of(rows[query], settings)
    explained |= _answers(method, target, score, seed, rows[query]["text"]) | outcomes[query]._asdict()
    if score.generated is not None:
        explained["generated"] = score.generated
    if settings.is_speech:
        explained["person"] = describe_person(rows[query], list(rows.values()), outcomes, settings)
    if isinstance(method, Blend):
        explained["parts"] = list(_part_margins(scored, fold, query, seed))
    if not (with_influence or isinstance(method, InContext)):
        return explained

    parts = [_Part.of(part, inputs, fold, query, seed) for part, inputs in scored.parts]
    if isinstance(chosen := parts[0].method, InContext) and not isinstance(method, Blend):
        explained |= _prompts(chosen, parts[0].task, parts[0].prepared, score, seed)
    if with_influence:
        if any(isinstance(part, External) for part in method.parts):
            raise StudyError(
                f"{method.name} rests on a model that was fitted elsewhere, so nothing can be left out of it."
            )
        predicted = explained["predicted"]
        if predicted == UNREADABLE:
            predicted = target.predicted(score.margin, None, score.values)
        explained |= _influence(parts, scored.combination(fold, seed), predicted)
    return explained
