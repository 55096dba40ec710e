"""Reads the config's `methods`, whose entries lean on the study's defaults, on its model and on each other."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from da4icl.errors import suggest
from da4icl.method_settings import MAJORITY, METHODS, Method, expand
from da4icl.model_settings import ModelSettings


def _rewritten(entry: Any, key: str, rewrite: Callable[[Any], Any]) -> Any:
    """The entry with one setting rewritten, whether it is given or swept."""
    if not isinstance(entry, dict):
        return entry
    entry, sweep = dict(entry), entry.get("sweep")
    if key in entry:
        entry[key] = rewrite(entry[key])
    if isinstance(sweep, dict) and isinstance(sweep.get(key), list):
        entry["sweep"] = sweep | {key: list(map(rewrite, sweep[key]))}
    return entry


def _is_blend(entry: Any) -> bool:
    return (entry.get("use", entry.get("name")) if isinstance(entry, dict) else entry) == "blend"


class _Reader:
    def __init__(self, defaults: dict[str, Any], model: ModelSettings) -> None:
        self.defaults, self.model = defaults, model
        self.named: dict[str, Method] = {}

    def read(self, entry: Any, place: str, defaults: dict[str, Any]) -> list[Method]:
        entry = _rewritten(entry, "model", self.model.under)
        if not (_is_blend(entry) and isinstance(entry, dict)):
            return expand(entry, defaults, place)
        own = defaults | {"seeds": entry.get("seeds", defaults["seeds"])}
        entry = _rewritten(entry, "of", lambda parts: self._parts(parts, f"{place}.of", own))
        return [
            blend.model_copy(update={"seeds": min([blend.seeds, *(p.seeds for p in blend.parts if p.depends_on_seed)])})
            for blend in expand(entry, defaults, place)
        ]

    def _parts(self, entries: Any, place: str, defaults: dict[str, Any]) -> list[Method]:
        if not isinstance(entries, list | tuple):
            raise ValueError(f"{place}: should be a list, such as [probe, tfidf].")
        parts = []
        for number, entry in enumerate(entries):
            if isinstance(entry, str) and entry in self.named:
                parts.append(self.named[entry])
            elif _is_blend(entry):
                raise ValueError(f"{place}: a blend cannot hold a blend. List that one's parts instead.")
            elif isinstance(entry, str) and entry not in METHODS:
                valid = suggest(entry, dict.fromkeys([*self.named, *METHODS]))
                raise ValueError(f"{place}: '{entry}' is not a method that can be blended. {valid}")
            else:
                parts += self.read(entry, f"{place}[{number}]", defaults)
        return parts


def read_methods(entries: Any, defaults: dict[str, Any], model: ModelSettings) -> tuple[list[Method], list[str]]:
    """The methods in the config's order, and a line for each problem."""
    if not isinstance(entries, list | tuple) or not entries:
        return [], ["methods: should be a list, such as [da4icl, icl-dcr]."]
    reader, found, problems = _Reader(defaults, model), dict[int, list[Method]](), list[str]()
    # Blends come last, since they may name any other entry.
    for number, entry in sorted(enumerate(entries), key=lambda pair: _is_blend(pair[1])):
        try:
            found[number] = reader.read(entry, f"methods[{number}]", defaults)
        except ValueError as error:
            problems += str(error).splitlines()
        else:
            reader.named |= {} if _is_blend(entry) else {method.name: method for method in found[number]}
    methods = [method for number in sorted(found) for method in found[number]]
    names = Counter(method.name for method in methods)
    problems += [
        f"methods: the name '{name}' is taken. Give each variant its own." for name in names if names[name] > 1
    ]
    if MAJORITY in names:
        problems.append(f"methods: '{MAJORITY}' is the name of a row that every table has. Choose another.")
    return methods, problems
