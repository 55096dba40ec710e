"""Invented transcripts, and tasks made from them."""

import random
from pathlib import Path

import reference
import torch
from reference import Reference
from tiny import WORDS
from tokenizers import Tokenizer

from da4icl.config.loading import parse_settings
from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model
from da4icl.engine.lock import ModelLock
from da4icl.engine.model_info import describe
from da4icl.methods.preparing import embeddings_of, mean_norms, prepare
from da4icl.methods.task import FrozenModel, Prepared, Task, Vectors
from da4icl.prompt import Prompter
from da4icl.retrieval import Transcript
from da4icl.settings import ModelSettings, PromptSettings

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LABELS = {"AD": "Alzheimer's Disease", "HC": "HEALTHY CONTROL"}
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def sentence(seed, shortest=4, longest=16):
    draw = random.Random(seed)
    return " ".join(draw.choices(WORDS, k=draw.randint(shortest, longest))) + "."


def transcripts(corpus, count, **lengths):
    return [
        Transcript(corpus, f"{corpus[0]}{n:02d}", sentence(f"{corpus}{n}", **lengths), ["AD", "HC"][n % 2])
        for n in range(count)
    ]


def prompter_for(name, labels=LABELS, limit=None, **prompt):
    templates = PromptSettings(**prompt)
    locked = ModelLock().pin(ModelSettings(name=str(name), dtype="float32"))
    card, tokenizer = describe(locked, templates.chat_template == "auto", templates.answer_turn)
    return Prompter(card, Tokenizer.from_str(tokenizer), templates, labels, limit)


def engine_for(name, memo, dtype=torch.float32, device="cpu"):
    def load():
        locked = ModelLock().pin(ModelSettings(name=str(name), dtype=str(dtype).removeprefix("torch.")))
        return load_model(locked, device, 1, 0)

    return Engine(load, [str(name), str(dtype), device], memo)


def method(use, seeds=2, **settings):
    return parse_settings({"seeds": seeds, "methods": [{"name": "m", "use": use, **settings}]}).methods[0]


class Bench:
    """An embedded task, on which any in-context method can be prepared."""

    def __init__(self, name, memo, support=12, queries=3, dtype=torch.float32, device="cpu", lengths=None, **prompt):
        self.prompter = prompter_for(name, **prompt)
        self.engine = engine_for(name, memo, dtype, device)
        model = FrozenModel(self.prompter, self.engine, dtype != torch.float32)
        embedded = embeddings_of(model, transcripts("support", support, **(lengths or {})))
        self.mu = mean_norms(embedded)
        asked = embeddings_of(model, transcripts("queries", queries, **(lengths or {})))
        self.task = Task(("AD", "HC"), [e.transcript for e in embedded], [e.transcript for e in asked], model)

    def prepare(self, method):
        return prepare(self.task, method, Prepared(vectors=Vectors(self.mu, {})))


def margins(bench, settings):
    return [score.margin for score in settings.score(bench.task, bench.prepare(settings)).scores]


def paper_margins(bench, name):
    """DA4ICL from the texts on. Only tokenising is left to the package."""
    ref, prompter, task = Reference(name), bench.prompter, bench.task
    blocks = len(ref.blocks)
    gamma = [[1, 0.2, 0.2, 1][block * 4 // blocks] for block in range(blocks)]
    zero_shot = {t.id: ref.run(prompter.build([], t).tokens) for t in [*task.support, *task.queries]}
    mu = torch.cat([zero_shot[t.id][1][:, len(prompter.head) :].norm(dim=-1) for t in task.support], 1).mean(1)

    def retrieve(centre):
        rows = [(t.id, t.label, t.length, zero_shot[t.id][2]) for t in [centre, *task.support]]
        ids = reference.dcr(rows[0], [row for row in rows[1:] if row[0] != centre.id], ["AD", "HC"])
        return [task.by_id[id_] for id_ in ids]

    vectors, result = {}, []
    for query in task.queries:
        demos = retrieve(query)
        for demo in demos:
            if demo.id not in vectors:
                vectors[demo.id] = ref.vector(prompter.build(retrieve(demo), demo, as_demo=True).tokens)
        prompt = prompter.build(demos, query)
        edit = reference.anchoring(prompt.anchors, [vectors[demo.id] for demo in demos], gamma, mu)
        result.append(ref.margin([*prompt.tokens, *prompter.shared], prompter.deciding, edit))
    return result
