"""Where the queries' labels first meet the predictions."""

import pandas as pd

from da4icl.evaluation.study import evaluate
from da4icl.study.job import Job


def statistics(job: Job) -> None:
    def read(*roles: str) -> pd.DataFrame:
        return pd.concat([pd.read_parquet(a.file()) for role in roles for a in job.parents(role)], ignore_index=True)

    transcripts, overlap = read("support", "queries"), read("validate")
    keys = ["corpus", "id"]
    transcripts["overlap"] = transcripts.set_index(keys).index.isin(overlap.set_index(keys).index)
    folds = read("split") if job.parents("split") else transcripts[keys].assign(fold=None)
    transcripts = transcripts.merge(folds.astype({"fold": "Int32"}), on=keys, how="left")
    predictions = read("infer").merge(transcripts[[*keys, "label", "fold"]], on=keys, validate="many_to_one")
    ranks = {"corpus": list(transcripts["corpus"].unique()), "method": job.params["methods"]}
    predictions = predictions.sort_values(
        ["corpus", "method", "seed", "id"], key=lambda c: c.map(ranks[c.name].index) if c.name in ranks else c
    )[[*keys, "method", "seed", "label", "predicted", "margin", "label_mass", "probability", "threshold", "fold"]]

    labels = job.labels[0].name, job.labels[1].name
    tables = evaluate(predictions, transcripts, labels, job.params["reference"])._asdict()
    for name, table in (tables | {"transcripts": transcripts, "predictions": predictions}).items():
        with job.writing(f"{name}.parquet") as path:
            table.to_parquet(path, index=False)
