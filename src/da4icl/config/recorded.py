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


def with_turn_of_format_1(prompt: Any) -> Any:
    """A prompt as format 1 stored it, which had no `answer_turn`: the answer stood in the user's turn."""
    return {"answer_turn": "user"} | prompt if isinstance(prompt, dict) else prompt


def _uncalibrated(config: Mapping[str, Any]) -> list[str]:
    entries = (entry for entry in config.get("methods", ()) if isinstance(entry, dict))
    return [entry.get("name", "") for entry in entries if entry.get("calibrate") is False]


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
    if run["format_version"] == 1:
        config["prompt"] = with_turn_of_format_1(config.get("prompt"))
    settings = parse_settings(config, source)
    # Before version 0.3.0 a blend could go without calibration.
    uncalibrated = _uncalibrated(config)
    methods = (
        method.model_copy(update={"calibrate": False}) if method.name in uncalibrated else method
        for method in settings.methods
    )
    return settings.model_copy(update={"methods": tuple(methods)})
