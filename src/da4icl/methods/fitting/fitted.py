"""A method that is ready for new queries, and the one way in which `predict`, exports and estimators score those."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from da4icl.methods.abilities import Part, is_combined
from da4icl.methods.base import Method
from da4icl.methods.fitting.calibration import Fit, stored_fit
from da4icl.methods.fitting.steps import embedded_for, fit, main_demos, prepare, score_together
from da4icl.methods.fitting.tuning import best, combined, trials
from da4icl.methods.task import Chosen, Prepared, Score, Scored, Task
from da4icl.retrieval import Transcript

Refuse = Callable[[Mapping[str, str]], None]  # is told, by id, why queries cannot be scored; it may raise
Finish = Callable[[Sequence[Part]], Scored]  # from the scores of a method's parts to its own


class Fitted(NamedTuple):
    """One part of a method, with all that it took from its support set."""

    method: Method  # with any γ that was chosen
    task: Task
    prepared: Prepared
    held_out: Sequence[Score]


class Predictions(NamedTuple):
    """What a method made of new queries."""

    scores: list[Score]  # in the order of the queries, without those that were refused
    calibration: Fit | None
    cuts: dict[str, list[int]]  # by id, each limit of tokens that a query was cut to


def fit_part(task: Task, part: Method, holds_out: bool, folder: Path) -> Fitted:
    """Does in one process what the stages embed, train and tune do for a part."""
    task = embedded_for(replace(task, queries=[]), part)
    prepared = fit(task, part, folder)
    if not holds_out:
        return Fitted(part, task, prepared, [])
    (tried,) = trials(task, [part])
    winner = best(tried)
    return Fitted(winner.method, task, prepared, winner.held_out)


def _misfits(task: Task, method: Method, main: Chosen) -> dict[str, str]:
    """By id, why a query's prompt does not fit the model."""
    if not task.frozen:
        return {}
    needs = method.needs
    prompts: list[tuple[list[Transcript], Transcript]] = [([], query) for query in task.queries]
    if needs.main_index and not needs.main_index.pseudo_query:
        queries = {query.id: query for query in task.queries}
        prompts += [(task.transcripts(demos), queries[slot.id]) for slot, demos in main.items()]
    misfits = {}
    for demos, query in prompts:
        if problem := task.frozen.prompter.misfit(demos, query, generate=needs.generates):
            misfits[query.id] = problem
    return misfits


def _without_misfits(task: Task, method: Method, main: Chosen, refuse: Refuse) -> Task:
    """The task without the queries whose prompts do not fit the model."""
    misfits = _misfits(task, method, main)
    refuse(misfits)
    return replace(task, queries=[query for query in task.queries if query.id not in misfits])


def _score_part(fitted: Fitted, queries: Sequence[Transcript], refuse: Refuse) -> Part:
    """One part's scores, for the first seed."""
    method = fitted.method.model_copy(update={"seeds": 1})
    task = _without_misfits(replace(fitted.task, queries=queries), method, {}, refuse)
    task = embedded_for(task, method)
    task = _without_misfits(task, method, main_demos(task, method, fitted.prepared), refuse)
    (result,) = score_together(task, [(method, prepare(task, method, fitted.prepared))])
    return Part(result.scores, [score for score in fitted.held_out if score.is_for(0)])


def final_scores(task: Task, method: Method, parts: Sequence[Part]) -> Scored:
    """A method's own scores from its parts', given the task that it was fitted on."""
    return combined(task, method, parts) if is_combined(method) else Scored(list(parts[0].scores))


def predict(parts: Iterable[Fitted], queries: Sequence[Transcript], refuse: Refuse, finish: Finish) -> Predictions:
    """Scores new queries with each part in turn, so that `parts` can hold one model in memory at a time."""
    results = []
    cuts: dict[str, list[int]] = {}
    for fitted in parts:
        results.append(_score_part(fitted, queries, refuse))
        scored = {score.id for score in results[-1].scores}
        queries = [query for query in queries if query.id in scored]
        prompter = fitted.task.frozen.prompter if fitted.task.frozen else None
        for query in queries:
            if prompter and prompter.limit and prompter.cut(query.text) != query.text:
                cuts.setdefault(query.id, []).append(prompter.limit)
        del fitted  # which lets its model go before the next one is loaded
    if not queries:
        return Predictions([], None, cuts)
    ids = {query.id for query in queries}
    scores, facts = finish([part._replace(scores=[s for s in part.scores if s.id in ids]) for part in results])
    fits = (facts or {}).get("calibration")
    return Predictions(scores, stored_fit(fits[0]) if fits else None, cuts)
