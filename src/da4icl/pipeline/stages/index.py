"""One choice of demos. Every prompt that it implies is checked against the model's context."""

from da4icl.corpus.problems import Findings
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import learned_by
from da4icl.methods.prompting.index import Index, build_index
from da4icl.methods.task import Prepared
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.job_inputs import JobInputs


def index(data: JobInputs, settings: Index, fold: int | None, learner: Method | None, demos: StrPath) -> None:
    """`learner` is the method that was fitted for this retrieval, if it learns anything."""
    task, main = data.task(fold), next(map(schemas.read_index, data.main_demos), {})
    fitted = Prepared(weights=data.weights(learner, fold) if learner else None)
    chosen = build_index(task, settings, main, learned_by(learner, fitted))
    centres = {(t.corpus, t.id): t for t in task.everyone}
    misfits = {}
    for slot, own in chosen.items() if task.frozen else ():
        shown = task.transcripts(own)
        last = shown.pop() if settings.pseudo_query else centres[slot.corpus, slot.id]
        if problem := task.model.prompter.misfit(shown, last, as_demo=settings.role == "sub"):
            misfits[last] = problem
    Findings(errors=list(misfits.values())).stop_on_errors(most=10)
    schemas.write_index(demos, settings.role, chosen)
