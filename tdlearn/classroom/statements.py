"""Splits a cell into statements, so that one which fails does not take its neighbours along."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager

ANY_NAME = "*"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Statement:
    source: str
    form: str
    """The same for two statements that differ only in comments and layout."""
    binds: frozenset[str] = frozenset()
    """The global names that it sets, or whose attributes or items it sets."""
    reads: frozenset[str] = frozenset()
    defines: frozenset[str] = frozenset()
    """Its functions, classes and methods."""
    checks: str | None = None
    """The exercise's id, if the statement is a call of `check`."""


def split(cell: str) -> list[Statement]:
    """A cell that is not valid Python stays whole, for the kernel to report."""
    try:
        source, tree = _parse(cell)
        groups: list[list[ast.stmt]] = []
        for node in tree.body:
            if groups and node.lineno == groups[-1][-1].end_lineno:  # joined by a semicolon
                groups[-1].append(node)
            else:
                groups.append([node])
        lines = source.split("\n")
        return [_statement(group, lines) for group in groups]
    except (SyntaxError, ValueError, RuntimeError, MemoryError):
        return [Statement(cell, cell)]


def bound_by(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.binds}


def _parse(cell: str) -> tuple[str, ast.Module]:
    with warnings.catch_warnings(action="ignore"):
        try:
            return cell, ast.parse(cell)
        except SyntaxError:  # perhaps a magic
            python = TransformerManager().transform_cell(cell)
            return python, ast.parse(python)


def _statement(group: list[ast.stmt], lines: list[str]) -> Statement:
    start = min(node.lineno for node in (group[0], *getattr(group[0], "decorator_list", ())))
    nodes = [node for root in group for node in ast.walk(root)]
    reads = frozenset(node.id for node in nodes if isinstance(node, ast.Name))
    binds = {name for root in group for name in _bindings(root)}
    return Statement(
        source="\n".join(lines[start - 1 : group[-1].end_lineno]),
        form="".join(map(ast.dump, group)),
        binds=frozenset(binds | {ANY_NAME} if "get_ipython" in reads else binds),
        reads=reads,
        defines=frozenset(node.name for node in nodes if isinstance(node, _DEFINITIONS)),
        checks=_checked_id(group[0]) if len(group) == 1 else None,
    )


def _bindings(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.alias():
            yield (node.asname or node.name).partition(".")[0]
        case ast.Name(ctx=ast.Store()):
            yield node.id
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            yield from (name.id for name in ast.walk(node.value) if isinstance(name, ast.Name))
        case ast.Lambda() | ast.comprehension():
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bindings(child)


def _checked_id(node: ast.AST) -> str | None:
    match node:
        case ast.Call(
            func=ast.Attribute(attr="check") | ast.Name(id="check"),
            args=[ast.Constant(value=str(exercise_id)), *_],
        ):
            return exercise_id
        case ast.Expr(value=inner) | ast.Call(func=ast.Attribute(value=inner, attr="require")):
            return _checked_id(inner)
    return None
