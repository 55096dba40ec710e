"""The tables that methods' jobs write, as the methods' own types: demos, scores, and the costs of passes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from da4icl.methods.task import Chosen, Score, Slot
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, StrPath, among, checked
from da4icl.pipeline.storage.outer_folds import Draw, Fold, fold_of
from da4icl.retrieval import Demo


def _index_rows(role: str, draw: Draw, chosen: Chosen) -> Iterator[dict[str, Any]]:
    for slot, demos in chosen.items():
        row = slot._asdict() | {"role": role, "draw": draw}
        if not demos:
            yield row  # without a position, so that the slot is kept
        for position, demo in enumerate(demos):
            yield row | {"position": position, "criterion": demo.criterion, "demo_id": demo.id}


def write_index(path: StrPath, role: str, by_draw: Mapping[Draw, Chosen]) -> None:
    """Writes a choice of main demos or of sub-demos, for each draw of the folds."""
    rows = (row for draw, chosen in by_draw.items() for row in _index_rows(role, draw, chosen))
    schemas.write_rows(path, rows, schemas.INDEX)


def read_index(path: StrPath) -> dict[Draw, Chosen]:
    """The choices of demos that `write_index` wrote. A draw in which no one gets demos is not among them."""
    by_draw: dict[Draw, dict[Slot, list[Demo]]] = defaultdict(dict)
    for row in schemas.read_rows(path):
        slot = Slot(row["corpus"], row["id"], row["seed"], row["member"], tuple(row["excluded"]))
        demos = by_draw[row.get("draw")].setdefault(slot, [])
        if row["position"] is not None:
            demos.append(Demo(row["demo_id"], row["criterion"]))
    return {draw: {slot: tuple(demos) for slot, demos in chosen.items()} for draw, chosen in by_draw.items()}


def write_scores(path: StrPath, scores: Mapping[tuple[str, Fold | None], Iterable[Score]]) -> None:
    """Writes scores that go by method and outer fold."""
    rows = (
        score._asdict() | {"method": method} | ({"fold": fold.number, "draw": fold.draw} if fold else {})
        for (method, fold), of_task in scores.items()
        for score in of_task
    )
    schemas.write_rows(path, rows, schemas.SCORES)


def _layer_rows(scores: Mapping[tuple[str, Fold | None], Iterable[Score]]) -> Iterator[dict[str, Any]]:
    for (method, fold), of_task in scores.items():
        for score in of_task:
            if score.layers is None:
                continue
            lens, effects, readout = score.layers
            row = score._asdict() | {"method": method, "draw": fold.draw if fold else None, "lens": lens.flatten()}
            if effects is not None:
                row |= {"cosine": effects[:, 0], "rescale": effects[:, 1]}
            if readout is not None:
                row["readout"] = readout.flatten()
            yield row


def write_layers(path: StrPath, scores: Mapping[tuple[str, Fold | None], Iterable[Score]]) -> None:
    """Writes the `layers` of those scores that have them."""
    schemas.write_rows(path, _layer_rows(scores), schemas.LAYERS)


class ScoreFiles:
    """Files of scores, each of which is read once."""

    def __init__(self, paths: Sequence[StrPath]) -> None:
        self._paths = paths

    @cached_property
    def _scores(self) -> dict[tuple[StrPath, str, Fold | None], list[Score]]:
        scores = defaultdict(list)
        for path in self._paths:
            for row in schemas.read_rows(path):
                method = row.pop("method")
                fold = fold_of(row.pop("fold"), row.pop("draw", None))
                row["values"] = tuple(row["values"])
                scores[path, method, fold].append(Score(**row))
        return scores

    def of(self, method: str, fold: Fold | None, artifacts: Sequence[Artifact] | None = None) -> list[Score]:
        """A method's scores for one outer fold, from all the files or from those in these artifacts."""
        paths = self._paths if artifacts is None else among(self._paths, artifacts)
        return [score for path in paths for score in self._scores[path, method, fold]]


def write_costs(path: Path, accounts: Mapping[str, Mapping[bytes, int]]) -> None:
    """Writes the tokens of each pass, by account and by the pass's key."""
    rows = (
        {"account": account, "key": key, "tokens": tokens}
        for account, passes in accounts.items()
        for key, tokens in passes.items()
    )
    schemas.write_rows(path, rows, schemas.COSTS)


def read_costs(path: Path) -> dict[str, dict[bytes, int]]:
    """The accounts that `write_costs` wrote."""
    columns = pq.ParquetFile(checked(path)).read().to_pydict()
    accounts: dict[str, dict[bytes, int]] = defaultdict(dict)
    for account, key, tokens in zip(columns["account"], columns["key"], columns["tokens"], strict=True):
        accounts[account][key] = tokens
    return accounts
