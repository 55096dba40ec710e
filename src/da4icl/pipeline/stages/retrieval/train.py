"""What a method fits to each support set, which is all that it sees: weights for all its seeds, a probe, or Δ."""

from pathlib import Path

from da4icl.engine.progress import between, shares
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import fit
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.facts import Facts
from da4icl.pipeline.storage.job_inputs import JobInputs, fitted_folder


def train(inputs: JobInputs, method: Method, draws: int, record_file: StrPath) -> Facts:
    """Writes the method's files beside the record: the whole support set's there, and each fold's in a folder."""
    folder = Path(record_file).parent
    for fold, span in shares(inputs.tasks_within(draws)):
        with between(*span):
            fit(inputs.task(fold), method, fitted_folder(folder, fold))
    return inputs.spent(folder) | {"method": method.key}
