"""What the answer's turn does to the label mass, and what a lower precision does to the margins.

Run it in a study's folder. It uses the study's model, prompt and support set: the first transcripts of each class are
the demos, and others stand in for queries, so that no reported query has a say in a setting.
"""

import argparse
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from tokenizers import Tokenizer

from da4icl.commands.check import overrides
from da4icl.config.loading import load_settings
from da4icl.config.study import Settings
from da4icl.corpus.reader import read_corpus
from da4icl.engine.card import describe
from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model
from da4icl.engine.lock import ModelLock
from da4icl.methods.prompting.questions import Question, ask
from da4icl.methods.task import FrozenModel, Score
from da4icl.pipeline.job_settings import JobSettings
from da4icl.retrieval import Transcript

PRECISIONS = [("float32", "none"), ("bfloat16", "none"), ("float32", "8bit"), ("float32", "4bit")]


def scores(settings: Settings, pairs: list[int], most: int) -> list[list[Score]]:
    """For each number of pairs of demos."""
    records, _ = read_corpus(next(c for c in settings.corpora if c.name == settings.support), settings.labels)
    classes = [[r for r in records if r.label == name] for name in settings.label_names]
    support = [Transcript("support", r.id, r.text, r.label) for pair in zip(*classes, strict=False) for r in pair]
    locked = ModelLock().pin(settings.model)
    card, tokenizer = describe(locked, settings.prompt.chat_template == "auto", settings.prompt.answer_turn)
    prompter = JobSettings.on(settings, locked, settings.model).prompter(card, Tokenizer.from_str(tokenizer))
    with tempfile.TemporaryDirectory() as memo:
        load = cache(partial(load_model, locked, settings.model.device, None, card.parameters))
        model, queries = FrozenModel(prompter, Engine(load, "", Path(memo))), support[2 * max(pairs) :][:most]
        asked = [[Question(q, 0, prompter.build(support[: 2 * n], q).tokens) for q in queries] for n in pairs]
        return [ask(model, questions, Settings()) for questions in asked]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["turns", "precisions"])
    parser.add_argument("--model")
    parser.add_argument("--pairs", type=int, default=4)
    parser.add_argument("--most", type=int, default=40, help="transcripts that are scored")
    options = parser.parse_args()

    def under(*entries: str) -> Settings:
        return load_settings(overrides([], [*entries, *[f"model={{name: {options.model}}}"] * bool(options.model)]))

    if options.what == "turns":
        for turn in ("user", "assistant"):
            found = scores(under(f"prompt={{answer_turn: {turn}}}"), [0, options.pairs], options.most)
            zero, more = (median(score.label_mass for score in own) for own in found)
            print(
                f"{turn}: of {len(found[0])}, median label mass {zero:.2f} zero-shot, {more:.2f} with demos", flush=True
            )
        return
    exact = None
    for dtype, quantize in PRECISIONS:
        settings = under()
        model = settings.model.model_copy(update={"dtype": dtype, "quantize": quantize})
        (found,) = scores(settings.model_copy(update={"model": model}), [options.pairs], options.most)
        margins = np.array([score.margin for score in found])
        exact = margins if exact is None else exact
        moved, flipped = abs(margins - exact), ((margins > 0) != (exact > 0)).sum()
        print(
            f"{dtype}, {quantize}: median size {np.median(abs(margins)):.2f}, moved by {np.median(moved):.3f} "
            f"(at most {moved.max():.3f}); {flipped} of {len(margins)} changed sign",
            flush=True,
        )


if __name__ == "__main__":
    main()
