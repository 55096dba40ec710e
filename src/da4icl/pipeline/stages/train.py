"""What a method fits to each support set, which is all that it sees: weights for all its seeds, a probe, or Δ."""

from pathlib import Path

from da4icl.engine.progress import between, shares
from da4icl.methods.base import Method
from da4icl.methods.fitting.steps import fit
from da4icl.pipeline.storage.artifacts import Facts, StrPath
from da4icl.pipeline.storage.job_inputs import JobInputs, fitted_folder


def train(data: JobInputs, method: Method, record: StrPath) -> Facts:
    """The method's files go beside the record: the whole support set's there, and each fold's in a folder."""
    folder = Path(record).parent
    for fold, span in shares(data.tasks):
        with between(*span):
            fit(data.task(fold), method, fitted_folder(folder, fold))
    return data.spent(folder) | {"method": method.key}
