"""The part of a script that one of its definitions needs. Running all of it again would repeat its work."""

import ast
import dis
from collections.abc import Iterator, Sequence
from types import CodeType


def _names_read(code: CodeType, operations: tuple[str, ...]) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_read(constant, operations)


def globals_read(code: CodeType) -> Iterator[str]:
    """The names that some code reads from its module, also within its functions and classes."""
    return _names_read(code, ("LOAD_GLOBAL", "LOAD_NAME"))


def attributes_read(code: CodeType) -> set[str]:
    """The public attributes that some code reads, of any object."""
    return {name for name in _names_read(code, ("LOAD_ATTR",)) if not name.startswith("_")}


def _changed_in_place(statement: ast.stmt) -> Iterator[str]:
    """The variables that a statement changes, as `words.append(word)` and `weights[word] = 1` do."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return
    for node in ast.walk(statement):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
                yield name
            case ast.Subscript(ast.Name(name), ctx=ast.Store()) | ast.Attribute(ast.Name(name), ctx=ast.Store()):
                yield name


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def needed_statements(statements: Sequence[ast.stmt], name: str) -> list[ast.stmt]:
    """A script's imports, and the statements that give this name its value, or any name that those read."""
    codes = {statement: compile(ast.Module([statement], []), "<script>", "exec") for statement in statements}
    binds = {
        statement: {step.argval for step in dis.get_instructions(code) if step.opname in ("STORE_NAME", "STORE_GLOBAL")}
        for statement, code in codes.items()
    }
    kept = set(filter(_is_import, statements))
    imported = {bound for statement in kept for bound in binds[statement]}  # `np.save(...)` does not change `np`
    sets = {statement: binds[statement] | (set(_changed_in_place(statement)) - imported) for statement in statements}
    needed = {name}
    while further := [statement for statement in statements if statement not in kept and sets[statement] & needed]:
        kept.update(further)
        needed.update(read for statement in further for read in globals_read(codes[statement]))
    return [statement for statement in statements if statement in kept]
