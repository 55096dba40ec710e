"""Quicker starts for the workflow's processes, which in a small study spend most of their time on imports."""

import gc
import sys
import traceback
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# These import pandas only to see whether it is installed. In the second it is pyarrow that asks.
_DO_WITHOUT_PANDAS = ("sklearn.utils.fixes", "da4icl.pipeline.storage.schemas")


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


class _PandasStandIn(ModuleType):
    """Takes the place of pandas, and imports that when one of its names is first used."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get("pandas", self) in (self, None):
            sys.modules.pop("pandas", None)
        return getattr(import_module("pandas"), name)


def import_snakemake_without_pandas() -> ModuleType:
    """Snakemake's command line. pandas would be a third of its imports, and a local run has no use for it."""
    # The SLURM plugin imports it for a report that few ask for.
    stand_in = sys.modules["pandas"] = _PandasStandIn("pandas")
    stand_in.__spec__ = ModuleSpec("pandas", None)
    cli = import_module("snakemake.cli")
    # Snakemake imports it, if it can, to see whether a param is a table. None of ours is.
    if sys.modules["pandas"] is stand_in:
        sys.modules["pandas"] = None  # type: ignore[assignment]
    return cli
