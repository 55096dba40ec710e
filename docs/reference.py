"""Writes reference.md from the code: its commands, settings, tables and docstrings."""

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
import da4icl.methods
from da4icl.cli import app
from da4icl.commands.load import LoadedStudy
from da4icl.config.loading import DEFAULT_METHODS
from da4icl.config.study import Settings
from da4icl.corpus import files
from da4icl.corpus.audio.sound import MOST_HOURS
from da4icl.evaluation import intervals
from da4icl.evaluation.metrics import METRIC_TABLE
from da4icl.measures.word_lists import Vocabulary, measures_of
from da4icl.methods.registry import METHODS
from da4icl.report.writing import FIGURES
from da4icl.settings import Anchoring, Columns, Reading
from da4icl.study import artifacts, result_files

PAGE = Path(__file__).with_name("reference.md")
RULE_FILES = [PAGE.parents[1] / f"workflow/rules/{name}.smk" for name in ("inputs", "retrieval", "scoring", "results")]
LONGEST_DEFAULT = 60
ESTIMATOR_MEMBERS = ("fit", "predict", "decision_function", "predict_proba", "set_params")
# For a public name: the class whose members are listed under it, and those members.
MEMBERS = {
    "Classifier": (da4icl.Classifier, ESTIMATOR_MEMBERS),
    "Regressor": (da4icl.Regressor, ESTIMATOR_MEMBERS),
    "load": (LoadedStudy, ("table", "embeddings", "demos", "vectors")),
    "Method": (da4icl.methods.Method, ("values", "fit", "score", "description")),
}
SCHEMAS = {
    "embeddings.parquet": artifacts.EMBEDDINGS,
    "demos.parquet": artifacts.DEMOS,
    "scores.parquet": artifacts.SCORES,
}
HDF5_WRITERS = {"states.h5": artifacts.writing_states, "vectors.h5": artifacts.write_vectors}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    return "\n".join(" ".join(line.split()) for line in lines)


def _in_usage(argument: Any) -> str:
    """An argument as a command's heading shows it."""
    word = argument.metavar or argument.name.upper()
    if argument.nargs < 0 and not argument.metavar:
        word += "..."
    return word if argument.required else f"[{word}]"


def commands() -> Iterator[str]:
    yield "Commands work on the study in the current folder, except for `init`, `text` and `predict --from`."
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        options = [parameter for parameter in command.params if parameter not in arguments]
        yield f"### `{' '.join(['da4icl', name, *map(_in_usage, arguments)])}`"
        yield inspect.cleandoc(command.help)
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
    yield "[The workflow](workflow.md#settings) explains how settings combine. `[]` stands for each entry of a list."
    shared = {*Reading.model_fields, *Anchoring.model_fields}
    for title, names in {
        "The study": [name for name in Settings.model_fields if name not in shared],
        "Reading, for the study or for one corpus": Reading.model_fields,
        "Defaults, for all methods or for one": Anchoring.model_fields,
    }.items():
        yield from (f"### {title}", _table(["Setting", "Default", "Meaning"], _rows(Settings, names)))


def _in_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _summary(thing: Any) -> str:
    return inspect.getdoc(getattr(thing, "func", thing)).partition("\n\n")[0]


def methods() -> Iterator[str]:
    names: dict[type, list[str]] = {}
    users: dict[tuple[str, str, str], list[str]] = {}
    for use, (kind, preset) in METHODS.items():
        names.setdefault(kind, []).append(use)
        for name in (name for name in kind.model_fields if name not in Anchoring.model_fields):
            users.setdefault(_row(kind, name, **preset), []).append(use)
    # The rest of a public base class's docstring is about subclassing it.
    about = {kind: _summary(kind) if kind.__name__ in da4icl.methods.__all__ else kind.__doc__ for kind in names}
    yield _table(["Name", "Method"], [(_in_code(uses), about[kind]) for kind, uses in names.items()])
    yield "A linear model is a logistic regression with balanced classes, or for a number a ridge regression."
    yield "### Settings of single methods"
    rows = ((*row, "all" if len(uses) == len(METHODS) else _in_code(uses)) for row, uses in sorted(users.items()))
    yield _table(["Setting", "Default", "Meaning", "Methods"], rows)


def input_formats() -> Iterator[str]:
    rows = [
        ("Transcript", _in_code(files.TRANSCRIPTS), f"{files.TRANSCRIPT_BYTES // 10**6} MB"),
        ("Table", _in_code(files.TABLES), f"{files.TABLE_BYTES // 10**6} MB"),
        ("Recording or video", _in_code(files.MEDIA), f"{MOST_HOURS} hours"),
    ]
    yield _table(["Kind", "Suffixes", "Limit"], rows)
    yield "If one id has several transcripts or recordings, the first suffix in this order is read."


def results() -> Iterator[str]:
    yield (
        "These are in `results/`. `subset` is `all` or [`disjoint`](data.md#overlap), `seed` is the repeat, and "
        "`ci_low` and `ci_high` bound a 95% interval. CSV files have four decimals, and Parquet files full precision. "
        "In CSV files, text that a spreadsheet would take for a formula gets a leading `'`."
    )
    described = result_files.PAGES | result_files.DATA
    rows = [(f"`{name}`", file.about, _in_code(file.columns.split())) for name, file in described.items()]
    yield _table(["File", "Contents", "Columns"], rows)


def figures() -> Iterator[str]:
    yield "Each is in `results/figures/` as PDF and PNG, if the study has the methods that it needs."
    yield _table(["Figure", "Shows"], [(f"`{name}`", _summary(draw)) for name, draw in FIGURES.items()])


def _interval(metric: str) -> str:
    return _summary(intervals.INTERVALS.get(metric, intervals._of_any_metric))


def metrics() -> Iterator[str]:
    rows = [(f"`{metric.name}`", metric.definition, _interval(metric.name)) for metric in METRIC_TABLE]
    yield _table(["Metric", "Definition", "Interval"], rows)


def measures() -> Iterator[str]:
    described = measures_of(Vocabulary(content_units="cookie-theft"))
    yield _table(["Measure", "Definition"], [(f"`{name}`", measure.definition) for name, measure in described.items()])


def rules() -> Iterator[str]:
    rows = []
    for file in RULE_FILES:
        for name, about, body in re.findall(
            r'(?ms)^rule (\w+):\s*"""(.*?)(?:"""|\n)(.*?)(?=^rule|\Z)', file.read_text()
        ):
            outputs = re.findall(r'"(artifacts/\w+)/[^"/]*(/(?!node)[^"]*)"', body)
            rows.append((f"`{name}`", about, "no" if "localrule" in body else "yes", _in_code(map("/*".join, outputs))))
    yield _table(["Rule", "Job", "Submitted to a cluster", "Files"], rows)
    yield (
        "Each job's folder also has a `node.json` with its settings, inputs, cost and checksums. In the tables, `fold` "
        "is blank for the whole training set, and `draw` is the repeat that has those folds. `method` is a key, and "
        "`DataFrame.attrs` has the settings behind it."
    )
    layouts = {name: _in_code(schema.names) for name, schema in SCHEMAS.items()}
    layouts |= {name: inspect.getdoc(writer).partition("\n\n")[2] for name, writer in HDF5_WRITERS.items()}
    yield _table(["File", "Layout"], [(f"`{name}`", layout) for name, layout in layouts.items()])


def _call(name: str, function: Any) -> str:
    if not callable(function):
        return f"`{name}`"
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`"


def public_names() -> dict[str, Any]:
    """The public functions and classes, by their full names."""
    things = {f"da4icl.{name}": getattr(da4icl, name) for name in sorted(set(da4icl._PUBLIC) - {"SNAKEFILE"})}
    return things | {f"da4icl.methods.{name}": getattr(da4icl.methods, name) for name in da4icl.methods.__all__}


def python() -> Iterator[str]:
    yield "The examples run in the folder of [the tutorial](tutorial.md)."
    for name, thing in public_names().items():
        yield f"### `{name}`"
        if thing is not da4icl.StudyError and ".methods." not in name:
            yield _call(thing.__name__, thing)
        yield re.sub(r"(?s)>>>.*", r"```pycon\n\g<0>\n```", inspect.getdoc(thing))
        if thing.__name__ in MEMBERS:
            kind, names = MEMBERS[thing.__name__]
            members = {member: getattr(kind, member) for member in names if hasattr(kind, member)}
            yield _table(["Member", "Meaning"], [(_call(*member), member[1].__doc__) for member in members.items()])


def page() -> str:
    sections = {
        "Commands": commands,
        "Settings": settings,
        "Methods": methods,
        "Input formats": input_formats,
        "Result files": results,
        "Figures": figures,
        "Metrics": metrics,
        "Speech measures": measures,
        "Rules and artifacts": rules,
        "Python": python,
    }
    contents = " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in sections)
    parts = ["# Reference", "`make docs` generates this page from the code.", contents]
    for title, section in sections.items():
        parts += [f"## {title}", *section()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
