"""The texts and the model that every contender of the benchmark gets."""

import argparse
import csv
import random
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, LlamaConfig

from da4icl.config.study import Settings
from da4icl.corpus.words import normalise
from da4icl.engine import devices
from da4icl.engine.loading import load_model
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.engine.model_info import describe
from da4icl.prompt import ModelInfo, Prompter
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings


class Shape(NamedTuple):
    """The sizes of a Llama with random weights."""

    vocabulary: int
    width: int
    feed_forward_width: int
    heads: int
    key_heads: int


RANDOM_8B = "random-8b"
RANDOM_TINY = "random-tiny"
SHAPES = {RANDOM_8B: Shape(128256, 4096, 14336, 32, 8), RANDOM_TINY: Shape(1024, 64, 128, 4, 2)}
BATCH_TOKENS = 16384  # of the plain loop on a GPU
LABELS = ("AD", "HC")
GAMMA = (1.0, 0.2, 0.2, 1.0)


def _random_texts(corpus: str, count: int) -> list[Transcript]:
    """Random words at the length of real texts, the classes taken in turn."""
    draw = random.Random(corpus)
    texts = [" ".join(draw.choices("abcdefghijklmnop", k=draw.randint(60, 160))) for _ in range(count)]
    return [Transcript(corpus, str(number), text, LABELS[number % 2]) for number, text in enumerate(texts)]


def _texts(corpus: str, path: Path | None, count: int) -> list[Transcript]:
    """The first `count` rows of a file, the classes taken in turn; with no file, random words."""
    if path is None:
        return _random_texts(corpus, count)
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    classes = []
    for name, label in zip(sorted({row["label"] for row in rows}), LABELS, strict=True):
        members = [row for row in rows if row["label"] == name]
        classes.append([Transcript(corpus, row["id"], normalise(row["text"]), label) for row in members])
    in_turn = [transcript for pair in zip_longest(*classes) for transcript in pair if transcript is not None]
    return in_turn[:count]


def _llama(shape: Shape, layers: int) -> LlamaConfig:
    return LlamaConfig(
        vocab_size=shape.vocabulary,
        hidden_size=shape.width,
        intermediate_size=shape.feed_forward_width,
        num_hidden_layers=layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        max_position_embeddings=131072,
    )


def _random_info(shape: Shape, layers: int) -> ModelInfo:
    """As much of a model's description as prompts need."""
    return ModelInfo(
        layers=layers,
        width=shape.width,
        cache_width=0,
        context=None,
        parameters=0,
        opening=[0],
        system_indent="",
        middle=[],
        user_indent="",
        end_tokens=[],
    )


def _word_tokenizer(transcripts: list[Transcript]) -> str:
    """A tokenizer, as JSON, with a token for each word of these transcripts and of the default prompt."""
    tokenizer = Tokenizer(models.WordLevel(unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    texts = [transcript.text for transcript in transcripts] + [str(Settings().model_dump())]
    tokenizer.train_from_iterator(texts, trainers.WordLevelTrainer(special_tokens=["?"], show_progress=False))
    return tokenizer.to_str()


@dataclass
class Workload:
    """The texts, and all that a contender's process needs to load the model."""

    support: list[Transcript]
    queries: list[Transcript]
    model: LockedModel
    info: ModelInfo
    tokenizer: str  # as JSON
    device: str
    seeds: int
    batch_tokens: int  # 0 is one prompt at a time

    @classmethod
    def of(cls, options: argparse.Namespace, n_support: int, n_queries: int) -> "Workload":
        """The workload that the options of speed.py describe."""
        support = _texts("support", options.support, n_support)
        queries = _texts("queries", options.queries, n_queries)
        device = devices.pick_device(options.device)
        dtype = devices.best_dtype(device) if options.dtype == "auto" else options.dtype
        batch_tokens = options.batch_tokens
        if batch_tokens is None:
            batch_tokens = 0 if device.type == "cpu" else BATCH_TOKENS
        if options.model in SHAPES:
            model = LockedModel(options.model, "", dtype, is_folder=False)
            info = _random_info(SHAPES[options.model], options.layers)
            tokenizer = _word_tokenizer(support + queries)
        else:
            model = ModelLock().pin(ModelSettings(name=options.model, dtype=dtype))
            info, tokenizer = describe(model, chat_template=True, answer_turn="user")
        return cls(support, queries, model, info, tokenizer, str(device), options.seeds, batch_tokens)

    def prompter(self) -> Prompter:
        """A prompter with the default templates and labels."""
        defaults = Settings()
        labels = {label.name: label.text for label in defaults.labels}
        return Prompter(self.info, Tokenizer.from_str(self.tokenizer), defaults.prompt, labels)

    def load(self) -> Any:
        """The Transformers model. Random weights are the same in every process."""
        if self.model.name not in SHAPES:
            return load_model(self.model, self.device, None, self.info.parameters)
        devices.use_cpus(None)
        torch.manual_seed(0)
        config = _llama(SHAPES[self.model.name], self.info.layers)
        with torch.device(self.device):
            return AutoModelForCausalLM.from_config(config, dtype=getattr(torch, self.model.dtype)).eval()
