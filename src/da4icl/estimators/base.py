"""What the classifier and the regressor share: their parameters, fitting and scoring."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from da4icl.checks.inspection import Model, inspect_study
from da4icl.corpus.problems import Findings
from da4icl.corpus.record import Record
from da4icl.corpus.rows import transcript_rows
from da4icl.engine.engine import Engine
from da4icl.engine.lock import LOCK, LockedModel, ModelLock
from da4icl.estimators import inputs
from da4icl.estimators.inputs import BadInput
from da4icl.methods.base import Method
from da4icl.methods.fitted import Fitted, final_scores, fit_part, score_part
from da4icl.methods.rows import as_transcript
from da4icl.methods.task import Scored, Task
from da4icl.pipeline.resident import ONE_AT_A_TIME, prompter_of, with_model
from da4icl.pipeline.setup import Setup
from da4icl.settings import ModelSettings, Settings
from da4icl.study_folder import opened

log = logging.getLogger("da4icl")


class _Folder:
    """Holds what a method fitted. It goes with its estimator, and its files go into a copy or a pickle of that."""

    def __init__(self) -> None:
        self._scratch = TemporaryDirectory(prefix="da4icl-")
        self.path = Path(self._scratch.name)

    def __getstate__(self) -> dict[str, Any]:
        files = (file for file in self.path.rglob("*") if file.is_file())
        return {"files": {file.relative_to(self.path): file.read_bytes() for file in files}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _Folder.__init__(self)
        for name, data in state["files"].items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(data)


class _Engines:
    """Keeps in memory the models that an estimator used last. Its clones share it, so a search loads them once."""

    def __init__(self) -> None:
        self.in_use: list[Engine] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy or a pickle starts with none."""
        return _Engines, ()


@cache
def _from_the_hub(model: ModelSettings, study: Path) -> LockedModel:
    with opened(study):
        return ModelLock().pin(model)


def _pinned(model: ModelSettings, memo: Path | None) -> LockedModel:
    """With a study's memo, as that study pinned it, since the memo goes by the commit and the precision."""
    if (folder := Path(model.name).expanduser()).is_dir():
        return replace(ModelLock().pin(model), name=str(folder.absolute()))
    study = memo.parent.parent if memo else Path.cwd()
    return _from_the_hub(model, study if (study / LOCK).exists() else Path.cwd())


def _refuse(misfits: Mapping[str, str]) -> None:
    if misfits:
        raise BadInput("\n".join(misfits.values()))


def _set(mapping: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    return {**mapping, path[0]: _set(mapping.get(path[0]) or {}, path[1:], value) if path[1:] else value}


class Estimator(BaseEstimator):
    def __init__(self, method: Any = "tfidf", config: Any = None, cache: Any = None) -> None:
        self.method, self.config, self.cache = method, config, cache

    @cached_property
    def _engines(self) -> _Engines:
        return _Engines()

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin._engines = self._engines
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        return tags

    def set_params(self, **params: Any) -> Self:
        """Also one setting at a time: `method__gamma` of the method, and `config__gamma` or `gamma` of the config."""
        nested = {key: params.pop(key) for key in list(params) if "__" in key or key in Settings.model_fields}
        super().set_params(**params)
        for key, value in nested.items():
            config, path = inputs.as_mapping(self.config), key.removeprefix("config__").split("__")
            value = value.item() if isinstance(value, np.generic) else value
            if path[0] == "method":
                self.method = _set(inputs.entry_of(self.method, config), path[1:], value)
            elif path[0] in inputs.entry_of(self.method, config) and not key.startswith("config__"):
                raise BadInput(f"The method has a `{path[0]}` of its own, which would win. Set method__{key}.")
            else:
                self.config = _set(config, path, value)
        return self

    def _setup(self, settings: Settings, part: Method) -> Setup:
        if part.is_external or part.covariate_names:
            raise BadInput(f"method: {part.name} does not work from the texts, which are all that an estimator has.")
        memo = inputs.memo_of(self.cache)
        return Setup.of(settings, part, lambda model: _pinned(model, memo))

    def _with_models(self, setups: Sequence[Setup], tasks: Sequence[Task]) -> list[Task]:
        memo = inputs.memo_of(self.cache)
        tasks = [with_model(task, setup, memo) for task, setup in zip(tasks, setups, strict=True)]
        self._engines.in_use = [task.frozen.engine for task in tasks if task.frozen]
        return tasks

    def _fit(self, settings: Settings, records: Sequence[Record], groups: Any) -> None:
        """The records have what is predicted."""
        check_consistent_length(records, groups)
        for record, person in zip(records, groups, strict=True) if groups is not None else ():
            record.participant, record.named_participant = str(person), True
        rows = transcript_rows(inputs.SUPPORT, sorted(records, key=lambda record: record.id))
        (method,), findings = settings.methods, Findings()
        setups = {part: self._setup(settings, part) for part in method.parts}
        models = {p.model_key: Model(s.model_name, prompter_of(s)) for p, s in setups.items() if p.uses_llm}
        inspect_study(settings, rows, models, findings)
        if findings.errors:
            raise BadInput("\n".join(findings.errors))
        for message in (*findings.warnings, *method.caveats):
            log.warning(message)

        support = [as_transcript(row, settings.quantity) for row in rows]
        part_setups = [setups[part] for part in method.parts]
        tasks = self._with_models(part_setups, [setup.task(support, []) for setup in part_setups])
        folder = _Folder()
        parts = []
        for number, (part, task) in enumerate(zip(method.parts, tasks, strict=True)):
            scoring = part.for_scoring().model_copy(update={"seeds": 1})
            fitted = fit_part(task, scoring, method.holds_out, folder.path / str(number))
            # The model stays out of what is pickled.
            parts.append((setups[part], fitted._replace(task=replace(fitted.task, frozen=None, cache=None))))
        self._folder, self._parts = folder, parts
        self.settings_, self.chosen_ = settings, [fitted.method for _, fitted in parts]

    def _ready_parts(self) -> Iterator[Fitted]:
        """Each fitted part with its model, and with its files where they lie now."""
        setups, parts = zip(*self._parts, strict=True)
        tasks = self._with_models(setups, [fitted.task for fitted in parts])
        for number, (fitted, task) in enumerate(zip(parts, tasks, strict=True)):
            weights = self._folder.path / str(number) if fitted.prepared.weights else None
            yield fitted._replace(task=task, prepared=replace(fitted.prepared, weights=weights))

    def _scores(self, texts: Any) -> Scored:
        check_is_fitted(self, "settings_")
        rows = transcript_rows(inputs.QUERIES, inputs.records_of(texts, self.settings_), grouped=False)
        queries = [as_transcript(row, self.settings_.quantity, labelled=False) for row in rows]
        with ONE_AT_A_TIME:
            parts = [score_part(fitted, queries, _refuse) for fitted in self._ready_parts()]
        return final_scores(self._parts[0][1].task, self.settings_.methods[0], parts)
