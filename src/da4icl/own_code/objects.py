"""From a function or class that Python hands over to the reference that a config would have for it."""

import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from da4icl.errors import StudyError
from da4icl.own_code.loading import Definition, read
from da4icl.own_code.scripts import attributes_read, globals_read


@dataclass(frozen=True)
class Address:
    """Where a function or class is written. Unlike the object, it means the same in any process."""

    file: str
    name: str
    is_script: bool
    package: str

    def load(self) -> Definition:
        return Definition(read(self.file, self.is_script, self.package), self.name)


def _functions(value: Any) -> list[FunctionType]:
    """A function, or those that are written in the body of a class, without their decorators."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    functions = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    return [function for function in functions if function.__globals__.get("__name__") == value.__module__]


def address_of(value: Any) -> Address:
    """Raises unless the value is a function or class at the top level of a file."""
    name = getattr(value, "__qualname__", type(value).__name__)
    advice = "Write it with `def` or `class` at the top level of a .py file, and import it from there."
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        raise StudyError(f"A {type(value).__name__} object has no file by which to tell its results apart. {advice}")
    if not name.isidentifier():
        kind = "A lambda" if name.endswith("<lambda>") else f"{name} is nested in a function or class, and so"
        raise StudyError(f"{kind} cannot be found again in its file. {advice}")
    # An object that was sent to a worker has lost its module, but its functions still know their file.
    namespaces = [function.__globals__ for function in _functions(value)]
    namespace = namespaces[0] if namespaces else getattr(sys.modules.get(value.__module__), "__dict__", {})
    path = Path(namespace.get("__file__") or "")
    if path.suffix != ".py" or not path.is_file():
        raise StudyError(f"{name} is not in a file: it comes from a notebook or a prompt. {advice}")
    return Address(str(path.absolute()), name, value.__module__ == "__main__", namespace.get("__package__") or "")


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float) and value == value


def _differences(in_memory: Any, in_file: Any) -> Iterator[str]:
    """The names of the functions and constants in which two versions of a definition differ."""
    for live, saved in zip(_functions(in_memory), _functions(in_file), strict=False):
        if live.__code__ != saved.__code__:
            yield live.__name__
        names = set(globals_read(live.__code__))
        spaces = [(live.__globals__, saved.__globals__, names)]
        # And the attributes that it may read of a helper module, or of its own class.
        owners = [(live.__globals__.get(name), saved.__globals__.get(name)) for name in names]
        for owner, saved_owner in (*owners, (in_memory, in_file)):
            if owner is not saved_owner and all(isinstance(each, ModuleType | type) for each in (owner, saved_owner)):
                spaces.append((vars(owner), vars(saved_owner), attributes_read(live.__code__)))
        for live_space, saved_space, used in spaces:
            for name in used:
                values = live_space.get(name), saved_space.get(name)
                if all(map(_is_plain, values)) and values[0] != values[1]:
                    yield name


def reference_to(value: Any) -> str:
    """The reference to a function, a class or an `Address`. What runs is its file, so it raises if that differs."""
    if isinstance(value, Address):
        return str(value.load())
    definition = address_of(value).load()
    if differing := set(_differences(value, definition.value)):
        # A retrieval may have changed its own variables, and some differ at each load, such as a time.
        unused, twin = (replace(definition, copy=copy).value for copy in ("_unused", "_twin"))
        for name in differing.intersection(_differences(value, unused)).difference(_differences(unused, twin)):
            raise StudyError(
                f"{name} in memory is not as {definition.file.name} has it, and the file is what would run. Reload "
                "the module, make the change in the file, or make the value a setting of the method."
            )
    return str(definition)
