"""A file for each method. `base` has the class that they derive from, and `registry` their names in the config.

`Method`, `OnModel` and `InContext` are the bases of a user's own method.
"""

from importlib import import_module
from typing import Any

# Imported on first use, since jobs that need no method import this file.
_BASES = {"Method": "base", "OnModel": "base", "InContext": "in_context"}


def __dir__() -> list[str]:
    return sorted([*globals(), *_BASES])


def __getattr__(name: str) -> Any:
    if name not in _BASES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_BASES[name]}"), name)
