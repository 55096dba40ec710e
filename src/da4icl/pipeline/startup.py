"""How the workflow's processes start: what they import first, and quickly, since imports take most of their time."""

import gc
import sys
import traceback
from pathlib import Path
from typing import Any

# These import pandas only to see whether it is installed. In the second it is pyarrow that asks.
_DO_WITHOUT_PANDAS = ("sklearn.utils.fixes", "da4icl.pipeline.storage.schemas")


def put_study_last() -> None:
    """Moves the study's folder to the end of the path, so that a file such as its statistics.py hides no module.

    Snakemake puts the folder of a Snakefile first, and `python -m` the working directory.
    """
    sys.path.sort(key=lambda folder: Path(folder).resolve() == Path.cwd())


def collect_garbage_rarely() -> None:
    """Imports make many objects and no garbage, and collecting meanwhile costs a tenth of their time."""
    gc.set_threshold(500_000)


def _importing_module() -> str:
    """The name of the module whose code is importing another one."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((name for name in names if name != __name__ and "importlib" not in name), "")


class _PandasOnlyIfNeeded:
    """Tells the modules that can do without pandas that there is none. Any other gets it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "pandas" and _importing_module() in _DO_WITHOUT_PANDAS:
            raise ModuleNotFoundError("This job does not need pandas", name=name)


def speed_up_job() -> None:
    """Does nothing unless this process is one of Snakemake's scripts."""
    if any(".snakemake/scripts/" in program for program in sys.argv[:1]):
        collect_garbage_rarely()
        sys.meta_path.insert(0, _PandasOnlyIfNeeded())
