"""The operation that a frame is in the middle of, and ways to rewrite its line."""

import ast
import copy
from collections.abc import Iterable
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

import executing
from torch import nn

from tdlearn.mistakes.reading.bytecode import GAP, Rebuilt, gap, rebuild
from tdlearn.mistakes.reading.operand import Changes, Operand
from tdlearn.mistakes.reading.scope import OPERATORS, UNKNOWN, Scope, is_plain
from tdlearn.mistakes.wording import advise

_OPERATIONS = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Attribute)
_LINES = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)  # those that can stand alone


class Site:
    """An operation in one form, whether written as an operator, a method or a function.

    `a + b`, `a.add(b)` and `torch.add(a, b)` all have `op == "add"` and `args == [a, b]`.
    """

    def __init__(self, at: FrameType | TracebackType | None, is_test: bool = False) -> None:
        """`is_test` says that the operation is Python's asking for a truth value."""
        frame = at.tb_frame if isinstance(at, TracebackType) else at
        found = _locate(at, is_test) if at else Rebuilt()
        self.scope = Scope(frame)
        self.node: ast.AST = found.node or gap()
        self.statement = found.statement
        self.earlier = found.earlier
        self.op = ""
        self.args: list[Operand] = []
        self.kwargs: dict[str, Operand] = {}
        self.is_method = False
        self.callee: Any = UNKNOWN
        if found.is_test:
            self.op, self.args = "test", [self.operand(self.node)]
        else:
            self._read_operation()

    def _read_operation(self) -> None:
        nodes: list[ast.expr] = []
        match self.node:
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                self.op, nodes = OPERATORS.get(type(op), ""), [left, right]
            case ast.AugAssign(left, op, right):
                self.op, nodes = OPERATORS[type(op)] + "_", [left, right]
            case ast.UnaryOp(op, operand):
                self.op, nodes = OPERATORS.get(type(op), ""), [operand]
            case ast.Subscript(owner, index):
                self.op, nodes = "getitem", [owner, index]
                if isinstance(getattr(self.node, "ctx", None), ast.Store):
                    self.op = "setitem"
                    if isinstance(self.statement, ast.Assign):
                        is_whole = self.node in self.statement.targets
                        nodes.append(self.statement.value if is_whole else gap())
            case ast.Starred(sequence):
                self.op, nodes = "unpack", [sequence]
            case ast.Attribute(owner, name):
                self.op, nodes = name, [owner]
            case ast.Call(function, args, keywords):
                nodes = [*self._read_callee(function), *args]
                self.kwargs = {str(word.arg): self.operand(word.value) for word in keywords}
        self.args = [self.operand(node) for node in nodes]

    def _read_callee(self, function: ast.expr) -> list[ast.expr]:
        """Name the operation, and return the receiver if it is a method."""
        self.callee = callee = self.scope.look(function)
        if issubclass(type(callee), nn.Module):
            self.op = "layer"
        elif isinstance(function, ast.Attribute):
            self.op = function.attr.strip("_") if function.attr[:2] == "__" else function.attr
            owner = type(self.scope.look(function.value))
            self.is_method = not issubclass(owner, ModuleType | type)
            return [function.value] if self.is_method else []
        elif type(callee) is BuiltinFunctionType or type(callee) is FunctionType:
            self.op = callee.__name__
        elif isinstance(function, ast.Name):
            self.op = function.id
        return []

    def operand(self, node: ast.AST) -> Operand:
        value = self.scope.look(node)
        return Operand(node, value if is_plain(value) else UNKNOWN)

    def arg(self, position: int, *names: str) -> Operand:
        """An argument, given by position or by one of these keywords."""
        named = (self.kwargs[name] for name in names if name in self.kwargs)
        return next(named, self.args[position] if position < len(self.args) else Operand())

    @property
    def operands(self) -> list[Operand]:
        return [*self.args, *self.kwargs.values()]

    @property
    def tensors(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.is_tensor]

    def items(self, operand: Operand) -> list[Operand]:
        """The items of a list or tuple, each under its own name. Anything else is its own item."""
        if isinstance(operand.node, ast.List | ast.Tuple):
            return [self.operand(node) for node in operand.node.elts]
        if type(operand.value) in (list, tuple) and isinstance(operand.node, ast.expr):
            return [
                Operand(ast.Subscript(operand.node, ast.Constant(position)), value)
                for position, value in enumerate(operand.value)
            ]
        return [operand]

    def holder(self, node: ast.AST | None) -> Operand:
        """The tensor that a node such as `board[0][1]` is a part of."""
        while isinstance(node, ast.Subscript | ast.Attribute):
            if not self.operand(node.value).is_tensor or getattr(node, "attr", "") == "grad":
                break
            node = node.value
        return self.operand(node) if node else Operand()

    def definition(self, name: str) -> ast.Assign | None:
        """The last plain assignment to a name, above this line in the same cell or function."""
        for statement in reversed(self.earlier):
            match statement:
                case ast.Assign([ast.Name(id=target)]) if target == name:
                    return None if GAP in ast.unparse(statement) else statement
                case ast.AugAssign(ast.Name(id=target)) if target == name:
                    return None
        return None

    def whole(self, code: str) -> Changes:
        return {self.node: code}

    def renamed(self, op: str) -> Changes:
        """The same call to another method, or to another of torch's functions."""
        function = getattr(self.node, "func", gap())
        owner = ast.unparse(function.value) if isinstance(function, ast.Attribute) else "torch"
        return {function: f"({owner}).{op}"}

    def line(self, changes: Changes | None = None) -> str | None:
        """The learner's line with the changes made, or None if it cannot be spelt out."""
        for root in (self.statement, self.node):
            if root is not None and (code := rewrite(root, changes or {})):
                is_bare_target = root is self.node and self.op == "setitem"
                return None if is_bare_target else code
        return None

    def result(self, changes: Changes) -> Any:
        """What the operation would give with the changes made, by the stand-ins' account."""
        node = self.node
        if isinstance(node, ast.AugAssign):
            node = ast.BinOp(node.target, node.op, node.value)
        code = rewrite(node, changes)
        return self.scope.look(ast.parse(code, mode="eval").body) if code else UNKNOWN

    def fix(self, advice: str, changes: Changes | None = None, before: str | None = None) -> str:
        """Advice with the corrected line. It stands alone if the line cannot be spelt out."""
        line = self.line(changes) if changes or before else None
        code = [part for part in (before, line) if part]
        return advise(advice, *code) if line and GAP not in "".join(code) else advise(advice)

    def first_fix(self, options: Iterable[tuple[str, Changes]], otherwise: str) -> str:
        """The first option that torch accepts on the stand-ins."""
        for advice, changes in options:
            if self.result(changes) is not UNKNOWN:
                return self.fix(advice, changes)
        return advise(otherwise)


def rewrite(root: ast.AST, changes: Changes) -> str | None:
    """The code for a node with some parts replaced, or None if that is not valid Python."""
    unused = set(changes)

    def rebuilt(node: Any) -> Any:
        if isinstance(node, list):
            return [rebuilt(item) for item in node]
        if not isinstance(node, ast.AST):
            return node
        if node in changes:
            unused.discard(node)
            parsed: Any = ast.parse(changes[node]).body[0]
            return parsed if isinstance(node, ast.stmt) else parsed.value
        duplicate = copy.copy(node)
        for name, value in ast.iter_fields(node):
            setattr(duplicate, name, rebuilt(value))
        return duplicate

    try:
        code = ast.unparse(ast.parse(ast.unparse(rebuilt(root))))
    except SyntaxError:
        return None
    return None if unused else code


def _locate(at: FrameType | TracebackType, is_test: bool) -> Rebuilt:
    """Read the bytecode, then prefer the source where there is one: it has no gaps."""
    frame, offset = (
        (at.tb_frame, at.tb_lasti) if isinstance(at, TracebackType) else (at, at.f_lasti)
    )
    found = copy.copy(rebuild(frame.f_code, offset))
    found.is_test &= is_test
    source = executing.Source.executing(at)
    node: Any = source.node
    if found.is_test and found.node is not None:
        node = _tested(source.statements or (), ast.unparse(found.node))
    if isinstance(node, (*_OPERATIONS, ast.AugAssign)) or (found.is_test and node):
        found.node = node
        while not isinstance(node, ast.stmt | ast.Lambda | ast.ListComp | ast.GeneratorExp):
            node = vars(node)["parent"]  # set by `executing`
        found.statement = node if isinstance(node, _LINES) else None
    return found


def _tested(statements: Iterable[ast.AST], code: str) -> ast.AST | None:
    """The condition spelt `code`, or the `and`, `or` or chained comparison that it is part of."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case ast.BoolOp(values=values) if code in map(ast.unparse, values):
                return node
            case ast.Compare(left, [op, _, *_], [middle, *_]):
                if ast.unparse(ast.Compare(left, [op], [middle])) == code:
                    return node
            case ast.UnaryOp(ast.Not(), operand) if ast.unparse(operand) == code:
                return node
    return None
