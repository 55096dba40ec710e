"""The fold of each transcript of a cross-validated corpus."""

from da4icl.retrieval import Transcript
from da4icl.study import store
from da4icl.study.job import Job
from da4icl.study.splitting import Splitting, assign_folds


def split(job: Job) -> None:
    splitting = Splitting(*job.params["splitting"])
    rows = store.read_rows(job.parent("support"), ["corpus", "id", "text", "label", "group"])
    numbers = assign_folds([Transcript(**row) for row in rows], [label.name for label in job.labels], splitting)
    if splitting.fold_file:
        job.check_source(splitting.fold_file)
    with job.writing() as path:
        store.write_rows(path, (row | {"fold": numbers[row["id"]]} for row in rows), store.FOLDS)
