"""Reads the config's `methods`, whose entries lean on the study's defaults, on its model and on each other."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product
from typing import Any

from pydantic import ValidationError

from da4icl.config.study import Settings
from da4icl.errors import StudyError, repeated, some, suggest
from da4icl.methods.base import Method, shown
from da4icl.methods.blend import Blend
from da4icl.methods.demos import DCR_PAIRS
from da4icl.methods.exported import Exported
from da4icl.methods.imported import Imported
from da4icl.methods.in_context import InContext
from da4icl.methods.own import own_class, own_defaults
from da4icl.methods.registry import METHODS
from da4icl.settings import MAJORITY, ModelSettings
from da4icl.settings.types import MOST, complaints
from da4icl.user_code import is_reference, load


def _checked_sweep(sweep: Any, written: dict[str, Any], place: str) -> dict[str, list[Any]]:
    """An entry's `sweep`: the values of each setting, none of which the entry may also set."""
    if not isinstance(sweep, dict) or not all(isinstance(values, list) and values for values in sweep.values()):
        raise ValueError(f"{place}.sweep: give each setting a list of values, as in {{pairs: [1, 2]}}.")
    if clash := sweep.keys() & {"name", "use", *written}:
        raise ValueError(f"{place}.sweep: {', '.join(sorted(clash))} cannot be swept here. Remove it from one place.")
    count = math.prod(len(values) for values in sweep.values())
    if count > MOST:
        raise ValueError(f"{place}.sweep: it has {count:,} variants, and the limit is {MOST:,}. Sweep fewer values.")
    return sweep


def _kind(use: str, place: str, stated: Collection[str]) -> tuple[type[Method], dict[str, Any]]:
    """The class that `use` names, and its settings that go over the study's defaults."""
    if use in METHODS:
        return METHODS[use]
    if not is_reference(use):
        valid = suggest(use, [*METHODS, "my_file.py:Class"])
        raise ValueError(f"{place}: '{use}' is not a method; a variant names one with `use`. {valid}")
    try:
        kind = own_class(load(use))
    except StudyError as error:
        raise ValueError(f"{place}: {error}") from None
    return kind, {key: value for key, value in own_defaults(kind).items() if key not in stated}


def _with_valid_pairs(method: InContext, keys: Collection[str], place: str) -> InContext:
    """The method with DCR's number of pairs, if it has no other retrieval. Its entry may not give another number."""
    if {method.retrieval, getattr(method, "sub_retrieval", "dcr")} != {"dcr"}:
        return method
    if "pairs" in keys and method.pairs != DCR_PAIRS:
        raise ValueError(f"{place}.pairs: DCR always gives four pairs. Remove it, or change retrieval.")
    return method.model_copy(update={"pairs": DCR_PAIRS})


def _with_valid_readout(method: InContext, keys: Collection[str], place: str) -> InContext:
    """The method without those of the study's defaults that cannot hold for it. Its entry's own are refused."""
    if method.readout == "labels":
        return method
    if type(method).fit is not InContext.fit or type(method).score is not InContext.score:
        if "readout" in keys:
            raise ValueError(
                f"{place}.readout: {method.use} has no readout of states. Remove it, or use da4icl, icl-zero, icl-dcr, "
                "icl-semantic or icl-random."
            )
        return method.model_copy(update={"readout": "labels"})
    if method.decode == "generate" and "decode" in keys:
        raise ValueError(f"{place}.decode: with `readout: states` no text is generated. Remove one of the two.")
    return method.model_copy(update={"decode": "margin", "temperature": 0.0})


def expand(entry: Any, defaults: dict[str, Any], place: str, stated: Collection[str] = ()) -> list[Method]:
    """The methods that one entry of `methods` stands for: one, or one for each point of its sweep.

    `stated` names the settings that the config has at its top. Only those go over the defaults of a user's class.
    """
    if isinstance(entry, Method):  # the stand-in for a user's method in a finished run
        return [entry]
    written = dict(entry) if isinstance(entry, dict) else {"use": entry}
    use = str(written.setdefault("use", written.get("name", "")))
    kind, preset = _kind(use, place, stated)
    sweep = _checked_sweep(written.pop("sweep", {}), written, place)
    inherited = {key: value for key, value in defaults.items() if key in kind.model_fields}

    methods = []
    for point in product(*sweep.values()):
        entered = written | dict(zip(sweep, point, strict=True))
        try:
            method = kind.model_validate({"name": use} | inherited | preset | entered)
        except ValidationError as error:
            raise ValueError("\n".join(complaints(error, place))) from None
        if isinstance(method, InContext):
            method = _with_valid_readout(_with_valid_pairs(method, entered, place), entered, place)
        # The plain methods differ in nothing but their presets.
        is_altered = type(method) is InContext and any(getattr(method, key) != preset[key] for key in preset)
        if is_altered and method.name == use and not sweep:
            raise ValueError(f"{place}: with these settings it is no longer {use}. Give it a name of its own.")
        if isinstance(method, Blend):  # which has no more seeds than each of its parts
            seeds = [part.seeds for part in method.parts if part.needs.seeds]
            method = method.model_copy(update={"seeds": min([method.seeds, *seeds])})
        if sweep:
            swept = ",".join(f"{key}={shown(getattr(method, key))}" for key in sweep)
            method = method.model_copy(update={"name": f"{method.name}[{swept}]"})
        methods.append(method)
    return methods


def _rewritten(entry: Any, key: str, rewrite: Callable[[Any], Any]) -> Any:
    """The entry with one setting rewritten, whether it is given or swept."""
    if not isinstance(entry, dict):
        return entry
    entry = dict(entry)
    sweep = entry.get("sweep")
    if key in entry:
        entry[key] = rewrite(entry[key])
    if isinstance(sweep, dict) and isinstance(sweep.get(key), list):
        entry["sweep"] = sweep | {key: list(map(rewrite, sweep[key]))}
    return entry


def _use(entry: Any) -> str:
    return str(entry.get("use", entry.get("name")) if isinstance(entry, dict) else entry)


def _is_blend(entry: Any) -> bool:
    """Whether an entry is of a method that combines others."""
    return _use(entry) in METHODS and METHODS[_use(entry)][0] is Blend


class _EntryReader:
    """Reads entries in turn, and keeps the methods that a blend may name."""

    def __init__(self, model: ModelSettings, meaning_of: Callable[[str], str], stated: Collection[str]) -> None:
        self.model = model
        self.meaning_of = meaning_of
        self.stated = stated
        self.named: dict[str, Method] = {}
        self.count = 0  # a blend's parts too

    def read(self, entry: Any, place: str, defaults: dict[str, Any]) -> list[Method]:
        entry = _rewritten(entry, "model", self.model.under)
        entry = _rewritten(entry, "covariates", self._meanings)
        if _is_blend(entry):
            _, preset = METHODS[_use(entry)]  # the recipe's parts, which are read like any others
            entry = preset | (entry if isinstance(entry, dict) else {"use": entry})
            for_parts = defaults | {"seeds": entry.get("seeds", defaults["seeds"])}
            entry = _rewritten(entry, "of", lambda parts: self._parts(parts, f"{place}.of", for_parts))
        methods = expand(entry, defaults, place, self.stated)
        self.count += len(methods)
        if self.count > MOST:
            raise OverflowError
        return methods

    def _meanings(self, columns: Any) -> Any:
        """A method's covariates as the study names them. Anything but a list is left for validation to refuse."""
        if not isinstance(columns, list | tuple):
            return columns
        return list(dict.fromkeys(self.meaning_of(str(column)) for column in columns))

    def _parts(self, entries: Any, place: str, defaults: dict[str, Any]) -> list[Method]:
        """The methods that a blend's `of` stands for."""
        if not isinstance(entries, list | tuple):
            raise ValueError(f"{place}: should be a list, such as [probe, tfidf].")
        parts = []
        for number, entry in enumerate(entries):
            if isinstance(entry, str) and entry in self.named:
                parts.append(self.named[entry])
            elif _is_blend(entry):
                raise ValueError(f"{place}: a blend cannot hold a blend. List that one's parts instead.")
            elif isinstance(entry, str) and entry not in METHODS and not is_reference(entry):
                valid = suggest(entry, dict.fromkeys([*self.named, *METHODS]))
                raise ValueError(f"{place}: '{entry}' is not a method that can be blended. {valid}")
            else:
                parts += self.read(entry, f"{place}[{number}]", defaults)
        return parts


def read_methods(
    entries: Any,
    defaults: dict[str, Any],
    model: ModelSettings,
    meaning_of: Callable[[str], str],
    stated: Collection[str],
) -> tuple[list[Method], list[str]]:
    """The methods in the config's order, and a line for each problem."""
    if not isinstance(entries, list | tuple) or not entries:
        return [], ["methods: should be a list, such as [da4icl, icl-dcr]."]
    reader = _EntryReader(model, meaning_of, stated)
    by_entry: dict[int, list[Method]] = {}
    problems: list[str] = []
    # Blends come last, since they may name any other entry.
    for number, entry in sorted(enumerate(entries), key=lambda pair: _is_blend(pair[1])):
        try:
            by_entry[number] = reader.read(entry, f"methods[{number}]", defaults)
        except OverflowError:
            return [], [f"methods: there are over {MOST:,}, which is the limit. Split them over several studies."]
        except ValueError as error:
            problems += str(error).splitlines()
        else:
            if not _is_blend(entry):
                reader.named |= {method.name: method for method in by_entry[number]}
    methods = [method for number in sorted(by_entry) for method in by_entry[number]]
    names = [method.name for method in methods]
    problems += [f"methods: the name '{name}' is taken. Give each variant its own." for name in repeated(names)]
    if MAJORITY in names:
        problems.append(f"methods: '{MAJORITY}' is the name of a row that every table has. Choose another.")
    return methods, problems


def unsuited(methods: Sequence[Method], settings: Settings) -> Iterator[str]:
    """A line for each method that cannot serve this study."""
    parts = [part for method in methods for part in method.parts]
    refused = dict.fromkeys(part.name for part in parts if not part.estimates_numbers)
    if settings.quantity and refused:
        able = [name for name, (kind, _) in METHODS.items() if kind.estimates_numbers]
        yield (
            f"methods: {some(refused, 8)} can only choose among classes, and target is {settings.quantity}. "
            f"For a number, choose from: {', '.join(able)}; or set `estimates_numbers = True` in a class of your own."
        )
    imported = dict.fromkeys(part.name for part in parts if isinstance(part, Imported))
    if settings.redraw_folds and imported:
        yield (
            f"redraw_folds: the scores of {some(imported, 8)} are imported, so they cannot be made again in other "
            "folds. Set `redraw_folds: false`, and give the folds that they were made in as fold_file."
        )
    screening = [method.name for method in methods if method.min_sensitivity]
    if screening and not settings.prediction_target.is_binary:
        yield f"min_sensitivity: it needs two classes. Set it to null for {some(screening, 8)}."
    for method in methods:
        if isinstance(method, Blend) and any(isinstance(part, Exported) for part in method.parts):
            yield f"methods: {method.name} cannot blend an exported method, which is fixed. List that one by itself."
    read = {*settings.covariate_names, *settings.cutoffs}
    for part in parts:
        if unread := [name for name in part.needs.covariates if name not in read]:
            yield f"methods: {part.name} uses '{unread[0]}', which the study's `covariates` do not list. Add it there."
