"""The fold of each transcript of a cross-validated corpus."""

from collections.abc import Mapping, Sequence
from typing import Any

from da4icl.corpus.measurements import measurements
from da4icl.evaluation.splitting import Splitting, assign_folds
from da4icl.findings import Unreadable
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.retrieval import Transcript


def _for_splitting(row: Mapping[str, Any], quantity: str | None) -> Transcript:
    """A row with all that decides its fold: its id, its group, and its label or value."""
    if not quantity:
        return Transcript(row["corpus"], row["id"], "", group=row["group"], label=row["label"])
    value = measurements(row).get(quantity)
    return Transcript(
        row["corpus"], row["id"], "", group=row["group"], value=value if isinstance(value, float) else None
    )


def split(
    support_file: StrPath,
    labels: Sequence[str],
    quantity: str | None,
    folds: int,
    users_folds: str | None,
    draws: Sequence[int | None],
    folds_file: StrPath,
) -> None:
    """Writes each transcript's fold in each draw, or from the user's table. It writes no row if that cannot be done."""
    rows = schemas.read_rows(support_file)
    transcripts = [_for_splitting(row, quantity) for row in rows]
    placed = []
    try:
        for draw in draws:
            fold_of = assign_folds(transcripts, () if quantity else labels, Splitting(folds, users_folds, draw))
            placed += [row | {"fold": fold_of[row["id"]], "draw": draw} for row in rows]
    except Unreadable:  # `validate` then stops the run, and says why among all other problems
        placed = []
    schemas.write_rows(folds_file, placed, schemas.FOLDS)
