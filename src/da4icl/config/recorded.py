"""The settings of a finished run, and how two runs' differ. Reading them runs no file of the user's, unless asked."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from da4icl.config.loading import parse_settings
from da4icl.config.study import Settings
from da4icl.errors import StudyError
from da4icl.methods.own import record_of, stand_in
from da4icl.user_code import is_reference

LONGEST_VALUE = 60  # characters
ABSENT = "(absent)"

Changes = dict[str, tuple[Any, Any]]  # by a setting's dotted path, its earlier and its later value


def own_records(settings: Settings) -> Iterator[dict[str, Any]]:
    """The record of each method, or part of a blend, whose class is a user's."""
    for method in settings.methods:
        # `parts` would give a blend's parts its model, which the config's entries do not have.
        for entry in (method,) if method.own_definition else getattr(method, "of", ()):
            if entry.own_definition:
                yield record_of(entry)


def recorded_settings(run: Mapping[str, Any], source: str, loaded: str | None = None) -> Settings:
    """The settings in a run's record. Users' classes have stand-ins, but for those of the method named `loaded`."""

    def with_stand_ins(entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        if is_reference(entry.get("use", entry.get("name"))):
            for record in run.get("own_methods", ()):
                if record["settings"] == entry:
                    return stand_in(record)
            raise StudyError(f"{source} is damaged: it has no record of {entry.get('name')}. Run the study again.")
        if isinstance(entry.get("of"), list):
            return entry | {"of": list(map(with_stand_ins, entry["of"]))}
        return entry

    def as_asked(entry: Any) -> Any:
        is_loaded = loaded is not None and isinstance(entry, dict) and entry.get("name") == loaded
        return entry if is_loaded else with_stand_ins(entry)

    config = dict(run["config"])
    if isinstance(config.get("methods"), list):
        config["methods"] = list(map(as_asked, config["methods"]))
    settings = parse_settings(config, source)
    # Reading a config calibrates every blend. A record says whether that was so when it ran.
    was_calibrated = [entry.get("calibrate") is not False for entry in run["config"]["methods"]]
    methods = [
        method if calibrate else method.model_copy(update={"calibrate": False})
        for method, calibrate in zip(settings.methods, was_calibrated, strict=True)
    ]
    return settings.model_copy(update={"methods": tuple(methods)})


# What differs between two runs' settings


def _flattened(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings by their dotted paths. The items of a list of methods, corpora or labels go by their names."""
    if isinstance(value, list) and value and all(isinstance(item, dict) and "name" in item for item in value):
        yield place, [item["name"] for item in value]
        value = {item["name"]: item for item in value}
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{place}.{key}".lstrip("."))
    else:
        yield place, value


def _is_implied(key: str, changes: Changes) -> bool:
    """Whether a change only follows from another, and so is not worth listing."""
    values = changes[key]
    if key.startswith("versions."):  # of a package that only one of the runs used
        return None in values or ABSENT in values
    if not key.startswith(("methods.", "corpora.", "labels.")):
        return False
    follows_default = any(key.endswith(f".{other}") and changes[other] == values for other in changes)
    return ABSENT in values or follows_default


def setting_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Changes:
    """What differs between two nested settings."""
    before, after = dict(_flattened(old)), dict(_flattened(new))
    pairs = {key: (before.get(key, ABSENT), after.get(key, ABSENT)) for key in before | after}
    differing = {key: (earlier, later) for key, (earlier, later) in pairs.items() if earlier != later}
    return {key: values for key, values in differing.items() if not _is_implied(key, differing)}


def _excerpt(text: str, start: int, length: int) -> str:
    opening = "..." if start else ""
    ending = "..." if len(text) > start + length else ""
    return opening + text[start : start + length] + ending


def change_lines(changes: Changes, longest: int = LONGEST_VALUE) -> Iterator[str]:
    """A line for each change. Of two long values it shows the part where they begin to differ."""
    for key, values in changes.items():
        old, new = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values)
        shared = len(os.path.commonprefix([old, new]))  # noqa: RUF071 (these are texts, and no paths)
        start = max(shared - 20, 0) if max(len(old), len(new)) > longest else 0
        yield f"{key}: {_excerpt(old, start, longest)} -> {_excerpt(new, start, longest)}"
