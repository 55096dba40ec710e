"""What the classifier and the regressor share: their parameters, fitting and scoring."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from da4icl.checks.inspection import Model, inspect_study
from da4icl.checks.people import apparent_visits
from da4icl.config.study import Settings
from da4icl.corpus.record import Record
from da4icl.corpus.rows import transcript_rows
from da4icl.engine.engine import Engine
from da4icl.engine.lock import LOCK, LockedModel, ModelLock
from da4icl.errors import some
from da4icl.estimators import inputs
from da4icl.estimators.inputs import BadInput
from da4icl.estimators.own_code import with_addresses
from da4icl.findings import Findings
from da4icl.methods.abilities import caveats_of
from da4icl.methods.base import Method
from da4icl.methods.fitting.fitted import Fitted, Predictions, final_scores, fit_part, predict
from da4icl.methods.fitting.rows import as_transcript
from da4icl.methods.task import Task
from da4icl.own_code.loading import OwnFile, holding
from da4icl.pipeline.in_process import ONE_AT_A_TIME, prompter_of, with_model
from da4icl.pipeline.job_settings import JobSettings
from da4icl.settings import ModelSettings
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
    """The model's commit and precision. With a study's memo they are that study's, since the memo goes by them."""
    if (folder := Path(model.name).expanduser()).is_dir():
        return replace(ModelLock().pin(model), name=str(folder.absolute()))
    study = memo.parent.parent if memo else Path.cwd()
    return _from_the_hub(model, study if (study / LOCK).exists() else Path.cwd())


def _refuse(misfits: Mapping[str, str]) -> None:
    if misfits:
        raise BadInput("\n".join(misfits.values()))


def _with_value(mapping: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """A copy of nested settings, with the value at this path of keys."""
    key, *rest = path
    return {**mapping, key: _with_value(mapping.get(key) or {}, rest, value) if rest else value}


def _check(settings: Settings, rows: Sequence[Mapping[str, Any]], setups: Sequence[JobSettings]) -> None:
    """Checks the support set as a study's would be. `setups` has the settings of each part of the one method."""
    (method,) = settings.methods
    models = {
        part.needs.model_key: Model(setup.model_name, prompter_of(setup))
        for part, setup in zip(method.parts, setups, strict=True)
        if part.needs.language_model
    }
    findings = Findings()
    inspect_study(settings, rows, models, findings)
    if findings.errors:
        raise BadInput("\n".join(findings.errors))
    for message in (*findings.warnings, *caveats_of(method)):
        log.warning(message)


class Estimator(BaseEstimator):
    """Any method, fitted and scored in this process."""

    __metadata_request__fit: ClassVar = {"groups": True}  # so that scikit-learn's routing brings them by default
    _own_files: Mapping[str, OwnFile] = {}  # the user's code as it was at `fit`, by its file's name

    def __init__(self, method: Any = "tfidf", config: Any = None, cache: Any = None) -> None:
        self.method = method
        self.config = config
        self.cache = cache

    @cached_property
    def _engines(self) -> _Engines:
        return _Engines()

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin._engines = self._engines
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {name: with_addresses(state[name]) for name in ("method", "config")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def set_params(self, **params: Any) -> Self:
        """Also sets one setting: `method__gamma` of the method, and `config__gamma` or `gamma` of the config."""
        single = {key: params.pop(key) for key in list(params) if "__" in key or key in Settings.model_fields}
        super().set_params(**params)
        for key, value in single.items():
            self._set_setting(key, value.item() if isinstance(value, np.generic) else value)
        return self

    def _set_setting(self, key: str, value: Any) -> None:
        config = inputs.as_mapping(self.config)
        entry = inputs.entry_of(self.method, config)
        path = key.removeprefix("config__").split("__")
        if path[0] == "method":
            self.method = _with_value(entry, path[1:], value)
        elif path[0] in entry and not key.startswith("config__"):
            raise BadInput(f"The method has a `{path[0]}` of its own, which would win. Set method__{key}.")
        else:
            self.config = _with_value(config, path, value)

    def _setup(self, settings: Settings, part: Method) -> JobSettings:
        if part.needs.predictions_file or part.needs.covariates:
            raise BadInput(f"method: {part.name} does not work from the texts, which are all that an estimator has.")
        return JobSettings.of(settings, part, partial(_pinned, memo=inputs.memo_of(self.cache)))

    def _with_models(self, setups: Sequence[JobSettings], tasks: Sequence[Task]) -> list[Task]:
        """The tasks with their models, which stay in memory for this estimator from now on."""
        memo = inputs.memo_of(self.cache)
        tasks = [with_model(task, setup, memo) for task, setup in zip(tasks, setups, strict=True)]
        self._engines.in_use = [task.frozen.engine for task in tasks if task.frozen]
        return tasks

    def _settings(self, config: Mapping[str, Any], target: str = "label") -> tuple[Settings, dict[str, OwnFile]]:
        """The settings of a fit, and the user's files that were read for them."""
        own_files: dict[str, OwnFile] = {}
        with holding(own_files):
            return inputs.settings_of(self.method, config, target), own_files

    def _fit(self, settings: Settings, own_files: dict[str, OwnFile], records: Sequence[Record], groups: Any) -> None:
        """Fits the settings' one method to records that have what is predicted."""
        check_consistent_length(records, groups)
        if groups is not None:
            for record, person in zip(records, groups, strict=True):
                record.participant = str(person)
                record.named_participant = True
        rows = transcript_rows(inputs.SUPPORT, sorted(records, key=lambda record: record.id))
        support = [as_transcript(row, settings.quantity) for row in rows]
        (method,) = settings.methods
        if method.has_inner_folds and (visits := apparent_visits(rows)):
            raise BadInput(
                f"By the index of X, {some(row['id'] for row in visits[0])} are one person's, and {method.name} must "
                "keep those together in its inner folds. Pass `groups` to `fit`. In a search or a cross-validation, "
                "they reach it only after sklearn.set_config(enable_metadata_routing=True)."
            )
        folder = _Folder()
        parts = []
        with ONE_AT_A_TIME, holding(own_files):
            setups = [self._setup(settings, part) for part in method.parts]
            _check(settings, rows, setups)
            tasks = self._with_models(setups, [setup.task(support, []) for setup in setups])
            for number, (part, setup, task) in enumerate(zip(method.parts, setups, tasks, strict=True)):
                scoring = part.for_scoring().model_copy(update={"seeds": 1})
                fitted = fit_part(task, scoring, method.holds_out, folder.path / str(number))
                # The model stays out of what is pickled.
                parts.append((setup, fitted._replace(task=replace(fitted.task, frozen=None, cache=None))))
        self._folder = folder
        self._parts = parts
        self._own_files = own_files
        self.settings_ = settings
        self.chosen_ = [fitted.method for _, fitted in parts]

    def _ready_parts(self) -> list[Fitted]:
        """Each fitted part with its model, and with its files where they lie now."""
        setups, parts = zip(*self._parts, strict=True)
        tasks = self._with_models(setups, [fitted.task for fitted in parts])
        ready = []
        for number, (fitted, task) in enumerate(zip(parts, tasks, strict=True)):
            weights = self._folder.path / str(number) if fitted.prepared.weights else None
            ready.append(fitted._replace(task=task, prepared=replace(fitted.prepared, weights=weights)))
        return ready

    def _predictions(self, texts: Any) -> Predictions:
        check_is_fitted(self, "settings_")
        settings = self.settings_
        rows = transcript_rows(inputs.QUERIES, inputs.records_of(texts, settings), grouped=False)
        queries = [as_transcript(row, settings.quantity, labelled=False) for row in rows]
        with ONE_AT_A_TIME, holding(dict(self._own_files)):
            parts = self._ready_parts()
            return predict(parts, queries, _refuse, partial(final_scores, parts[0].task, settings.methods[0]))
