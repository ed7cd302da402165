"""One real backward pass, overheard node by node."""

import contextlib
import gc
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from tdlearn.analysis.graph import FREED, Graph, saved_by

Gradients = tuple[torch.Tensor | None, ...]


@dataclass(frozen=True)
class Step:
    name: str  # the node's class, such as "MulBackward0"
    node: int  # its place in the graph
    received: Gradients  # one for each result of the forward operation
    saved: dict[str, Any]
    passed: Gradients  # one for each input of the forward operation
    summands: tuple[torch.Tensor, ...]  # if the value was used more than once: what was added up


def run_backward(
    graph: Graph, output: torch.Tensor, gradient: torch.Tensor | None
) -> tuple[tuple[Step, ...], dict[str, torch.Tensor | None]]:
    """The steps in the engine's order, and the gradient of each named tensor."""
    _check(graph, gradient)
    saved = [saved_by(function, graph.named) for function in graph.functions]
    if any(value is FREED for kept in saved for value in kept.values()):
        raise RuntimeError(
            "Cannot trace this graph: backward() has already freed the values that it saved. "
            "Compute the output again, and trace it before calling backward()."
        )
    steps: list[Step] = []
    sent: dict[tuple[Any, int], list[torch.Tensor]] = {}

    def overhear(place: int, passed: Sequence[Any], received: Sequence[Any]) -> None:
        function, copies = graph.functions[place], _copies(passed)
        for edge, value in zip(function.next_functions, copies, strict=True):
            if value is not None:
                sent.setdefault(edge, []).append(value)
        parts = sent.get((function, 0), []) if len(received) == 1 else []
        summands = tuple(parts) if len(parts) > 1 else ()
        name = graph.nodes[place].function
        steps.append(Step(name, place, _copies(received), saved[place], copies, summands))

    def overhear_leaf(place: int, received: torch.Tensor) -> None:
        overhear(place, (), (received,))

    wanted = {name: tensor for name, tensor in graph.named.items() if tensor.requires_grad}
    leaves = []
    with contextlib.ExitStack() as hooks, _retained_grads_restored():
        for place, function in enumerate(graph.functions):
            if graph.nodes[place].is_leaf:
                leaves.append(function.variable)
                hooks.enter_context(function.variable.register_hook(partial(overhear_leaf, place)))
            else:
                hooks.enter_context(function.register_hook(partial(overhear, place)))
        inputs = [*wanted.values(), *(leaf for leaf in leaves if leaf.requires_grad)]
        grads = torch.autograd.grad(output, inputs, gradient, retain_graph=True, allow_unused=True)
    return tuple(steps), dict.fromkeys(graph.named) | dict(zip(wanted, grads, strict=False))


def _check(graph: Graph, gradient: torch.Tensor | None) -> None:
    shape = graph.output_shape
    if not graph.nodes:
        raise RuntimeError(
            "There is no backward pass: the output was not computed from a tensor with "
            "requires_grad=True, or was computed under no_grad()."
        )
    if gradient is None and math.prod(shape) != 1:
        raise RuntimeError(
            f"The output has shape {shape}, so the pass needs a gradient to start from: "
            "give gradient=torch.ones_like(output), or trace output.sum()."
        )
    if gradient is not None and not isinstance(gradient, torch.Tensor):
        raise TypeError(
            f"gradient must be a tensor of shape {shape}, not {type(gradient).__name__}."
        )


def _copies(gradients: Sequence[Any]) -> Gradients:
    """The engine may add into a gradient in place after it has been seen."""
    return tuple(None if value is None else value.detach().clone() for value in gradients)


@contextlib.contextmanager
def _retained_grads_restored() -> Iterator[None]:
    """Even autograd.grad fills `.grad` after retain_grad(), and the graph does not say for whom."""
    tensors = (thing for thing in gc.get_objects() if issubclass(type(thing), torch.Tensor))
    with torch._C.DisableTorchFunction():
        retained = [(tensor, tensor.grad) for tensor in tensors if tensor.retains_grad]
    try:
        yield
    finally:
        for tensor, grad in retained:
            tensor.grad = grad
