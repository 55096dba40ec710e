"""What a method fits to each support set, which is all that it sees: weights for all its seeds, a probe, or Δ."""

from pathlib import Path

from da4icl.engine.progress import between, shares
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import fit
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.facts import Facts
from da4icl.pipeline.storage.job_inputs import JobInputs, fitted_folder


def train(inputs: JobInputs, method: Method, draws: int, has_whole: bool, record_file: StrPath) -> Facts:
    """Writes the method's files beside the record: the whole support set's there, and each fold's in a folder.

    Without `has_whole` it fits only the folds.
    """
    folder = Path(record_file).parent
    folds = [fold for fold in inputs.tasks_within(draws) if has_whole or fold is not None]
    for fold, span in shares(folds):
        with between(*span):
            fit(inputs.task(fold), method, fitted_folder(folder, fold))
    return inputs.spent(folder) | {"method": method.key}
