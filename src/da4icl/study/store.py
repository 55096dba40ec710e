"""The formats of the data between stages."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from da4icl.engine.passes import Floats
from da4icl.methods.task import Chosen, Score, Slot, Vectors
from da4icl.retrieval import Demo, Transcript
from da4icl.study.node import PASSES, Artifact

_TEXT, _INT, _REAL, _FLAG, _FLOATS = pa.string(), pa.int32(), pa.float64(), pa.bool_(), pa.list_(pa.float32())


def _schema(**columns: pa.DataType) -> pa.Schema:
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
)
OVERLAP = _schema(support_id=_TEXT, reason=_TEXT, similarity=_REAL, via=_TEXT)
EMBEDDINGS = _schema(n_tokens=_INT, embedding=_FLOATS, norm_sums=_FLOATS, n_normed=_INT)
INDEX = _schema(
    role=_TEXT, seed=_INT, member=_INT, excluded=pa.list_(_TEXT), position=_INT, criterion=_TEXT, demo_id=_TEXT
)
FOLDS = _schema(fold=_INT)
_READINGS = dict.fromkeys(("margin", "label_mass", "probability", "threshold"), _REAL)
SCORES = _schema(seed=_INT, answer=pa.int8(), prompt=_TEXT, **_READINGS)
PREDICTIONS = _schema(method=_TEXT, seed=_INT, predicted=_TEXT, **_READINGS)


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]], schema: pa.Schema) -> None:
    pq.write_table(pa.Table.from_pylist(list(rows), schema), path)


def read_rows(artifact: Artifact, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    return list(pq.ParquetFile(artifact.file()).read(columns).to_pylist())


def read_transcripts(artifact: Artifact, labelled: bool) -> list[Transcript]:
    """Either the transcripts that have a label, with it, or all of them with their labels left unread."""
    rows = read_rows(artifact, ["corpus", "id", "text", *(["label", "group"] if labelled else [])])
    return [Transcript(**row) for row in rows if not labelled or row["label"] is not None]


def write_scores(path: Path, scores: Iterable[Score]) -> None:
    write_rows(path, (score._asdict() for score in scores), SCORES)


def read_scores(artifact: Artifact) -> list[Score]:
    return [Score(**row) for row in read_rows(artifact)]


def write_costs(path: Path, costs: Mapping[bytes, int]) -> None:
    pq.write_table(pa.table({"key": pa.array(costs, pa.binary()), "tokens": pa.array(costs.values(), _INT)}), path)


def read_costs(artifact: Artifact) -> dict[bytes, int]:
    return dict(zip(*pq.ParquetFile(artifact.file(PASSES)).read().to_pydict().values(), strict=True))


class EmbeddingRow(NamedTuple):
    n_tokens: int
    embedding: Floats
    norm_sums: Floats
    n_normed: int


def read_embeddings(artifact: Artifact) -> dict[tuple[str, str], EmbeddingRow]:
    return {
        (row["corpus"], row["id"]): EmbeddingRow(
            row["n_tokens"],
            np.array(row["embedding"], np.float32),
            np.array(row["norm_sums"], np.float32),
            row["n_normed"],
        )
        for row in read_rows(artifact)
    }


def write_index(path: Path, role: str, chosen: Chosen) -> None:
    # A slot with no demos keeps one row, without a position.
    rows = (
        slot._asdict() | {"role": role} | ({"position": n, "criterion": d.criterion, "demo_id": d.id} if d else {})
        for slot, demos in chosen.items()
        for n, d in enumerate(demos or [None])
    )
    write_rows(path, rows, INDEX)


def read_index(artifact: Artifact) -> Chosen:
    chosen: dict[Slot, tuple[Demo, ...]] = defaultdict(tuple)
    for row in read_rows(artifact):
        slot = Slot(row["corpus"], row["id"], row["seed"], row["member"], tuple(row["excluded"]))
        chosen[slot] += () if row["position"] is None else (Demo(row["demo_id"], row["criterion"]),)
    return dict(chosen)


def _hdf5(path: Path, mode: str) -> Any:
    import h5py

    # Locking fails on some shared file systems, and each file has one writer.
    return h5py.File(path, mode, locking=False)


def write_vectors(path: Path, vectors: Vectors, width: int) -> None:
    import h5py

    most = max((len(subs) for _, subs in vectors.rows), default=0)
    padded = [[*subs, *[""] * (most - len(subs))] for _, subs in vectors.rows]
    with _hdf5(path, "w") as file:
        file["mu"] = vectors.mu
        file["ids"] = np.array([id_ for id_, _ in vectors.rows], h5py.string_dtype())
        file["sub_demos"] = np.array(padded, h5py.string_dtype()).reshape(len(padded), most)
        for block in range(len(vectors.mu)):
            layer = np.array([vector[block] for vector in vectors.rows.values()], np.float32)
            file[f"layers/{block}"] = layer.reshape(len(padded), width)


def read_vectors(artifact: Artifact) -> Vectors:
    with _hdf5(artifact.file(), "r") as file:
        mu = file["mu"][:]
        states = np.stack([file[f"layers/{block}"][:] for block in range(len(mu))], axis=1)
        subs = [tuple(id_.decode() for id_ in row if id_) for row in file["sub_demos"][:]]
        return Vectors(mu, dict(zip(zip(file["ids"].asstr()[:], subs, strict=True), states, strict=True)))
