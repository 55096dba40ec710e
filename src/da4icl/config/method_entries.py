"""Reads the config's `methods`, whose entries lean on the study's defaults, on its model and on each other."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

from pydantic import ValidationError

from da4icl.config.study import Settings
from da4icl.errors import repeated, some, suggest
from da4icl.methods.abilities import ChecksEntry, Combines, shown
from da4icl.methods.base import Method
from da4icl.methods.registry import METHODS
from da4icl.settings import MAJORITY, ModelSettings
from da4icl.settings.types import MOST, complaints


def expand(entry: Any, defaults: dict[str, Any], place: str) -> list[Method]:
    """The methods that one entry of `methods` stands for: one, or one for each point of its sweep."""
    given = dict(entry) if isinstance(entry, dict) else {"use": entry}
    use = str(given.setdefault("use", given.get("name", "")))
    if use not in METHODS:
        raise ValueError(f"{place}: '{use}' is not a method; a variant names one with `use`. {suggest(use, METHODS)}")
    kind, preset = METHODS[use]
    sweep = given.pop("sweep", {})
    if not isinstance(sweep, dict) or not all(isinstance(values, list) and values for values in sweep.values()):
        raise ValueError(f"{place}.sweep: give each setting a list of values, as in {{pairs: [1, 2]}}.")
    if clash := sweep.keys() & {"name", "use", *given}:
        raise ValueError(f"{place}.sweep: {', '.join(sorted(clash))} cannot be swept here. Remove it from one place.")
    if (count := math.prod(map(len, sweep.values()))) > MOST:
        raise ValueError(f"{place}.sweep: it has {count:,} variants, and the limit is {MOST:,}. Sweep fewer values.")

    inherited = {key: value for key, value in defaults.items() if key in kind.model_fields}
    methods = []
    for point in product(*sweep.values()):
        own = given | dict(zip(sweep, point, strict=True))
        try:
            method = kind.model_validate({"name": use} | inherited | preset | own)
        except ValidationError as error:
            raise ValueError("\n".join(complaints(error, place))) from None
        try:
            if isinstance(method, ChecksEntry):
                method = method.as_entered(own, preset, is_renamed=method.name != use or bool(sweep))
        except ValueError as error:
            raise ValueError(f"{place}{error}") from None
        suffix = ",".join(f"{key}={shown(getattr(method, key))}" for key in sweep)
        methods.append(method.model_copy(update={"name": f"{method.name}[{suffix}]"}) if sweep else method)
    return methods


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


def _wraps(entry: Any) -> bool:
    use = str(entry.get("use", entry.get("name")) if isinstance(entry, dict) else entry)
    return use in METHODS and issubclass(METHODS[use][0], Combines)


class _Reader:
    def __init__(self, model: ModelSettings, meaning_of: Callable[[str], str]) -> None:
        self.model = model
        self.meaning_of = meaning_of
        self.named: dict[str, Method] = {}
        self.count = 0  # a blend's parts too

    def read(self, entry: Any, place: str, defaults: dict[str, Any]) -> list[Method]:
        entry = _rewritten(entry, "model", self.model.under)
        entry = _rewritten(entry, "covariates", self._meanings)
        if _wraps(entry) and isinstance(entry, dict):
            own = defaults | {"seeds": entry.get("seeds", defaults["seeds"])}
            entry = _rewritten(entry, "of", lambda parts: self._parts(parts, f"{place}.of", own))
        methods = expand(entry, defaults, place)
        self.count += len(methods)
        if self.count > MOST:
            raise OverflowError
        return methods

    def _meanings(self, columns: Any) -> Any:
        """Anything but a list is left for validation to refuse."""
        if not isinstance(columns, list | tuple):
            return columns
        return list(dict.fromkeys(self.meaning_of(str(column)) for column in columns))

    def _parts(self, entries: Any, place: str, defaults: dict[str, Any]) -> list[Method]:
        if not isinstance(entries, list | tuple):
            raise ValueError(f"{place}: should be a list, such as [probe, tfidf].")
        parts = []
        for number, entry in enumerate(entries):
            if isinstance(entry, str) and entry in self.named:
                parts.append(self.named[entry])
            elif _wraps(entry):
                raise ValueError(f"{place}: a blend cannot hold a blend. List that one's parts instead.")
            elif isinstance(entry, str) and entry not in METHODS:
                valid = suggest(entry, dict.fromkeys([*self.named, *METHODS]))
                raise ValueError(f"{place}: '{entry}' is not a method that can be blended. {valid}")
            else:
                parts += self.read(entry, f"{place}[{number}]", defaults)
        return parts


def read_methods(
    entries: Any, defaults: dict[str, Any], model: ModelSettings, meaning_of: Callable[[str], str] = str
) -> tuple[list[Method], list[str]]:
    """The methods in the config's order, and a line for each problem."""
    if not isinstance(entries, list | tuple) or not entries:
        return [], ["methods: should be a list, such as [da4icl, icl-dcr]."]
    reader, found, problems = _Reader(model, meaning_of), dict[int, list[Method]](), list[str]()
    # Blends come last, since they may name any other entry.
    for number, entry in sorted(enumerate(entries), key=lambda pair: _wraps(pair[1])):
        try:
            found[number] = reader.read(entry, f"methods[{number}]", defaults)
        except OverflowError:
            return [], [f"methods: there are over {MOST:,}, which is the limit. Split them over several studies."]
        except ValueError as error:
            problems += str(error).splitlines()
        else:
            reader.named |= {} if _wraps(entry) else {method.name: method for method in found[number]}
    methods = [method for number in sorted(found) for method in found[number]]
    names = [method.name for method in methods]
    problems += [f"methods: the name '{name}' is taken. Give each variant its own." for name in repeated(names)]
    if MAJORITY in names:
        problems.append(f"methods: '{MAJORITY}' is the name of a row that every table has. Choose another.")
    return methods, problems


def unsuited(methods: Sequence[Method], settings: Settings) -> Iterator[str]:
    """A line for each method that cannot serve this study."""
    parts = [part for method in methods for part in method.parts]
    if settings.quantity and (refused := dict.fromkeys(part.name for part in parts if not part.estimates_numbers)):
        able = [name for name, (kind, _) in METHODS.items() if kind.estimates_numbers]
        yield (
            f"methods: {some(refused, 8)} can only choose among classes, and target is {settings.quantity}. "
            f"For a number, choose from: {', '.join(able)}."
        )
    for part in parts:
        if unread := [name for name in part.needs.covariates if name not in settings.covariate_names]:
            yield f"methods: {part.name} uses '{unread[0]}', which the study's `covariates` do not list. Add it there."
