"""The fold of each transcript of a cross-validated corpus."""

from collections.abc import Sequence

from da4icl.evaluation.splitting import Splitting, assign_folds
from da4icl.methods.fitting.rows import as_transcript
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import StrPath


def split(
    support: StrPath, labels: Sequence[str], quantity: str | None, count: int, fold_file: str | None, folds: StrPath
) -> None:
    rows = schemas.read_rows(support)
    transcripts = [as_transcript(row, quantity) for row in rows]
    numbers = assign_folds(transcripts, () if quantity else labels, Splitting(count, fold_file))
    schemas.write_rows(folds, (row | {"fold": numbers[row["id"]]} for row in rows), schemas.FOLDS)
