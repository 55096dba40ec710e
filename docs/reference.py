"""Writes the generated parts of reference.md, from the commands, the settings' types and the public names."""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
import yaml
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import da4icl
from da4icl.cli import app
from da4icl.config.loading import DEFAULT_METHODS
from da4icl.config.study import Settings
from da4icl.methods.registry import METHODS
from da4icl.settings import Anchoring, Columns, Reading

PAGE = Path(__file__).with_name("reference.md")
LONGEST_DEFAULT = 60
ESTIMATOR_METHODS = ("fit", "predict", "decision_function", "predict_proba", "set_params")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _in_usage(argument: Any) -> str:
    """An argument as a command's heading shows it."""
    word = argument.metavar or argument.name.upper()
    if argument.nargs < 0 and not argument.metavar:
        word += "..."
    return word if argument.required else f"[{word}]"


def commands() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        options = [parameter for parameter in command.params if parameter not in arguments]
        yield f"### `{' '.join(['da4icl', name, *map(_in_usage, arguments)])}`"
        yield command.help
        if options:
            yield _table(["Option", "Meaning"], [(f"`{option.opts[0]}`", option.help) for option in options])


def _meaning(kind: type, name: str) -> str:
    """The docstring under the field, in this class or one that it derives from."""
    for base in (base for base in kind.__mro__ if base.__module__.startswith("da4icl")):
        for field, below in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and field.target.id == name and isinstance(below, ast.Expr):
                return below.value.value
    raise LookupError(f"{kind.__name__}.{name} needs a docstring")


def _group(annotation: Any) -> type[BaseModel] | None:
    """The type of a setting that holds further settings."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        return None if annotation is Columns else annotation
    return next(filter(None, map(_group, get_args(annotation))), None)


def _row(kind: type[BaseModel], name: str, place: str = "", **preset: Any) -> tuple[str, str, str]:
    field = kind.model_fields[name]
    annotation = get_args(field.annotation)[0] if get_origin(field.annotation) is Annotated else field.annotation
    meaning = _meaning(kind, name)
    if get_origin(annotation) is Literal:
        choices = ", ".join(f"`{choice}`" for choice in get_args(annotation))
        meaning += f" One of {choices}."
    default = None if field.is_required() else to_jsonable_python(preset.get(name, field.default))
    text = yaml.safe_dump([default], default_flow_style=True, width=2**20).strip()[1:-1]
    is_plain = not field.is_required() and not isinstance(default, dict) and len(text) <= LONGEST_DEFAULT
    return f"`{place}{name}`", f"`{text}`" if is_plain else "", meaning


def _rows(kind: type[BaseModel], names: Iterable[str], place: str = "") -> Iterator[tuple[str, str, str]]:
    for name in names:
        yield _row(kind, name, place, methods=DEFAULT_METHODS)
        if name != "methods" and (group := _group(kind.model_fields[name].annotation)):
            inherited = Reading.model_fields if issubclass(group, Reading) else ()
            keys = [key for key in group.model_fields if key not in inherited]
            is_list = get_origin(kind.model_fields[name].annotation) is tuple
            yield from _rows(group, keys, f"{place}{name}[]." if is_list else f"{place}{name}.")


def settings() -> Iterator[str]:
    shared = {*Reading.model_fields, *Anchoring.model_fields}
    for title, names in {
        "The study": [name for name in Settings.model_fields if name not in shared],
        "Reading, also for one corpus": Reading.model_fields,
        "Methods' defaults, also for one method": Anchoring.model_fields,
    }.items():
        yield from (f"### {title}", _table(["Setting", "Default", "Meaning"], _rows(Settings, names)))


def methods() -> Iterator[str]:
    users: dict[tuple[str, str, str], list[str]] = {}
    for use, (kind, preset) in METHODS.items():
        for name in (name for name in kind.model_fields if name not in Anchoring.model_fields):
            users.setdefault(_row(kind, name, **preset), []).append(f"`{use}`")
    rows = ((*row, "all" if len(uses) == len(METHODS) else ", ".join(uses)) for row, uses in sorted(users.items()))
    yield _table(["Setting", "Default", "Meaning", "Of"], rows)


def _call(name: str, function: Any) -> str:
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`"


def python() -> Iterator[str]:
    for name in sorted(set(da4icl._PUBLIC) - {"SNAKEFILE"}):
        thing = getattr(da4icl, name)
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        yield f"### `da4icl.{name}`"
        if not is_error:
            yield _call(name, thing)
        yield inspect.getdoc(thing)
        steps = {step: getattr(thing, step) for step in ESTIMATOR_METHODS if hasattr(thing, step)}
        if steps:
            rows = [(_call(step, function), inspect.getdoc(function)) for step, function in steps.items()]
            yield _table(["Method", "Meaning"], rows)


def page() -> str:
    def filled(marker: re.Match[str]) -> str:
        part = {"commands": commands, "settings": settings, "methods": methods, "python": python}[marker[1]]
        return "\n\n".join([f"<!-- generated: {marker[1]} -->", *part(), "<!-- end -->"])

    return re.sub(r"(?s)<!-- generated: (\w+) -->.*?<!-- end -->", filled, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
