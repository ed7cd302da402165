"""Broadcasts that succeed along the wrong axis.

The same shapes also occur in correct code, such as an outer product. What tells them apart is
how the operands were made and what becomes of the result, so both are followed here.
"""

import re
from typing import Any

import torch

from tdlearn.mistakes import drawings, lessons
from tdlearn.mistakes.edits import REDUCTIONS, with_keepdim
from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.reading.standins import is_tensor
from tdlearn.mistakes.silent.call import PAIRWISE, UNARY, Call
from tdlearn.mistakes.wording import capital, commas

LOSSES = {"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"}
_ADDS_AXIS = re.compile(r"None|newaxis|\.(unsqueeze|view|reshape)\(")
_MAX_KIN = 8


def _column_and_vector(call: Call) -> tuple[torch.Tensor, torch.Tensor] | None:
    for column in call.tensors:
        for vector in call.tensors:
            if column.shape == (*vector.shape, 1) and vector.ndim and vector.shape[-1] > 1:
                return column, vector
    return None


def _all_pairs(call: Call, column: torch.Tensor, vector: torch.Tensor) -> Explanation:
    a, b = call.operand(column, "one operand"), call.operand(vector, "the other")
    shape = tuple(torch.broadcast_tensors(column, vector)[0].shape)
    return Explanation(
        f"{capital(a.has_shape)} and {b.has_shape}. Lined up from the right they broadcast to "
        f"{shape}, so each element meets a whole row of the other tensor, not just its partner.",
        call.site.fix(
            "To pair them one to one, drop the dimension of size 1.", a.then(".squeeze(-1)")
        ),
        lessons.BROADCASTING,
        drawings.aligned((a.label, a.shape), (b.label, b.shape)),
    )


def loss_of_all_pairs(call: Call) -> Explanation | None:
    pair = _column_and_vector(call) if call.op in LOSSES else None
    return _all_pairs(call, *pair) if pair else None


def column_meets_vector(call: Call, result: Any) -> Explanation | None:
    if call.op in ("mean", "sum", "norm") and is_tensor(result) and result.ndim == 0:
        return call.origins[call.tensors[0]].suspicion
    if call.op not in PAIRWISE or not (pair := _column_and_vector(call)):
        return None
    column, vector = pair
    origin, base = call.origins[column], column._base
    is_reshaped = base is not None and base.shape == vector.shape
    is_made_so = origin.was_given_axis or is_reshaped
    if is_made_so and _ADDS_AXIS.search(call.operand(column).text):  # spelt out on this very line
        return None
    note = _all_pairs(call, column, vector)
    is_residual = call.op == "sub" and column.is_floating_point() and base is not vector
    if origin.was_given_axis or (is_reshaped and not is_residual):  # it may be meant: wait and see
        call.origins[result].suspicion = note
        return None
    return note


def missing_keepdim(call: Call, result: Any) -> Explanation | None:
    if call.op not in PAIRWISE:
        return None
    for small in call.tensors:
        if not (source := call.origins[small].reduced_from):
            continue
        kin, shape, dims = source
        kept = tuple(1 if dim in dims else size for dim, size in enumerate(shape))
        if (1,) * len(dims) + tuple(small.shape) == kept:  # leading dimensions come back alone
            continue
        for large in call.tensors:
            if large.shape == shape and set(kin) & set(call.origins[large].kin):
                return _wrong_axis(call, large, small, dims, kept)
    return None


def _wrong_axis(
    call: Call,
    large: torch.Tensor,
    small: torch.Tensor,
    dims: tuple[int, ...],
    kept: tuple[int, ...],
) -> Explanation:
    a, b = call.operand(large), call.operand(small, "the other operand")
    changes = with_keepdim(b.node)
    if not is_tensor(call.site.result(changes)) or not changes:
        changes = b.then("".join(f".unsqueeze({dim})" for dim in dims))
    effect = "along the wrong dimensions"
    if large.ndim == 2:
        effect = "to the columns, although there is one for each row"
    return Explanation(
        f"{capital(b.has_shape)}: it was reduced over dimension {commas(dims)} without `keepdim`. "
        f"Broadcasting lines it up with {a.with_shape} from the right, so its values are applied "
        f"{effect}. Nothing is raised only because the sizes happen to fit.",
        call.site.fix(f"Keep the reduced dimension, so that the shape is {kept}.", changes),
        lessons.BROADCASTING,
        drawings.aligned((a.label, a.shape), (b.label, b.shape)),
    )


def remember(call: Call, result: Any) -> None:
    """Record how the result was made."""
    if call.op in REDUCTIONS and len(call.tensors) == 1:
        for part in result if isinstance(result, tuple) else [result]:
            _remember_reduction(call, part)
    if not is_tensor(result) or not call.tensors:
        return
    if (
        call.op in ("getitem", "unsqueeze", "view", "reshape")
        and result.ndim > call.tensors[0].ndim
    ):
        call.origins[result].was_given_axis = call.op in ("getitem", "unsqueeze")
        call.origins[call.tensors[0]].reduced_from = None  # its shape is being managed by hand
    elif call.op in PAIRWISE or call.op in UNARY:
        alike = [call.origins[x] for x in call.tensors if x.shape == result.shape]
        if not alike:
            return
        origin = call.origins[result]
        origin.kin = tuple(dict.fromkeys(kin for source in alike for kin in source.kin))[:_MAX_KIN]
        origin.reduced_from = next((s.reduced_from for s in alike if s.reduced_from), None)
        origin.was_given_axis = all(source.was_given_axis for source in alike)
        origin.suspicion = alike[0].suspicion if all(s.suspicion for s in alike) else None


def _remember_reduction(call: Call, result: torch.Tensor) -> None:
    [source] = call.tensors
    if result.ndim == source.ndim:
        call.origins[result].was_given_axis = True
        return
    position = 2 if call.op.endswith("norm") else 1
    given = call.args[position] if len(call.args) > position else None
    given = call.kwargs.get("dim", call.kwargs.get("axis", given))
    if result.numel() > 1 and given is not None:
        dims = sorted(d % source.ndim for d in ([given] if isinstance(given, int) else given))
        origin = call.origins[source].kin, tuple(source.shape), tuple(dims)
        call.origins[result].reduced_from = origin
