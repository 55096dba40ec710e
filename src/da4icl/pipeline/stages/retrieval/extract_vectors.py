"""The task vectors of every sub-demo index, and μ."""

from pathlib import Path

from da4icl.engine.passes import Floats
from da4icl.methods.prompting import vectors as extraction
from da4icl.methods.prompting.embedding import Embedded, mean_norms
from da4icl.methods.task import Vectors
from da4icl.pipeline.storage import method_files, state_files
from da4icl.pipeline.storage.artifacts import Artifact, StrPath
from da4icl.pipeline.storage.facts import Facts
from da4icl.pipeline.storage.job_inputs import JobInputs
from da4icl.pipeline.storage.outer_folds import Fold


def _mu(inputs: JobInputs, fold: Fold | None) -> Floats:
    embedded = []
    for transcript in inputs.task(fold).support:
        row = inputs.embedded[transcript.corpus, transcript.id]
        embedded.append(Embedded(transcript, row.norm_sums, row.n_normed))
    return mean_norms(embedded)


def extract_vectors(inputs: JobInputs, vectors_file: StrPath) -> Facts:
    """Writes one set of vectors for all tasks, since a demo and its sub-demos decide a vector, and each task's μ."""
    task = inputs.task()
    mu, *fold_mu = [_mu(inputs, fold) for fold in inputs.tasks]
    indexes = [
        (Artifact.holding(file).name, sub)
        for file in inputs.sub_demos
        for sub in method_files.read_index(file).values()
    ]
    passes = (pass_ for _, sub in indexes for pass_ in extraction.vector_passes(task, sub).values())
    vectors = Vectors(mu, {})
    with task.model.engine.holding(passes):
        for name, sub in indexes:
            with task.model.engine.charging(name):
                vectors.rows.update(extraction.extract_vectors(task, sub, mu).rows)
    state_files.write_vectors(vectors_file, vectors, fold_mu, task.model.prompter.card.width)
    return inputs.spent(Path(vectors_file).parent)
