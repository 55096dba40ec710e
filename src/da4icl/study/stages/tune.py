"""One method's out-of-fold scores on the support set, and under `gamma: auto` its γ. It sees no query."""

from da4icl.files import write_json
from da4icl.methods import tuning
from da4icl.study import store
from da4icl.study.job import Job
from da4icl.study.node import CHOICE


def tune(job: Job) -> None:
    method = job.method()
    tried = tuning.trials(job.task(), method, job.params["calibrate"], job.folder / ".folds")
    job.check_sources()
    chosen = tuning.best(tried)
    with job.writing() as path:
        store.write_scores(path, chosen.held_out)
    job.facts["held_out"] = chosen.quality._asdict()
    if method.chooses_gamma:
        curve = [trial.method.model_dump(mode="json", include={"gamma"}) | trial.quality._asdict() for trial in tried]
        choice = chosen.method.model_dump(mode="json", include={"gamma"}) | {"curve": curve}
        write_json(job.folder / CHOICE, choice)
        job.facts |= choice
