"""A job's folder under artifacts/: the record that says it is finished and whole, and the formats of its files.

Tables are in Parquet and hidden states in HDF5. A file's attributes say which model, labels and methods it is of:
`DataFrame.attrs`, or `attrs` in h5py.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from da4icl.engine.passes import Floats
from da4icl.errors import StudyError
from da4icl.files import in_study, keep_private, read_sealed, replacing, sealed, write_json
from da4icl.hashing import checksum
from da4icl.methods.demos import Index
from da4icl.methods.task import Chosen, Score, Slot, Task, VectorSource
from da4icl.prompt import ModelInfo
from da4icl.retrieval import Demo, Transcript
from da4icl.study.study import Fold

ARTIFACTS = Path("artifacts")
HISTORY = ARTIFACTS / "history"
RECORD = "node.json"  # written last, so an artifact without one is unfinished
FORMAT = 3  # of that, and of run.json
QUICK_BYTES = 2**26  # before a run, a larger file is checked by its size alone

StrPath = str | Path


class Damaged(StudyError):
    """A file of an artifact is not as its job wrote it."""

    def __init__(self, path: Path) -> None:
        # A run would not notice it by itself in a large file.
        remedy = "Delete it and run" if path.exists() and path.stat().st_size > QUICK_BYTES else "Run"
        super().__init__(f"{path} is missing or damaged. {remedy} the study again, and it will be recomputed.")


@dataclass(frozen=True)
class Artifact:
    """What one job writes."""

    path: Path  # from the study's folder

    @property
    def folder(self) -> Path:
        return in_study(self.path)

    @property
    def kind(self) -> str:
        """The folder under artifacts/ in which it lies, which is named after its rule."""
        return self.path.parent.name

    @property
    def is_done(self) -> bool:
        return (self.folder / RECORD).exists()

    @cached_property
    def record(self) -> dict[str, Any]:
        """Its job's settings, inputs and `facts`, and its `files`. It raises `Damaged` unless that is whole."""
        record = read_sealed(self.folder / RECORD)
        if record is None:
            raise Damaged(self.folder / RECORD)
        return record

    @property
    def facts(self) -> dict[str, Any]:
        """What its job observed, such as its time, its tokens and the versions that made its numbers."""
        return dict(self.record["facts"])

    def file(self, name: str, quick: bool = False) -> Path:
        """One of its files, checked against its checksum."""
        path = self.folder / name
        written = self.record["files"][name]
        if not path.exists() or path.stat().st_size != written["bytes"]:
            raise Damaged(path)
        if not (quick and written["bytes"] > QUICK_BYTES) and checksum(path) != written["sha256"]:
            raise Damaged(path)
        return path

    def verify(self, quick: bool = False) -> None:
        """Raises `Damaged` unless all its files are as its job wrote them."""
        for name in self.record["files"]:
            self.file(name, quick)

    def finish(self, record: Mapping[str, Any]) -> None:
        """Writes the record, with the checksum of each file that is there."""
        files = {
            path.relative_to(self.folder).as_posix(): {"bytes": path.stat().st_size, "sha256": checksum(path)}
            for path in sorted(self.folder.rglob("*"))
            if path.is_file()
        }
        write_json(self.folder / RECORD, sealed({"format": FORMAT, **record, "files": files}))
        keep_private(self.folder)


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
# `draw` is the seed whose own folds a row is for. It is null where no seed has its own.
FOLDS = _schema(fold=_INT, draw=_INT)
DEMOS = _schema(
    role=_TEXT,
    retrieval=_TEXT,
    fold=_INT,
    draw=_INT,
    seed=_INT,
    member=_INT,
    excluded=pa.list_(_TEXT),
    position=_INT,
    criterion=_TEXT,
    demo_id=_TEXT,
    demo_label=_TEXT,
    settings=_TEXT,  # JSON: all of the `Index`
)
_READINGS = dict.fromkeys(("margin", "label_mass", "probability", "threshold"), _REAL)
SCORES = _schema(
    method=_TEXT,
    fold=_INT,
    draw=_INT,
    seed=_INT,
    answer=pa.int8(),
    prompt=_TEXT,
    generated=_TEXT,
    values=pa.list_(_REAL),
    **_READINGS,
)
# Each list runs over the layers. `lens` and `readout` have a layer's values one after the other.
LAYERS = _schema(
    method=_TEXT,
    draw=_INT,
    seed=_INT,
    **dict.fromkeys(("lens", "readout", "cosine", "rescale", "attention"), pa.list_(_REAL)),
)


def predictions_schema(score_columns: Iterable[str], predicts_number: bool) -> pa.Schema:
    """The schema of seeds' answers, with a target's columns of scores."""
    predicted = _REAL if predicts_number else _TEXT
    return _schema(
        method=_TEXT,
        seed=_INT,
        predicted=predicted,
        generated=_TEXT,
        **_READINGS,
        **dict.fromkeys(score_columns, _REAL),
    )


def write_rows(
    path: StrPath, rows: Iterable[Mapping[str, Any]], schema: pa.Schema, attributes: Mapping[str, Any] | None = None
) -> None:
    """Writes the schema's columns of these rows as Parquet."""
    if attributes:
        schema = schema.with_metadata({"PANDAS_ATTRS": json.dumps(attributes)})
    waiting = iter(rows)
    with replacing(Path(path)) as scratch, pq.ParquetWriter(scratch, schema) as writer:
        while batch := list(islice(waiting, ROWS_AT_ONCE)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def read_rows(path: Path, **allowed: Container[Any]) -> Iterator[dict[str, Any]]:
    """The rows of a Parquet file, or those whose values in the named columns are among the allowed ones."""
    for batch in pq.ParquetFile(path).iter_batches():
        for column, values in allowed.items():
            batch = batch.filter(pa.array([value in values for value in batch[column].to_pylist()], _FLAG))
        yield from batch.to_pylist()


def fold_cells(fold: Fold | None) -> dict[str, int | None]:
    return {"fold": fold.number, "draw": fold.repeat} if fold else {}


def fold_in(row: Mapping[str, Any]) -> Fold | None:
    """The inverse of `fold_cells`."""
    return None if row.get("fold") is None else Fold(row["fold"], row.get("draw"))


# Embeddings


class EmbeddingRow(NamedTuple):
    """What one transcript's zero-shot pass gave."""

    n_tokens: int
    embedding: NDArray[np.float32]  # (width,)
    norm_sums: NDArray[np.float32]  # (layers,)
    n_normed: int  # the tokens in those sums


def _as_matrix(lists: pa.ListArray) -> NDArray[np.float32]:
    return np.array(lists.flatten().to_numpy()).reshape(len(lists), -1)


def read_embeddings(path: Path) -> dict[tuple[str, str], EmbeddingRow]:
    """The rows by corpus and id. As Python numbers, or in one batch, they would take many times the memory."""
    rows: dict[tuple[str, str], EmbeddingRow] = {}
    file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    for batch in file.iter_batches(64, use_threads=False):
        embeddings = _as_matrix(batch["embedding"])
        norm_sums = _as_matrix(batch["norm_sums"])
        for number, row in enumerate(batch.select(["corpus", "id", "n_tokens", "n_normed"]).to_pylist()):
            rows[row["corpus"], row["id"]] = EmbeddingRow(
                row["n_tokens"], embeddings[number], norm_sums[number], row["n_normed"]
            )
    return rows


# Demos


def demo_rows(task: Task, index: Index, fold: Fold | None, chosen: Chosen) -> Iterator[dict[str, Any]]:
    shared = {"role": index.role, "retrieval": index.retrieval, "settings": index.model_dump_json()} | fold_cells(fold)
    for slot, demos in chosen.items():
        row = slot._asdict() | shared
        if not demos:
            yield row  # without a position, so that the slot is kept
        for position, (demo_id, criterion) in enumerate(demos):
            label = task.by_id[demo_id].label
            yield row | {"position": position, "criterion": criterion, "demo_id": demo_id, "demo_label": label}


def demos_in(rows: Iterable[Mapping[str, Any]]) -> dict[Fold | None, Chosen]:
    """The inverse of `demo_rows`, for the rows of one index."""
    by_fold: dict[Fold | None, Chosen] = defaultdict(dict)
    for row in rows:
        chosen = by_fold[fold_in(row)]
        slot = Slot(row["corpus"], row["id"], row["seed"], row["member"], tuple(row["excluded"]))
        earlier = chosen[slot] if row["position"] else ()
        chosen[slot] = earlier if row["position"] is None else (*earlier, Demo(row["demo_id"], row["criterion"]))
    return dict(by_fold)


# Scores

ScoresByTask = Mapping[tuple[str, Fold | None], Iterable[Score]]  # by a method's key and the outer fold


def score_rows(scores: ScoresByTask) -> Iterator[dict[str, Any]]:
    for (method, fold), of_task in scores.items():
        for score in of_task:
            yield score._asdict() | {"method": method} | fold_cells(fold)


def score_in(row: Mapping[str, Any]) -> Score:
    """The inverse of `score_rows`, for one row."""
    fields = {name: row[name] for name in Score._fields if name in row}
    return Score(**fields)._replace(values=tuple(row.get("values", ())))


def layer_rows(scores: ScoresByTask) -> Iterator[dict[str, Any]]:
    """The `layers` of those scores that have them."""
    for row in score_rows(scores):
        if row["layers"] is None:
            continue
        lens, effects, readout, attention = row["layers"]
        row |= {"lens": lens.flatten(), "attention": attention}
        if effects is not None:
            row |= {"cosine": effects[:, 0], "rescale": effects[:, 1]}
        if readout is not None:
            row["readout"] = readout.flatten()
        yield row


# Hidden states


def _hdf5(path: Path, mode: str) -> Any:
    import h5py

    # Locking fails on some shared file systems, and each file has one writer.
    return h5py.File(path, mode, locking=False)


def _text_array(values: Sequence[Any]) -> Any:
    import h5py

    return np.array(values, h5py.string_dtype())


@contextmanager
def writing_states(
    path: StrPath, transcripts: Sequence[Transcript], info: ModelInfo, attributes: Mapping[str, Any]
) -> Iterator[Callable[[Floats], None]]:
    """Yields a function that adds the next transcripts' states.

    The file has `corpora`, `ids`, and `states` of shape (transcripts, layers, width).
    """
    with replacing(Path(path)) as scratch, _hdf5(scratch, "w") as file:
        file.attrs.update({name: json.dumps(value) for name, value in attributes.items()})
        file["corpora"] = _text_array([transcript.corpus for transcript in transcripts])
        file["ids"] = _text_array([transcript.id for transcript in transcripts])
        states = file.create_dataset("states", (len(transcripts), info.layers, info.width), np.float32)
        written = 0

        def append(rows: Floats) -> None:
            nonlocal written
            states[written : written + len(rows)] = rows
            written += len(rows)

        yield append


def read_states(path: Path) -> dict[tuple[str, str], Floats]:
    """The states by corpus and id. They are mapped from the file, so that only those that are used take memory."""
    with _hdf5(path, "r") as file:
        keys = list(zip(file["corpora"].asstr()[:], file["ids"].asstr()[:], strict=True))
        if not keys:
            return {}
        states = np.memmap(path, np.float32, "r", file["states"].id.get_offset(), file["states"].shape)
    return dict(zip(keys, states, strict=True))


def write_vectors(
    path: StrPath,
    task: Task,
    vectors: Mapping[VectorSource, Floats],
    mu: Sequence[Floats],
    attributes: Mapping[str, Any],
) -> None:
    """Writes the vectors of all tasks. `mu` has that of the whole support set, and then that of each outer fold.

    The file has a row for each demo and list of sub-demos, in `ids`, `labels`, `sub_demos` and `layers/<number>`, which
    has the shape (rows, width). μ is in `mu`, and each fold's in `fold_mu`.
    """
    info = task.model.prompter.info
    most_sub_demos = max((len(source.sub_demos) for source in vectors), default=0)
    padded = [[*source.sub_demos] + [""] * (most_sub_demos - len(source.sub_demos)) for source in vectors]
    with replacing(Path(path)) as scratch, _hdf5(scratch, "w") as file:
        file.attrs.update({name: json.dumps(value) for name, value in attributes.items()})
        file["mu"] = mu[0]
        file["fold_mu"] = np.array(mu[1:], np.float32)
        file["ids"] = _text_array([source.id for source in vectors])
        file["labels"] = _text_array([task.by_id[source.id].label for source in vectors])
        file["sub_demos"] = _text_array(padded).reshape(len(vectors), most_sub_demos)
        for layer in range(info.layers):
            rows = np.array([vector[layer] for vector in vectors.values()], np.float32)
            file[f"layers/{layer}"] = rows.reshape(len(vectors), info.width)


def read_vectors(path: Path) -> dict[VectorSource, Floats]:
    with _hdf5(path, "r") as file:
        states = np.stack([file[f"layers/{layer}"][:] for layer in range(len(file["mu"]))], axis=1)
        sub_demos = [tuple(id_.decode() for id_ in padded if id_) for padded in file["sub_demos"][:]]
        return dict(zip(map(VectorSource, file["ids"].asstr()[:], sub_demos), states, strict=True))
