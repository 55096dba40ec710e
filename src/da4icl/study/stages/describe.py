"""The model's tokenizer, chat template and shape."""

from dataclasses import asdict

from da4icl.engine import card
from da4icl.engine.lock import LockedModel
from da4icl.files import write_json
from da4icl.study.job import Job


def describe(job: Job) -> None:
    described, tokenizer = card.describe(LockedModel(**job.params["model"]), job.params["chat_template"] == "auto")
    write_json(job.folder / "card.json", asdict(described))
    with job.writing("tokenizer.json") as path:
        path.write_text(tokenizer, encoding="utf-8")
