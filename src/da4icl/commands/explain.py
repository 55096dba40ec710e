"""One query's demos, prompt and score, from the artifacts of the run that `results/` shows."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from da4icl.errors import StudyError, suggest
from da4icl.methods.abilities import AsksModel, Combines, answer_temperature, caveats_of
from da4icl.methods.base import Method
from da4icl.methods.fitting.fitted import Fitted
from da4icl.methods.fitting.influence import influence
from da4icl.methods.in_context import ANCHOR_MARK
from da4icl.methods.task import Score, Task
from da4icl.pipeline.storage.finished import Finished, StoredPart
from da4icl.pipeline.storage.outer_folds import Fold
from da4icl.pipeline.storage.stored_run import finished
from da4icl.settings import UNREADABLE

Explanation = dict[str, Any]  # what --json prints; its keys depend on the method and the target
Query = tuple[str, str]  # a corpus and an id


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


def _answers(method: Method, part: StoredPart, task: Task, score: Score, seed: int) -> Explanation:
    """The truth, if it is known, and this seed's answer as predictions.csv has it."""
    target = task.target
    known = part.data.transcripts([*part.data.support, *part.data.queries], labelled=True)
    truth = next((target.truth_of(t) for t in known if (t.corpus, t.id) == score.query), None)
    answer = target.answer_for_seed(score, answer_temperature(method), seed, task.queries[0].text)
    answers: Explanation = {"label": truth, "predicted": target.predicted(score.margin, answer, score.values)}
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
    stored = finished(name, "explaining")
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
    explained: Explanation = {"corpus": score.corpus, "id": id_, "method": method.name, "seed": seed}
    explained["fold"] = fold.number if fold else None
    explained |= _readings(score) | _model(stored)
    explained |= {"note": _note(stored), "labels": list(stored.settings.label_names)}
    explained |= _answers(method, parts[0], first.task, score, seed)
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


def _how_it_was_scored(explained: Explanation) -> Iterator[str]:
    if "demos" in explained:
        for demo in explained["demos"]:
            sub_demos = f"  sub-demos: {', '.join(demo['sub_demos'])}" if demo["sub_demos"] else ""
            yield f"  {demo['id']}  {demo['label']}  {demo['criterion']:<17}{sub_demos}".rstrip()
        yield f"\nThe prompt, with {ANCHOR_MARK} after each anchor:\n\n{explained['prompt']}\n"
    elif "parts" in explained:
        for part in explained["parts"]:
            if "target" in explained:
                yield f"  {part['method']}: estimate {part['margin']:.2f}"
            else:
                yield f"  {part['method']}: margin {part['margin']:+.4f}, before it is standardised"
    else:
        yield "This method's score does not come from a single prompt, so none is shown."


def _outcome(explained: Explanation) -> Iterator[str]:
    label, predicted = explained["label"], explained["predicted"]
    if "target" in explained:
        truth = "not known" if label is None else f"{label:g}"
        yield f"True {explained['target']} {truth}, estimated {predicted:.2f}"
        return
    positive, negative, *more = explained["labels"]
    yield f"True label {label or 'not known'}, predicted {predicted}"
    if "scores" in explained:
        yield "Scores: " + ", ".join(f"{name} {value:+.4f}" for name, value in explained["scores"].items())
        yield f"Margin {explained['margin']:.4f} (the best score less the next)"
    elif explained["margin"] is not None:
        threshold = "0" if explained["threshold"] is None else f"{explained['threshold']:+.4f}"
        yield f"Margin {explained['margin']:+.4f} (above {threshold} favours {positive}, below {threshold} {negative})"
    if explained["probability"] is not None:
        yield f"Probability of {predicted if more else positive} {explained['probability']:.3f}"
    if explained["label_mass"] is not None:
        yield f"Label mass {explained['label_mass']:.3f}"


def _influences(explained: Explanation) -> Iterator[str]:
    if "target" in explained:
        yield "\nHow the estimate changes when one thing is left out."
    else:
        lead = f"the lead of {explained['influence_on']}"
        yield f"\nHow {lead} changes when one thing is left out. Below 0, it spoke for that answer."
    for demo in explained["demo_influence"]:
        yield f"  {demo['influence']:+.4f}  demo {demo['id']} ({demo['label']})"
    for sentence in explained["sentence_influence"]:
        yield f"  {sentence['influence']:+.4f}  {sentence['sentence']}"


def show(explained: Explanation) -> None:
    """Prints an explanation for a person."""
    heading = "{corpus}/{id}, by {method}, seed {seed}".format(**explained)
    if explained["fold"] is not None:
        heading += f", held out in fold {explained['fold']}"
    lines = [heading, explained["note"] or "", *_how_it_was_scored(explained), *_outcome(explained)]
    if "influence_on" in explained:
        lines += _influences(explained)
    print(*lines, sep="\n")
