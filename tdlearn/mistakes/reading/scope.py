"""Find the value of an expression by looking, never by running the learner's code.

Names, stored attributes and the items of plain containers give the real objects. Tensor
operations give stand-ins. Anything else, such as a call or a property of theirs, is UNKNOWN.
"""

import ast
import builtins
import inspect
import operator
import sys
from types import FrameType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from tdlearn.mistakes.reading import standins
from tdlearn.mistakes.reading.standins import is_tensor, twin

UNKNOWN: Any = object()

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul", ast.LShift: "lshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.RShift: "rshift"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.Invert: "invert"},
}
_PLAIN = {
    id(kind) for kind in (bool, int, float, complex, str, bytes, range, type(None), type(...))
}
_PLAIN |= {id(kind) for kind in (torch.Size, torch.dtype, torch.device, np.ndarray)}
_PLAIN |= {id(kind) for kind in (np.int64, np.int32, np.float64, np.float32)}
_FACTS = ("shape", "ndim", "dtype", "device", "requires_grad")
_MAX_ITEMS = 10_000


def is_plain(value: Any, depth: int = 6) -> bool:
    """Whether the value can be used without running code of the learner's."""
    kind = type(value)
    if kind is list or kind is tuple:
        fits = depth > 0 and len(value) <= _MAX_ITEMS
        return fits and all(is_plain(item, depth - 1) for item in value)
    if kind is slice:
        return is_plain((value.start, value.stop, value.step), depth - 1)
    return id(kind) in _PLAIN or is_tensor(value)


def _plain(value: Any) -> Any:
    if not is_plain(value):
        raise LookupError("not a plain value")
    return value


def _is_torch_result(value: Any) -> bool:
    return any(type(value) is kind for kind in torch.return_types.all_return_types)


class Scope:
    """The variables that one frame can see."""

    def __init__(self, frame: FrameType | None) -> None:
        self.variables: dict[str, Any] = {}
        for space in (frame.f_globals, frame.f_locals) if frame else ():
            if issubclass(type(space), dict):
                self.variables.update(dict.items(space))
            elif frame and frame.f_code.co_flags & inspect.CO_OPTIMIZED:  # Python's own proxy
                self.variables.update(space)

    def name_of(self, value: object) -> str | None:
        names = (name for name, held in self.variables.items() if held is value)
        return next((name for name in names if not name.startswith("_")), None)

    def look(self, node: ast.AST) -> Any:
        """The object that the node stands for. It may be anything, so handle it by type alone."""
        try:
            return self._look(node)
        except Exception:
            return UNKNOWN

    def _look(self, node: ast.AST | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.variables[name] if name in self.variables else vars(builtins)[name]
            case ast.Tuple(items):
                return tuple(self._spread(items))
            case ast.List(items):
                return self._spread(items)
            case ast.Slice(lower, upper, step):
                return slice(self._look(lower), self._look(upper), self._look(step))
            case ast.Attribute(owner, name):
                return _attribute(self._look(owner), name)
            case ast.Subscript(owner, index):
                return _item(self._look(owner), _plain(self._look(index)))
            case ast.UnaryOp(op, operand):
                return self._operate(op, operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._operate(op, left, right)
            case ast.Call():
                return self._call(node)
        raise LookupError("not an expression that can be read")

    def _spread(self, nodes: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values.extend(twin(_plain(self._look(node.value))))
            else:
                values.append(self._look(node))
        return values

    def _operate(self, op: ast.AST, *nodes: ast.expr) -> Any:
        values = [twin(_plain(self._look(node))) for node in nodes]
        if any(type(value) is np.ndarray for value in values):
            raise LookupError("NumPy has no stand-ins")
        return getattr(operator, f"__{OPERATORS[type(op)]}__")(*values)

    def _call(self, node: ast.Call) -> Any:
        args = _plain(self._spread(node.args))
        kwargs = {str(word.arg): _plain(self._look(word.value)) for word in node.keywords}
        if isinstance(node.func, ast.Attribute):
            owner = self._look(node.func.value)
            if is_tensor(owner):
                return standins.call_method(owner, node.func.attr, args, kwargs)
            function = _attribute(owner, node.func.attr)
        else:
            function = self._look(node.func)
        if any(function is builtin for builtin in (len, range, int, list, tuple)):
            return function(*twin(args))
        return standins.call_function(function, args, kwargs)


def _attribute(owner: Any, name: str) -> Any:
    if is_tensor(owner):
        if name in _FACTS or name == "grad":
            return getattr(owner, name)
        if name in ("T", "mT", "data"):
            return getattr(twin(owner), name)
        raise LookupError(name)
    if _is_torch_result(owner) or (type(owner) is np.ndarray and name in (*_FACTS, "T")):
        return getattr(owner, name)
    if type(owner) is ModuleType:
        return vars(owner)[name]
    found = inspect.getattr_static(owner, name, UNKNOWN)
    if found is UNKNOWN and issubclass(type(owner), nn.Module):
        for table in ("_parameters", "_buffers", "_modules"):
            found = dict.get(inspect.getattr_static(owner, table), name, found)
    if type(found) is MemberDescriptorType:  # a slot
        return found.__get__(owner)
    return found


def _item(owner: Any, index: Any) -> Any:
    if is_tensor(owner):
        return twin(owner)[twin(index)]
    container = getattr(sys.modules.get("tdlearn.container"), "TensorDict", None)
    keys = index if type(index) is tuple else (index,)
    if type(owner) is container and all(type(key) is str for key in keys):
        return owner[index]
    kinds = (list, tuple, dict, torch.Size, np.ndarray, nn.Sequential, nn.ModuleList)
    is_stock = any(type(owner) is kind for kind in kinds) or _is_torch_result(owner)
    if is_stock and all(type(key) in (int, str, slice, type(...), type(None)) for key in keys):
        return owner[index]
    raise LookupError("not a plain container")
