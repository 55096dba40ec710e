"""Everything that can be known to be wrong, or worth a warning, before the model loads."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from da4icl.checks import other_task, people, requirements
from da4icl.checks.lengths import longest_prompt
from da4icl.checks.measurements import check_covariates, check_target
from da4icl.checks.people import Rows
from da4icl.checks.sizes import CardSizes, ModelSizes, Sizes
from da4icl.config.study import Settings
from da4icl.corpus.measurements import measurements
from da4icl.corpus.overlap import Entry, Overlap, find_overlap
from da4icl.corpus.transcription_style import filler_warnings
from da4icl.errors import StudyError, some
from da4icl.evaluation.splitting import Splitting, assign_folds
from da4icl.findings import Findings, Severity, Unreadable
from da4icl.methods.abilities import ChecksModel
from da4icl.methods.base import Method
from da4icl.methods.fitting.folds import holding_out, inner_tasks
from da4icl.methods.fitting.rows import as_transcript, study_task
from da4icl.methods.task import Task
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript

Corpora = Mapping[str, Rows]  # by name, the support corpus first
Draws = Mapping[int | None, Mapping[str, int]]  # for each of `Settings.draws`, each support transcript's fold by its id


class Model(NamedTuple):
    """A language model, as far as it can be known without its weights."""

    name: str
    prompter: Prompter


@dataclass
class Inspection:
    """What an inspection gives besides its findings."""

    overlap: list[Overlap]
    sizes: Sizes


def _by_corpus(rows: Rows) -> Corpora:
    corpora = defaultdict(list)
    for row in rows:
        corpora[row["corpus"]].append(row)
    return dict(corpora)


def _check_columns(settings: Settings, rows: Rows, findings: Findings) -> None:
    """Checks the columns of the target and of the covariates."""
    by_corpus = defaultdict(list)
    for row in rows:
        by_corpus[row["corpus"]].append(measurements(row))
    check_target(settings, by_corpus, findings)
    check_covariates(settings, by_corpus, findings)


def _note_unlabelled(settings: Settings, corpora: Corpora, findings: Findings) -> None:
    quantity = settings.quantity
    for name, rows in corpora.items():
        ids = [row["id"] for row in rows if not as_transcript(row, quantity).is_known]
        if not ids:
            continue
        if name != settings.support or settings.folds:
            fate = "are predicted, and left out of the metrics"
        else:
            fate = "cannot be fitted" if quantity else "cannot be demos"
        findings.leave_out(f"{name}: {len(ids)} transcripts have no {quantity or 'label'} and {fate}: {some(ids)}.")


def _check_transcription(corpora: Corpora, findings: Findings) -> None:
    """Compares how the corpora were transcribed, without the recordings that still wait for their words."""
    texts = {name: [row["text"] for row in rows if not row.get("waits")] for name, rows in corpora.items()}
    for warning in filler_warnings(texts):
        findings.warn(warning, severity=Severity.BIASED, public=warning)


def _size(rows: Rows) -> int:
    return len({row["id"] for row in rows})


def _check_people(
    settings: Settings, corpora: Corpora, labelled: Rows, queries: Rows, findings: Findings
) -> list[Overlap]:
    """Looks for people and texts that stand twice. Gives the queries' overlap with the labelled support rows."""
    overlap = find_overlap(list(map(Entry.of, labelled)), list(map(Entry.of, queries)))
    overlapping = {(pair.corpus, pair.id) for pair in overlap}
    for name, count in Counter(corpus for corpus, _ in overlapping).items():
        findings.note(
            f"{name}: {count} of {_size(corpora[name])} queries overlap the support set, by text or by participant. "
            "The headline figures leave these out."
        )
    for name, rows in corpora.items():
        corpus = settings.corpus_named(name)
        is_support = name == settings.support
        if settings.folds or queries:  # an estimator has neither, and its caller splits the people
            findings.error(*people.repeats_within(corpus, rows))
        if not is_support:
            findings.error(*people.repeats_across(corpus, labelled, rows, overlap))
        if settings.folds or not is_support:
            findings.warn(*people.near_copies(name, rows, is_support))
    return overlap


def _fold_tasks(
    settings: Settings, task: Task, corpus: Sequence[Transcript], drawn: Draws, findings: Findings
) -> list[list[Task]]:
    """For each draw, the task of each outer fold, if there are any and the support corpus can be split."""
    if not settings.folds:
        return []
    by_draw = []
    for draw in settings.draws:
        splitting = Splitting(settings.folds, settings.fold_file, draw)
        try:
            fold_of = drawn.get(draw) or assign_folds(corpus, task.labels, splitting)
        except Unreadable as error:
            findings.error(*error.messages)
            return []
        numbers = [fold_of[transcript.id] for transcript in task.support]
        by_draw.append([holding_out(task, numbers, fold) for fold in range(settings.folds)])
    return by_draw


def _check_support(settings: Settings, task: Task, draws: Sequence[Sequence[Task]], findings: Findings) -> None:
    """Checks that the support set is enough for every method: whole, in each outer fold, and in inner folds."""
    requirements.check_support(task, draws, settings.methods, settings.support, findings)
    folds = draws[0] if draws else []  # whoever makes them uneven does so in every draw
    findings.warn(*people.uneven_folds(settings.support, folds, "folds"))
    if not folds and any(method.has_inner_folds for method in settings.methods):
        with suppress(StudyError):  # which `check_support` has reported
            findings.warn(*people.uneven_folds(settings.support, inner_tasks(task), "inner folds"))


def _parts_on(method: Method, model_key: str) -> list[Method]:
    return [part for part in method.parts if part.needs.language_model and part.needs.model_key == model_key]


def _check_model(task: Task, methods: Sequence[Method], model_key: str, prompter: Prompter) -> Findings:
    findings = Findings()
    requirements.check_lengths(task, prompter, findings)
    for method in methods:
        for part in _parts_on(method, model_key):
            if isinstance(part, ChecksModel):
                part.check_model(task, prompter, method.holds_out, findings)
    return findings


def _check_models(task: Task, methods: Sequence[Method], models: Mapping[str, Model], findings: Findings) -> None:
    for key, model in models.items():
        of_model = _check_model(task, methods, key, model.prompter)
        findings.extend(of_model, prefix=f"With {model.name}: " if len(models) > 1 else "")


def _model_sizes(task: Task, prompter: Prompter, parts: Sequence[Method]) -> ModelSizes:
    if not task.support:
        return {}
    head = len(prompter.head)
    queries = [prompter.size([], transcript) - head for transcript in task.everyone]
    any_query = task.support[0]
    without_demo = prompter.size([], any_query)
    demos = [prompter.size([demo], any_query) - without_demo for demo in task.support if demo.label] or [0]
    return {
        "head": head,
        "query": sum(queries) / len(queries),
        "demo": sum(demos) / len(demos),
        "longest": longest_prompt(task, prompter, parts),
        "card": cast(CardSizes, vars(prompter.card)),
    }


def _sizes_by_model(task: Task, methods: Sequence[Method], models: Mapping[str, Model]) -> dict[str, ModelSizes]:
    """By a model's name, which its precisions and revisions share, the sizes for all the methods that run on it."""
    parts: dict[str, list[Method]] = defaultdict(list)
    for key, model in models.items():
        for method in methods:
            parts[model.name] += _parts_on(method, key)
    return {model.name: _model_sizes(task, model.prompter, parts[model.name]) for model in models.values()}


def inspect_study(
    settings: Settings,
    rows: Rows,
    models: Mapping[str, Model],
    findings: Findings,
    drawn: Draws | None = None,
) -> Inspection:
    """Adds to `findings`. `rows` has all corpora, and `models` goes by `Needs.model_key`.

    `drawn` has the outer folds, where those have been drawn already.
    """
    quantity = settings.quantity
    support_rows = [row for row in rows if row["corpus"] == settings.support]
    query_rows = [row for row in rows if row["corpus"] != settings.support]
    corpora = _by_corpus([*support_rows, *query_rows])
    support = [as_transcript(row, quantity) for row in support_rows]
    labelled_rows = [row for row, transcript in zip(support_rows, support, strict=True) if transcript.is_known]
    queries = [as_transcript(row, quantity, labelled=False) for row in query_rows]
    task = study_task(settings.labels, quantity, [transcript for transcript in support if transcript.is_known], queries)

    if not findings.errors:
        _check_columns(settings, rows, findings)
    # Where reading failed and left no label, all that follows from that would only bury the cause.
    has_failed = bool(findings.errors) and not labelled_rows
    if not has_failed:
        _note_unlabelled(settings, corpora, findings)
    _check_transcription(corpora, findings)
    for warning in other_task.corpus_warnings(labelled_rows, _by_corpus(query_rows)):
        findings.warn(warning, severity=Severity.INVALID, public=warning)
    overlap = _check_people(settings, corpora, labelled_rows, query_rows, findings)
    if not has_failed:
        _check_support(settings, task, _fold_tasks(settings, task, support, drawn or {}, findings), findings)

    # The queries of this task are all that get a prediction.
    whole_task = replace(task, queries=[*support, *task.queries]) if settings.folds else task
    prompters = {key: model.prompter for key, model in models.items()}
    for method in settings.methods:
        requirements.check_files(whole_task, method, prompters, findings)
    _check_models(whole_task, settings.methods, models, findings)
    findings.merge()

    sizes = Sizes(
        corpora={name: _size(corpus) for name, corpus in corpora.items()},
        classes=len(settings.labels),
        support=len(task.support),
        queries=len(task.queries),
        models=_sizes_by_model(whole_task, settings.methods, models),
    )
    return Inspection(overlap, sizes)
