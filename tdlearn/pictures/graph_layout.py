"""torchviz says which boxes and arrows a graph has, and Graphviz places them."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pygraphviz

Point = tuple[float, float]
Key = tuple[str, int]  # ("function" | "leaf" | "output", place in the graph)
Wiring = tuple[tuple[int, bool, tuple[int, ...]], ...]  # per node: place, is_leaf, its inputs

OUTPUT: Key = ("output", 0)


@dataclass(frozen=True)
class Placement:
    width: float
    height: float
    centres: Mapping[Key, Point]
    curves: tuple[tuple[Key, Key, tuple[Point, ...]], ...]  # tail, head, Bézier points and the tip


@contextlib.contextmanager
def quiet_about_fonts() -> Iterator[None]:
    """Graphviz's font library writes complaints straight to stderr. The browser picks the fonts."""
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere, warnings.catch_warnings(action="ignore"):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


class _StandIn:
    """Plays a node or a tensor for make_dot, which on a real graph recurses through all of it."""

    grad_fn: Any = None

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def size(self) -> tuple[()]:
        return ()

    def _is_view(self) -> bool:
        return False


def _torchviz_graph(wiring: Wiring) -> tuple[pygraphviz.AGraph, dict[str, Key]]:
    parts: dict[Key, Any] = {}
    for place, is_leaf, _ in wiring:
        parts["function", place] = _StandIn()
        if is_leaf:
            parts["leaf", place] = parts["function", place].variable = _StandIn()
    for place, _, inputs in wiring:
        parts["function", place].next_functions = [(parts["function", i], 0) for i in inputs]
    parts[OUTPUT] = _StandIn(grad_fn=parts.get(("function", 0)))
    with warnings.catch_warnings(action="ignore"):  # torchviz uses deprecated distutils
        from torchviz import make_dot

        dot = make_dot(parts[OUTPUT])
    return pygraphviz.AGraph(string=dot.source), {str(id(part)): key for key, part in parts.items()}


@functools.lru_cache(maxsize=16)  # stepping through a backward pass redraws one layout many times
def place(wiring: Wiring, sizes: tuple[tuple[Key, float, float], ...]) -> Placement:
    graph, keys = _torchviz_graph(wiring)
    inches = {key: (width / 72, height / 72) for key, width, height in sizes}
    graph.graph_attr.update(size="", ranksep=0.3, nodesep=0.25)
    for node in graph.nodes():
        width, height = inches[keys[node]]
        node.attr.update(label="", fixedsize="true", width=width, height=height)
    with quiet_about_fonts():
        graph.layout("dot")
    _, _, width, height = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return float(x), height - float(y)

    curves = []
    for edge in graph.edges():
        tip, *bends = edge.attr["pos"].split()
        curves.append((keys[edge[0]], keys[edge[1]], (*map(point, bends), point(tip))))
    centres = {keys[node]: point(node.attr["pos"]) for node in graph.nodes()}
    return Placement(width, height, centres, tuple(sorted(curves)))
