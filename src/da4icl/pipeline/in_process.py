"""Models in this process, for work outside a study's jobs: the estimators, and exported methods."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

from tokenizers import Tokenizer

from da4icl.engine.card import describe
from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model
from da4icl.engine.memo import Cache
from da4icl.methods.task import FrozenModel, Pretrained, Task
from da4icl.pipeline.job_settings import JobSettings
from da4icl.prompt import Prompter
from da4icl.settings import PromptSettings

# The engine puts hooks on a shared model, and training seeds torch's one generator, so threads take turns.
ONE_AT_A_TIME = RLock()

_described = cache(describe)
# Whoever holds an engine keeps its model in memory. These only let others find it meanwhile.
_models: WeakValueDictionary[Pretrained, Any] = WeakValueDictionary()
_engines: WeakValueDictionary[tuple[Pretrained, Path], Engine] = WeakValueDictionary()


@cache
def _scratch() -> TemporaryDirectory[str]:
    """It goes when the process ends."""
    return TemporaryDirectory(prefix="da4icl-")


def _loaded(start: Pretrained) -> Any:
    if (model := _models.get(start)) is None:
        model = _models[start] = load_model(*start)
    return model


def _engine(start: Pretrained, memo: Path) -> Engine:
    return _engines.setdefault((start, memo), Engine(partial(_loaded, start), start.model.identity, memo))


def prompter_of(setup: JobSettings) -> Prompter:
    """It loads no weights."""
    prompt = setup.prompt or PromptSettings()
    card, tokenizer = _described(setup.start().model, prompt.chat_template == "auto", prompt.answer_turn)
    return setup.prompter(card, Tokenizer.from_str(tokenizer))


def with_model(task: Task, setup: JobSettings, memo: Path | None = None) -> Task:
    """Without `memo`, passes are kept for as long as the process lives."""
    memo, prompter = memo or Path(_scratch().name), prompter_of(setup) if setup.prompt else None
    start = setup.start(prompter.card.parameters if prompter else 0) if setup.model else None
    frozen = FrozenModel(prompter, _engine(start, memo), start.model.rounds_coarsely) if prompter and start else None
    return replace(task, frozen=frozen, pretrained=start, cache=Cache(memo))
