"""Everything that can be known to be wrong, or worth a warning, before the model loads."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from da4icl.checks.cohort import check_comparators, check_covariates, check_target, uneven_folds
from da4icl.checks.exports import check_exports
from da4icl.checks.novelty import corpus_warnings
from da4icl.checks.own_code import check_own_code
from da4icl.config.study import Settings
from da4icl.corpus.overlap import Overlap, Rows, find_overlap
from da4icl.corpus.people import near_copies, repeats_across, repeats_within
from da4icl.corpus.rows import measurements
from da4icl.corpus.visits import visit_order
from da4icl.corpus.words import filler_warnings
from da4icl.errors import StudyError, some
from da4icl.evaluation.design import Splitting, assign_folds
from da4icl.findings import Findings, Severity, Unreadable
from da4icl.methods.base import External, Method, OnModel
from da4icl.methods.in_context import InContext
from da4icl.methods.task import Task, as_transcript, holding_out, inner_tasks, study_task
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings.types import ModelSettings
from da4icl.user_code import is_reference

Prompters = Mapping[ModelSettings, Prompter]  # for each language model of the config
Corpora = Mapping[str, Rows]  # by name, the support corpus first
FoldNumbers = dict[int | None, dict[str, int]]  # for each repeat, each support transcript's outer fold by its id


@dataclass
class Inspection:
    """What an inspection gives besides its findings."""

    overlap: list[Overlap]
    folds: FoldNumbers
    task: Task  # whose queries are all that get a prediction


# The corpora


def _by_corpus(rows: Rows) -> Corpora:
    corpora = defaultdict(list)
    for row in rows:
        corpora[row["corpus"]].append(row)
    return dict(corpora)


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
        texts = "transcripts" if settings.is_speech else "texts"
        findings.leave_out(f"{name}: {len(ids)} {texts} have no {quantity or 'label'} and {fate}: {some(ids)}.")


def _check_transcription(corpora: Corpora, findings: Findings) -> None:
    """Compares how the corpora were transcribed, without the recordings that still wait for their words."""
    texts = {name: [row["text"] for row in rows if not row.get("waits")] for name, rows in corpora.items()}
    for warning in filler_warnings(texts):
        findings.warn(warning, severity=Severity.BIASED, public=warning)


def _check_visits(name: str, rows: Rows, findings: Findings) -> None:
    order = visit_order(rows)
    transcripts = Counter(row["participant"] for row in rows if row["id"] not in order)
    if unordered := [participant for participant, count in transcripts.items() if count > 1]:
        findings.note(
            f"{name}: the transcripts of {some(unordered)} have no known order in time, and so no follow-up. For that, "
            "give each a `visit`: a number, or a date such as 2025-03-31."
        )


def _check_people(
    settings: Settings, corpora: Corpora, labelled: Rows, queries: Rows, findings: Findings
) -> list[Overlap]:
    """Looks for people and texts that stand twice. Gives the queries' overlap with the labelled support rows."""
    overlap = find_overlap(labelled, queries)
    overlapping = {(pair.corpus, pair.id) for pair in overlap}
    for name, count in Counter(corpus for corpus, _ in overlapping).items():
        total = len({row["id"] for row in corpora[name]})
        how = ", by text or by participant" if settings.is_speech else ""
        findings.note(
            f"{name}: {count} of {total} texts overlap the training set{how}. The headline figures leave these out."
        )
    for name, rows in corpora.items():
        corpus = settings.corpus_named(name)
        is_support = name == settings.support
        # An estimator has neither folds nor queries, and its caller splits the people.
        if corpus.is_speech and (settings.folds or queries):
            findings.error(*repeats_within(corpus, rows))
        if corpus.is_speech and not is_support:
            findings.error(*repeats_across(corpus, labelled, rows, overlap))
        if settings.folds or not is_support:
            findings.warn(*near_copies(corpus, rows, is_support))
    return overlap


# The folds, and the size of the support set


def draw_folds(settings: Settings, corpus: Sequence[Transcript]) -> FoldNumbers:
    """The outer folds of the support corpus, drawn or from the user's table. There are none without `folds`."""
    if not settings.folds:
        return {}
    labels = settings.prediction_target.labels
    return {
        repeat: assign_folds(corpus, labels, Splitting(settings.folds, settings.fold_file, repeat))
        for repeat in settings.repeats
    }


def has_inner_folds(method: Method) -> bool:
    """Whether a method, or a part of it, splits the support set to choose or calibrate anything."""
    return method.holds_out or any(part.needs.inner_folds for part in method.parts)


def _least_per_class(method: Method) -> int:
    """The fewest support transcripts of each class with which a method can run."""
    if not isinstance(method, InContext):
        return 0 if isinstance(method, External) else 1
    least = 0
    for index in method.needs.indexes:
        if not is_reference(index.retrieval):
            barred = method.n_pairs if index.exclude_main else int(index.role == "sub")
            least = max(least, index.pairs + index.pseudo_query + barred)
    return least


def _too_few(task: Task, method: Method, splits: int, where: str) -> Iterator[str]:
    """How a support set is too small for a method, which splits it into inner folds `splits` times over."""
    counts = Counter(transcript.label for transcript in task.support)
    needed = _least_per_class(method)
    if short := [label for label in task.labels if counts[label] < needed]:
        yield (
            f"too few training transcripts labelled {short[0]}{where}: {counts[short[0]]}, and {method.name} needs "
            f"{needed}. Add some, or check where labels come from: label_file, folder names, `aliases`, "
            "and a table's column, which needs the header `label` or its own in `columns`."
        )
    if task.quantity and needed and len(task.support) < 2:
        yield f"too few training transcripts have a {task.quantity}{where}: {len(task.support)}. Add some."
    if splits:
        try:
            for inner in inner_tasks(task):
                yield from _too_few(inner, method, splits - 1, " in an inner fold")
        except StudyError as error:
            yield (
                f"{method.name} holds out part of the training set{where}. {error} Add transcripts, or do without "
                "what needs inner folds: `readout: states`, calibrate, blend, bert-*, and auto for gamma or layer "
                "(a probe's default)."
            )


def _too_few_in_any(whole: Task, repeats: Sequence[Sequence[Task]], method: Method, splits: int) -> Iterator[str]:
    yield from _too_few(whole, method, splits, "")
    for seed, folds in enumerate(repeats):
        of_seed = f" of seed {seed}" if seed else ""
        for number, fold in enumerate(folds):
            yield from _too_few(fold, method, splits, f" with fold {number}{of_seed} held out")


def _check_support(settings: Settings, task: Task, folds: FoldNumbers, findings: Findings) -> None:
    """Checks that the support set is enough for every method: whole, in each outer fold, and in inner folds."""
    repeats = []
    for fold_of in folds.values():
        numbers = [fold_of[transcript.id] for transcript in task.support]
        repeats.append([holding_out(task, numbers, fold) for fold in range(settings.folds or 0)])
    for method in settings.methods:
        for part in method.parts:
            splits = int(method.holds_out) + int(part.needs.inner_folds)
            if problem := next(_too_few_in_any(task, repeats[: method.seeds], part, splits), None):
                findings.error(f"{settings.support}: {problem}")
    if repeats:  # whoever makes the folds uneven does so in every repeat
        findings.warn(*uneven_folds(settings.support, repeats[0], "folds"))
    elif any(map(has_inner_folds, settings.methods)):
        with suppress(StudyError):  # which is reported above
            findings.warn(*uneven_folds(settings.support, inner_tasks(task), "inner folds"))


# The methods and their models


def _check_files(settings: Settings, task: Task, prompters: Prompters, findings: Findings) -> None:
    """The methods' own files must suit the task, whose queries are all that get a prediction, with folds too."""
    for method in settings.methods:
        for part in method.parts:
            try:
                part.check(task, method.holds_out, findings)
                prompter = prompters.get(part.model or settings.model) if isinstance(part, OnModel) else None
                check_own_code(task, part, prompter, findings)
            except StudyError as error:
                findings.error(str(error))


def _check_lengths(task: Task, prompter: Prompter, findings: Findings) -> None:
    """Each transcript must fit the model's context. Those that `max_transcript_tokens` cuts get a warning."""
    everyone = task.everyone
    limit = prompter.limit
    cut = [transcript for transcript in everyone if limit and prompter.length(transcript.text) > limit]
    if cut:
        names = some(f"{transcript.corpus}/{transcript.id}" for transcript in cut)
        findings.warn(f"{len(cut)} of {len(everyone)} transcripts are cut to {limit} tokens: {names}.")
    for transcript in everyone:
        if problem := prompter.too_long([], transcript):
            findings.error(problem)


def _check_models(settings: Settings, task: Task, prompters: Prompters, findings: Findings) -> None:
    for model, prompter in prompters.items():
        of_model = Findings()
        _check_lengths(task, prompter, of_model)
        for method in settings.methods:
            for part in method.parts:
                if isinstance(part, OnModel) and settings.model_of(part) == model:
                    part.check_model(task, prompter, method.holds_out, of_model)
        findings.extend(of_model, prefix=f"With {model.name}: " if len(prompters) > 1 else "")


# All of it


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
        measured = {name: list(map(measurements, of_corpus)) for name, of_corpus in corpora.items()}
        check_target(settings, measured, findings)
        check_covariates(settings, measured, findings)
        check_comparators(settings, measured, findings)
    # Where reading failed and left no label, all that follows from that would only bury the cause.
    has_failed = bool(findings.errors) and not labelled_rows
    if not has_failed:
        _note_unlabelled(settings, corpora, findings)
    if settings.is_speech:
        _check_transcription(corpora, findings)
        for warning in corpus_warnings(labelled_rows, _by_corpus(query_rows)):
            findings.warn(warning, severity=Severity.INVALID, public=warning)
        for name, of_corpus in corpora.items():
            _check_visits(name, of_corpus, findings)
    overlap = _check_people(settings, corpora, labelled_rows, query_rows, findings)
    folds: FoldNumbers = {}
    if not has_failed:
        try:
            folds = draw_folds(settings, support)
        except Unreadable as error:
            findings.error(*error.messages)
        _check_support(settings, task, folds, findings)

    # The queries of this task are all that get a prediction.
    whole_task = replace(task, queries=[*support, *task.queries]) if settings.folds else task
    _check_files(settings, whole_task, prompters, findings)
    _check_models(settings, whole_task, prompters, findings)
    check_exports(settings, corpora, findings)
    findings.merge()
    return Inspection(overlap, folds, whole_task)
