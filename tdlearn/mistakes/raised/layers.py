"""Stock layers and loss functions that are given the wrong shape."""

import ast
import math
from typing import Any

from torch import nn

from tdlearn.mistakes import lessons
from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.raised.failure import Failure, Match, Rules
from tdlearn.mistakes.reading.operand import Operand
from tdlearn.mistakes.reading.scope import UNKNOWN
from tdlearn.mistakes.wording import advise, capital, count, sizes

rule = Rules()


def _path(root: Any, layer: nn.Module) -> str | None:
    """How to reach a layer from a module that holds it, such as ".encoder[2]"."""
    if root is layer:
        return ""
    parts = vars(root).get("_modules", {}) if issubclass(type(root), nn.Module) else {}
    for name, part in parts.items():
        if (rest := _path(part, layer)) is not None:
            return (f"[{name}]" if name.isdigit() else f".{name}") + rest
    return None


def _layer_name(at: Failure, layer: nn.Module) -> str | None:
    path = _path(at.callee, layer)
    return (
        ast.unparse(at.node.func) + path
        if path is not None and isinstance(at.node, ast.Call)
        else None
    )


def _input(at: Failure, layer: nn.Module) -> Operand:
    """What the layer received: the learner's own argument, if it went straight there."""
    is_first = at.callee is layer or (type(at.callee) is nn.Sequential and at.callee[0] is layer)
    if at.callee is UNKNOWN:  # built on this very line, as in `nn.Linear(3, 2)(x)`
        is_first = sum(frame.f_code.co_name == "forward" for frame in at.below) == 1
    given = Operand(at.arg(0).node) if is_first else Operand(role="its input")
    return at.seen_inside(given, "forward", "input")


@rule("mat1 and mat2 shapes cannot be multiplied", "size mismatch, got")
def linear_features(at: Failure, _: Match) -> Explanation | None:
    layer = at.local("forward", "self")
    if at.op == "linear" and not at.below:
        x, weight = at.arg(0, "input"), at.arg(1, "weight")
        advice = "`linear` takes its weight as (out_features, in_features)."
        return Explanation(
            f"`linear` needs {x.with_shape} and {weight.with_shape} to end in the same size.",
            at.first_fix([(advice, weight.then(".T"))], advice),
            lessons.BROADCASTING,
        )
    if type(layer) is not nn.Linear or not (x := _input(at, layer)).is_tensor:
        return None
    name, wanted, shape = _layer_name(at, layer), layer.in_features, x.shape
    fix = advise(f"Build the layer with in_features={shape[-1]}.")
    if name:
        code = f"{name} = torch.nn.Linear({shape[-1]}, {layer.out_features})"
        fix = advise("Where the layer is built, give it the size that it really receives.", code)
    if len(shape) > 2 and math.prod(shape[1:]) == wanted:
        fix = at.fix("Flatten each item of the batch first.", x.then(".flatten(1)"))
    elif wanted == 1 and len(shape) == 1:
        fix = at.fix("Make each number a row with one feature.", x.then(".unsqueeze(-1)"))
    elif len(shape) > 1 and shape[-2] == wanted and x.is_spelt:
        fix = at.fix("If the features are in the dimension before, move them last.", x.then(".mT"))
    return Explanation(
        f"{f'`{name}`' if name else 'The layer'} is a `Linear({wanted}, {layer.out_features})`, "
        f"so it reads {count(wanted, 'feature')} from the last dimension. But {x.has_shape}, "
        f"which ends in {shape[-1]}.",
        fix,
        lessons.BROADCASTING,
    )


@rule(r"expected input(\[.*?\]) to have (\d+) channels, but got (\d+) channels")
def convolution_channels(at: Failure, match: Match) -> Explanation:
    shape, wanted = sizes(match[1]), int(match[2])
    layer = at.local("forward", "self")
    x = at.arg(0, "input") if layer is UNKNOWN else _input(at, layer)
    fix = advise(f"Build the layer with in_channels={match[3]}, or give it {wanted} channels.")
    if shape[-1] == wanted:
        fix = at.fix("The channels are last. Move them.", x.then(f".movedim(-1, {1 - len(shape)})"))
    elif wanted == 1 and x.is_tensor and len(x.shape) < len(shape):
        fix = at.fix("Add a channel dimension after the batch.", x.then(".unsqueeze(1)"))
    return Explanation(
        f"A convolution reads its channels just before the spatial dimensions. It expects "
        f"{wanted}, and {x.with_shape} has {match[3]} there.",
        fix,
        lessons.VIEWS,
    )


def _scores_and_target(at: Failure) -> tuple[Operand, Operand]:
    loss = "cross_entropy" if at.passed_through("torch", "cross_entropy") else "nll_loss"
    scores = Operand(at.arg(0, "input").node, role="the input")
    target = Operand(at.arg(1, "target").node, role="the target")
    return at.seen_inside(scores, loss, "input"), at.seen_inside(target, loss, "target")


@rule(
    "0D or 1D target tensor expected",
    r"Expected input batch_size \(\d+\) to match target batch_size",
    r"Expected target size \[",
    r"Expected floating point type for target with class probabilities",
)
def class_target_shape(at: Failure, _: Match) -> Explanation | None:
    scores, target = _scores_and_target(at)
    if not (scores.is_tensor and target.is_tensor):
        return None
    fix = advise("Give one class number for each row of scores.")
    if target.shape == (*scores.shape[:1], 1):
        fix = at.fix("Drop the target's last dimension.", target.then(".squeeze(1).long()"))
    elif target.shape == scores.shape:
        fix = at.fix("Turn one-hot rows into class numbers.", target.then(".argmax(1)"))
    elif target.shape == scores.shape[:-1]:
        fix = at.fix("Move the classes to dimension 1.", scores.then(".movedim(-1, 1)"))
    return Explanation(
        f"{capital(scores.has_shape)} and {target.has_shape}. This loss takes scores of shape "
        "(batch, classes) and class numbers of shape (batch,).",
        fix,
        lessons.BROADCASTING,
    )


@rule(r"Target (-?\d+) is out of bounds")
def class_out_of_range(at: Failure, match: Match) -> Explanation | None:
    scores, target = _scores_and_target(at)
    if not scores.is_tensor:
        return None
    classes = scores.shape[:2][-1]
    return Explanation(
        f"{capital(scores.with_shape)} scores {classes} classes, numbered 0 to {classes - 1}, "
        f"but {target.name} holds {match[1]}.",
        advise("Number the classes from 0, and give the model one output for each."),
        lessons.INDEXING,
    )


@rule("expected target dtype to be Long", "expected scalar type Long but found")
def class_target_dtype(at: Failure, _: Match) -> Explanation | None:
    _scores, target = _scores_and_target(at)
    if not at.below or not target.is_tensor:
        return None
    return Explanation(
        f"This loss uses class numbers as indices, so they must be int64, but {target.has_dtype}.",
        at.fix("Convert the target.", target.then(".long()")),
        lessons.TENSORS,
    )


@rule(
    r"running_mean should contain (?P<given>\d+) elements not (?P<built>\d+)",
    r"Given normalized_shape=(?P<built>\[.*?\]), .* but got input of size(?P<given>\[.*?\])",
)
def normalised_size(at: Failure, match: Match) -> Explanation:
    x = _input(at, at.local("forward", "self"))
    where = "dimension 1" if "running_mean" in match[0] else "the last dimensions"
    return Explanation(
        f"This normalisation was built for size {match['built']} in {where}, and {x.with_shape} "
        "has another there.",
        advise("Build the layer for the size that it receives, or move the features there."),
        lessons.BROADCASTING,
    )
