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

from da4icl.commands.check import overrides
from da4icl.config.loading import load_settings
from da4icl.config.study import Settings
from da4icl.corpus.reader import read_corpus
from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model
from da4icl.engine.lock import ModelLock
from da4icl.fitting.models import Models, Setup
from da4icl.methods.in_context import InContext
from da4icl.methods.questions import Question, ask
from da4icl.methods.task import FrozenModel, Score
from da4icl.retrieval import Transcript

PRECISIONS = [("float32", "none"), ("bfloat16", "none"), ("float32", "8bit"), ("float32", "4bit")]


def _settings(model_name: str | None, *entries: str) -> Settings:
    """The study's settings under these overrides, and with another model if one is named."""
    if model_name:
        entries += (f"model={{name: {model_name}}}",)
    return load_settings(overrides([], list(entries)))


def _support(settings: Settings) -> list[Transcript]:
    """The study's support set, the classes taken in turn."""
    corpus = next(corpus for corpus in settings.corpora if corpus.name == settings.support)
    records, _ = read_corpus(corpus, settings.labels)
    classes = [[record for record in records if record.label == name] for name in settings.label_names]
    in_turn = [record for pair in zip(*classes, strict=False) for record in pair]
    return [Transcript("support", record.id, record.text, record.label) for record in in_turn]


def scores(settings: Settings, pair_counts: list[int], most: int) -> list[list[Score]]:
    """For each number of pairs of demos, the scores of at most `most` transcripts that are never demos."""
    support = _support(settings)
    queries = support[2 * max(pair_counts) :][:most]
    locked = ModelLock().pin(settings.model)
    prompter = Models().prompter(Setup.of(settings, InContext(name="icl", use="icl"), lambda _: locked))
    load = cache(partial(load_model, locked, settings.model.device, None, prompter.info.parameters))
    all_scores = []
    with tempfile.TemporaryDirectory() as folder:
        model = FrozenModel(prompter, Engine(load, "", Path(folder)))
        for pairs in pair_counts:
            demos = support[: 2 * pairs]
            questions = [Question(query, 0, prompter.build(demos, query).tokens) for query in queries]
            all_scores.append(ask(model, questions, Settings()))
    return all_scores


def compare_turns(options: argparse.Namespace) -> None:
    """Prints the label mass with the answer in the user's turn, and in the assistant's."""
    for turn in ("user", "assistant"):
        settings = _settings(options.model, f"prompt={{answer_turn: {turn}}}")
        zero_shot, with_demos = scores(settings, [0, options.pairs], options.most)
        print(
            f"{turn}: of {len(zero_shot)}, median label mass {median(score.label_mass for score in zero_shot):.2f} "
            f"zero-shot, {median(score.label_mass for score in with_demos):.2f} with demos",
            flush=True,
        )


def compare_precisions(options: argparse.Namespace) -> None:
    """Prints how far each precision moves the margins from those of the first."""
    settings = _settings(options.model)
    exact_margins = None
    for dtype, quantize in PRECISIONS:
        model = settings.model.model_copy(update={"dtype": dtype, "quantize": quantize})
        (with_demos,) = scores(settings.model_copy(update={"model": model}), [options.pairs], options.most)
        margins = np.array([score.margin for score in with_demos])
        if exact_margins is None:
            exact_margins = margins
        shifts = abs(margins - exact_margins)
        sign_changes = ((margins > 0) != (exact_margins > 0)).sum()
        print(
            f"{dtype}, {quantize}: median size {np.median(abs(margins)):.2f}, moved by {np.median(shifts):.3f} "
            f"(at most {shifts.max():.3f}); {sign_changes} of {len(margins)} changed sign",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["turns", "precisions"])
    parser.add_argument("--model")
    parser.add_argument("--pairs", type=int, default=4)
    parser.add_argument("--most", type=int, default=40, help="transcripts that are scored")
    options = parser.parse_args()
    if options.what == "turns":
        compare_turns(options)
    else:
        compare_precisions(options)


if __name__ == "__main__":
    main()
