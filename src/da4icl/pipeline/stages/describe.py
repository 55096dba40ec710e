"""The model's tokenizer, chat template and shape."""

from dataclasses import asdict
from pathlib import Path

from da4icl.engine.card import describe as read_card
from da4icl.engine.lock import LockedModel
from da4icl.files import replacing, write_json
from da4icl.pipeline.storage.artifacts import StrPath


def describe(model: LockedModel, chat_template: bool, answer_turn: str, card: StrPath, tokenizer: StrPath) -> None:
    described, spec = read_card(model, chat_template, answer_turn)
    write_json(Path(card), asdict(described))
    with replacing(Path(tokenizer)) as scratch:
        scratch.write_text(spec, encoding="utf-8")
