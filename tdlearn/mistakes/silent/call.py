"""One torch operation made by the learner's code, and what is remembered about tensors."""

import ast
from dataclasses import dataclass, field
from functools import cached_property
from types import FrameType
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.reading.operand import Operand
from tdlearn.mistakes.reading.site import Site
from tdlearn.mistakes.reading.standins import is_tensor

ARITHMETIC = {"add", "sub", "subtract", "mul", "multiply", "div", "divide", "truediv", "pow"}
ARITHMETIC |= {"true_divide", "floordiv", "floor_divide", "mod", "remainder", "lshift"}
PAIRWISE = ARITHMETIC | {"eq", "ne", "lt", "le", "gt", "ge", "maximum", "minimum", "isclose"}
PAIRWISE |= {"and", "or", "xor", "logical_and", "logical_or", "where"}
UNARY = {"abs", "neg", "exp", "log", "sqrt", "rsqrt", "square", "sin", "cos", "tanh", "sigmoid"}
UNARY |= {"relu", "clamp", "clamp_min", "clip", "reciprocal", "clone", "detach", "to", "type"}
UNARY |= {"float", "double", "int", "long", "half", "contiguous", "cpu", "round", "invert"}


@dataclass
class Origin:
    """What the operations so far say about how a tensor is meant."""

    kin: tuple[object, ...] = field(default_factory=lambda: (object(),))  # shared elementwise
    reduced_from: "tuple[tuple[object, ...], tuple[int, ...], tuple[int, ...]] | None" = None
    was_given_axis: bool = False  # by None, unsqueeze or keepdim
    suspicion: Explanation | None = None  # becomes a note if the tensor is reduced to one number
    expanded: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # a part of such a tensor
    was_differentiated: bool = False


class Origins:
    """Holds no tensor alive, and puts nothing on one."""

    def __init__(self) -> None:
        self._known = WeakIdKeyDictionary()

    def __getitem__(self, tensor: torch.Tensor) -> Origin:
        if tensor not in self._known:
            self._known[tensor] = Origin()
        return self._known[tensor]


class Call:
    def __init__(
        self, function: Any, args: Any, kwargs: Any, frame: FrameType, origins: Origins
    ) -> None:
        name = getattr(function, "__name__", "")
        if name == "__get__":  # an attribute, such as `grad`
            name = getattr(function.__self__, "__name__", "")
        name = name.removeprefix("linalg_")
        bare = name.strip("_")
        is_special = name.startswith("__") and bare[1:] in PAIRWISE | {"matmul"}
        self.is_reflected = is_special and bare[0] == "r"
        self.is_in_place = (is_special and bare[0] == "i") or name == f"{bare}_"
        self.op = bare[1:] if is_special and bare[0] in "ri" else bare
        self.args: tuple[Any, ...] = tuple(args)
        self.kwargs: dict[str, Any] = kwargs
        self.tensors = [value for value in (*args, *kwargs.values()) if is_tensor(value)]
        self.frame = frame
        self.origins = origins

    @cached_property
    def site(self) -> Site:
        return Site(self.frame)

    def operand(self, tensor: torch.Tensor, role: str = "the tensor") -> Operand:
        """One of the call's tensors, as the learner spelt it."""
        spelt = self.site.operands
        found = [x for x in spelt if x.value is tensor]
        if not found and len(self.tensors) == 1 and len(self.site.tensors) == 1:
            found = self.site.tensors
        position = next(i for i, value in enumerate(self.tensors) if value is tensor)
        if not found and self.args and self.args[0] is self.tensors[0]:
            found = [x for x in spelt if not isinstance(x.value, int | float)][position:]
        if not found and (name := self.site.scope.name_of(tensor)):
            found = [Operand(ast.Name(name))]
        return Operand(found[0].node, tensor, role) if found else Operand(value=tensor, role=role)
