"""Demo-centric anchoring for in-context learning (DA4ICL), as a reproducible study."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported on first use, so that a job or a command imports only what it needs.
_PUBLIC = {
    "Classifier": "da4icl.estimators",
    "Regressor": "da4icl.estimators",
    "upgrade_estimator": "da4icl.study.earlier_formats",
    "load": "da4icl.commands.load",
    "predict": "da4icl.commands.predict",
    "StudyError": "da4icl.errors",
    "SNAKEFILE": "da4icl.commands.run",
}


def __dir__() -> list[str]:
    return sorted([*globals(), *_PUBLIC])


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'da4icl' has no attribute '{name}'")
    return getattr(import_module(_PUBLIC[name]), name)
