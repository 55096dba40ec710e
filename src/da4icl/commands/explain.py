"""One query's demos, prompt and score, and its speaker beside the others, from the run that `results/` shows."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from da4icl.commands.explaining.person import Answered, Query, Row, describe_person, truth_of
from da4icl.commands.explaining.text import Explanation, explanation_lines
from da4icl.errors import StudyError, suggest
from da4icl.methods.abilities import AsksModel, Combines, answer_temperature, caveats_of
from da4icl.methods.base import Method
from da4icl.methods.fitting.fitted import Fitted
from da4icl.methods.fitting.influence import influence
from da4icl.methods.task import Score
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.finished import Finished, StoredPart
from da4icl.pipeline.storage.outer_folds import Fold
from da4icl.pipeline.storage.stored_run import finished, with_own_code
from da4icl.settings import UNREADABLE
from da4icl.target import Target


def _find(queries: Collection[Query], id_: str, corpus: str | None) -> Query:
    """The one query of this id, in this corpus if one is named."""
    corpora = list(dict.fromkeys(name for name, _ in queries))
    if corpus not in (None, *corpora):
        raise StudyError(f"No evaluated corpus is named '{corpus}'. {suggest(corpus, corpora)}")
    offered = [(name, other_id) for name, other_id in queries if corpus in (None, name)]
    homes = [name for name, other_id in offered if other_id == id_]
    if not homes:
        _, example = offered[0]
        raise StudyError(f"No query has the id '{id_}'. results/predictions.csv lists them, such as '{example}'.")
    if len(homes) > 1:
        raise StudyError(f"'{id_}' is in {' and '.join(homes)}. Choose with --corpus.")
    return homes[0], id_


def _score_of(scores: Iterable[Score], query: Query, seed: int) -> Score | None:
    return next((score for score in scores if score.query == query and score.is_for(seed)), None)


def _fitted_for(part: StoredPart, fold: Fold | None, query: Query) -> Fitted:
    """A part as it was in this fold, with this one query."""
    fitted = part.fitted(fold)
    queries = [transcript for transcript in fitted.task.queries if (transcript.corpus, transcript.id) == query]
    return fitted._replace(task=replace(fitted.task, queries=queries))


def _readings(score: Score) -> Explanation:
    readings = {key: getattr(score, key) for key in ("margin", "label_mass", "probability", "threshold")}
    return {key: None if math.isnan(value) else value for key, value in readings.items()}


def _model(stored: Finished) -> Explanation:
    """The method's language model. One that uses none shows the study's, and a blend over several shows none."""
    run = stored.run
    method = stored.method
    used = [model for model in run["models"] if method.name in model["methods"]]
    model: Mapping[str, Any] = {}
    if len(used) == 1:
        model = used[0]
    elif not isinstance(method, Combines):
        model = {**run, "name": run["model"]}
    described = {"model": model.get("name"), "revision": model.get("revision"), "dtype": model.get("dtype")}
    if model.get("quantize") not in (None, "none"):
        described["quantize"] = model["quantize"]
    return described


def _note(stored: Finished) -> str | None:
    return " ".join(filter(None, [*caveats_of(stored.method), stored.run.get("note")])) or None


def _answered(stored: Finished, scores: Iterable[Score], rows: Sequence[Row], seed: int) -> dict[Query, Answered]:
    """Each query's score for this seed, and its answer as predictions.csv has it."""
    target = stored.settings.prediction_target
    temperature = answer_temperature(stored.method)
    texts = {(row["corpus"], row["id"]): row["text"] for row in rows}
    answered = {}
    for score in scores:
        if score.is_for(seed):
            answer = target.answer_for_seed(score, temperature, seed, texts[score.query])
            answered[score.query] = Answered(score, target.predicted(score.margin, answer, score.values))
    return answered


def _answers(target: Target, truth: str | float | None, answered: Answered) -> Explanation:
    """The truth, if it is known, and the answer."""
    score = answered.score
    answers: Explanation = {"label": truth, "predicted": answered.predicted}
    if not target.labels:
        return answers | {"target": target.column, "margin": None}
    scores = {name: value for name, value in zip(target.labels, score.values, strict=False) if not math.isnan(value)}
    return answers | {"scores": scores} if scores else answers


def _part_margins(method: Method, parts: Sequence[StoredPart], query: Query, seed: int) -> list[Explanation]:
    margins = []
    for part, stored_part in zip(method.parts, parts, strict=True):
        if score := _score_of(stored_part.scores, query, seed):
            margins.append({"method": part.name, "margin": score.margin})
    return margins


def explain(
    id_: str, corpus: str | None = None, name: str | None = None, seed: int = 0, with_influence: bool = False
) -> Explanation:
    """All that it takes to recompute one query's score by the method of this name, for one seed."""
    stored = with_own_code(finished(name, "explaining"))
    method = stored.method
    scores = stored.scores()
    query = _find(dict.fromkeys(score.query for of_fold in scores.values() for score in of_fold), id_, corpus)
    of_seed = [fold for fold in scores if fold is None or fold.draw in (None, seed)]
    fold = next((fold for fold in of_seed if _score_of(scores[fold], query, seed)), None)
    score = _score_of(scores[fold], query, seed)
    if score is None:
        raise StudyError(f"{method.name} has no seed {seed}. Seeds count from 0.")

    parts = stored.parts(fold)
    fitted = [_fitted_for(part, fold, query) for part in parts]
    first = fitted[0]
    # In format 1, a fold's job read no other corpus.
    inputs = (stored.parts(None) if fold and scores[None] else parts)[0].data
    rows = [row for file in (*inputs.support, *inputs.queries) for row in schemas.read_rows(file)]
    row = next(row for row in rows if (row["corpus"], row["id"]) == query)
    answered = _answered(stored, (score for fold in of_seed for score in scores[fold]), rows, seed)

    explained: Explanation = {"corpus": score.corpus, "id": id_, "method": method.name, "seed": seed}
    explained["fold"] = fold.number if fold else None
    explained |= _readings(score) | _model(stored)
    explained |= {"note": _note(stored), "labels": list(stored.settings.label_names)}
    explained |= _answers(first.task.target, truth_of(row, stored.settings), answered[query])
    explained["person"] = describe_person(row, rows, answered, stored.settings)
    if isinstance(method, Combines):
        explained["parts"] = _part_margins(method, parts, query, seed)
    elif isinstance(first.method, AsksModel):
        explained |= first.method.explain(first.task, first.prepared, first.task.queries[0], score)
    if with_influence:
        predicted = explained["predicted"]
        if predicted == UNREADABLE:
            predicted = first.task.target.predicted(score.margin, None, score.values)
        explained |= {"influence_on": predicted, **influence(method, fitted, seed, predicted)}
    return explained


def show(explained: Explanation) -> None:
    """Prints an explanation for a person."""
    print(*explanation_lines(explained), sep="\n")
