"""Users' functions and classes among an estimator's parameters."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from da4icl.errors import StudyError
from da4icl.own_code.loading import file_of, is_reference
from da4icl.own_code.objects import Address, address_of, reference_to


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
        return reference_to(value) if callable(value) or isinstance(value, Address) else value

    return _mapped(settings, named)


def with_addresses(settings: Any) -> Any:
    """The settings in a form that another process can unpickle, even if it cannot import the user's module."""

    def addressed(value: Any) -> Any:
        if inspect.isfunction(value) or inspect.isclass(value):
            with suppress(StudyError):  # which `fit` reports
                return address_of(value)
        return value

    return _mapped(settings, addressed)


def with_files_in(folder: Path, config: Any) -> Any:
    """A study's config with each reference to a file in its folder written in full."""

    def located(value: Any) -> Any:
        is_there = is_reference(value) and (folder / file_of(value)).is_file()
        return str(folder.absolute() / value) if is_there and not folder.samefile(".") else value

    return _mapped(config, located)
