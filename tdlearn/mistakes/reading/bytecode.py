"""Rebuild simple statements from bytecode, for code whose source is gone (`exec`, a REPL).

The instructions are played on a stack of syntax trees. One that is not understood empties the
stack, so what depends on it comes out as a gap and never as a wrong expression.
"""

import ast
import dis
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

GAP = "<?>"  # not valid Python, so code with a gap can never be offered as a fix

_IGNORED = {"PUSH_NULL", "PRECALL", "NOP", "RESUME", "EXTENDED_ARG", "NOT_TAKEN", "CACHE"}
_NAME_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")
_NAME_STORES = ("STORE_NAME", "STORE_GLOBAL", "STORE_FAST", "STORE_DEREF")
_UNARY = {"UNARY_NEGATIVE": ast.USub, "UNARY_INVERT": ast.Invert}


def gap() -> ast.expr:
    return ast.Name(GAP)


@dataclass
class Rebuilt:
    """A code object as far as one instruction, and on to the end of its statement."""

    node: ast.AST | None = None  # what the instruction works out
    is_test: bool = False  # the instruction asks for the truth value of `node`
    statement: ast.stmt | None = None
    earlier: list[ast.stmt] = field(default_factory=list)


@lru_cache(maxsize=64)  # a watched loop asks about the same line again and again
def rebuild(code: CodeType, offset: int) -> Rebuilt:
    instructions = list(dis.get_instructions(code))
    at = max(i for i, step in enumerate(instructions) if step.offset <= offset)
    while instructions[at].opname in ("PRECALL", "EXTENDED_ARG"):
        at += 1
    target, machine, found = instructions[at], _Machine(code), Rebuilt()
    for step in _without_nested_scopes(instructions, target):
        if step is None:
            machine.stack.append(gap())
        elif step is target:
            found.earlier = list(machine.statements)
            found.is_test = _is_test(step)
            found.node = machine.play(step)
        else:
            machine.play(step)
        if found.node is not None and len(machine.statements) > len(found.earlier):
            break
    for statement in machine.statements[-1:]:
        if any(node is found.node for node in ast.walk(statement)):
            found.statement = statement
    return found


def _is_test(step: dis.Instruction) -> bool:
    name = step.opname
    if name == "COMPARE_OP":  # from Python 3.13 a comparison can test its own result
        return step.argrepr.startswith("bool(")
    return name in ("TO_BOOL", "UNARY_NOT") or "IF_TRUE" in name or "IF_FALSE" in name


def _span(step: dis.Instruction) -> tuple[tuple[Any, Any], tuple[Any, Any]] | None:
    at = step.positions
    if at is None or None in at:
        return None
    return (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset)


def _without_nested_scopes(
    instructions: list[dis.Instruction], target: dis.Instruction
) -> Iterator[dis.Instruction | None]:
    """The instructions, with one None in place of each comprehension or lambda."""

    def holds(outer: dis.Instruction, inner: dis.Instruction) -> bool:
        a, b = _span(outer), _span(inner)
        return a is not None and b is not None and a[0] <= b[0] and b[1] <= a[1]

    scopes = [
        step
        for step in instructions
        if step.opname in ("MAKE_FUNCTION", "LOAD_FAST_AND_CLEAR") and not holds(step, target)
    ]
    was_inside = False
    for step in instructions:
        inside = any(holds(scope, step) for scope in scopes)
        if not inside:
            yield step
        elif not was_inside:
            yield None
        was_inside = inside


def _constant(value: Any) -> ast.expr:
    if isinstance(value, tuple):
        return ast.Tuple([_constant(item) for item in value])
    if isinstance(value, slice):
        return _slice([_constant(part) for part in (value.start, value.stop, value.step)])
    return ast.Constant(value)


def _slice(parts: list[ast.expr]) -> ast.expr:
    return ast.Slice(
        *(None if isinstance(p, ast.Constant) and p.value is None else p for p in parts)
    )


class _Machine:
    def __init__(self, code: CodeType) -> None:
        self.constants = code.co_consts
        self.stack: list[Any] = []
        self.statements: list[ast.stmt] = []
        self.keywords: tuple[str, ...] = ()

    def pop(self, number: int) -> list[Any]:
        return [self.stack.pop() if self.stack else gap() for _ in range(number)][::-1]

    def play(self, step: dis.Instruction) -> ast.AST | None:
        """Play one instruction, and return the node that it stands for."""
        name, number = step.opname, step.arg or 0
        if step.is_jump_target:  # the value on top depends on the branch taken
            self.stack.clear()
        if name in _IGNORED:
            return None
        if name == "KW_NAMES":
            self.keywords = self.constants[number]
        elif name == "COPY" and number <= len(self.stack):
            self.stack.append(self.stack[-number])
        elif name == "SWAP" and number <= len(self.stack):
            self.stack[-1], self.stack[-number] = self.stack[-number], self.stack[-1]
        elif name.startswith(_NAME_LOADS + _NAME_STORES):
            self.move_names(name, step.argval)
        elif name in ("STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR"):
            return self.store(self.place(step))
        elif name in ("POP_TOP", "PRINT_EXPR", "RETURN_VALUE"):
            self.statements.append(ast.Expr(*self.pop(1)))
        elif node := self.expression(step):
            self.stack.append(node)
            return node
        else:  # a truth test or a loop still names its subject
            [top] = self.pop(1)
            self.stack.clear()
            if name == "UNPACK_SEQUENCE":
                return ast.Starred(top)
            return top if _is_test(step) or name == "GET_ITER" else None
        return None

    def move_names(self, opname: str, names: str | tuple[str, str]) -> None:
        """Load or store a variable. Newer Pythons fuse two of these into one instruction."""
        verbs = [word for word in opname.split("_") if word in ("LOAD", "STORE")]
        for verb, name in zip(verbs, [names] if isinstance(names, str) else names, strict=True):
            if verb == "LOAD":
                self.stack.append(ast.Name(name))
            else:
                self.store(ast.Name(name))

    def store(self, target: Any) -> ast.AST:
        [value] = self.pop(1)
        if isinstance(value, ast.AugAssign):
            self.statements.append(value)
            return value
        target.ctx = ast.Store()
        self.statements.append(ast.Assign([target], value, lineno=0))
        return target

    def place(self, step: dis.Instruction) -> ast.expr:
        if step.opname.endswith(("ATTR", "METHOD")):
            return ast.Attribute(self.pop(1)[0], step.argval)
        index = _slice(self.pop(2)) if step.opname.endswith("SLICE") else self.pop(1)[0]
        return ast.Subscript(self.pop(1)[0], index)

    def expression(self, step: dis.Instruction) -> ast.AST | None:
        name, number = step.opname, step.arg or 0
        match name:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                return _constant(step.argval)
            case "LOAD_ATTR" | "LOAD_METHOD" | "BINARY_SUBSCR" | "BINARY_SLICE":
                return self.place(step)
            case "BINARY_OP":
                return self.place(step) if step.argrepr == "[]" else self.binary(step.argrepr)
            case "COMPARE_OP":
                return self.binary(step.argval)
            case "UNARY_NEGATIVE" | "UNARY_INVERT":
                return ast.UnaryOp(_UNARY[name](), self.pop(1)[0])
            case "BUILD_SLICE":
                return _slice(self.pop(number))
            case "BUILD_TUPLE":
                return ast.Tuple(self.pop(number))
            case "BUILD_LIST":
                return ast.List(self.pop(number))
            case "BUILD_MAP":
                items = self.pop(2 * number)
                return ast.Dict(items[::2], items[1::2])
            case "LIST_EXTEND":
                start, more = self.pop(2)
                rest = more.elts if isinstance(more, ast.Tuple) else [ast.Starred(more)]
                return ast.List([*start.elts, *rest]) if isinstance(start, ast.List) else None
            case "CALL_KW":
                self.keywords = ast.literal_eval(self.pop(1)[0])
                return self.call(number)
            case "CALL":
                return self.call(number)
            case "CALL_FUNCTION_EX":
                function, spread = self.pop(2)
                is_plain = not isinstance(spread, ast.Dict)
                return ast.Call(function, [ast.Starred(spread)], []) if is_plain else None
        return None

    def binary(self, symbol: str) -> ast.AST:
        left, right = self.pop(2)
        match ast.parse(f"a {symbol} b").body[0]:
            case ast.AugAssign(op=op):
                return ast.AugAssign(left, op, right)
            case ast.Expr(ast.Compare(ops=ops)):
                return ast.Compare(left, ops, [right])
            case ast.Expr(ast.BinOp(op=op)):
                return ast.BinOp(left, op, right)
        return gap()

    def call(self, number: int) -> ast.Call:
        function, *values = self.pop(number + 1)
        names, self.keywords = self.keywords, ()
        split = number - len(names)
        keywords = [ast.keyword(*pair) for pair in zip(names, values[split:], strict=True)]
        return ast.Call(function, values[:split], keywords)
