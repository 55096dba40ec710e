"""One choice of demos. Every prompt that it implies is checked against the model's context."""

from collections.abc import Sequence

from da4icl.findings import stop_on
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import learned_by
from da4icl.methods.prompting.index import Index, build_index
from da4icl.methods.task import Chosen, Prepared, Task
from da4icl.pipeline.storage import method_files
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.pipeline.storage.outer_folds import Draw, fold_of


def _misfits(task: Task, settings: Index, chosen: Chosen) -> list[str]:
    """A message for each transcript that ends a prompt which is too long."""
    centres = {(transcript.corpus, transcript.id): transcript for transcript in task.everyone}
    misfits = {}
    for slot, demos in chosen.items():
        shown = task.transcripts(demos)
        last = shown.pop() if settings.pseudo_query else centres[slot.corpus, slot.id]
        if problem := task.model.prompter.misfit(shown, last, as_demo=settings.role == "sub"):
            misfits[last] = problem
    return list(misfits.values())


def index(
    inputs: JobInputs,
    settings: Index,
    fold_number: int | None,
    draws: Sequence[Draw],
    learner: Method | None,
    demos_file: StrPath,
) -> None:
    """Writes the demos of the task that holds out this fold, in each of these draws.

    `learner` is the method that was fitted for this retrieval, if it learns anything.
    """
    main = method_files.read_index(inputs.main_demos[0]) if inputs.main_demos else {}
    chosen = {}
    for draw in draws:
        fold = fold_of(fold_number, draw)
        task = inputs.task(fold)
        fitted = Prepared(weights=inputs.weights(learner, fold) if learner else None)
        chosen[draw] = build_index(task, settings, main.get(draw), learned_by(learner, fitted))
        if task.frozen:
            stop_on(_misfits(task, settings, chosen[draw]), most=10)
    method_files.write_index(demos_file, settings.role, chosen)
