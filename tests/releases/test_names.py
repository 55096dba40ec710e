"""Every Python name that a release promised is still there, and takes the arguments that it took."""

import ast
import inspect
from importlib import import_module

import pytest
from past import FIRST, SECOND, unpack

ENGINE = [f"engine/{name}.py" for name in ("engine", "passes", "memo", "lock", "card", "loading")]
PROMISED = ["[a-z]*.py", "settings/[a-z]*.py", "corpus/[a-z]*.py", "evaluation/[a-z]*.py", "methods/task.py", *ENGINE]


def public_names(node):
    """The public names that a statement defines."""
    targets = getattr(node, "targets", [getattr(node, "target", None)])
    assigned = [part.id for target in targets if target for part in ast.walk(target) if isinstance(part, ast.Name)]
    return [name for name in (getattr(node, "name", ""), *assigned) if name and not name.startswith("_")]


def has(owner, name):
    fields = {*getattr(owner, "model_fields", ()), *getattr(owner, "__annotations__", ())}
    return hasattr(owner, name) or name in fields or name in getattr(owner, "__dataclass_fields__", ())


def takes_the_same_arguments(function, node):
    """Whether a call that gave all of the old function's arguments by name, or only those it needed, still binds."""
    if not inspect.isfunction(function):  # a property, or a method of the class
        return True
    if function.__module__ == "da4icl.cli":  # a command promises its flags, and typer fills in its arguments
        return True
    old = node.args
    by_position = [argument.arg for argument in (*old.posonlyargs, *old.args)]
    by_name = [argument.arg for argument in old.kwonlyargs]
    needed = by_position[: len(by_position) - len(old.defaults)]
    signature = inspect.signature(function)
    try:
        signature.bind(*needed, **dict.fromkeys(by_name))
        bound = signature.bind(*by_position, **dict.fromkeys(by_name))
    except TypeError:
        return False
    return all(bound.arguments.get(name) == name for name in by_position)


def broken(owner, statements):
    """The names among a module's or a class's statements that it no longer has, or has with other arguments."""
    for node in statements:
        is_constructor = isinstance(node, ast.FunctionDef) and node.name == "__init__"
        if is_constructor and not takes_the_same_arguments(owner.__init__, node):
            yield "__init__()"
        for name in public_names(node):
            if not has(owner, name):
                yield name
            elif isinstance(node, ast.ClassDef):
                yield from (f"{name}.{member}" for member in broken(getattr(owner, name), node.body))
            elif isinstance(node, ast.FunctionDef) and not takes_the_same_arguments(getattr(owner, name, None), node):
                yield f"{name}()"


@pytest.mark.parametrize("commit", [FIRST, SECOND])
def test_every_promised_name_is_still_there(commit, tmp_path):
    package = unpack(commit, tmp_path) / "src/da4icl"
    files = [file for pattern in PROMISED for file in package.glob(pattern)]
    lost = []
    for file in files:
        name = ".".join(file.relative_to(package.parent).with_suffix("").parts)
        lost += [f"{name}: {member}" for member in broken(import_module(name), ast.parse(file.read_bytes()).body)]
    assert len(files) > 30 and not lost, "\n".join(lost)


def test_a_lost_name_and_a_changed_argument_are_noticed():
    then = "def some(things, most=5): ...\ndef suggest(name): ...\ndef repeated(names): ...\nGONE = 1"
    assert list(broken(import_module("da4icl.errors"), ast.parse(then).body)) == ["some()", "suggest()", "GONE"]
