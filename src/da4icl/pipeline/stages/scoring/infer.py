"""Seeds' answers, for every method. Most studies have a job for each seed, so this imports no method and no engine."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, StrPath
from da4icl.target import Verdict, target_of


def _holds_for(score: Mapping[str, Any], seed: int, any_seed: int) -> bool:
    """Whether a score is this seed's or every seed's, and from no other seed's folds."""
    return score["seed"] in (seed, any_seed) and score["draw"] in (seed, None)


def infer(
    score_files: Sequence[StrPath],
    corpora: Sequence[StrPath],
    labels: Sequence[str],
    quantity: str | None,
    any_seed: int,
    methods: Sequence[tuple[str, Sequence[int], float, str, Sequence[Artifact]]],
    predictions_file: StrPath,
) -> None:
    """Writes each seed's answer to each score that holds for it.

    Each method comes as its name, its seeds here, its temperature, the name that its scores go by, and their artifacts.
    """
    target = target_of(labels, quantity)
    texts = schemas.read_texts(map(Artifact.holding, corpora))
    wanted = {any_seed, *(seed for _, seeds, *_ in methods for seed in seeds)}
    scores = defaultdict(list)
    for file in score_files:
        artifact = Artifact.holding(file)
        for row in schemas.read_seeds(file, wanted):
            scores[artifact, row["method"]].append(row)
    answers = []
    for name, seeds, temperature, stored_as, artifacts in methods:
        rows = [row for artifact in artifacts for row in scores[artifact, stored_as]]
        for row, seed in product(rows, seeds):
            if _holds_for(row, seed, any_seed):
                verdict = Verdict(row["margin"], row["answer"], row["values"])
                answer = target.answer_for_seed(verdict, temperature, seed, texts[row["corpus"], row["id"]])
                cells = target.cells(verdict.margin, answer, verdict.values)
                answers.append(row | {"method": name, "seed": seed} | cells)
    schema = schemas.predictions_schema(target.score_columns, predicts_number=bool(quantity))
    schemas.write_rows(predictions_file, answers, schema)
