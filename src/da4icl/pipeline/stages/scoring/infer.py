"""One seed's answers, for every method. A study has a job for each seed, so this imports no method and no engine."""

from collections import defaultdict
from collections.abc import Sequence

from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, StrPath
from da4icl.target import Verdict, target_of


def infer(
    score_files: Sequence[StrPath],
    corpora: Sequence[StrPath],
    labels: Sequence[str],
    quantity: str | None,
    seed: int,
    any_seed: int,
    methods: Sequence[tuple[str, float, str, Sequence[Artifact]]],
    predictions_file: StrPath,
) -> None:
    """Writes an answer for each score that holds for this seed: its own, and those whose seed is `any_seed`.

    Each method comes as its name, its temperature, the name that its scores go by, and their artifacts.
    """
    target = target_of(labels, quantity)
    texts = schemas.read_texts(map(Artifact.holding, corpora))
    scores = defaultdict(list)
    for file in score_files:
        artifact = Artifact.holding(file)
        for row in schemas.read_seeds(file, (seed, any_seed)):
            scores[artifact, row["method"]].append(row)
    answers = []
    for name, temperature, stored_as, artifacts in methods:
        for artifact in artifacts:
            for row in scores[artifact, stored_as]:
                verdict = Verdict(row["margin"], row["answer"], row["values"])
                answer = target.answer_for_seed(verdict, temperature, seed, texts[row["corpus"], row["id"]])
                cells = target.cells(verdict.margin, answer, verdict.values)
                answers.append(row | {"method": name, "seed": seed} | cells)
    schema = schemas.predictions_schema(target.score_columns, predicts_number=bool(quantity))
    schemas.write_rows(predictions_file, answers, schema)
