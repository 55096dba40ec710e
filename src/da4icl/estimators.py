"""`da4icl.Classifier` and `da4icl.Regressor`: any method as a scikit-learn estimator, in one process."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from da4icl import estimator_inputs as inputs
from da4icl.checks.inspection import has_inner_folds, inspect_study
from da4icl.config.recorded import recorded_settings
from da4icl.config.study import Settings
from da4icl.corpus.people import apparent_visits
from da4icl.corpus.record import Record
from da4icl.corpus.rows import transcript_rows
from da4icl.engine.lock import LOCK, LockedModel, ModelLock
from da4icl.errors import StudyError, some
from da4icl.estimator_inputs import BadInput, with_addresses
from da4icl.files import opened, private_folder
from da4icl.findings import Findings
from da4icl.fitting.calibration import Calibration, Tempering
from da4icl.fitting.fitted import Fitted
from da4icl.fitting.models import ONE_AT_A_TIME, Models, Setup
from da4icl.methods.base import External, Method, OnModel
from da4icl.methods.registry import caveats_of
from da4icl.methods.task import Score, as_transcript, favoured_answers
from da4icl.settings import ModelSettings
from da4icl.study import earlier_formats
from da4icl.target import Classes
from da4icl.user_code import UserFile, holding

log = logging.getLogger("da4icl")

FORMAT = 2  # of a pickled estimator


@cache
def _from_the_hub(model: ModelSettings, study: Path) -> LockedModel:
    with opened(study):
        return ModelLock().pin(model)


def _pinned(model: ModelSettings, cache_folder: Path | None) -> LockedModel:
    """The model's commit and precision. With a study's cache they are that study's, since its keys have them."""
    if (folder := Path(model.name).expanduser()).is_dir():
        return replace(ModelLock().pin(model), name=str(folder.absolute()))
    study = cache_folder.parent.parent if cache_folder else Path.cwd()
    return _from_the_hub(model, study if (study / LOCK).exists() else Path.cwd())


def _refuse(too_long: Mapping[str, str]) -> None:
    if too_long:
        raise BadInput("\n".join(too_long.values()))


def _with_value(mapping: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """A copy of nested settings, with the value at this path of keys."""
    key, *rest = path
    return {**mapping, key: _with_value(mapping.get(key) or {}, rest, value) if rest else value}


def _setup(settings: Settings, part: Method, cache_folder: Path | None) -> Setup:
    if isinstance(part, External) or part.needs.covariates:
        raise BadInput(f"method: {part.name} does not work from the texts, which are all that an estimator has.")
    return Setup.of(settings, part, partial(_pinned, cache_folder=cache_folder))


def _check(settings: Settings, rows: Sequence[Mapping[str, Any]], setups: Sequence[Setup], models: Models) -> None:
    """Checks the support set as a study's would be. `setups` has the settings of each part of the one method."""
    (method,) = settings.methods
    prompters = {
        part.model or settings.model: models.prompter(setup)
        for part, setup in zip(method.parts, setups, strict=True)
        if isinstance(part, OnModel)
    }
    findings = Findings()
    inspect_study(settings, rows, prompters, findings)
    if findings.errors:
        raise BadInput("\n".join(findings.errors))
    for message in (*findings.warnings, *caveats_of(method)):
        log.warning(message)


class _Fit(NamedTuple):
    """What an estimator has learned."""

    settings: Settings
    fitted: Fitted
    user_files: dict[str, UserFile]  # the user's code as it was at `fit`, by its file's name

    def save(self) -> dict[str, Any]:
        """The form in which a pickle holds it. That names no class of ours, so that later releases can read it."""
        fitted, arrays = self.fitted.save()
        files = [(asdict(file), file.has_read) for file in self.user_files.values()]
        return {"config": self.settings.model_dump(mode="json"), "fitted": fitted, "arrays": arrays, "files": files}

    @classmethod
    def load(cls, saved: Mapping[str, Any]) -> Self:
        user_files = {}
        for fields, has_read in saved["files"]:
            file = user_files[fields["name"]] = UserFile(**fields)
            file.has_read.update(has_read)
        with holding(user_files):
            settings = recorded_settings(saved, "the pickled estimator", loaded=saved["fitted"]["method"]["name"])
            fitted = Fitted.load(settings.methods[0], saved["fitted"], saved["arrays"])
        parts = zip(fitted.parts, fitted.method.parts, strict=True)
        setups = [part.setup.placed(settings, entry) for part, entry in parts]
        return cls(settings, fitted.with_setups(setups), user_files)


class Estimator(BaseEstimator):
    """Any method, fitted and scored in this process."""

    __metadata_request__fit: ClassVar = {"groups": True}  # so that scikit-learn's routing brings them by default

    def __init__(self, method: Any = "tfidf", config: Any = None, cache: Any = None) -> None:
        self.method = method
        self.config = config
        self.cache = cache

    @cached_property
    def _models_by_cache(self) -> dict[Path | None, Models]:
        """Keeps the models that the estimator used last in memory. Clones share them, so a search loads them once."""
        return {}

    @property
    def _models(self) -> Models:
        folder = inputs.cache_folder(self.cache)
        if folder not in self._models_by_cache:
            if folder and not folder.exists():  # one that exists may hold the user's own files too
                private_folder(folder)
            self._models_by_cache[folder] = Models(folder)
        return self._models_by_cache[folder]

    @cached_property
    def _fit_result(self) -> _Fit:
        """Set by `fit`. One from a pickle is loaded when it is first needed, since that may run the user's code."""
        check_is_fitted(self)
        return _Fit.load(vars(self)["_saved"])

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit_result" in vars(self) or "_saved" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_models_by_cache", None)
        if fit := state.pop("_fit_result", None):
            state["_saved"] = fit.save()
        return state | {name: with_addresses(state[name]) for name in ("method", "config")} | {"format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("format", 1)
        if version > FORMAT:
            raise StudyError("This estimator was pickled by a newer da4icl. Upgrade da4icl.")
        if version == 1:  # which only `upgrade_estimator` gets this far
            state, fit = earlier_formats.estimator_state(state)
            if fit:
                self._fit_result = _Fit(*fit)
            type(self).__init__(self)  # for the parameters that it lacks
        super().__setstate__(state)

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin._models_by_cache = self._models_by_cache
        return twin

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

    def _settings(self, config: Mapping[str, Any], target: str = "label") -> tuple[Settings, dict[str, UserFile]]:
        """The settings of a fit, and the user's files that were read for them."""
        user_files: dict[str, UserFile] = {}
        with holding(user_files):
            return inputs.settings_of(self.method, config, target), user_files

    def _fit(self, settings: Settings, user_files: dict[str, UserFile], records: Sequence[Record], groups: Any) -> None:
        """Fits the settings' one method to records that have what is predicted."""
        check_consistent_length(records, groups)
        if groups is not None:
            for record, person in zip(records, groups, strict=True):
                record.participant = str(person)
                record.named_participant = True
        rows = transcript_rows(inputs.SUPPORT, sorted(records, key=lambda record: record.id))
        support = [as_transcript(row, settings.quantity) for row in rows]
        (method,) = settings.methods
        if settings.cleaning == "speech" and has_inner_folds(method) and (visits := apparent_visits(rows)):
            raise BadInput(
                f"By the index of X, {some(row['id'] for row in visits[0])} are one person's, and {method.name} must "
                "keep those together in its inner folds. Pass `groups` to `fit`. In a search or a cross-validation, "
                "they reach it only after sklearn.set_config(enable_metadata_routing=True)."
            )
        with ONE_AT_A_TIME, holding(user_files):
            setups = [_setup(settings, part, inputs.cache_folder(self.cache)) for part in method.parts]
            self._models.keep_only(setups)
            _check(settings, rows, setups, self._models)
            self._fit_result = _Fit(settings, Fitted.fit(method, setups, support, self._models), user_files)
        self.__dict__.pop("_saved", None)

    def _scores(self, texts: Any) -> list[Score]:
        settings, fitted, user_files = self._fit_result
        rows = transcript_rows(inputs.QUERIES, inputs.records_of(texts, settings), grouped=False)
        queries = [as_transcript(row, settings.quantity, labelled=False) for row in rows]
        with ONE_AT_A_TIME, holding(dict(user_files)):
            return fitted.score(queries, self._models, _refuse, keep=True)


class Classifier(ClassifierMixin, Estimator):
    """Any method as a scikit-learn classifier, on a list or a Series of texts.

    - `method`: a name, or an entry as under `methods` in config.yaml. A function or class of your own may
      stand where the config has `my_file.py:name`.
    - `config`: a dict of other settings, or the path of a config.yaml or of its study.
    - `cache`: a study whose cache it shares, or any folder in which to keep one. By default, the cache lasts as long as
      the Python process.
    - `classes`: the names of the integers 0, 1, … where `y` holds those. scikit-learn's wrappers number the classes in
      sorted order, so for them give the names in that order, as in `classes=["AD", "HC"]`.

    >>> import da4icl
    >>> texts = ["uh the um thing is there", "um she uh does that", "the boy takes a cookie", "mother dries a plate"]
    >>> classifier = da4icl.Classifier("tfidf").fit(texts, ["AD", "AD", "HC", "HC"])
    >>> classifier.predict(["uh that um thing", "a boy dries a plate"]).tolist()
    ['AD', 'HC']
    """

    __module__ = "da4icl"  # the name by which a pickle finds the class

    def __init__(self, method: Any = "tfidf", config: Any = None, cache: Any = None, classes: Any = None) -> None:
        super().__init__(method, config, cache)
        self.classes = classes

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learns from the texts `X` and their classes `y`. `groups` names each one's participant, for inner folds."""
        y = column_or_1d(y)
        check_classification_targets(y)
        classes = np.unique(y)
        spellings = inputs.class_names(classes, self.classes)
        config = inputs.as_mapping(self.config)
        settings, user_files = self._settings(config | inputs.labels_for(spellings, config))
        if self.classes is None:
            inputs.check_numbers(classes, config, settings)
        names = inputs.label_names(spellings, settings)
        records = inputs.records_of(X, settings)
        check_consistent_length(records, y)
        for record, number in zip(records, np.searchsorted(classes, y), strict=True):
            record.label = names[number]
        self._fit(settings, user_files, records, groups)
        self.classes_ = classes
        self._names = names  # each class's label
        return self

    @property
    def _target(self) -> Classes:
        return Classes(self._fit_result.settings.label_names)

    def _by_class(self, rows: ArrayLike) -> NDArray[np.float64]:
        """Rows in the order of the labels, put in that of `classes_`."""
        return np.array(rows, float)[:, list(map(self._fit_result.settings.label_names.index, self._names))]

    def _values(self, scores: list[Score]) -> NDArray[np.float64]:
        """Each score's value for each class, in the order of the labels."""
        return np.array(list(map(self._target.class_values, scores)))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """For each text of `X`, the margin of `classes_[1]`, or with more than two classes a score for each."""
        values = self._by_class(self._values(self._scores(X)))
        return values[:, 1] - values[:, 0] if len(self.classes_) == 2 else values

    def predict(self, X: Any) -> NDArray[Any]:
        """For each text of `X`, the class with the best score, or the calibrated answer. Nothing is drawn at random."""
        scores = self._scores(X)
        labels = (self._target.predicted(0, answer) for answer in favoured_answers(self._target, scores))
        return self.classes_[list(map(self._names.index, labels))]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """For each text of `X`, each class's probability. Without `calibrate` it is a softmax, and can be far off."""
        scores = self._scores(X)
        match calibration := self._fit_result.fitted.calibration:
            case Calibration():
                return self._by_class([(score.probability, 1 - score.probability) for score in scores])
            case Tempering():
                return self._by_class(calibration.probabilities(self._values(scores)))
        return np.asarray(softmax(self._by_class(self._values(scores)), axis=1))


class Regressor(RegressorMixin, Estimator):
    """Any method that estimates a number, as a scikit-learn regressor on a list or a Series of texts.

    `method`, `config` and `cache` are as for the `Classifier`.

    >>> import da4icl
    >>> texts = ["uh the um thing is there", "um she uh does that", "the boy takes a cookie", "mother dries a plate"]
    >>> regressor = da4icl.Regressor("tfidf").fit(texts, [18, 20, 29, 30])
    >>> low, high = regressor.predict(["uh that um thing", "a boy dries a plate"])
    >>> bool(low < high)
    True
    """

    __module__ = "da4icl"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learns from the texts `X` and their numbers `y`. `groups` names each one's participant, for inner folds."""
        values = check_array(column_or_1d(y), ensure_2d=False, dtype=float, input_name="y")
        settings, user_files = self._settings(inputs.as_mapping(self.config), target=inputs.VALUE)
        records = inputs.records_of(X, settings)
        check_consistent_length(records, values)
        for record, value in zip(records, values.tolist(), strict=True):
            record.further[inputs.VALUE] = value
        self._fit(settings, user_files, records, groups)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """An estimate for each text of `X`."""
        return np.array([score.estimate for score in self._scores(X)])


class _InFormat1:
    """What a plain `pickle.load` finds where format 1 has an estimator's class."""

    def __new__(cls) -> NoReturn:
        raise StudyError(
            "This estimator was pickled by an earlier da4icl. Open its file with da4icl.upgrade_estimator(path), "
            "and save what that returns."
        )


# Unpickling imports this module as the parent of that one, and then finds that one already loaded.
sys.modules[earlier_formats.ESTIMATORS_MODULE] = ModuleType(earlier_formats.ESTIMATORS_MODULE)
vars(sys.modules[earlier_formats.ESTIMATORS_MODULE]).update(Classifier=_InFormat1, Regressor=_InFormat1)
