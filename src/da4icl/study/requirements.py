"""What each method needs of the support set, of its files and of its model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from math import isnan
from typing import NamedTuple

from da4icl.corpus.problems import Findings
from da4icl.errors import StudyError, some
from da4icl.method_settings import Anchored, DeltaKnn, Imported, InContext, Lora, Method, TaskVector
from da4icl.methods.folds import inner_tasks
from da4icl.methods.imported import read_predictions
from da4icl.methods.index import load_own
from da4icl.methods.task import Task
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings import Label, PromptSettings, Settings

UNEVEN = 0.4  # the rarer class's share


class Model(NamedTuple):
    name: str
    prompter: Prompter


def _class_size_needed(method: Method) -> int:
    """The fewest support transcripts of each class with which the method can run."""
    if not isinstance(method, InContext):
        return 0 if isinstance(method, Imported) else 1
    if isinstance(method, DeltaKnn):
        return method.pairs
    main, sub = method.main_index, method.sub_index
    needed = main.pairs + main.pseudo_query if main and not main.own_file else 0
    if sub and not sub.own_file:
        needed = max(needed, sub.pairs + (method.n_pairs if sub.exclude_main else 1))
    return needed


def _too_few(task: Task, method: Method, splits: int, where: str) -> Iterator[str]:
    """`splits` is how many times over the method's support set is split into inner folds."""
    counts, needed = Counter(transcript.label for transcript in task.support), _class_size_needed(method)
    if short := [label for label in task.labels if counts[label] < needed]:
        yield (
            f"too few support transcripts labelled {short[0]}{where}: {counts[short[0]]}, and {method.name} needs "
            f"{needed}. Add some, or check where labels come from: label_file, folder names and `aliases`."
        )
    if splits:
        try:
            for inner in inner_tasks(task):
                yield from _too_few(inner, method, splits - 1, " in an inner fold")
        except StudyError as error:
            yield (
                f"{method.name} holds out part of the support set{where}. {error} Add transcripts, or do without "
                "what needs inner folds: calibrate, blend, bert-*, and auto for gamma or layer (a probe's default)."
            )


def check_support(tasks: Sequence[Task], methods: Sequence[Method], corpus: str, findings: Findings) -> None:
    """`tasks` are the whole study's and then each outer fold's."""
    rarer = min(sum(transcript.label == label for transcript in tasks[0].support) for label in tasks[0].labels)
    for method in methods:
        if len(method.parts) > 1 and not method.calibrate and rarer < UNEVEN * len(tasks[0].support):
            findings.warnings.append(
                f"{method.name} answers by the support set's mean score, which with classes this uneven lies inside "
                "the commoner one. Set `calibrate: true` on it."
            )
        for part in method.parts:
            splits = method.holds_out + part.splits_support
            problems = (
                problem
                for number, task in enumerate(tasks)
                for problem in _too_few(task, part, splits, f" with fold {number - 1} held out" * (number > 0))
            )
            if problem := next(problems, None):
                findings.errors.append(f"{corpus}: {problem}")


def check_files(task: Task, method: Method, findings: Findings) -> None:
    """The queries of `task` are all that get a prediction, under cross-validation too."""
    for part in method.parts:
        try:
            for index in filter(None, (part.main_index, part.sub_index)):
                if index.own_file:
                    load_own(index.retrieval)
            if isinstance(part, Imported):
                everyone = {(t.corpus, t.id): t for t in (*task.queries, *(task.support if method.holds_out else ()))}
                scores = read_predictions(part, replace(task, queries=list(everyone.values())), findings)
                if method.holds_out and (len(scores) < len(everyone) or any(isnan(s.margin) for s in scores)):
                    findings.errors.append(
                        f"{part.path}: to be calibrated or blended, it needs a `margin` for each query and an "
                        "out-of-fold one for each support transcript. Add them, or import it as it is."
                    )
        except StudyError as error:
            findings.errors.append(str(error))
        if isinstance(part, Lora) and not find_spec("peft"):
            findings.errors.append(f"{part.name} needs peft. Install it with `pip install peft`.")


def check_prompt(prompt: PromptSettings, labels: Sequence[Label], findings: Findings) -> None:
    usual = Settings()
    if prompt.system == usual.prompt.system and not any(
        a.spellings & b.spellings for a in labels for b in usual.labels
    ):
        findings.warnings.append(
            f"The labels are {labels[0].name} and {labels[1].name}, but the prompt is still the one about dementia and "
            "the Cookie Theft picture. If this is another task, set `prompt`."
        )


def check_depth(method: Method, blocks: int, findings: Findings) -> None:
    if isinstance(method, Anchored) and (bands := max(len(each.bands) for each in method.candidates)) > blocks:
        findings.errors.append(f"{method.name}: gamma has {bands} values for {blocks} blocks. Give fewer.")
    if isinstance(layer := getattr(method, "layer", None), int) and layer >= blocks:
        findings.errors.append(f"{method.name}: layer {layer} is too deep. The last block is {blocks - 1}.")
    if isinstance(method, TaskVector) and method.strength == 1 and method.layer in ("last", blocks - 1):
        findings.notes.append(
            "tv-replace at the last block overwrites the only state that the margin reads. It sees the query only "
            "through the choice of demos, as in the paper."
        )


def check_lengths(task: Task, prompter: Prompter, methods: Sequence[Method], findings: Findings) -> None:
    everyone = list({(t.corpus, t.id): t for t in (*task.queries, *task.support)}.values())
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
    asks_support = any(method.sub_index or method.holds_out for method in prompted)
    last = by_length(everyone if asks_support else task.queries)[-1]
    if problem := prompter.misfit([t for c in classes for t in c[:pairs]], last, generate=generate):
        findings.errors.append(f"Even with the shortest demos: {problem}")
    elif problem := prompter.misfit([t for c in classes for t in c[::-1][:pairs]], last, generate=generate):
        findings.warnings.append(f"If retrieval picks the longest demos, the run will stop after the index. {problem}")
    if any(isinstance(method, DeltaKnn) for method in prompted) and len(longest := by_length(task.support)[-2:]) == 2:
        findings.errors += filter(None, [prompter.misfit(longest[:1], longest[1])])
