"""The task vectors of every sub-demo index, and μ."""

from pathlib import Path

from da4icl.engine.passes import Floats
from da4icl.methods.prompting import vectors as extraction
from da4icl.methods.prompting.embedding import Embedded, mean_norms
from da4icl.methods.task import Vectors
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, Facts, StrPath
from da4icl.pipeline.storage.job_inputs import JobInputs


def _mu(data: JobInputs, fold: int | None) -> Floats:
    rows = ((t, data.embedded[t.corpus, t.id]) for t in data.task(fold).support)
    return mean_norms([Embedded(t, row.norm_sums, row.n_normed) for t, row in rows])


def extract_vectors(data: JobInputs, vectors: StrPath) -> Facts:
    """A demo and its sub-demos decide a vector, so all folds share the rows. Each has a μ of its own."""
    task, (mu, *fold_mu) = data.task(), (_mu(data, fold) for fold in data.tasks)
    indexes = {Artifact.holding(file).name: schemas.read_index(file) for file in data.sub_demos}
    engine, found = task.model.engine, Vectors(mu, {})
    with engine.holding(run for sub in indexes.values() for run in extraction.vector_passes(task, sub).values()):
        for name, sub in indexes.items():
            with engine.charging(name):
                found.rows.update(extraction.extract_vectors(task, sub, mu).rows)
    schemas.write_vectors(vectors, found, fold_mu, task.model.prompter.card.width)
    return data.spent(Path(vectors).parent)
