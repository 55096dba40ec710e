"""One query's demos, prompt and score, from the artifacts of the run that `results/` shows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from da4icl.errors import StudyError, suggest
from da4icl.methods.abilities import AsksModel, Combines, answer_temperature, caveats_of
from da4icl.methods.base import Method
from da4icl.methods.fitting.fitted import Fitted
from da4icl.methods.fitting.influence import influence
from da4icl.methods.in_context import ANCHOR_MARK
from da4icl.methods.task import ANY_SEED, Score, Task
from da4icl.pipeline.storage.finished import StoredPart
from da4icl.pipeline.storage.stored_run import finished
from da4icl.retrieval import Transcript
from da4icl.settings import UNREADABLE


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


def _row(scores: Iterable[Score], query: Transcript, seed: int) -> Score | None:
    return next((s for s in scores if s[:2] == (query.corpus, query.id) and s.seed in (seed, ANY_SEED)), None)


def _fitted(part: StoredPart, fold: int | None, query: Transcript) -> Fitted:
    fitted = part.fitted(fold)
    own = [each for each in fitted.task.queries if (each.corpus, each.id) == (query.corpus, query.id)]
    return fitted._replace(task=replace(fitted.task, queries=own))


def _answers(method: Method, part: StoredPart, task: Task, score: Score, seed: int) -> dict[str, Any]:
    """The truth, if it is known, and this seed's answer as predictions.csv has it."""
    known = part.data.transcripts([*part.data.support, *part.data.queries], labelled=True)
    truth = next((task.target.truth_of(t) for t in known if (t.corpus, t.id) == score[:2]), None)
    answer = task.target.answer_for_seed(score, answer_temperature(method), seed, task.queries[0].text)
    told = {"label": truth, "predicted": task.target.predicted(score.margin, answer, score.values)}
    scores = {name: value for name, value in zip(task.labels, score.values, strict=False) if not math.isnan(value)}
    return told | ({"target": task.quantity, "margin": None} if task.quantity else {"scores": scores} if scores else {})


def explain(
    id_: str, corpus: str | None = None, name: str | None = None, seed: int = 0, with_influence: bool = False
) -> dict[str, Any]:
    stored = finished(name, "explaining")
    run, method, scores = stored.run, stored.method, stored.scores()
    folds = {score[:2]: fold for fold, own in scores.items() for score in own}
    query = _find([Transcript(*key, text="") for key in folds], id_, corpus)
    fold = folds[query.corpus, query.id]
    if not (score := _row(scores[fold], query, seed)):
        raise StudyError(f"{method.name} has no seed {seed}. Seeds count from 0.")

    explained = {"corpus": query.corpus, "id": query.id, "method": method.name, "seed": seed, "fold": fold}
    readings = {key: getattr(score, key) for key in ("margin", "label_mass", "probability", "threshold")}
    explained |= {key: None if math.isnan(value) else value for key, value in readings.items()}
    used = [model for model in run["models"] if method.name in model["methods"]]
    # A method that uses no language model shows the study's, and a blend over several shows none.
    model = used[0] if len(used) == 1 else {} if isinstance(method, Combines) else run | {"name": run["model"]}
    explained |= {"model": model.get("name"), "revision": model.get("revision"), "dtype": model.get("dtype")}
    explained |= {"quantize": model["quantize"]} if model.get("quantize") not in (None, "none") else {}
    explained |= {
        "note": " ".join([*caveats_of(method), *filter(None, [run["note"]])]) or None,
        "labels": list(stored.settings.label_names),
    }

    parts = stored.parts(fold)
    fitted = [_fitted(part, fold, query) for part in parts]
    scoring, task, prepared, _ = fitted[0]
    explained |= _answers(method, parts[0], task, score, seed)
    if isinstance(method, Combines):
        rows = zip(method.parts, (_row(part.scores, query, seed) for part in parts), strict=True)
        explained["parts"] = [{"method": part.name, "margin": row.margin} for part, row in rows if row]
    elif isinstance(scoring, AsksModel):
        explained |= scoring.explain(task, prepared, task.queries[0], score)
    if with_influence:
        is_read = explained["predicted"] != UNREADABLE
        about: Any = explained["predicted"] if is_read else task.target.predicted(score.margin, None, score.values)
        explained |= {"influence_on": about} | dict(influence(method, fitted, seed, about))
    return explained


def _how(explained: dict[str, Any]) -> Iterator[str]:
    for demo in explained.get("demos", ()):
        subs = f"  sub-demos: {', '.join(demo['sub_demos'])}" if demo["sub_demos"] else ""
        yield f"  {demo['id']}  {demo['label']}  {demo['criterion']:<17}{subs}".rstrip()
    if "demos" in explained:
        yield f"\nThe prompt, with {ANCHOR_MARK} after each anchor:\n\n{explained['prompt']}\n"
    elif "parts" in explained:
        reading = (
            "estimate {margin:.2f}" if "target" in explained else "margin {margin:+.4f}, before it is standardised"
        )
        yield from (("  {method}: " + reading).format(**part) for part in explained["parts"])
    else:
        yield "This method's score does not come from a single prompt, so none is shown."


def _outcome(explained: dict[str, Any]) -> Iterator[str]:
    label, predicted, (positive, negative, *more) = explained["label"], explained["predicted"], explained["labels"]
    if "target" in explained:
        yield f"True {explained['target']} {'not known' if label is None else f'{label:g}'}, estimated {predicted:.2f}"
        return
    yield f"True label {label or 'not known'}, predicted {predicted}"
    if "scores" in explained:
        yield "Scores: " + ", ".join(f"{name} {value:+.4f}" for name, value in explained["scores"].items())
        yield f"Margin {explained['margin']:.4f} (the best score less the next)"
    elif explained["margin"] is not None:
        threshold = f"{explained['threshold']:+.4f}" if explained["threshold"] is not None else "0"
        yield f"Margin {explained['margin']:+.4f} (above {threshold} favours {positive}, below {threshold} {negative})"
    if explained["probability"] is not None:
        yield f"Probability of {predicted if more else positive} {explained['probability']:.3f}"
    if explained["label_mass"] is not None:
        yield f"Label mass {explained['label_mass']:.3f}"


def _influences(explained: dict[str, Any]) -> Iterator[str]:
    what = "the estimate" if "target" in explained else f"the lead of {explained['influence_on']}"
    yield f"\nHow {what} changes when one thing is left out." + " Below 0, it spoke for that answer." * (
        "target" not in explained
    )
    yield from ("  {influence:+.4f}  demo {id} ({label})".format(**demo) for demo in explained["demo_influence"])
    yield from ("  {influence:+.4f}  {sentence}".format(**each) for each in explained["sentence_influence"])


def show(explained: dict[str, Any]) -> None:
    fold = f", held out in fold {explained['fold']}" * (explained["fold"] is not None)
    print("{corpus}/{id}, by {method}, seed {seed}".format(**explained) + fold, explained["note"] or "", sep="\n")
    print(
        *_how(explained), *_outcome(explained), *_influences(explained) if "influence_on" in explained else (), sep="\n"
    )
