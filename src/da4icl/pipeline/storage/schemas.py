"""The tables between stages, read and written as plain rows.

Every stage has this file in its key, so it knows nothing of methods or of the engine. `method_files.py` and
`state_files.py` have the formats that do.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from da4icl.files import replacing
from da4icl.pipeline.storage.artifacts import Artifact, StrPath, checked

TRANSCRIPT_FILE = "transcripts.parquet"
SCORE_FILE = "scores.parquet"
LAYER_FILE = "layers.parquet"
HELD_OUT = "held_out.parquet"
CHOICES = "choices.json"
PASSES = "passes.bin"  # Parquet: a hash of each pass that a job asked for, for whom, and its tokens
ROWS_AT_ONCE = 2**16

_TEXT, _INT, _REAL, _FLAG, _FLOATS = pa.string(), pa.int32(), pa.float64(), pa.bool_(), pa.list_(pa.float32())


def _schema(**columns: pa.DataType) -> pa.Schema:
    """The schema of a table whose rows are about transcripts."""
    return pa.schema({"corpus": _TEXT, "id": _TEXT} | columns)


TRANSCRIPTS = _schema(
    participant=_TEXT,
    named_participant=_FLAG,
    visit=_TEXT,
    group=_TEXT,
    label=_TEXT,
    text=_TEXT,
    age=_REAL,
    sex=_TEXT,
    mmse=_REAL,
    synthetic=_FLAG,
    read_from=_TEXT,
    further=_TEXT,  # JSON: education, and other columns that are covariates or the target
    delivery=_TEXT,  # JSON: the pauses, marks and times that the text does not show
)
OVERLAP = _schema(support_id=_TEXT, reason=_TEXT, similarity=_REAL, via=_TEXT)
EMBEDDINGS = _schema(n_tokens=_INT, embedding=_FLOATS, norm_sums=_FLOATS, n_normed=_INT)
# `draw` is the seed whose own folds a row is for. It is null, or missing from the file, where no seed has its own.
INDEX = _schema(
    role=_TEXT,
    draw=_INT,
    seed=_INT,
    member=_INT,
    excluded=pa.list_(_TEXT),
    position=_INT,
    criterion=_TEXT,
    demo_id=_TEXT,
)
FOLDS = _schema(fold=_INT, draw=_INT)
_READINGS = dict.fromkeys(("margin", "label_mass", "probability", "threshold"), _REAL)
SCORES = _schema(
    method=_TEXT, fold=_INT, draw=_INT, seed=_INT, answer=pa.int8(), prompt=_TEXT, values=pa.list_(_REAL), **_READINGS
)
# Each list runs over the blocks. `lens` and `readout` have a block's values one after the other.
LAYERS = _schema(
    method=_TEXT, draw=_INT, seed=_INT, **dict.fromkeys(("lens", "readout", "cosine", "rescale"), pa.list_(_REAL))
)
COSTS = pa.schema({"account": _TEXT, "key": pa.binary(), "tokens": _INT})


def predictions_schema(score_columns: Iterable[str], predicts_number: bool) -> pa.Schema:
    """The schema of seeds' answers, with a target's columns of scores."""
    predicted = _REAL if predicts_number else _TEXT
    return _schema(method=_TEXT, seed=_INT, predicted=predicted, **_READINGS, **dict.fromkeys(score_columns, _REAL))


def write_values(path: StrPath, value: Any, kind: Any) -> None:
    """Writes a value as JSON, with the type `kind` as its schema."""
    from pydantic import TypeAdapter

    with replacing(Path(path)) as scratch:
        scratch.write_bytes(TypeAdapter(kind).dump_json(value))


def read_values(path: StrPath, kind: Any) -> Any:
    """The value of type `kind` that `write_values` wrote."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_json(checked(path).read_bytes())


def write_rows(path: StrPath, rows: Iterable[Mapping[str, Any]], schema: pa.Schema) -> None:
    """Writes the schema's columns of these rows as Parquet."""
    waiting = iter(rows)
    with replacing(Path(path)) as scratch, pq.ParquetWriter(scratch, schema) as writer:
        while batch := list(islice(waiting, ROWS_AT_ONCE)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def read_rows(path: StrPath, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """The rows of an artifact's Parquet file, with all columns or with these."""
    return list(pq.ParquetFile(checked(path)).read(columns).to_pylist())


def read_seeds(path: StrPath, seeds: Container[int]) -> Iterator[dict[str, Any]]:
    """The rows of a file of scores that are for one of these seeds."""
    for batch in pq.ParquetFile(checked(path)).iter_batches():
        is_wanted = [seed in seeds for seed in batch["seed"].to_pylist()]
        yield from (batch if all(is_wanted) else batch.filter(is_wanted)).to_pylist()


def read_texts(corpora: Iterable[Artifact]) -> dict[tuple[str, str], str]:
    """The text of each transcript in these artifacts of `preprocess`, by its corpus and id."""
    texts = {}
    for corpus in corpora:
        for row in read_rows(corpus.folder / TRANSCRIPT_FILE, ["corpus", "id", "text"]):
            texts[row["corpus"], row["id"]] = row["text"]
    return texts


def read_folds(files: Iterable[StrPath]) -> dict[int | None, dict[str, int]]:
    """For each draw, each support transcript's outer fold by its id."""
    draws: dict[int | None, dict[str, int]] = {}
    for file in files:
        for row in read_rows(file):
            draws.setdefault(row.get("draw"), {})[row["id"]] = row["fold"]
    return draws


class EmbeddingRow(NamedTuple):
    """What one transcript's zero-shot pass gave."""

    n_tokens: int
    embedding: NDArray[np.float32]  # (width,)
    norm_sums: NDArray[np.float32]  # (blocks,)
    n_normed: int  # the tokens in those sums


def _as_matrix(lists: pa.ListArray) -> NDArray[np.float32]:
    return np.array(lists.flatten().to_numpy()).reshape(len(lists), -1)


def read_embeddings(path: StrPath) -> dict[tuple[str, str], EmbeddingRow]:
    """The rows by corpus and id. As Python numbers, or in one batch, they would take many times the memory."""
    rows: dict[tuple[str, str], EmbeddingRow] = {}
    file = pq.ParquetFile(checked(path), buffer_size=2**20, pre_buffer=False)
    for batch in file.iter_batches(64, use_threads=False):
        embeddings = _as_matrix(batch["embedding"])
        norm_sums = _as_matrix(batch["norm_sums"])
        for number, row in enumerate(batch.select(["corpus", "id", "n_tokens", "n_normed"]).to_pylist()):
            rows[row["corpus"], row["id"]] = EmbeddingRow(
                row["n_tokens"], embeddings[number], norm_sums[number], row["n_normed"]
            )
    return rows
