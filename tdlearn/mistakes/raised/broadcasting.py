"""Shapes that do not broadcast, in place and in assignments too."""

import ast
import math
from collections.abc import Iterator

from tdlearn.mistakes import drawings, lessons
from tdlearn.mistakes.edits import out_of_place, with_keepdim
from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.raised.failure import Failure, Match, Rules
from tdlearn.mistakes.reading.operand import Operand
from tdlearn.mistakes.reading.scope import UNKNOWN
from tdlearn.mistakes.reading.site import rewrite
from tdlearn.mistakes.reading.standins import is_tensor
from tdlearn.mistakes.wording import advise, capital, commas, sizes

rule = Rules()


Shape = tuple[int, ...]


def _clash(a: Shape, b: Shape) -> tuple[int, int] | None:
    """The first two sizes, from the right, that do not broadcast."""
    pairs = zip(reversed(a), reversed(b), strict=False)
    return next(((m, n) for m, n in pairs if m != n and 1 not in (m, n)), None)


def _fits(shape: Shape, into: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(into), strict=False)
    return len(shape) <= len(into) and all(size in (1, room) for size, room in pairs)


def _realignments(shape: Shape, other: Shape) -> Iterator[tuple[str, str]]:
    """Advice and a suffix, for each way to line `shape` up with `other`."""
    for extra in range(1, len(other) - len(shape) + 1):
        if _fits(shape + (1,) * extra, other):
            suffix = ".unsqueeze(-1)" if extra == 1 else f"[..., {commas([None] * extra)}]"
            yield f"Add size 1 on the right, making {shape + (1,) * extra}.", suffix
    for dim in range(1, len(shape)):
        if _fits(longer := (*shape[:dim], 1, *shape[dim:]), other):
            yield f"Add the missing dimension, making {longer}.", f".unsqueeze({dim})"
    if len(shape) > 1 and _fits((*shape[:-2], shape[-1], shape[-2]), other):
        yield "The last two dimensions are swapped.", ".T" if len(shape) == 2 else ".mT"
    if len(shape) > len(other) and shape[-1] == 1 and _fits(shape[:-1], other):
        yield "Drop the last dimension, of size 1.", ".squeeze(-1)"


@rule(
    r"The size of tensor a \((\d+)\) must match the size of tensor b \((\d+)\)",
    r"The expanded size of the tensor \((\d+)\) must match the existing size \((\d+)\)",
)
def sizes_clash(at: Failure, match: Match) -> Explanation | None:
    if at.op == "setitem":
        return None
    reported = {int(match[1]), int(match[2])}
    rule_text = "Broadcasting lines shapes up from the right, and sizes must be equal or 1"
    otherwise = (
        "Make the two sizes equal, or make one of them 1 with `unsqueeze` or `keepdim=True`."
    )
    tensors = at.tensors
    received = at.local("broadcast_tensors", "tensors")  # a loss function's two inputs
    if type(received) is tuple and len(received) == len(at.operands[:2]) == 2 and len(tensors) < 2:
        tensors = [Operand(o.node, value) for o, value in zip(at.operands, received, strict=False)]
    pairs = [(a, b) for i, a in enumerate(tensors) for b in tensors[i + 1 :]]
    pair = next((p for p in pairs if set(_clash(p[0].shape, p[1].shape) or ()) == reported), None)
    if pair is None:
        names = [  # a shape with neither size belongs to a variable that has changed since
            x.with_shape.rstrip(",") if x.is_tensor and reported & set(x.shape) else x.name
            for x in at.args
            if x.is_spelt
        ]
        is_named = len(names) == 2 and at.op != "layer"
        where = f"In the shapes of {' and '.join(names)}," if is_named else "Here"
        cause = f"{rule_text}. {where} {match[1]} meets {match[2]}."
        return Explanation(cause, advise(otherwise), lessons.BROADCASTING)
    a, b = pair
    meeting = " meets ".join(map(str, _clash(a.shape, b.shape) or ()))
    cause = f"{capital(a.has_shape)} and {b.has_shape}. {rule_text}, but here {meeting}."
    large, small = (b, a) if len(a.shape) < len(b.shape) and not at.op.endswith("_") else (a, b)
    keepdim = with_keepdim(small.node)
    kept = rewrite(small.node, keepdim) if keepdim else None
    value = at.scope.look(ast.parse(kept, mode="eval").body) if kept else UNKNOWN
    if is_tensor(value) and _fits(tuple(value.shape), large.shape):
        cause += " The reduction dropped its dimension, so the others slid to the right."
        fix = at.fix("Keep the reduced dimension, with size 1.", keepdim)
    elif options := list(_realignments(small.shape, large.shape)):
        fix = at.fix(options[0][0], small.then(options[0][1]))
    elif len(a.shape) == len(b.shape) == 1 and not at.op.endswith("_"):
        advice = "The lengths differ. If every pair is wanted, make the first a column."
        fix = at.first_fix([(advice, a.then("[:, None]"))], otherwise)
    elif at.op == "mul" and a.shape[-1:] == b.shape[-2:-1]:
        fix = at.fix("For a matrix product use `@`.", at.whole(f"({a.text}) @ ({b.text})"))
    else:
        fix = advise(otherwise)
    picture = drawings.aligned((a.label, a.shape), (b.label, b.shape))
    return Explanation(cause, fix, lessons.BROADCASTING, picture)


@rule(r"output with shape (\[.*?\]) doesn't match the broadcast shape (\[.*?\])")
def cannot_grow_in_place(at: Failure, match: Match) -> Explanation:
    shape, needed = sizes(match[1]), sizes(match[2])
    is_direct = at.op.endswith("_")
    x, other = (at.arg(0), at.arg(1)) if is_direct else (Operand(), Operand())
    fix = at.fix("Make a new tensor of the larger shape.", out_of_place(at.node, at.statement))
    picture = None
    if other.is_tensor:
        picture = drawings.aligned((x.label, shape), (other.label, other.shape))
        if math.prod(other.shape) == math.prod(shape):
            advice = "Both hold as many elements. To pair them one to one, match the shapes."
            fix = at.fix(advice, other.then(f".reshape({shape})"))
    return Explanation(
        f"{capital(x.name)} has shape {shape}, and the result broadcasts to {needed}. An in-place "
        "operation writes into the tensor that is already there, which cannot grow.",
        fix,
        lessons.BROADCASTING,
        picture,
    )


@rule(
    r"value tensor of shape (?P<value>\[.*?\]) cannot be broadcast to .* shape (?P<place>\[.*?\])",
    r"Target sizes: (?P<place>\[.*?\])\.\s+Tensor sizes: (?P<value>\[.*?\])",
    r"expand\(.*\{(?P<value>\[.*?\])\}, size=(?P<place>\[.*?\])\)",
)
def value_does_not_fit(at: Failure, match: Match) -> Explanation | None:
    if at.op != "setitem":
        return None
    value, place = at.arg(2), sizes(match["place"])
    shape = value.shape if value.is_tensor else sizes(match["value"])
    target = Operand(at.node, role="the selection")
    fix = advise(f"Assign a value of shape {place}, or select a part of shape {shape}.")
    if options := list(_realignments(shape, place)):
        fix = at.fix(options[0][0], value.then(options[0][1]))
    return Explanation(
        f"{capital(target.name)} has shape {place} and {value.name} has shape {shape}. An "
        "assigned value is lined up from the right and may stretch sizes of 1, but the place "
        "that it goes into cannot change.",
        fix,
        lessons.BROADCASTING,
        drawings.aligned((target.label, place), (value.label, shape)),
    )


@rule(r"[Tt]arget size \(torch.Size\((\[.*?\])\)\).* input size \(torch.Size\((\[.*?\])\)\)")
def loss_needs_equal_shapes(at: Failure, match: Match) -> Explanation:
    wanted, given = sizes(match[1]), sizes(match[2])
    guess = Operand(at.arg(0, "input").node, role="the input")
    target = Operand(at.arg(1, "target").node, role="the target")
    is_regrouping = [n for n in wanted if n != 1] == [n for n in given if n != 1]
    suffix = ".squeeze(-1)" if given == (*wanted, 1) else f".reshape({wanted})"
    return Explanation(
        f"{capital(guess.name)} has shape {given} and {target.name} has shape {wanted}. This loss "
        "pairs them element by element, and refuses to broadcast.",
        at.fix("Give both the same shape.", guess.then(suffix) if is_regrouping else None),
        lessons.BROADCASTING,
    )
