"""Hidden states in HDF5: each transcript's averaged states, and the demos' task vectors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from da4icl.engine.passes import Floats
from da4icl.files import replacing
from da4icl.methods.task import Vectors
from da4icl.pipeline.storage.artifacts import StrPath, checked
from da4icl.prompt import ModelCard
from da4icl.retrieval import Transcript
from da4icl.study_folder import in_study


def _hdf5(path: Path, mode: str) -> Any:
    import h5py

    # Locking fails on some shared file systems, and each file has one writer.
    return h5py.File(path, mode, locking=False)


def _text_array(values: Sequence[Any]) -> Any:
    import h5py

    return np.array(values, h5py.string_dtype())


@contextmanager
def writing_states(
    path: StrPath, transcripts: Sequence[Transcript], card: ModelCard
) -> Iterator[Callable[[Floats], None]]:
    """Yields a function that adds the next transcripts' states."""
    with replacing(Path(path)) as scratch, _hdf5(scratch, "w") as file:
        file["corpora"] = _text_array([transcript.corpus for transcript in transcripts])
        file["ids"] = _text_array([transcript.id for transcript in transcripts])
        states = file.create_dataset("states", (len(transcripts), card.blocks, card.width), np.float32)
        written = 0

        def append(rows: Floats) -> None:
            nonlocal written
            states[written : written + len(rows)] = rows
            written += len(rows)

        yield append


def read_states(path: StrPath) -> dict[tuple[str, str], Floats]:
    """The states by corpus and id. They are mapped from the file, so that only those that are used take memory."""
    path = checked(path)
    with _hdf5(path, "r") as file:
        keys = list(zip(file["corpora"].asstr()[:], file["ids"].asstr()[:], strict=True))
        if not keys:
            return {}
        states = np.memmap(path, np.float32, "r", file["states"].id.get_offset(), file["states"].shape)
    return dict(zip(keys, states, strict=True))


def write_vectors(path: StrPath, vectors: Vectors, fold_mu: Sequence[Floats], width: int) -> None:
    """Writes the vectors of all tasks, with the μ of the whole support set and that of each outer fold."""
    count = len(vectors.rows)
    most_sub_demos = max((len(sub_demos) for _, sub_demos in vectors.rows), default=0)
    padded = [[*sub_demos] + [""] * (most_sub_demos - len(sub_demos)) for _, sub_demos in vectors.rows]
    with replacing(Path(path)) as scratch, _hdf5(scratch, "w") as file:
        file["mu"] = vectors.mu
        file["fold_mu"] = np.array(fold_mu, np.float32)
        file["ids"] = _text_array([demo for demo, _ in vectors.rows])
        file["sub_demos"] = _text_array(padded).reshape(count, most_sub_demos)
        for block in range(len(vectors.mu)):
            layer = np.array([vector[block] for vector in vectors.rows.values()], np.float32)
            file[f"layers/{block}"] = layer.reshape(count, width)


def read_vectors(path: StrPath) -> Vectors:
    """The vectors of all tasks, with the μ of the whole support set."""
    with _hdf5(checked(path), "r") as file:
        mu = file["mu"][:]
        states = np.stack([file[f"layers/{block}"][:] for block in range(len(mu))], axis=1)
        sub_demos = [tuple(id_.decode() for id_ in padded if id_) for padded in file["sub_demos"][:]]
        keys = zip(file["ids"].asstr()[:], sub_demos, strict=True)
        return Vectors(mu, dict(zip(keys, states, strict=True)))


def read_fold_mu(path: StrPath, place: int) -> Floats:
    """The μ of the support set without one outer fold, which has this place among those of all draws."""
    with _hdf5(in_study(path), "r") as file:
        return np.array(file["fold_mu"][place])
