"""From an estimator's parameters, texts and labels to a study's settings and rows."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from da4icl.config.loading import CONFIG, parse_settings, read_yaml
from da4icl.config.study import Settings, are_the_papers
from da4icl.corpus.record import Record
from da4icl.corpus.standalone import read_new
from da4icl.engine.lock import CACHE
from da4icl.errors import StudyError, some
from da4icl.methods.base import OnModel
from da4icl.settings import Reading, label_key
from da4icl.study.artifacts import ARTIFACTS
from da4icl.user_code import Address, address_of, file_of, is_reference, reference_to

SUPPORT = "support"
QUERIES = "X"
VALUE = "y"
# These say what a study reads and reports. Here `fit` and scikit-learn do.
OF_A_STUDY = ("corpora", "support", "folds", "fold_file", "redraw_folds", "reference", "comparisons", "target")


class BadInput(StudyError, ValueError):
    """scikit-learn's callers expect a ValueError."""


def as_mapping(config: Any) -> dict[str, Any]:
    """The parameter `config` as a dict."""
    if not isinstance(config, str | os.PathLike):
        return dict(config or {})
    path = Path(config).expanduser()
    path = path / CONFIG if path.is_dir() else path
    if not path.is_file():
        raise BadInput(f"config: {path} is not a file. Give a config.yaml, its study, or a dict of settings.")
    return dict(with_files_in(path.parent, read_yaml(path)))


def _entries(config: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The entries of the config's `methods` that are more than a name."""
    return [entry for entry in config.get("methods", ()) if isinstance(entry, dict)]


def _name(entry: Mapping[str, Any]) -> Any:
    return entry.get("name", entry.get("use"))


def entry_of(method: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """The parameter `method` as an entry. A name means the config's own method of that name, if it has one."""
    if isinstance(method, Mapping):
        return dict(method)
    # The methods of a sweep have longer names, so one without a name of its own leaves `use` to the built-in method.
    entries = [entry for entry in _entries(config) if "name" in entry or "sweep" not in entry]
    return next((dict(entry) for entry in entries if _name(entry) == method), {"use": method})


def _support_reading(config: Mapping[str, Any]) -> dict[str, Any]:
    """The reading settings that the config's support corpus has for itself."""
    corpora = [corpus for corpus in config.get("corpora", ()) if isinstance(corpus, dict)]
    for corpus in corpora:
        if len(corpora) == 1 or corpus.get("name") == config.get("support", "train"):
            return {key: value for key, value in corpus.items() if key in Reading.model_fields}
    return {}


def settings_of(method: Any, config: Mapping[str, Any], target: str = "label") -> Settings:
    """A study's settings with one method, one seed, and a support corpus that is read as the config's is."""
    try:
        method, config = with_references([method, config])
    except StudyError as error:
        raise BadInput(str(error)) from None
    entry = entry_of(method, config)
    if "sweep" in entry:
        raise BadInput("method: an estimator is one method. In place of `sweep`, use scikit-learn's GridSearchCV.")
    # A blend may name the config's other methods as its parts.
    others = [other for other in _entries(config) if _name(other) != _name(entry)]
    parts = [other for other in others if _name(other) in entry.get("of", ())]
    study = {key: value for key, value in config.items() if key not in OF_A_STUDY} | _support_reading(config)
    study |= {
        "corpora": [{"name": name, "path": name} for name in (SUPPORT, QUERIES)],
        "support": SUPPORT,
        "target": target,
        "seeds": 1,
        "methods": [entry, *parts],
        "columns": {},
        "speaker_file": None,
        "audio": None,
    }
    settings = parse_settings(study, "the estimator's method or config")
    return settings.model_copy(update={"methods": settings.methods[:1]})


def class_names(classes: NDArray[Any], named: Sequence[Any] | None) -> list[str]:
    """What each class of y is called. `named` is the parameter `classes`: the names of the integers 0, 1, and so on."""
    if named is None:
        return list(map(str, classes))
    names = list(map(str, named))
    if isinstance(named, str | Set | Mapping) or len(set(names)) < max(len(names), 2):
        raise BadInput(f"classes should be a list of two or more different names, such as ['AD', 'HC'], not {named!r}.")
    if set(classes) <= set(range(len(names))):
        return [names[int(number)] for number in classes]
    if not set(map(str, classes)) <= set(names):
        raise BadInput(
            f"y has the classes {some(classes, 10)}, and `classes` has {some(names, 10)}. "
            f"y should hold those names, or their places from 0 to {len(names) - 1}."
        )
    return list(map(str, classes))


def check_numbers(classes: NDArray[Any], config: Mapping[str, Any], settings: Settings) -> None:
    """Refuses classes that are bare numbers, if the model is asked for a label.

    Aliases in the config do not explain 0, 1, and so on, since scikit-learn may have put those in place of names.
    """
    # A probe's prompt lists the labels, but is the same whichever class has which.
    asks_for_label = any(isinstance(part, OnModel) and not part.needs.states for part in settings.methods[0].parts)
    is_explained = "labels" in config and list(classes) != list(range(len(classes)))
    if asks_for_label and np.issubdtype(classes.dtype, np.number) and not is_explained:
        raise BadInput(
            f"y holds the numbers {some(classes, 10)}, and the model must be told what they mean. Name 0, 1, … in "
            "order with the parameter `classes`, as in classes=['AD', 'HC']. scikit-learn's cross_val_predict and its "
            "voting, stacking and calibrating classifiers number the classes alphabetically, which makes AD 0."
        )


def labels_for(classes: Sequence[str], config: Mapping[str, Any]) -> dict[str, Any]:
    """The setting `labels` that shows each class by its name, unless the config has one or these are AD and HC."""
    if "labels" in config or are_the_papers([{label_key(name)} for name in classes]):
        return {}
    return {"labels": [{"name": name} for name in classes]}


def label_names(classes: Sequence[str], settings: Settings) -> list[str]:
    """The name of each class's label."""
    known = {spelling: label.name for label in settings.labels for spelling in label.spellings}
    names = [known.get(label_key(name), "") for name in classes]
    if sorted(names) != sorted(settings.label_names):
        raise BadInput(
            f"y has the classes {some(classes, 10)}, and `labels` has {some(settings.label_names, 10)}. Each label "
            "must be one class of y, by its name or one of its `aliases`. If y holds integers, as it does within "
            "scikit-learn's wrappers, name them with the parameter `classes`."
        )
    return names


def records_of(texts: Any, settings: Settings) -> list[Record]:
    """The cleaned texts, in their order. Their ids are a Series' index if that has distinct texts, or their places."""
    values = np.asarray(texts, object)
    if isinstance(texts, str | Mapping) or values.ndim != 1 or not len(values):
        raise BadInput("X should be a list or a Series with a text for each transcript, such as table['text'].")
    if bad := [number for number, text in enumerate(values) if not isinstance(text, str)]:
        raise BadInput(f"X has no text at the positions {some(bad)}. Remove those rows, or fill them.")
    is_named = isinstance(texts, pd.Series) and texts.index.is_unique and texts.index.inferred_type == "string"
    ids = list(texts.index) if is_named else [f"{number:06d}" for number in range(len(values))]
    # A text that was skipped would shift every later answer to another person.
    reading = settings.reading.model_copy(update={"skip_unreadable": False})
    records, findings = read_new([], dict(zip(ids, values, strict=True)), reading)
    if findings.errors:
        problems = [error.replace(", or set skip_unreadable: true", "") for error in findings.errors]
        raise BadInput("\n".join([*problems, "An estimator gives an answer for every text, so it can skip none."]))
    return records


def cache_folder(cache: Any) -> Path | None:
    """The cache's folder: a study's own, if `cache` is a study or its artifacts, and otherwise `cache` itself."""
    if cache is None:
        return None
    folder = Path(cache).expanduser().absolute()
    if (folder / CONFIG).exists() or (folder / ARTIFACTS).is_dir():
        return folder / CACHE
    return folder.parent / CACHE if folder.name == ARTIFACTS.name else folder


def _mapped(settings: Any, change: Callable[[Any], Any]) -> Any:
    """Nested settings with each value changed. If none changes, they are the same object."""
    if isinstance(settings, Mapping):
        values = list(settings.values())
        changed = _mapped(values, change)
        return settings if changed is values else dict(zip(settings, changed, strict=True))
    if isinstance(settings, list | tuple):
        changed = [_mapped(value, change) for value in settings]
        return settings if all(new is old for new, old in zip(changed, settings, strict=True)) else changed
    return change(settings)


def with_references(settings: Any) -> Any:
    """The settings with each function or class as a config would name it."""

    def named(value: Any) -> Any:
        if isinstance(value, SimpleNamespace):  # from `with_addresses`
            return reference_to(Address(**vars(value)))
        return reference_to(value) if callable(value) else value

    return _mapped(settings, named)


def with_addresses(settings: Any) -> Any:
    """The settings with each function or class as its address, which unpickles without the user's module or ours."""

    def addressed(value: Any) -> Any:
        if inspect.isfunction(value) or inspect.isclass(value):
            with suppress(StudyError):  # which `fit` reports
                return SimpleNamespace(**asdict(address_of(value)))
        return value

    return _mapped(settings, addressed)


def with_files_in(folder: Path, config: Any) -> Any:
    """A study's config with each reference to a file in its folder written in full."""

    def located(value: Any) -> Any:
        is_there = is_reference(value) and (folder / file_of(value)).is_file()
        return str(folder.absolute() / value) if is_there and not folder.samefile(".") else value

    return _mapped(config, located)
