"""Everything that can be known to be wrong, or worth a warning, before the model loads."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from da4icl.checks import people, requirements
from da4icl.checks.lengths import longest_prompt
from da4icl.checks.measurements import check_covariates, check_target
from da4icl.checks.people import Rows
from da4icl.config.study import Settings
from da4icl.corpus.measurements import Measurements, measurements
from da4icl.corpus.overlap import Entry, Overlap, find_overlap
from da4icl.corpus.problems import Findings, Unreadable
from da4icl.corpus.transcription_style import transcription_warnings
from da4icl.errors import StudyError, some
from da4icl.evaluation.splitting import Splitting, assign_folds
from da4icl.methods.abilities import ChecksModel
from da4icl.methods.base import Method
from da4icl.methods.fitting.folds import holding_out, inner_tasks
from da4icl.methods.fitting.rows import as_transcript, study_task
from da4icl.methods.task import Task
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript


class Model(NamedTuple):
    name: str
    prompter: Prompter


@dataclass
class Inspection:
    overlap: list[Overlap]
    sizes: dict[str, Any]  # what estimates of cost need


def _model_sizes(task: Task, prompter: Prompter, parts: Sequence[Method]) -> dict[str, Any]:
    if not task.support:
        return {}
    head, few = len(prompter.head), task.support[0]
    alone = [prompter.size([], transcript) - head for transcript in task.everyone]
    demos = [prompter.size([demo], few) - prompter.size([], few) for demo in task.support if demo.label] or [0]
    sizes = {"head": head, "query": sum(alone) / len(alone), "demo": sum(demos) / len(demos)}
    return sizes | {"longest": longest_prompt(task, prompter, parts), "card": vars(prompter.card)}


def _sizes_by_model(task: Task, methods: Sequence[Method], models: Mapping[str, Model]) -> dict[str, Any]:
    """By a model's name, which its precisions and revisions share, the sizes for all the methods that run on it."""
    sizes = {}
    for name, prompter in models.values():
        keys = {key for key, model in models.items() if model.name == name}
        parts = [
            part
            for method in methods
            for part in method.parts
            if part.needs.language_model and part.needs.model_key in keys
        ]
        sizes[name] = _model_sizes(task, prompter, parts)
    return sizes


def _fold_tasks(task: Task, corpus: Sequence[Transcript], splitting: Splitting, findings: Findings) -> list[Task]:
    try:
        numbers = assign_folds(corpus, task.labels, splitting)
    except Unreadable as error:
        findings.errors += error.messages
        return []
    return [holding_out(task, [numbers[t.id] for t in task.support], fold) for fold in range(splitting.folds)]


def _check_models(task: Task, methods: Sequence[Method], models: Mapping[str, Model], findings: Findings) -> None:
    for key, (name, prompter) in models.items():
        found = Findings()
        if prompter.answers_in_own_turn and not prompter.card.turn:
            found.notes.append("prompt.answer_turn has no effect: the prompt is plain text, with no chat template.")
        requirements.check_lengths(task, prompter, found)
        for method in methods:
            for part in (part for part in method.parts if part.needs.language_model and part.needs.model_key == key):
                if isinstance(part, ChecksModel):
                    part.check_model(task, prompter, method.holds_out, found)
        for messages in (found.errors, found.warnings) if len(models) > 1 else ():
            messages[:] = [f"With {name}: {message}" for message in messages]
        findings.extend(found)


def inspect_study(settings: Settings, rows: Rows, models: Mapping[str, Model], findings: Findings) -> Inspection:
    """Adds to `findings`. `rows` has all corpora, and `models` goes by `Method.model_key`."""
    name, methods = settings.support, settings.methods
    support, queries = ([row for row in rows if (row["corpus"] == name) == wanted] for wanted in (True, False))
    splitting = Splitting(settings.folds, settings.fold_file) if settings.folds else None
    if models:
        requirements.check_prompt(settings.prompt, settings.labels, findings)
    measured: dict[str, list[Measurements]] = defaultdict(list)
    for row in rows:
        measured[row["corpus"]].append(measurements(row))
    if not findings.errors:
        check_target(settings, measured, findings)
        check_covariates(settings, measured, findings)
    quantity = settings.quantity
    corpus = [as_transcript(row, quantity) for row in support]
    labelled = [row for row, transcript in zip(support, corpus, strict=True) if transcript.is_known]
    asked = [as_transcript(row, quantity, labelled=False) for row in queries]
    task = study_task(settings.labels, quantity, [transcript for transcript in corpus if transcript.is_known], asked)
    # Where reading failed and left no label, all that follows from that would only bury the cause.
    failed = bool(findings.errors) and not labelled
    corpora: dict[str, dict[str, str]] = {}
    unlabelled: dict[str, list[str]] = {}
    for row in (*support, *queries):
        corpora.setdefault(row["corpus"], {})[row["id"]] = row["text"]
        if not as_transcript(row, quantity).is_known and not failed:
            unlabelled.setdefault(row["corpus"], []).append(row["id"])
    for each, ids in unlabelled.items():
        fate = (
            ("cannot be fitted" if quantity else "cannot be demos")
            if each == name and not splitting
            else "are predicted, and left out of the metrics"
        )
        findings.left_out.append(
            f"{each}: {len(ids)} transcripts have no {quantity or 'label'} and {fate}: {some(ids)}."
        )
    waiting = {(row["corpus"], row["id"]) for row in rows if row.get("waits")}
    findings.warnings += transcription_warnings(
        {each: {id_: text for id_, text in own.items() if (each, id_) not in waiting} for each, own in corpora.items()}
    )

    overlap = find_overlap(list(map(Entry.of, labelled)), list(map(Entry.of, queries)))
    for each, count in Counter(each for each, _ in {pair[:2] for pair in overlap}).items():
        findings.warnings.append(
            f"{each}: {count} of {len(corpora[each])} queries overlap the support set, by text or by participant. "
            "Scores on all queries can be too high; those on the disjoint ones leave these out."
        )
    findings.warnings += people.same_numbers(labelled, queries, overlap)
    findings.warnings += people.unnamed(name, support) if splitting else ()
    for each in (each for each in corpora if each != name or splitting):
        findings.warnings += people.near_copies(each, [row for row in rows if row["corpus"] == each], each == name)

    if not failed:
        folds = _fold_tasks(task, corpus, splitting, findings) if splitting else []
        requirements.check_support([task, *folds], methods, name, findings)
        findings.warnings += people.uneven_folds(name, folds, "folds")
        if not folds and any(m.holds_out or any(part.needs.splits_support for part in m.parts) for m in methods):
            with suppress(StudyError):  # which `check_support` has reported
                findings.warnings += people.uneven_folds(name, inner_tasks(task), "inner folds")
    predicted = replace(task, queries=[*corpus, *task.queries]) if splitting else task
    for method in methods:
        requirements.check_files(predicted, method, findings)
    _check_models(predicted, methods, models, findings)
    for messages in vars(findings).values():
        messages[:] = dict.fromkeys(messages)
    sizes = {
        "corpora": {each: len(texts) for each, texts in corpora.items()},
        "classes": len(settings.labels),
        "support": len(task.support),
        "queries": len(task.queries),
        "models": _sizes_by_model(predicted, methods, models),
    }
    return Inspection(overlap, sizes)
