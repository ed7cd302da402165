"""backward() and gradients that are not there."""

import ast
import re

from torch import nn

from tdlearn.mistakes import lessons
from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.raised.failure import Failure, Match, Rules
from tdlearn.mistakes.reading.operand import Operand
from tdlearn.mistakes.reading.standins import is_tensor
from tdlearn.mistakes.wording import advise, capital, commas, sizes

rule = Rules()


_CUTS = re.compile(
    r"\.(detach|item|numpy|tolist|data|argmax|argmin|long|int)\b|torch\.(?:as_)?(tensor)\("
)


def _output(at: Failure) -> Operand:
    """The tensor that the backward pass was to start from."""
    x = at.arg(0, "outputs", "tensors")
    for function, name in (("grad", "outputs"), ("backward", "tensors")):
        received = at.local(function, name)
        received = received[0] if type(received) is tuple and len(received) == 1 else received
        if is_tensor(received):
            return Operand(x.node, received)
    return x


def _inputs_of(at: Failure, node: ast.AST) -> list[Operand]:
    names = dict.fromkeys(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    return [x for name in names if (x := at.operand(ast.Name(name))).is_tensor]


def _history(at: Failure, x: Operand) -> tuple[list[ast.Assign], list[Operand]]:
    """The assignments that computed `x`, in order, and the variables that they started from."""
    steps: list[ast.Assign] = []
    starts: list[Operand] = []
    waiting, seen = _inputs_of(at, x.node), set()
    while waiting:
        variable = waiting.pop(0)
        if variable.text in seen:
            continue
        seen.add(variable.text)
        step = at.definition(variable.text)
        inputs = _inputs_of(at, step.value) if step else []
        is_parameter = variable.value.is_leaf and variable.value.requires_grad
        if step and inputs and not is_parameter and variable.text not in [i.text for i in inputs]:
            steps.append(step)
            waiting += inputs
        else:
            starts.append(variable)
    return sorted(steps, key=at.earlier.index), starts


@rule("Trying to backward through the graph a second time")
def backward_twice(at: Failure, _: Match) -> Explanation:
    x = _output(at)
    steps, starts = _history(at, x)
    stale = [start for start in starts if start.value.grad_fn is not None]
    cause = (
        f"An earlier backward pass already went through the graph behind {x.name}, or part of "
        "it, and freed the tensors that were saved there."
    )
    advice = "Run the forward pass again to build a new graph (its gradients add to those in "
    advice += "`.grad`), or pass `retain_graph=True` to the first `backward`."
    fix = advise(advice)
    if stale and stale[0].text != x.text:
        cause += f" {capital(stale[0].name)} still carries history from before."
        fix = advise(f"{advice} If {stale[0].name} is carried between steps, `detach()` it.")
    elif steps and not stale:
        fix = at.fix(advice, before="\n".join(map(ast.unparse, steps)))
    return Explanation(cause, fix, lessons.BACKWARD)


@rule("grad can be implicitly created only for scalar outputs")
def backward_from_many(at: Failure, _: Match) -> Explanation:
    x = _output(at)
    return Explanation(
        f"{capital(x.with_shape)} is not a single number. The backward pass starts from the "
        "gradient of its output, and can supply that itself (as 1) only for one element.",
        at.fix("Reduce it to one number, or pass a `gradient` of its shape.", x.then(".sum()")),
        lessons.AUTOGRAD,
    )


@rule(
    r"Mismatch in shape: grad_output\[0\] has a shape of torch.Size\((\[.*?\])\)",
    r"gradients can be either Tensors or None, but got (\w+)",
)
def wrong_gradient(at: Failure, match: Match) -> Explanation:
    x = _output(at)
    given = at.arg(2 if at.op == "grad" else 1, "gradient", "grad_outputs", "grad_tensors")
    facts = f"has shape {sizes(match[1])}" if "[" in match[1] else "is not a tensor"
    return Explanation(
        f"The starting gradient needs one entry for each element of {x.with_shape} and "
        f"{given.name if given.is_spelt else 'the one given'} {facts}.",
        at.fix("Give a tensor of the output's shape.", given.becomes(f"torch.ones_like({x.text})")),
        lessons.AUTOGRAD,
    )


@rule(r"element \d+ of tensors does not require grad and does not have a grad_fn")
def nothing_recorded(at: Failure, _: Match) -> Explanation:
    x = _output(at)
    steps, starts = _history(at, x)
    code = "\n".join(map(ast.unparse, steps))
    cut = _CUTS.search(f"{code}\n{x.text}")
    tracked = [start for start in starts if start.value.requires_grad]
    floats = [s for s in starts if s.value.is_floating_point() and s.text != x.text]
    calls = [n for s in (*steps, x.node) for n in ast.walk(s) if isinstance(n, ast.Call)]
    has_layer = any(issubclass(type(at.scope.look(call.func)), nn.Module) for call in calls)
    why = (
        "Either no input had `requires_grad=True`, or the history was dropped on the way, by "
        "`no_grad`, `detach()`, `.item()` or `torch.tensor(...)`."
    )
    fix = advise("Set `requires_grad=True` on the inputs, and compute it with torch operations.")
    if cut and (tracked or has_layer):
        step = cut[1] or cut[2]
        why = f"The history is cut at `{step}`, whose result has no link to its input."
        fix = advise(f"Compute {x.name} without `{step}` on the way from the parameters.")
    elif tracked:
        why = (
            f"{capital(tracked[0].name)} requires grad now, but nothing was recorded: this happens "
            "under `torch.no_grad()`, after a comparison, or when the flag is set too late."
        )
        fix = advise(f"Compute {x.name} again with recording on, using differentiable steps.")
    elif floats and not cut and not has_layer:
        why = f"It comes from {commas(start.name for start in floats)}, with `requires_grad=False`."
        marks = [f"{start.text}.requires_grad_()" for start in floats]
        advice = "Mark what you want gradients for, then compute the result again."
        fix = at.fix(advice, before="\n".join([*marks, *map(ast.unparse, steps)]))
    cause = f"{capital(x.name)} has no `grad_fn`, so there is no graph to walk back through. {why}"
    return Explanation(cause, fix, lessons.AUTOGRAD)


@rule(r"differentiated Tensor.* (does not require grad|appears to not have been used)")
def input_outside_graph(at: Failure, match: Match) -> Explanation:
    x, inputs = _output(at), at.items(at.arg(1, "inputs"))
    name = inputs[0].name if len(inputs) == 1 else "one of the inputs"
    if "require" in match[1]:
        cause = f"{capital(name)} does not require grad, so its use was not recorded."
        fix = advise(f"Call `requires_grad_()` on it before you compute {x.name}.")
    else:
        cause = f"{capital(x.name)} was not computed from {name}. A slice or copy made afterwards "
        cause += "is a new tensor, outside the graph."
        changes = at.whole(ast.unparse(at.node)[:-1] + ", allow_unused=True)")
        fix = at.fix("Pass the very tensor that was used, or accept None for it.", changes)
    return Explanation(cause, fix, lessons.AUTOGRAD)


@rule(r"'(float|int)' object has no attribute 'backward'")
def backward_on_number(at: Failure, match: Match) -> Explanation:
    return Explanation(
        f"{capital(at.arg(0).name)} is a Python {match[1]}, which has no history. `.item()` and "
        "`float()` give such numbers.",
        advise("Call `backward()` on the tensor, and use `.item()` only to print or log."),
        lessons.AUTOGRAD,
    )


@rule("'NoneType'", "not NoneType")
def gradient_is_none(at: Failure, _: Match) -> Explanation | None:
    owners = [
        at.operand(x.node.value)
        for x in at.operands
        if x.value is None and isinstance(x.node, ast.Attribute) and x.node.attr == "grad"
    ]
    if not owners or not (x := owners[0]).is_tensor:
        return None
    if not x.value.requires_grad:
        why = "it does not require grad"
        advice = "Create it with `requires_grad=True`, and update it in place under `no_grad`."
    elif not x.value.is_leaf:
        why = "it is not a leaf but the result of an operation, and only leaves keep a gradient"
        advice = (
            f"Call `{x.label}.retain_grad()` before `backward()`. If it is a parameter, update it "
            "with `-=` under `no_grad`: `w = w - ...` makes a new tensor that is not a leaf."
        )
    else:
        why = "no backward pass has reached it since it was made or its gradient was cleared"
        advice = "Call `backward()` first, on something that was computed from it."
    return Explanation(f"`{x.label}.grad` is None because {why}.", advise(advice), lessons.AUTOGRAD)


@rule(
    "you can only change requires_grad flags of leaf variables",
    "can't optimize a non-leaf Tensor",
    r"Only Tensors created explicitly by the user \(graph leaves\) support the deepcopy",
)
def needs_a_leaf(at: Failure, match: Match) -> Explanation:
    items = [item for operand in at.operands for item in at.items(operand)]
    x = next((item for item in items if item.is_tensor and not item.value.is_leaf), Operand())
    advice = "`detach()` gives a leaf with the same values."
    if "optimize" in match[0]:
        advice = "Make it a leaf before you compute anything from it."
        before = f"{x.text} = {x.text}.detach().requires_grad_()"
        fix = at.fix(advice, before=before if isinstance(x.node, ast.Name) else None)
    elif at.op == "requires_grad" and isinstance(x.node, ast.Name):
        fix = at.fix(advice, before=f"{x.text} = {x.text}.detach()")
    else:
        fix = at.fix(advice, x.then(".detach()"))
    return Explanation(
        f"This needs a leaf, and {x.name} is the result of an operation that autograd recorded. "
        "Even `* 0.1`, `.view(...)` or `.to(...)` makes such a result.",
        fix,
        lessons.AUTOGRAD,
    )
