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
from da4icl.files import private_folder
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
    """A folder for a memo that lasts as long as the process."""
    return TemporaryDirectory(prefix="da4icl-")


def _loaded(start: Pretrained) -> Any:
    if (model := _models.get(start)) is None:
        model = _models[start] = load_model(*start)
    return model


def _engine(start: Pretrained, memo: Path) -> Engine:
    return _engines.setdefault((start, memo), Engine(partial(_loaded, start), start.model.identity, memo))


def prompter_of(setup: JobSettings) -> Prompter:
    """The prompter for these settings' language model. It loads no weights."""
    prompt = setup.prompt or PromptSettings()
    card, tokenizer = _described(setup.start().model, prompt.chat_template == "auto", prompt.answer_turn)
    return setup.prompter(card, Tokenizer.from_str(tokenizer))


def with_model(task: Task, setup: JobSettings, memo: Path | None = None) -> Task:
    """The task with its model, whose passes are kept in `memo` or else for as long as the process lives."""
    memo = memo or Path(_scratch().name)
    task = replace(task, frozen=None, pretrained=None, cache=Cache(memo))
    if setup.model is None:
        return task
    if not memo.exists():  # one that exists may hold the user's own files too
        private_folder(memo)
    if setup.prompt is None:  # an encoder, which its method loads itself
        return replace(task, pretrained=setup.start())
    prompter = prompter_of(setup)
    start = setup.start(prompter.card.parameters)
    frozen = FrozenModel(prompter, _engine(start, memo), start.model.rounds_coarsely)
    return replace(task, frozen=frozen, pretrained=start)
