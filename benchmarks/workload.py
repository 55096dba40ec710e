"""The texts and the model that every contender of the benchmark gets."""

import csv
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, LlamaConfig

from da4icl.config.study import Settings
from da4icl.corpus.cleaning import normalise
from da4icl.engine import devices
from da4icl.engine.card import describe
from da4icl.engine.loading import load_model
from da4icl.engine.lock import LockedModel, ModelLock
from da4icl.prompt import ModelCard, Prompter
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings

RANDOM_8B, RANDOM_TINY = "random-8b", "random-tiny"
# The vocabulary, the width, that of the feed-forward layer, the heads, and those with keys.
SHAPES = {RANDOM_8B: (128256, 4096, 14336, 32, 8), RANDOM_TINY: (1024, 64, 128, 4, 2)}
BATCH_TOKENS = 16384  # of the plain loop on a GPU
LABELS = ("AD", "HC")
GAMMA = (1.0, 0.2, 0.2, 1.0)


def _texts(corpus: str, path: Path | None, count: int) -> list[Transcript]:
    """The first `count` rows, the classes taken in turn; with no file, random words at the length of real texts."""
    if path is None:
        draw = random.Random(corpus)
        texts = [" ".join(draw.choices("abcdefghijklmnop", k=draw.randint(60, 160))) for _ in range(count)]
        return [Transcript(corpus, str(n), text, LABELS[n % 2]) for n, text in enumerate(texts)]
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    names = sorted({row["label"] for row in rows})
    ranked = [
        (rank, Transcript(corpus, row["id"], normalise(row["text"]), label))
        for name, label in zip(names, LABELS, strict=True)
        for rank, row in enumerate(row for row in rows if row["label"] == name)
    ]
    return [transcript for _, transcript in sorted(ranked, key=lambda pair: pair[0])][:count]


def _llama(name: str, blocks: int) -> LlamaConfig:
    vocabulary, width, inner, heads, key_heads = SHAPES[name]
    return LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=blocks,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        max_position_embeddings=131072,
    )


@dataclass
class Workload:
    support: list[Transcript]
    queries: list[Transcript]
    model: LockedModel
    card: ModelCard
    tokenizer: str
    device: str
    seeds: int
    batch_tokens: int  # 0 is one prompt at a time

    @classmethod
    def of(cls, options: Any, n_support: int, n_queries: int) -> "Workload":
        support, queries = _texts("support", options.support, n_support), _texts("queries", options.queries, n_queries)
        device = devices.pick_device(options.device)
        dtype = devices.best_dtype(device) if options.dtype == "auto" else options.dtype
        batch = BATCH_TOKENS * (device.type != "cpu") if options.batch_tokens is None else options.batch_tokens
        if options.model not in SHAPES:
            model = ModelLock().pin(ModelSettings(name=options.model, dtype=dtype))
            card, tokenizer = describe(model, chat_template=True)
            return cls(support, queries, model, card, tokenizer, str(device), options.seeds, batch)
        words = Tokenizer(models.WordLevel(unk_token="?"))
        words.pre_tokenizer = pre_tokenizers.Whitespace()
        texts = [t.text for t in support + queries] + [str(Settings().model_dump())]
        words.train_from_iterator(texts, trainers.WordLevelTrainer(special_tokens=["?"], show_progress=False))
        card = ModelCard(options.blocks, SHAPES[options.model][1], 0, None, 0, [0], "", [], "", [])
        model = LockedModel(options.model, "", dtype, is_folder=False)
        return cls(support, queries, model, card, words.to_str(), str(device), options.seeds, batch)

    def prompter(self) -> Prompter:
        defaults = Settings()
        labels = {label.name: label.text for label in defaults.labels}
        return Prompter(self.card, Tokenizer.from_str(self.tokenizer), defaults.prompt, labels)

    def load(self) -> Any:
        if self.model.name not in SHAPES:
            return load_model(self.model, self.device, None, self.card.parameters)
        devices.use_cpus(None)
        torch.manual_seed(0)
        with torch.device(self.device):
            dtype = getattr(torch, self.model.dtype)
            return AutoModelForCausalLM.from_config(_llama(self.model.name, self.card.blocks), dtype=dtype).eval()
