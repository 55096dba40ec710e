"""The formats of the data between stages."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from da4icl.engine.passes import Floats
from da4icl.files import replacing
from da4icl.methods.fitting.rows import as_transcript
from da4icl.methods.task import Chosen, Score, Slot, Vectors
from da4icl.pipeline.storage.artifacts import Artifact, StrPath, among, checked
from da4icl.prompt import ModelCard
from da4icl.retrieval import Demo, Transcript
from da4icl.study_folder import in_study
from da4icl.target import Classes, Target

SCORE_FILE, HELD_OUT, CHOICES = "scores.parquet", "held_out.parquet", "choices.json"
PASSES = "passes.bin"  # Parquet: a hash of each pass that a job asked for, for whom, and its tokens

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
    read_from=_TEXT,
    further=_TEXT,  # JSON: education, and other columns that are covariates or the target
)
OVERLAP = _schema(support_id=_TEXT, reason=_TEXT, similarity=_REAL, via=_TEXT)
EMBEDDINGS = _schema(n_tokens=_INT, embedding=_FLOATS, norm_sums=_FLOATS, n_normed=_INT)
INDEX = _schema(
    role=_TEXT, seed=_INT, member=_INT, excluded=pa.list_(_TEXT), position=_INT, criterion=_TEXT, demo_id=_TEXT
)
FOLDS = _schema(fold=_INT)
_READINGS = dict.fromkeys(("margin", "label_mass", "probability", "threshold"), _REAL)
SCORES = _schema(
    method=_TEXT, fold=_INT, seed=_INT, answer=pa.int8(), prompt=_TEXT, values=pa.list_(_REAL), **_READINGS
)
COSTS = pa.schema({"account": _TEXT, "key": pa.binary(), "tokens": _INT})


def predictions_schema(target: Target) -> pa.Schema:
    predicted, scores = _TEXT if isinstance(target, Classes) else _REAL, dict.fromkeys(target.score_columns, _REAL)
    return _schema(method=_TEXT, seed=_INT, predicted=predicted, **_READINGS, **scores)


def write_values(path: StrPath, value: Any, kind: Any) -> None:
    """As JSON, with `kind` as its schema."""
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(TypeAdapter(kind).dump_json(value))


def read_values(path: StrPath, kind: Any) -> Any:
    return TypeAdapter(kind).validate_json(checked(path).read_bytes())


def write_rows(path: StrPath, rows: Iterable[Mapping[str, Any]], schema: pa.Schema) -> None:
    waiting = iter(rows)
    with replacing(Path(path)) as scratch, pq.ParquetWriter(scratch, schema) as writer:
        while batch := list(islice(waiting, 2**16)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def read_rows(path: StrPath, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    return list(pq.ParquetFile(checked(path)).read(columns).to_pylist())


def read_seeds(path: StrPath, seeds: Sequence[int]) -> Iterator[dict[str, Any]]:
    for batch in pq.ParquetFile(checked(path)).iter_batches():
        yield from batch.filter([seed in seeds for seed in batch["seed"].to_pylist()]).to_pylist()


def read_transcripts(path: StrPath, labelled: bool, quantity: str | None = None) -> list[Transcript]:
    """Either the transcripts that have what is predicted, with it, or all of them without it."""
    every = (as_transcript(row, quantity, labelled) for row in read_rows(path))
    return [transcript for transcript in every if transcript.is_known or not labelled]


def read_texts(corpora: Iterable[Artifact]) -> dict[tuple[str, str], str]:
    files = (corpus.folder / "transcripts.parquet" for corpus in corpora)
    return {(t.corpus, t.id): t.text for file in files for t in read_transcripts(file, labelled=False)}


def write_scores(path: StrPath, scores: Mapping[tuple[str, int | None], Iterable[Score]]) -> None:
    """`scores` goes by method and outer fold."""
    rows = (s._asdict() | {"method": method, "fold": fold} for (method, fold), own in scores.items() for s in own)
    write_rows(path, rows, SCORES)


class ScoreFiles:
    """Each is read once."""

    def __init__(self, paths: Sequence[StrPath]) -> None:
        self._paths = paths

    @cached_property
    def _scores(self) -> dict[tuple[StrPath, str, int | None], list[Score]]:
        found = defaultdict(list)
        for path in self._paths:
            for row in read_rows(path):
                row["values"] = tuple(row["values"])
                found[path, row.pop("method"), row.pop("fold")].append(Score(**row))
        return found

    def of(self, method: str, fold: int | None, artifacts: Sequence[Artifact] | None = None) -> list[Score]:
        paths = self._paths if artifacts is None else among(self._paths, artifacts)
        return [score for path in paths for score in self._scores[path, method, fold]]


def write_costs(path: Path, accounts: Mapping[str, Mapping[bytes, int]]) -> None:
    rows = (
        {"account": name, "key": k, "tokens": size} for name, costs in accounts.items() for k, size in costs.items()
    )
    write_rows(path, rows, COSTS)


def read_costs(path: Path) -> dict[str, dict[bytes, int]]:
    accounts: dict[str, dict[bytes, int]] = defaultdict(dict)
    for name, key, size in zip(*pq.ParquetFile(checked(path)).read().to_pydict().values(), strict=True):
        accounts[name][key] = size
    return accounts


class EmbeddingRow(NamedTuple):
    n_tokens: int
    embedding: Floats
    norm_sums: Floats
    n_normed: int


def read_embeddings(path: StrPath) -> dict[tuple[str, str], EmbeddingRow]:
    """In small batches, and never as Python numbers, which would take eight times the memory."""
    found: dict[tuple[str, str], EmbeddingRow] = {}
    for batch in pq.ParquetFile(checked(path), buffer_size=2**20, pre_buffer=False).iter_batches(64, use_threads=False):
        corpora, ids, sizes, counts = (batch[name].to_pylist() for name in ("corpus", "id", "n_tokens", "n_normed"))
        phi, norms = (
            batch[name].flatten().to_numpy().copy().reshape(len(batch), -1) for name in ("embedding", "norm_sums")
        )
        found |= zip(zip(corpora, ids, strict=True), map(EmbeddingRow, sizes, phi, norms, counts), strict=True)
    return found


@contextmanager
def writing_states(path: StrPath, whose: Sequence[Transcript], card: ModelCard) -> Iterator[Callable[[Floats], None]]:
    """Yields a function that adds the next transcripts' states."""
    with replacing(Path(path)) as scratch, _hdf5(scratch, "w") as file:
        file["corpora"], file["ids"] = _texts([t.corpus for t in whose]), _texts([t.id for t in whose])
        states, written = file.create_dataset("states", (len(whose), card.blocks, card.width), np.float32), 0

        def append(rows: Floats) -> None:
            nonlocal written
            states[written : written + len(rows)] = rows
            written += len(rows)

        yield append


def read_states(path: StrPath) -> dict[tuple[str, str], Floats]:
    """Mapped from the file, so that only those that are used take memory."""
    path = checked(path)
    with _hdf5(path, "r") as file:
        keys, states = list(zip(file["corpora"].asstr()[:], file["ids"].asstr()[:], strict=True)), file["states"]
        mapped = np.memmap(path, np.float32, "r", states.id.get_offset(), states.shape) if keys else ()
    return dict(zip(keys, mapped, strict=True))


def write_index(path: StrPath, role: str, chosen: Chosen) -> None:
    # A slot with no demos keeps one row, without a position.
    rows = (
        slot._asdict() | {"role": role} | ({"position": n, "criterion": d.criterion, "demo_id": d.id} if d else {})
        for slot, demos in chosen.items()
        for n, d in enumerate(demos or [None])
    )
    write_rows(path, rows, INDEX)


def read_index(path: StrPath) -> Chosen:
    chosen: dict[Slot, tuple[Demo, ...]] = defaultdict(tuple)
    for row in read_rows(path):
        slot = Slot(row["corpus"], row["id"], row["seed"], row["member"], tuple(row["excluded"]))
        chosen[slot] += () if row["position"] is None else (Demo(row["demo_id"], row["criterion"]),)
    return dict(chosen)


def _hdf5(path: Path, mode: str) -> Any:
    import h5py

    # Locking fails on some shared file systems, and each file has one writer.
    return h5py.File(path, mode, locking=False)


def _texts(values: Sequence[Any]) -> Any:
    import h5py

    return np.array(values, h5py.string_dtype())


def write_vectors(path: StrPath, vectors: Vectors, fold_mu: Sequence[Floats], width: int) -> None:
    most = max((len(subs) for _, subs in vectors.rows), default=0)
    padded = [[*subs, *[""] * (most - len(subs))] for _, subs in vectors.rows]
    with replacing(Path(path)) as scratch, _hdf5(scratch, "w") as file:
        file["mu"], file["fold_mu"] = vectors.mu, np.array(fold_mu, np.float32)
        file["ids"] = _texts([id_ for id_, _ in vectors.rows])
        file["sub_demos"] = _texts(padded).reshape(len(padded), most)
        for block in range(len(vectors.mu)):
            layer = np.array([vector[block] for vector in vectors.rows.values()], np.float32)
            file[f"layers/{block}"] = layer.reshape(len(padded), width)


def read_fold_mu(path: StrPath, fold: int) -> Floats:
    with _hdf5(in_study(path), "r") as file:
        return np.array(file["fold_mu"][fold])


def read_vectors(path: StrPath) -> Vectors:
    with _hdf5(checked(path), "r") as file:
        mu = file["mu"][:]
        states = np.stack([file[f"layers/{block}"][:] for block in range(len(mu))], axis=1)
        subs = [tuple(id_.decode() for id_ in row if id_) for row in file["sub_demos"][:]]
        return Vectors(mu, dict(zip(zip(file["ids"].asstr()[:], subs, strict=True), states, strict=True)))
