"""One choice of demos. Every prompt that it implies is checked against the model's context."""

from da4icl.corpus.problems import Findings
from da4icl.method_settings import Index
from da4icl.methods.index import build_index
from da4icl.study import store
from da4icl.study.job import Job


def index(job: Job) -> None:
    settings, task = Index(**job.params["index"]), job.task()
    chosen = build_index(task, settings, job.index("main"))
    if settings.own_file:
        job.check_source(settings.own_file)
    centres = {(t.corpus, t.id): t for t in (*task.support, *task.queries)}
    misfits = {}
    for slot, demos in chosen.items():
        shown = task.transcripts(demos)
        last = shown.pop() if settings.pseudo_query else centres[slot.corpus, slot.id]
        if problem := task.model.prompter.misfit(shown, last, as_demo=settings.role == "sub"):
            misfits[last] = problem
    Findings(errors=list(misfits.values())).stop_on_errors(most=10)
    with job.writing() as path:
        store.write_index(path, settings.role, chosen)
