"""One choice of demos. Every prompt that it implies is checked against the model's context."""

from da4icl.corpus.problems import Findings
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import learned_by
from da4icl.methods.prompting.index import Index, build_index
from da4icl.methods.task import Chosen, Prepared, Task
from da4icl.pipeline.storage import method_files
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.job_inputs import JobInputs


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


def index(inputs: JobInputs, settings: Index, fold: int | None, learner: Method | None, demos_file: StrPath) -> None:
    """Writes one task's demos. `learner` is the method that was fitted for this retrieval, if it learns anything."""
    task = inputs.task(fold)
    main = method_files.read_index(inputs.main_demos[0]) if inputs.main_demos else {}
    fitted = Prepared(weights=inputs.weights(learner, fold) if learner else None)
    chosen = build_index(task, settings, main, learned_by(learner, fitted))
    if task.frozen:
        Findings(errors=_misfits(task, settings, chosen)).stop_on_errors(most=10)
    method_files.write_index(demos_file, settings.role, chosen)
