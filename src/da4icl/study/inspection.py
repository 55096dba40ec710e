"""Everything that can be known to be wrong, or worth a warning, before the model loads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from da4icl.corpus.overlap import Entry, Overlap, find_overlap, groups
from da4icl.corpus.problems import Findings
from da4icl.corpus.record import Record
from da4icl.corpus.speech import transcription_warnings
from da4icl.errors import StudyError, some
from da4icl.method_settings import Anchored, Bert, Imported, InContext, Lora, Method, TaskVector
from da4icl.methods.folds import INNER_FOLDS, inner_tasks
from da4icl.methods.imported import read_predictions
from da4icl.methods.index import load_own
from da4icl.methods.task import Task
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript

Rows = Sequence[Mapping[str, Any]]  # of store.TRANSCRIPTS


@dataclass
class Inspection:
    findings: Findings
    overlap: list[Overlap]
    sizes: dict[str, Any]  # what estimates of cost need


def _entry(row: Mapping[str, Any]) -> Entry:
    return Entry(*(row[name] for name in Entry._fields))


def transcript_rows(corpus: str, records: Sequence[Record]) -> list[dict[str, Any]]:
    rows = [vars(record) | {"corpus": corpus, "participant": record.participant or record.id} for record in records]
    return [row | {"group": group} for row, group in zip(rows, groups(list(map(_entry, rows))), strict=True)]


def _class_size_needed(method: Method) -> int:
    """The fewest support transcripts of each class with which the method can run."""
    if not isinstance(method, InContext):
        return 0 if isinstance(method, Imported) else 1
    main, sub = method.main_index, method.sub_index
    needed = main.pairs + main.pseudo_query if main and not main.own_file else 0
    if sub and not sub.own_file:
        needed = max(needed, sub.pairs + (method.n_pairs if sub.exclude_main else 1))
    return needed


def _check_classes(task: Task, methods: Sequence[Method], name: str, findings: Findings) -> None:
    counts = Counter(transcript.label for transcript in task.support)
    hungriest = max(methods, key=_class_size_needed)
    for label in task.labels:
        if counts[label] < (needed := _class_size_needed(hungriest)):
            findings.errors.append(
                f"{name}: too few support transcripts labelled {label}: {counts[label]}, and {hungriest.name} needs "
                f"{needed}. Add some, or check where labels come from: label_file, folder names and `aliases`."
            )
    for method in methods:
        if isinstance(method, Bert) or (isinstance(method, TaskVector) and method.layer == "auto"):
            try:
                smallest = min(sum(t.label == c for t in i.support) for i in inner_tasks(task) for c in task.labels)
            except StudyError as error:
                findings.errors.append(f"{name}: {error}")
                return
            if smallest < _class_size_needed(method):
                findings.errors.append(
                    f"{name}: too few of a class for {method.name} in one of its {INNER_FOLDS} inner folds: "
                    f"{smallest}. Add transcripts, or use fewer pairs."
                )


def _check_method(task: Task, method: Method, findings: Findings) -> None:
    try:
        for index in filter(None, (method.main_index, method.sub_index)):
            if index.own_file:
                load_own(index.retrieval)
        if isinstance(method, Imported):
            read_predictions(method, task, findings)
    except StudyError as error:
        findings.errors.append(str(error))
    if isinstance(method, Lora) and not find_spec("peft"):
        findings.errors.append(f"{method.name} needs peft. Install it with `pip install peft`.")
    if task.frozen is None:
        return
    blocks = task.frozen.prompter.card.blocks
    if isinstance(method, Anchored) and len(method.bands) > blocks:
        findings.errors.append(f"{method.name}: gamma has {len(method.bands)} values for {blocks} blocks. Give fewer.")
    if isinstance(method, TaskVector):
        if isinstance(method.layer, int) and method.layer >= blocks:
            findings.errors.append(f"{method.name}: layer {method.layer} is too deep. The last block is {blocks - 1}.")
        if method.strength == 1 and method.layer in ("last", blocks - 1):
            findings.notes.append(
                "tv-replace at the last block overwrites the only state that the margin reads. It sees the query only "
                "through the choice of demos, as in the paper."
            )


def _check_lengths(task: Task, prompter: Prompter, methods: Sequence[Method], findings: Findings) -> None:
    everyone = [*task.support, *task.queries]
    if prompter.limit and (cut := [t for t in everyone if prompter.length(t.text) > prompter.limit]):
        names = some(f"{t.corpus}/{t.id}" for t in cut)
        findings.warnings.append(
            f"{len(cut)} of {len(everyone)} transcripts are cut to {prompter.limit} tokens: {names}."
        )
    prompted = [method for method in methods if isinstance(method, InContext)]
    generate = any(method.decode == "generate" for method in prompted)
    alone = [problem for t in everyone if (problem := prompter.misfit([], t, generate=generate))]
    findings.errors += alone
    if alone or not prompted or not task.queries:
        return

    def by_length(transcripts: Sequence[Transcript]) -> list[Transcript]:
        return sorted(transcripts, key=lambda transcript: prompter.length(transcript.text))

    classes = [by_length([t for t in task.support if t.label == label]) for label in task.labels]
    pairs = max(method.n_pairs for method in prompted)
    last = by_length(everyone if any(method.sub_index for method in prompted) else task.queries)[-1]
    if problem := prompter.misfit([t for c in classes for t in c[:pairs]], last, generate=generate):
        findings.errors.append(f"Even with the shortest demos: {problem}")
    elif problem := prompter.misfit([t for c in classes for t in c[::-1][:pairs]], last, generate=generate):
        findings.warnings.append(f"If retrieval picks the longest demos, the run will stop after the index. {problem}")


def _sizes(task: Task, prompter: Prompter | None) -> dict[str, Any]:
    everyone = [*task.support, *task.queries]
    sizes: dict[str, Any] = {"corpora": Counter(t.corpus for t in everyone), "support": len(task.support)}
    sizes["queries"] = len(task.queries)
    if prompter and task.support and task.queries:
        head, few = len(prompter.head), task.support[0]
        alone = [prompter.size([], transcript) - head for transcript in everyone]
        demos = [prompter.size([demo], few) - prompter.size([], few) for demo in task.support]
        sizes |= {"head": head, "query": sum(alone) / len(alone), "demo": sum(demos) / len(demos)}
        sizes |= {"longest": head + max(alone) + sum(sorted(demos)[-8:]), "card": vars(prompter.card)}
    return sizes


def inspect_study(
    task: Task, name: str, support: Rows, queries: Rows, methods: Sequence[Method], findings: Findings
) -> Inspection:
    """`task` has the labels and the model; its transcripts are taken from the rows. `name` is the support corpus's."""
    labelled = [row for row in support if row["label"] is not None]
    task = replace(
        task,
        support=[Transcript(r["corpus"], r["id"], r["text"], r["label"], r["group"]) for r in labelled],
        queries=[Transcript(r["corpus"], r["id"], r["text"]) for r in queries],
    )
    corpora: dict[str, dict[str, str]] = {}
    unlabelled: dict[str, list[str]] = {}
    for row in (*support, *queries):
        corpora.setdefault(row["corpus"], {})[row["id"]] = row["text"]
        if row["label"] is None:
            unlabelled.setdefault(row["corpus"], []).append(row["id"])
    for corpus, ids in unlabelled.items():
        fate = "cannot be demos" if corpus == name else "are predicted, and left out of the metrics"
        findings.left_out.append(f"{corpus}: {len(ids)} transcripts have no label and {fate}: {some(ids)}.")
    findings.warnings += transcription_warnings(corpora)

    overlap = find_overlap(list(map(_entry, labelled)), list(map(_entry, queries)))
    for corpus, count in Counter(corpus for corpus, _ in {pair[:2] for pair in overlap}).items():
        findings.warnings.append(
            f"{corpus}: {count} of {len(corpora[corpus])} queries overlap the support set, by text or by participant. "
            "Scores on all queries can be too high; those on the disjoint ones leave these out."
        )

    _check_classes(task, methods, name, findings)
    for method in methods:
        _check_method(task, method, findings)
    prompter = task.frozen.prompter if task.frozen else None
    if prompter:
        _check_lengths(task, prompter, methods, findings)
    for messages in vars(findings).values():
        messages[:] = dict.fromkeys(messages)
    return Inspection(findings, overlap, _sizes(task, prompter))
