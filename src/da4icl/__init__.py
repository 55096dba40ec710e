"""Demo-centric anchoring for in-context learning (DA4ICL), as a reproducible study."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use: every job imports this file, and the digests of its code follow import statements.
_PUBLIC = {"predict": "da4icl.study.predict", "StudyError": "da4icl.errors"}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'da4icl' has no attribute '{name}'")
    return getattr(import_module(_PUBLIC[name]), name)
