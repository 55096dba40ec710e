"""Imports the modules that lie beside a user's file, or in the study's folder.

Each loaded copy of a user's file has its own copies of these, in a package of its own. So two helpers of one name never
meet, an edited one is loaded again, and what a helper reads counts for every file that imports it.
"""

import ast
import builtins
import sys
from collections.abc import Sequence
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from da4icl.own_code.reads import Reads, is_installed


class Helpers:
    """The package of one module's helpers. It finds and loads them for Python's import system."""

    def __init__(self, package: str, folders: Sequence[Path], reads: Reads) -> None:
        self._package = package
        self._folders = list(dict.fromkeys(map(str, folders)))
        self._reads = reads
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = self._folders
        sys.modules[package] = module_from_spec(spec)
        others = [finder for finder in sys.meta_path if getattr(finder, "_package", None) != package]
        sys.meta_path[:] = [self, *others]
        # For a helper that a pickle or `import_module` asks for by name. At the end of the path it hides nothing.
        sys.path += [folder for folder in self._folders if folder not in sys.path]
        invalidate_caches()

    def run(self, tree: ast.Module, module: ModuleType) -> None:
        """Runs a user's code in a module, with our import statement, and with its reads noted."""
        self._reads.note_named(tree, self._folders)
        vars(module).update(__builtins__=vars(builtins) | {"__import__": self._import}, __own_reads__=self._reads)
        exec(compile(tree, str(module.__file__), "exec", dont_inherit=True), vars(module))

    def _is_helper(self, name: str) -> bool:
        """Whether a top-level name is a module of the user's. Python's own and a library's go first."""
        if f"{self._package}.{name}" in sys.modules:
            return True
        if name in sys.stdlib_module_names or name == "da4icl":
            return False
        beside = PathFinder.find_spec(name, self._folders)
        if beside is None or PathFinder.find_spec(name, list(filter(is_installed, sys.path))):
            return False
        # A folder without __init__.py may be one of data, and gives way to a module anywhere on the path.
        return bool(beside.origin) or not getattr(PathFinder.find_spec(name), "origin", None)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        # Compiled code, such as pickle's, passes a list, and then looks the module up under the name that it gave.
        if not level and not isinstance(fromlist, list) and self._is_helper(top):
            module = __import__(f"{self._package}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{self._package}.{top}"]
        try:
            module = __import__(name, globals, locals, fromlist, level)
        except ModuleNotFoundError:  # an optional helper, which counts as soon as it is written
            for folder in self._folders:
                self._reads.note(Path(folder, f"{top}.py"))
            raise
        # No file is opened for a module that was imported earlier.
        for found in (module, *(vars(module).get(member) for member in fromlist or ())):
            if isinstance(found, ModuleType) and (file := vars(found).get("__file__")):
                self._reads.note(file)
        return module

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = Path(str(module.__file__))
        self._reads.note(path)
        self.run(ast.parse(path.read_bytes(), path), module)
