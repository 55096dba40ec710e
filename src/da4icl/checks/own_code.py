"""Tries a user's own retrieval, edit or method on a few transcripts, with made-up numbers in place of the model's."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn
from uuid import uuid4

import numpy as np

from da4icl.engine import passes
from da4icl.engine.engine import Engine
from da4icl.engine.passes import Floats, Pass, Read, user_edit
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.methods.anchored import Anchored
from da4icl.methods.base import Method, OnModel
from da4icl.methods.demos import own_retrieval
from da4icl.methods.own import for_tasks
from da4icl.methods.preparing import fit, prepare, with_embeddings
from da4icl.methods.task import FrozenModel, Prepared, Task
from da4icl.methods.trained import Trained
from da4icl.prompt import ModelInfo, Prompter
from da4icl.user_code import Definition, Failed, WrongResult, is_reference, is_write_to_shared_array, place_of

QUERIES = 3
SUPPORT_PER_CLASS = 12
REPEATS = 4  # so that random answers are not taken for a leak


class _NeedsModel(StudyError):
    """The trial cannot go on without the real model."""


def _no_model() -> NoReturn:
    raise _NeedsModel


class _MadeUpEngine(Engine):
    """Answers reads with random numbers, as many as the model would give."""

    def __init__(self, info: ModelInfo, folder: Path) -> None:
        super().__init__(_no_model, "made up", folder)
        self._info = info

    def _size(self, read: Read) -> int:
        match read:
            case passes.LabelLogits() | passes.TokenLogits():
                return len(read.tokens) + 1
            case passes.Generation():
                return 1
            case passes.FinalState():
                return self._info.width
            case passes.BlockStates():
                return len(read.blocks) * self._info.width
            case passes.NormSums():
                return self._info.layers
            case passes.MeanStates():
                return self._info.layers * self._info.width
        raise _NeedsModel

    def _answer(self, distinct: Sequence[Pass]) -> dict[bytes, Floats]:
        sizes = {run.read_key(read): self._size(read) for run in distinct for read in run.reads}
        return {key: np.random.default_rng(list(key)).random(size, np.float32) for key, size in sizes.items()}


def _small(task: Task) -> Task:
    """The task with a few of its transcripts. The queries are not as many as the classes, so rows tell from columns."""
    count = QUERIES + 1 if len(task.labels) == QUERIES else QUERIES
    queries = task.everyone[:count]
    asked = {(query.corpus, query.id) for query in queries}
    others = [transcript for transcript in task.support if (transcript.corpus, transcript.id) not in asked]
    classes = [[transcript for transcript in others if transcript.label == label] for label in task.labels]
    support = [transcript for members in classes for transcript in members[:SUPPORT_PER_CLASS]]
    return replace(task, support=support or others[: 2 * SUPPORT_PER_CLASS], queries=queries)


def _check_tasks_are_apart(task: Task, method: Method, definition: Definition, folder: Path) -> None:
    """Raises if a class answers otherwise once it has seen another support set, as it would from fold to fold."""
    own, other = (replace(task, support=task.support[start::2][: len(task.support) // 2]) for start in (0, 1))
    if not (own.can_be_fitted and other.can_be_fitted):
        return

    def fitted(on: Task) -> Prepared:
        return prepare(on, method, fit(on, method, folder / uuid4().hex))

    def margins(with_other: bool) -> list[float]:
        definition.reads.remove_created()
        definition.dedicate_to(uuid4())
        if with_other:
            method.score(other, fitted(other))
        prepared = fitted(own)
        if with_other:
            method.score(other, fitted(other))
        return [score.margin for score in method.score(own, prepared).scores]

    alone, after_other = margins(with_other=False), margins(with_other=True)
    if alone != after_other and all((margins(False), margins(True)) == (alone, after_other) for _ in range(REPEATS)):
        raise WrongResult(
            f"{definition.place()}: what {definition.name} answers for one training set depends on another that it has "
            "seen, which would leak labels between folds. Keep what is learned only in the folder that `fit` is given."
        )


def _take_steps(task: Task, method: Method, folder: Path) -> None:
    """Takes the steps of a run, as far as the user's code has a part in them."""
    task = with_embeddings(task, method.needs)
    if not method.own_definition:
        prepare(task, method, fit(task, method, folder))
        return
    definition = for_tasks(method.own_definition)
    definition.reads.created.clear()
    try:
        prepared = prepare(task, method, fit(task, method, folder / "first"))
        method.score(task, prepared)
        _check_tasks_are_apart(task, method, definition, folder)
    finally:  # what it made of the trial's numbers must not reach the run
        definition.reads.remove_created()
        definition.dedicate_to(uuid4())


def _try_out(task: Task, part: Method, prompter: Prompter | None, findings: Findings) -> None:
    """Raises at a result of the wrong shape. Most other faults may be due to the trial, so they stop nothing."""
    task = _small(task)
    if not task.can_be_fitted:
        return
    method = part.candidates[-1].model_copy(update={"seeds": 1})
    with TemporaryDirectory(prefix="da4icl-") as scratch:
        if prompter:
            task = replace(task, frozen=FrozenModel(prompter, _MadeUpEngine(prompter.info, Path(scratch, "cache"))))
        try:
            with method.own_definition.running() if method.own_definition else nullcontext():
                _take_steps(task, method, Path(scratch, "fitted"))
        except Failed as error:
            cause = error.__cause__ or error
            if isinstance(cause, NameError) or is_write_to_shared_array(cause):
                raise
            # Without the exception's words, which may quote a transcript.
            findings.note(
                f"{place_of(cause) or part.name}: {type(cause).__name__} in a trial on a few transcripts, without the "
                "language model. If the run meets it too, it stops there."
            )
        except WrongResult:
            raise
        except StudyError:  # such as too few transcripts for its demos
            return


def check_own_code(task: Task, part: Method, prompter: Prompter | None, findings: Findings) -> None:
    """Raises if a user's code in this part cannot work. `prompter` is that of its language model, if it has one."""
    retrievals = [index.retrieval for index in part.needs.indexes if is_reference(index.retrieval)]
    for reference in retrievals:
        own_retrieval(reference)
    if isinstance(part, Anchored) and is_reference(part.anchoring):
        edit = user_edit(part.anchoring)
        if prompter:
            edit.try_out(prompter.info.width)
    lacks_model = isinstance(part, OnModel) and prompter is None
    if (retrievals or part.own_definition) and not (isinstance(part, Trained) or lacks_model):
        _try_out(task, part, prompter, findings)
