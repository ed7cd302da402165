"""Step forward and back through a backward pass."""

from typing import Any

import ipywidgets as widgets
import torch

from tdlearn.analysis.backward import run_backward
from tdlearn.analysis.graph import graph_of
from tdlearn.explore.panel import Explorer, line, slider
from tdlearn.pictures import Picture
from tdlearn.pictures.backward import step_picture

_EXAMPLE = "x = torch.tensor([2., 3.], requires_grad=True); y = x * x; loss = (y + x).sum(); "


def _gradient_argument(gradient: torch.Tensor | None) -> str:
    if gradient is None:
        return ""
    can_spell = gradient.numel() <= 8 and not gradient.is_meta and gradient.isfinite().all()
    return f", torch.tensor({gradient.tolist()})" if can_spell else ", gradient"


def backward(
    output: torch.Tensor | None = None, gradient: torch.Tensor | None = None, **named: Any
) -> Explorer:
    """Walk through the backward pass of `output`. The arguments are those of `trace_backward`."""
    setup = ""
    if output is None:
        with torch.enable_grad():
            x = torch.tensor([2.0, 3.0], requires_grad=True)
            y = x * x
            output = (y + x).sum()
        setup, named = _EXAMPLE, {"x": x, "y": y, "loss": output}
    graph = graph_of(output, named)
    steps, _ = run_backward(graph, output, gradient)
    number = slider("step", 1, 1, len(steps), width=340)

    def button(label: str, change: int) -> widgets.Button:
        made = widgets.Button(description=label, layout={"width": "80px"})
        made.on_click(lambda _: setattr(number, "value", number.value + change))
        return made

    back, onward = button("Back", -1), button("Next", 1)

    def draw() -> tuple[Picture, str]:
        back.disabled, onward.disabled = number.value == 1, number.value == len(steps)
        root, start = graph.output_name or "output", _gradient_argument(gradient)
        name = graph.nodes[steps[number.value - 1].node].name.partition(",")[0]
        code = f"{root}.backward({start[2:]})"
        if name and name != root:  # the line that gives the gradient arriving at this step
            code = f"torch.autograd.grad({root}, {name}{start}, retain_graph=True)"
        return step_picture(graph, steps, number.value), setup + code

    return Explorer([line(back, onward, number)], draw)
