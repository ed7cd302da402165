"""For each kind of torch operation: the sources of its outputs, given those of its inputs.

The sources of one element are a set, kept as the bits of an int, so a union is `|`. The sources
of a tensor are a NumPy array of such ints, in the tensor's shape.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

Sets = np.ndarray


@dataclass(frozen=True)
class Call:
    op: torch._ops.OpOverload
    arguments: dict[str, Any]  # by their names in the operation's schema
    outputs: list[torch.Tensor]
    sets_of: Callable[[Any], Sets]  # of a tensor or a number

    @property
    def name(self) -> str:
        """Without the trailing underscore: `add_` has the sources that `add` has."""
        name = self.op._opname
        if name.startswith("__"):  # __iand__ and the like
            return name.strip("_")
        return name.removesuffix("_")

    def __getitem__(self, argument: str) -> Sets:
        return self.sets_of(self.arguments[argument])

    def rerun(self, arguments: dict[str, Any]) -> list[torch.Tensor]:
        keywords = {a.name for a in self.op._schema.arguments if a.kwarg_only}
        positional = [value for name, value in arguments.items() if name not in keywords]
        named = {name: value for name, value in arguments.items() if name in keywords}
        return tree_leaves(self.op(*positional, **named))


Rule = Callable[[Call], Sequence[Any]]
_RULES: dict[str, Rule] = {}


def rule_for(call: Call) -> Rule | None:
    if call.name in _RULES:
        return _RULES[call.name]
    if call.op.is_view or torch.Tag.inplace_view in call.op.tags:
        return None if call.name in ("set", "resize", "resize_as", "as_strided") else _move
    if torch.Tag.pointwise in call.op.tags:
        return _elementwise
    takes_tensors = any(map(torch.is_tensor, tree_leaves(call.arguments)))
    return None if takes_tensors else _create


def _handles(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def _union(parts: Iterable[Sets]) -> Sets:
    return reduce(lambda a, b: np.asarray(a | b, dtype=object), parts, np.array(0, dtype=object))


def _collapse(sets: Sets, dims: Any = None) -> Sets:
    """The union along `dims` (all of them if none is named), which stay, with size 1."""
    if sets.ndim == 0:
        return sets
    axes = dims if isinstance(dims, int) else tuple(dims) if dims else None
    return np.bitwise_or.reduce(sets, axis=axes, keepdims=True, initial=0)


def _positions(tensor: torch.Tensor) -> torch.Tensor:
    return torch.arange(tensor.numel(), device=tensor.device).reshape(tensor.shape)


_CARRIED = {"self", "input", "tensors", "src", "source", "values", "value", "other", "weight"}


@_handles(
    """cat stack block_diag index _unsafe_index index_select gather take masked_select embedding
    flip roll rot90 repeat constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d tril triu diag_embed where masked_fill
    masked_scatter index_copy index_fill slice_scatter select_scatter diagonal_scatter im2col
    pixel_shuffle pixel_unshuffle channel_shuffle upsample_nearest1d upsample_nearest2d
    unsafe_split unsafe_split_with_sizes narrow_copy diagonal_copy permute_copy expand_copy"""
)
def _move(call: Call) -> list[Sets]:
    """Let torch move numbered stand-ins in the same way, and read off where each one went."""
    pool: list[int] = [0]

    def stand_in(value: Any) -> Any:
        first = len(pool)
        pool.extend(call.sets_of(value).flat)
        if not torch.is_tensor(value):
            return first
        shape = call.sets_of(value).shape  # an in-place t_() has already changed value.shape
        return torch.arange(first, len(pool), dtype=torch.float64, device="cpu").reshape(shape)

    def on_cpu(value: Any) -> Any:
        return value.cpu() if torch.is_tensor(value) else value

    moved = call.rerun(
        {
            name: tree_map(stand_in if name in _CARRIED else on_cpu, value)
            for name, value in call.arguments.items()
        }
    )
    sets = np.array(pool, dtype=object)
    return [sets[numbers.long().numpy()] for numbers in moved]


@_handles("view _unsafe_view _reshape_alias view_copy")
def _reshape(call: Call) -> list[Sets]:
    if "dtype" in call.arguments and call.outputs[0].shape != call["self"].shape:
        raise NotImplementedError("the bytes are cut into elements of another size")
    return [call["self"].reshape(call.outputs[0].shape)]


@_handles("clone _to_copy detach alias lift_fresh lift_fresh_copy _conj _neg_view bernoulli")
def _same(call: Call) -> list[Sets]:
    return [call["self"]]


@_handles("view_as_real")
def _split_complex(call: Call) -> list[Sets]:
    return [call["self"][..., None]]


@_handles("copy fill")
def _overwrite(call: Call) -> list[Sets]:
    return [call["src" if "src" in call.arguments else "value"]]


@_handles(
    """zero zeros_like ones_like empty_like full_like rand_like randn_like randint_like new_zeros
    new_ones new_empty new_full new_empty_strided uniform random"""
)
def _create(call: Call) -> list[Sets]:
    return [_union(map(call.sets_of, _scalars(call)))]


def _scalars(call: Call) -> list[Any]:
    """The plain numbers that the call computes with, as opposed to sizes, flags and defaults."""
    return [
        value
        for argument in call.op._schema.arguments
        if isinstance(value := call.arguments.get(argument.name), int | float | complex)
        and value != argument.default_value
        and any(kind in str(argument.type) for kind in ("number", "Tensor"))
    ]


@_handles(
    """floor_divide hardtanh hardswish hardsigmoid gelu elu leaky_relu softplus log_sigmoid_forward
    complex polar rsub and or xor iand ior ixor _prelu_kernel abs eq ne lt le gt ge"""
)
def _elementwise(call: Call) -> list[Sets]:
    tensors = filter(torch.is_tensor, call.arguments.values())
    return [_union(map(call.sets_of, [*tensors, *_scalars(call)]))] * len(call.outputs)


@_handles(
    """sum nansum mean prod amax amin aminmax max min argmax argmin var std var_mean std_mean any
    all logsumexp linalg_vector_norm norm count_nonzero median nanmedian mode kthvalue"""
)
def _reduction(call: Call) -> list[Sets]:
    collapsed = _collapse(call["self"], call.arguments.get("dim"))
    return [collapsed.reshape(output.shape) for output in call.outputs]


@_handles("mse_loss smooth_l1_loss huber_loss binary_cross_entropy")
def _loss(call: Call) -> list[Sets]:
    each = _elementwise(call)[0]
    return [each if call.outputs[0].ndim else _collapse(each).reshape(())]


@_handles("_softmax _log_softmax _safe_softmax")
def _along_dim(call: Call) -> list[Sets]:
    return [_collapse(call["self"], call.arguments["dim"])]


@_handles("cumsum cumprod logcumsumexp cummax cummin")
def _running(call: Call) -> list[Sets]:
    sets = call["self"]
    running = np.bitwise_or.accumulate(sets, call.arguments["dim"]) if sets.ndim else sets
    return [running] * len(call.outputs)


@_handles("sort topk")
def _ranking(call: Call) -> list[Sets]:
    """A value comes from the element that was picked; its rank from all that were compared."""
    sets, dim = call["self"], call.arguments["dim"]
    picked = np.take_along_axis(sets, call.outputs[1].cpu().numpy(), dim) if sets.ndim else sets
    return [picked, _collapse(sets, dim)]


@_handles("trace")
def _diagonal_sum(call: Call) -> list[Sets]:
    return [_collapse(call["self"].diagonal()).reshape(())]


@_handles("mm bmm mv dot vdot addmm baddbmm addmv")
def _matrix_product(call: Call) -> list[Sets]:
    *added, left, right = (call.sets_of(v) for v in call.arguments.values() if torch.is_tensor(v))
    rows, columns = _collapse(left, -1), _collapse(right, -2 if right.ndim > 1 else -1)
    product = _union([rows, columns]).reshape(call.outputs[0].shape)
    return [_union([product, *(added if call.arguments.get("beta") else ())])]


@_handles("convolution")
def _convolution(call: Call) -> list[Sets]:
    """Convolving element numbers with a one-hot kernel shows what each kernel tap reads."""
    if call.arguments["transposed"]:
        raise NotImplementedError("transposed convolution")
    weight, groups, image = call.arguments["weight"], call.arguments["groups"], call["input"]
    taps = weight[0].numel()
    one_hot = torch.eye(taps, dtype=torch.float64).reshape(taps, *weight.shape[1:])
    numbers = torch.arange(1, image.size + 1, dtype=torch.float64).reshape(image.shape)
    probe = {"input": numbers, "weight": torch.cat([one_hot] * groups), "bias": None}
    read = call.rerun(call.arguments | probe)[0].round().long().unflatten(1, (groups, taps))
    patches = _collapse(np.array([0, *image.flat], dtype=object)[read.numpy()], 2)[:, :, 0]
    filters = _collapse(call["weight"].reshape(len(weight), -1), 1)[:, 0]
    if call.arguments["bias"] is not None:
        filters = filters | call["bias"]
    per_channel = filters.reshape(-1, *[1] * (image.ndim - 2))
    return [patches.repeat(len(weight) // groups, axis=1) | per_channel]


@_handles("avg_pool2d max_pool2d_with_indices")
def _pooling(call: Call) -> list[Sets]:
    given, sets = call.arguments, call["self"]
    if given["ceil_mode"]:
        raise NotImplementedError("windows that hang over the edge")
    kernel, shape = given["kernel_size"], call.outputs[0].shape
    numbers = torch.arange(1.0, sets.size + 1).reshape(-1, 1, *sets.shape[-2:])
    spacing = given.get("dilation", 1), given["padding"], given["stride"] or kernel
    windows = torch.nn.functional.unfold(numbers, kernel, *spacing).long().numpy()
    pooled = _collapse(np.array([0, *sets.flat], dtype=object)[windows], 1).reshape(shape)
    return [pooled] * len(call.outputs)


@_handles("native_layer_norm")
def _layer_norm(call: Call) -> list[Sets]:
    whole = _collapse(call["input"], range(-len(call.arguments["normalized_shape"]), 0))
    affine = [call[name] for name in ("weight", "bias") if call.arguments[name] is not None]
    return [_union([whole, *affine]), whole, whole]


@_handles("nll_loss_forward")
def _class_loss(call: Call) -> list[Any]:
    given = call.arguments
    if given["weight"] is not None:
        raise NotImplementedError("class weights")
    classes = np.arange(given["self"].shape[-1])
    target = given["target"].cpu().numpy()[..., None]
    is_picked = (classes == target) & (target != given["ignore_index"])
    picked = _collapse(np.where(is_picked, call["self"], 0), -1 if call.outputs[0].ndim else None)
    return [picked.reshape(call.outputs[0].shape), 0]


@_handles("index_put _index_put_impl scatter scatter_add scatter_reduce index_add")
def _scatter(call: Call) -> Sequence[Sets]:
    given = call.arguments
    if not (given.get("accumulate") or given.get("reduce") or call.name.endswith("_add")):
        return _move(call)
    cells = _positions(given["self"])
    if "indices" in given:
        targets, added = torch.ops.aten.index(cells, given["indices"]), call["values"]
    elif "source" in given:
        targets, added = cells.index_select(given["dim"], given["index"]), call["source"]
    else:
        targets = cells.gather(given["dim"], given["index"])
        added = call["src"][tuple(map(slice, targets.shape))] if "src" in given else call["value"]
    sets = call["self"].flatten()
    if not given.get("include_self", True):
        sets[targets.cpu().numpy()] = 0
    np.bitwise_or.at(sets, targets.cpu().numpy(), added)
    return [sets.reshape(given["self"].shape)]
