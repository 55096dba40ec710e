"""What each method needs of the support set, of its files and of its model."""

from collections import Counter
from collections.abc import Iterator, Sequence

from da4icl.config.study import Settings
from da4icl.corpus.problems import Findings
from da4icl.errors import StudyError, some
from da4icl.methods.abilities import Combines
from da4icl.methods.base import Method
from da4icl.methods.fitting.folds import inner_tasks
from da4icl.methods.task import Task
from da4icl.prompt import Prompter
from da4icl.settings import Label, PromptSettings

UNEVEN = 0.8  # the rarest class's size, against an even share


def _too_few(task: Task, method: Method, splits: int, where: str) -> Iterator[str]:
    """`splits` is how many times over the method's support set is split into inner folds."""
    counts, needed = Counter(transcript.label for transcript in task.support), method.needs.least_per_class
    if short := [label for label in task.labels if counts[label] < needed]:
        yield (
            f"too few support transcripts labelled {short[0]}{where}: {counts[short[0]]}, and {method.name} needs "
            f"{needed}. Add some, or check where labels come from: label_file, folder names and `aliases`."
        )
    if task.quantity and needed and len(task.support) < 2:
        yield f"too few support transcripts have a {task.quantity}{where}: {len(task.support)}. Add some."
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
    counts = [sum(transcript.label == label for transcript in tasks[0].support) for label in tasks[0].labels]
    is_uneven = bool(counts) and min(counts) < UNEVEN * sum(counts) / len(counts)
    for method in methods:
        if isinstance(method, Combines) and not method.calibrate and is_uneven:
            findings.warnings.append(
                f"{method.name} answers by the support set's mean score, which with classes this uneven lies inside "
                "the commoner one. Set `calibrate: true` on it."
            )
        for part in method.parts:
            splits = method.holds_out + part.needs.splits_support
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
            part.check(task, method.holds_out, findings)
        except StudyError as error:
            findings.errors.append(str(error))


def check_prompt(prompt: PromptSettings, labels: Sequence[Label], findings: Findings) -> None:
    usual = Settings()
    if prompt.system == usual.prompt.system and not any(
        a.spellings & b.spellings for a in labels for b in usual.labels
    ):
        findings.warnings.append(
            f"The labels are {' and '.join(label.name for label in labels)}, but the prompt is still the one about "
            "dementia and the Cookie Theft picture. If this is another task, set `prompt`."
        )


def check_lengths(task: Task, prompter: Prompter, findings: Findings) -> None:
    everyone = task.everyone
    if prompter.limit and (cut := [t for t in everyone if prompter.length(t.text) > prompter.limit]):
        names = some(f"{t.corpus}/{t.id}" for t in cut)
        findings.warnings.append(
            f"{len(cut)} of {len(everyone)} transcripts are cut to {prompter.limit} tokens: {names}."
        )
    findings.errors += filter(None, (prompter.misfit([], transcript) for transcript in everyone))
