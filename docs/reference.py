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


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def commands() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        words = (a.metavar or a.name.upper() + "..." * (a.nargs < 0) for a in arguments)
        usage = [word if a.required else f"[{word}]" for a, word in zip(arguments, words, strict=True)]
        rows = [(f"`{each.opts[0]}`", each.help) for each in command.params if each not in arguments]
        yield from (f"### `{' '.join(['da4icl', name, *usage])}`", command.help)
        yield from [_table(["Option", "Meaning"], rows)] * bool(rows)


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
    choices = ", ".join(f"`{each}`" for each in get_args(annotation)) if get_origin(annotation) is Literal else ""
    default = None if field.is_required() else to_jsonable_python(preset.get(name, field.default))
    text = yaml.safe_dump([default], default_flow_style=True, width=2**20).strip()[1:-1]
    is_plain = not field.is_required() and not isinstance(default, dict) and len(text) <= LONGEST_DEFAULT
    return f"`{place}{name}`", f"`{text}`" * is_plain, _meaning(kind, name) + f" One of {choices}." * bool(choices)


def _rows(kind: type[BaseModel], names: Iterable[str], place: str = "") -> Iterator[tuple[str, str, str]]:
    for name in names:
        yield _row(kind, name, place, methods=DEFAULT_METHODS)
        if name != "methods" and (group := _group(kind.model_fields[name].annotation)):
            inherited = Reading.model_fields if issubclass(group, Reading) else ()
            own = [key for key in group.model_fields if key not in inherited]
            is_list = get_origin(kind.model_fields[name].annotation) is tuple
            yield from _rows(group, own, f"{place}{name}{'[]' * is_list}.")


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
    rows = ((*row, "all" if len(own) == len(METHODS) else ", ".join(own)) for row, own in sorted(users.items()))
    yield _table(["Setting", "Default", "Meaning", "Of"], rows)


def _call(name: str, function: Any) -> str:
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`"


def python() -> Iterator[str]:
    for name in sorted(set(da4icl._PUBLIC) - {"SNAKEFILE"}):
        thing = getattr(da4icl, name)
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        yield from (f"### `da4icl.{name}`", *([] if is_error else [_call(name, thing)]), inspect.getdoc(thing))
        steps = [
            step
            for step in ("fit", "predict", "decision_function", "predict_proba", "set_params")
            if hasattr(thing, step)
        ]
        rows = [(_call(step, getattr(thing, step)), inspect.getdoc(getattr(thing, step))) for step in steps]
        yield from [_table(["Method", "Meaning"], rows)] * bool(rows)


def page() -> str:
    def filled(found: re.Match[str]) -> str:
        part = {"commands": commands, "settings": settings, "methods": methods, "python": python}[found[1]]
        return "\n\n".join([f"<!-- generated: {found[1]} -->", *part(), "<!-- end -->"])

    return re.sub(r"(?s)<!-- generated: (\w+) -->.*?<!-- end -->", filled, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
