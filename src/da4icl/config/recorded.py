"""The settings of a finished run. Reading them runs no file of the user's, unless that is asked for."""

from collections.abc import Iterator, Mapping
from typing import Any

from da4icl.config.loading import parse_settings
from da4icl.config.study import Settings
from da4icl.errors import StudyError
from da4icl.methods.own import OwnRecord, record_of, stand_in
from da4icl.own_code.loading import is_reference


def own_records(settings: Settings) -> Iterator[OwnRecord]:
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
    return parse_settings(config, source)
