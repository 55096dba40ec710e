"""From an estimator's parameters, texts and labels to a study's settings and rows."""

import os
import warnings
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from da4icl.corpus.loose import read_new
from da4icl.corpus.record import Record
from da4icl.errors import StudyError, some
from da4icl.pipeline.artifacts import ARTIFACTS, MEMO
from da4icl.settings import CONFIG, Reading, Settings, label_key, parse_settings
from da4icl.settings.loading import read_yaml

SUPPORT, QUERIES, VALUE = "support", "X", "y"
# These say what a study reads and reports. Here `fit` and scikit-learn do.
OF_A_STUDY = ("corpora", "support", "folds", "fold_file", "reference", "comparisons", "target")


class BadInput(StudyError, ValueError):
    """scikit-learn's callers expect a ValueError."""


def as_mapping(config: Any) -> dict[str, Any]:
    if not isinstance(config, str | os.PathLike):
        return dict(config or {})
    path = Path(config).expanduser()
    path = path / CONFIG if path.is_dir() else path
    if not path.is_file():
        raise BadInput(f"config: {path} is not a file. Give a config.yaml, its study, or a dict of settings.")
    return read_yaml(path)


def entry_of(method: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """A name means the config's own method of that name, if it has one."""
    if isinstance(method, Mapping):
        return dict(method)
    return next(
        (dict(e) for e in config.get("methods", ()) if isinstance(e, dict) and e.get("name") == method), {"use": method}
    )


def settings_of(method: Any, config: Mapping[str, Any], is_number: bool) -> Settings:
    """With one method, one seed, and a support corpus that is read as the config's is."""
    kept = {key: value for key, value in config.items() if key not in OF_A_STUDY}
    corpora = [each for each in config.get("corpora", ()) if isinstance(each, dict)]
    own = next(
        (each for each in corpora if len(corpora) == 1 or each.get("name") == config.get("support", "train")), {}
    )
    kept |= {key: value for key, value in own.items() if key in Reading.model_fields}
    kept |= {"corpora": [{"name": name, "path": name} for name in (SUPPORT, QUERIES)], "support": SUPPORT, "seeds": 1}
    entry = entry_of(method, config)
    name = entry.get("name", entry.get("use"))
    if "sweep" in entry:
        raise BadInput("method: an estimator is one method. In place of `sweep`, use scikit-learn's GridSearchCV.")
    # A blend may name the config's other methods as its parts.
    others = [e for e in config.get("methods", ()) if isinstance(e, dict) and e.get("name", e.get("use")) != name]
    methods = [entry, *(e for e in others if e.get("name", e.get("use")) in entry.get("of", ()))]
    kept |= {"methods": methods, "columns": {}, "speaker_file": None, "audio": None} | (
        {"target": VALUE} if is_number else {}
    )
    settings = parse_settings(kept, "the estimator's method or config")
    return settings.model_copy(update={"methods": settings.methods[:1]})


def class_names(classes: NDArray[Any], named: Sequence[Any] | None) -> list[str]:
    """What each class of y is called. `named` is the parameter `classes`: the names of the integers 0, 1, and so on."""
    if named is None:
        return list(map(str, classes))
    names = list(map(str, named))
    if isinstance(named, str | Set | Mapping) or len(set(names)) < max(len(names), 2):
        raise BadInput(f"classes should be a list of two or more different names, such as ['AD', 'HC'], not {named!r}.")
    if set(map(str, classes)) <= set(names) and not set(classes) <= set(range(len(names))):
        return list(map(str, classes))
    if not set(classes) <= set(range(len(names))):
        raise BadInput(
            f"y has the classes {some(classes, 10)}, and `classes` has {some(names, 10)}. "
            f"y should hold those names, or their places from 0 to {len(names) - 1}."
        )
    return [names[int(number)] for number in classes]


def warn_of_integers(classes: NDArray[Any], names: Sequence[str], settings: Settings) -> None:
    """Warns if the model is told what integers mean, when no one has said. `names` has each one's label."""
    parts = [part for part in settings.methods[0].parts if part.uses_llm]
    texts = {label.name: label.text for label in settings.labels}
    # A probe's prompt lists the labels, but is the same whichever class has which.
    asks_for_label = any(not part.uses_states for part in parts)
    lists_integers = bool(parts) and set(texts.values()) == set(map(str, classes))
    if np.issubdtype(classes.dtype, np.number) and (asks_for_label or lists_integers):
        shown = some((f"{number} as '{texts[name]}'" for number, name in zip(classes, names, strict=True)), 10)
        warnings.warn(
            f"y holds integers, and the model is shown {shown}. scikit-learn's cross_val_predict and its voting, "
            "stacking and calibrating classifiers number the classes alphabetically, which makes AD 0 and can swap "
            "the classes. Say what the integers stand for, in order, as in classes=['AD', 'HC'].",
            stacklevel=3,
        )


def labels_for(classes: Sequence[Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """Unless the config has `labels`, or these are AD and HC in some spelling, each class is shown by its name."""
    usual = [[label_key(str(each)) in label.spellings for each in classes] for label in Settings().labels]
    is_usual = len(classes) == 2 and all(map(any, usual))
    return {} if "labels" in config or is_usual else {"labels": [{"name": str(each)} for each in classes]}


def label_names(classes: Sequence[Any], settings: Settings) -> list[str]:
    """For each class."""
    known = {spelling: label.name for label in settings.labels for spelling in label.spellings}
    names = [known.get(label_key(str(each)), "") for each in classes]
    if sorted(names) != sorted(settings.label_names):
        raise BadInput(
            f"y has the classes {some(classes, 10)}, and `labels` has {some(settings.label_names, 10)}. Each label "
            "must be one class of y, by its name or one of its `aliases`. If y holds integers, as it does within "
            "scikit-learn's wrappers, name them with the parameter `classes`."
        )
    return names


def records_of(texts: Any, settings: Settings) -> list[Record]:
    """Cleaned, in their order. A Series' index gives the ids if it holds distinct texts; otherwise their places do."""
    if isinstance(texts, str | Mapping) or np.ndim(values := np.asarray(texts, object)) != 1 or not len(values):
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


def memo_of(cache: Any) -> Path | None:
    """A study's own, if `cache` is a study or its artifacts; and otherwise that folder."""
    if cache is None:
        return None
    folder = Path(cache).expanduser().absolute()
    if (folder / CONFIG).exists() or (folder / ARTIFACTS).is_dir():
        return folder / MEMO
    return folder.parent / MEMO if folder.name == ARTIFACTS.name else folder
