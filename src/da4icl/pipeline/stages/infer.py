"""One seed's answers, for every method."""

from collections import defaultdict
from collections.abc import Sequence

from da4icl.methods.task import ANY_SEED
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Artifact, StrPath
from da4icl.target import Verdict, target_of


def infer(
    scores: Sequence[StrPath],
    corpora: Sequence[StrPath],
    labels: Sequence[str],
    quantity: str | None,
    seed: int,
    methods: Sequence[tuple[str, float, str, Sequence[Artifact]]],
    predictions: StrPath,
) -> None:
    """Each method comes as its name, its temperature, the name that its scores go by, and their artifacts."""
    texts = {(t.corpus, t.id): t.text for corpus in corpora for t in schemas.read_transcripts(corpus, labelled=False)}
    rows, target, answers = defaultdict(list), target_of(labels, quantity), []
    for file in scores:
        artifact = Artifact.holding(file)
        for row in schemas.read_seeds(file, (seed, ANY_SEED)):
            rows[artifact, row["method"]].append(row)
    for name, temperature, key, artifacts in methods:
        for row in (row for artifact in artifacts for row in rows[artifact, key]):
            verdict = Verdict(row["margin"], row["answer"], row["values"])
            answer = target.answer_for_seed(verdict, temperature, seed, texts[row["corpus"], row["id"]])
            answers.append(row | {"method": name, "seed": seed} | target.cells(verdict.margin, answer, verdict.values))
    schemas.write_rows(predictions, answers, schemas.predictions_schema(target))
