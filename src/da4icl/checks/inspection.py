"""Everything that can be known to be wrong, or worth a warning, before the model loads."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from da4icl.checks import requirements
from da4icl.checks.cohort import check_covariates, check_target, uneven_folds
from da4icl.checks.novelty import corpus_warnings
from da4icl.config.study import Settings
from da4icl.corpus.overlap import Overlap, Rows, find_overlap
from da4icl.corpus.people import near_copies, repeats_across, repeats_within
from da4icl.corpus.rows import measurements
from da4icl.corpus.words import filler_warnings
from da4icl.errors import StudyError, some
from da4icl.evaluation.design import Splitting, assign_folds
from da4icl.findings import Findings, Severity, Unreadable
from da4icl.methods.base import OnModel
from da4icl.methods.folds import holding_out, inner_tasks
from da4icl.methods.task import Task, as_transcript, study_task
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.model import ModelSettings

Prompters = Mapping[ModelSettings, Prompter]  # for each language model of the config
Corpora = Mapping[str, Rows]  # by name, the support corpus first
FoldNumbers = dict[int | None, dict[str, int]]  # for each repeat, each support transcript's outer fold by its id


@dataclass
class Inspection:
    """What an inspection gives besides its findings."""

    overlap: list[Overlap]
    folds: FoldNumbers
    task: Task  # whose queries are all that get a prediction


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
    overlap = find_overlap(labelled, queries)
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
            findings.error(*repeats_within(corpus, rows))
        if not is_support:
            findings.error(*repeats_across(corpus, labelled, rows, overlap))
        if settings.folds or not is_support:
            findings.warn(*near_copies(name, rows, is_support))
    return overlap


def draw_folds(settings: Settings, corpus: Sequence[Transcript]) -> FoldNumbers:
    """The outer folds of the support corpus, drawn or from the user's table. There are none without `folds`."""
    if not settings.folds:
        return {}
    labels = settings.prediction_target.labels
    return {
        repeat: assign_folds(corpus, labels, Splitting(settings.folds, settings.fold_file, repeat))
        for repeat in settings.draws
    }


def _fold_tasks(settings: Settings, task: Task, folds: FoldNumbers) -> list[list[Task]]:
    """For each repeat, the task of each outer fold."""
    by_repeat = []
    for fold_of in folds.values():
        numbers = [fold_of[transcript.id] for transcript in task.support]
        by_repeat.append([holding_out(task, numbers, fold) for fold in range(settings.folds or 0)])
    return by_repeat


def _check_support(settings: Settings, task: Task, draws: Sequence[Sequence[Task]], findings: Findings) -> None:
    """Checks that the support set is enough for every method: whole, in each outer fold, and in inner folds."""
    requirements.check_support(task, draws, settings.methods, settings.support, findings)
    folds = draws[0] if draws else []  # whoever makes them uneven does so in every draw
    findings.warn(*uneven_folds(settings.support, folds, "folds"))
    if not folds and any(map(requirements.has_inner_folds, settings.methods)):
        with suppress(StudyError):  # which `check_support` has reported
            findings.warn(*uneven_folds(settings.support, inner_tasks(task), "inner folds"))


def _check_models(settings: Settings, task: Task, prompters: Prompters, findings: Findings) -> None:
    for model, prompter in prompters.items():
        of_model = Findings()
        requirements.check_lengths(task, prompter, of_model)
        for method in settings.methods:
            for part in method.parts:
                if isinstance(part, OnModel) and settings.model_of(part) == model:
                    part.check_model(task, prompter, method.holds_out, of_model)
        findings.extend(of_model, prefix=f"With {model.name}: " if len(prompters) > 1 else "")


def inspect_study(settings: Settings, rows: Rows, prompters: Prompters, findings: Findings) -> Inspection:
    """Adds to `findings`. `rows` has all corpora."""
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
    for warning in corpus_warnings(labelled_rows, _by_corpus(query_rows)):
        findings.warn(warning, severity=Severity.INVALID, public=warning)
    overlap = _check_people(settings, corpora, labelled_rows, query_rows, findings)
    folds: FoldNumbers = {}
    if not has_failed:
        try:
            folds = draw_folds(settings, support)
        except Unreadable as error:
            findings.error(*error.messages)
        _check_support(settings, task, _fold_tasks(settings, task, folds), findings)

    # The queries of this task are all that get a prediction.
    whole_task = replace(task, queries=[*support, *task.queries]) if settings.folds else task
    requirements.check_files(settings, whole_task, prompters, findings)
    _check_models(settings, whole_task, prompters, findings)
    findings.merge()
    return Inspection(overlap, folds, whole_task)
