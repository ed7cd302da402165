"""The autograd graph behind a tensor, read without changing it."""

import numbers
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from tdlearn.analysis.layout import Layout, storage_id

FREED = "freed"
CHANGED = "changed in place"


@dataclass(frozen=True)
class Node:
    function: str
    name: str  # of the leaf, or of the tensor that this function's operation made; may be empty
    shape: tuple[int, ...] | None
    inputs: tuple[int | None, ...]  # places in the graph; None for an input that needs no gradient
    is_leaf: bool


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]  # breadth first from the output
    functions: tuple[Any, ...]  # torch's own node for each
    output_name: str
    output_shape: tuple[int, ...]
    named: Mapping[str, torch.Tensor]


def graph_of(output: torch.Tensor, named: Mapping[str, Any]) -> Graph:
    if not isinstance(output, torch.Tensor):
        raise TypeError(f"The output must be a tensor, and this is {type(output).__name__}.")
    tensors = dict(_tensors(named))
    names: dict[Any, list[str]] = {}
    for name, tensor in tensors.items():
        names.setdefault(_function_of(tensor), []).append(name)
    # A queue rather than recursion: a long chain would overflow Python's stack.
    root = _function_of(output)
    places = {} if root is None else {root: 0}
    queue, nodes = deque(places), []
    while queue:
        function = queue.popleft()
        for earlier, _ in function.next_functions:
            if earlier is not None and earlier not in places:
                places[earlier] = len(places)
                queue.append(earlier)
        inputs = tuple(places.get(earlier) for earlier, _ in function.next_functions)
        name, is_leaf = ", ".join(names.get(function, ())), hasattr(function, "variable")
        nodes.append(Node(type(function).__name__, name, _shape(function), inputs, is_leaf))
    output_name = next((name for name, tensor in tensors.items() if tensor is output), "")
    return Graph(tuple(nodes), tuple(places), output_name, tuple(output.shape), tensors)


def _function_of(tensor: torch.Tensor) -> Any:
    """None for a tensor outside any graph. A view made under no_grad() is one, whatever it says."""
    if tensor.grad_fn is not None or not tensor.requires_grad:
        return tensor.grad_fn
    with torch.inference_mode(False), torch.enable_grad():
        return tensor.view_as(tensor).grad_fn.next_functions[0][0]  # type: ignore[union-attr]


def _tensors(named: Mapping[str, Any]) -> Iterator[tuple[str, torch.Tensor]]:
    for name, value in named.items():
        if isinstance(value, torch.nn.Module):
            yield from ((f"{name}.{key}", tensor) for key, tensor in value.named_parameters())
        elif isinstance(value, torch.Tensor):
            yield name, value
        else:
            raise TypeError(
                f"{name}= must be a tensor or an nn.Module, not {type(value).__name__}."
            )


def _shape(function: Any) -> tuple[int, ...] | None:
    """The shape of the forward result, if there was just one."""
    results = function._input_metadata
    return tuple(results[0].shape) if len(results) == 1 else None


def saved_by(function: Any, named: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    """What a node kept for the backward pass: tensors, numbers, or FREED or CHANGED."""
    attributes = [name for name in dir(function) if name.startswith("_saved_")]
    if isinstance(function, torch.autograd.function.BackwardCFunction):
        attributes = ["saved_tensors"]
    saved: dict[str, Any] = {}
    for attribute in attributes:
        label = attribute.removeprefix("_").removeprefix("saved_")
        try:
            value = getattr(function, attribute)
        except RuntimeError as error:
            saved[label] = CHANGED if "inplace" in str(error) else FREED
            continue
        parts = enumerate(value) if isinstance(value, tuple) else [(None, value)]
        for place, part in parts:
            own = label if place is None else f"{label}[{place}]"
            if isinstance(part, torch.Tensor):
                name = next((name for name, t in named.items() if _same_memory(t, part)), own)
                saved[own if name == own else f"{own} = {name}"] = part.detach()
            elif isinstance(part, numbers.Number) and label in ("exponent", "other", "self"):
                saved[own] = part
    return saved


def _same_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    if not first.layout == second.layout == torch.strided:
        return False
    return storage_id(first) == storage_id(second) and Layout.of(first) == Layout.of(second)
