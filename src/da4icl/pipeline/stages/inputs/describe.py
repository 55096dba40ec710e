"""The model's tokenizer, chat template and shape."""

from dataclasses import asdict
from pathlib import Path

from da4icl.engine.card import describe as read_card
from da4icl.engine.lock import LockedModel
from da4icl.files import replacing, write_json
from da4icl.pipeline.storage.artifacts import StrPath


def describe(
    model: LockedModel, chat_template: bool, answer_turn: str, card_file: StrPath, tokenizer_file: StrPath
) -> None:
    """Writes the model's card and its tokenizer, without loading its weights."""
    card, tokenizer = read_card(model, chat_template, answer_turn)
    write_json(Path(card_file), asdict(card))
    with replacing(Path(tokenizer_file)) as scratch:
        scratch.write_text(tokenizer, encoding="utf-8")
