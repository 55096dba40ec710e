"""What each method needs of the support set, of its files and of its model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from da4icl.checks.own_code import check_own_code
from da4icl.config.study import Settings
from da4icl.errors import StudyError, some
from da4icl.findings import Findings
from da4icl.methods.base import Method, OnModel
from da4icl.methods.folds import inner_tasks
from da4icl.methods.imported import Imported
from da4icl.methods.in_context import InContext
from da4icl.methods.task import Task
from da4icl.prompt import Prompter
from da4icl.settings.model import ModelSettings
from da4icl.user_code import is_reference


def has_inner_folds(method: Method) -> bool:
    """Whether a method, or a part of it, splits the support set to choose or calibrate anything."""
    return method.holds_out or any(part.needs.inner_folds for part in method.parts)


def _least_per_class(method: Method) -> int:
    """The fewest support transcripts of each class with which a method can run."""
    if not isinstance(method, InContext):
        return 0 if isinstance(method, Imported) else 1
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
            f"too few support transcripts labelled {short[0]}{where}: {counts[short[0]]}, and {method.name} needs "
            f"{needed}. Add some, or check where labels come from: label_file, folder names, `aliases`, "
            "and a table's column, which needs the header `label` or its own in `columns`."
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
                "what needs inner folds: `readout: states`, calibrate, blend, bert-*, and auto for gamma or layer "
                "(a probe's default)."
            )


def _too_few_in_any(whole: Task, draws: Sequence[Sequence[Task]], method: Method, splits: int) -> Iterator[str]:
    yield from _too_few(whole, method, splits, "")
    for seed, folds in enumerate(draws):
        of_seed = f" of seed {seed}" if seed else ""
        for number, fold in enumerate(folds):
            yield from _too_few(fold, method, splits, f" with fold {number}{of_seed} held out")


def check_support(
    whole: Task, draws: Sequence[Sequence[Task]], methods: Sequence[Method], corpus: str, findings: Findings
) -> None:
    """The support set must be large enough for each method. `draws` has the tasks of each draw's folds."""
    for method in methods:
        for part in method.parts:
            splits = int(method.holds_out) + int(part.needs.inner_folds)
            if problem := next(_too_few_in_any(whole, draws[: method.seeds], part, splits), None):
                findings.error(f"{corpus}: {problem}")


def check_files(
    settings: Settings, task: Task, prompters: Mapping[ModelSettings, Prompter], findings: Findings
) -> None:
    """The methods' own files must suit the task, whose queries are all that get a prediction, with folds too."""
    for method in settings.methods:
        for part in method.parts:
            try:
                part.check(task, method.holds_out, findings)
                prompter = prompters.get(part.model or settings.model) if isinstance(part, OnModel) else None
                check_own_code(task, part, prompter, findings)
            except StudyError as error:
                findings.error(str(error))


def check_lengths(task: Task, prompter: Prompter, findings: Findings) -> None:
    """Each transcript must fit the model's context. Those that `max_transcript_tokens` cuts get a warning."""
    everyone = task.everyone
    limit = prompter.limit
    cut = [transcript for transcript in everyone if limit and prompter.length(transcript.text) > limit]
    if cut:
        names = some(f"{transcript.corpus}/{transcript.id}" for transcript in cut)
        findings.warn(f"{len(cut)} of {len(everyone)} transcripts are cut to {limit} tokens: {names}.")
    for transcript in everyone:
        if problem := prompter.misfit([], transcript):
            findings.error(problem)
