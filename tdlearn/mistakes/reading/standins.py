"""Ask torch for the shape and dtype of a result, on `meta` tensors that hold no data.

Only torch's own side-effect-free operations are listed, so nothing of the learner's is called,
nothing is changed and no random number is drawn.
"""

from typing import Any

import numpy as np
import torch
from torch import nn


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FACTORIES = _words("""
    tensor as_tensor zeros ones empty full eye arange linspace rand randn randint randperm
    zeros_like ones_like empty_like full_like rand_like randn_like""")
OPERATIONS = _words("""
    view reshape view_as reshape_as flatten unflatten squeeze unsqueeze permute transpose t movedim
    swapaxes expand expand_as broadcast_to repeat repeat_interleave tile contiguous clone detach
    flip roll narrow select split chunk unbind diag diagonal tril triu gather index_select
    size dim numel stride float double half bfloat16 long int short byte char bool type_as
    add sub mul div true_divide floor_divide remainder pow neg abs exp log log2 sqrt rsqrt square
    sin cos tanh sigmoid relu gelu softmax log_softmax round floor ceil sign clamp clip lerp atan2
    eq ne lt le gt ge isnan isclose logical_and logical_or logical_not logical_xor maximum minimum
    where masked_fill sum mean prod std var norm max min amax amin argmax argmin median logsumexp
    any all cumsum cumprod sort argsort topk matmul mm bmm mv dot outer inner linear einsum
    stack cat concat concatenate vstack hstack pad_sequence max_pool2d avg_pool2d
    mse_loss l1_loss smooth_l1_loss huber_loss""")
_HOMES = (torch, nn.functional, nn.utils.rnn)
_KEEP_SHAPE = (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.Identity, nn.Dropout, nn.Softmax)


def is_tensor(value: object) -> bool:
    """Subclasses are left out: looking at one could run its author's code."""
    return type(value) is torch.Tensor or type(value) is nn.Parameter


def twin(value: Any) -> Any:
    """The value, with each tensor in it replaced by one of the same layout and no data."""
    if is_tensor(value):
        empty = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        return empty.requires_grad_(value.requires_grad)
    if type(value) is list or type(value) is tuple:
        return type(value)(twin(item) for item in value)
    return value


def call_method(tensor: torch.Tensor, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if name in ("to", "cpu", "type"):
        given = [twin(value) for value in (*args, *kwargs.values())]
        dtypes = [getattr(value, "dtype", value) for value in given]
        return twin(tensor).to(next((d for d in dtypes if type(d) is torch.dtype), tensor.dtype))
    if name.strip("_") not in OPERATIONS or name.endswith("_") != name.startswith("__"):
        raise LookupError(name)
    return getattr(twin(tensor), name)(*twin(args), **{k: twin(v) for k, v in kwargs.items()})


def call_function(function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    converts = any(function is f for f in (torch.from_numpy, torch.tensor, torch.as_tensor))
    if converts and type(args[0]) is np.ndarray:
        dtype = kwargs.get("dtype") or torch.from_numpy(np.empty(0, args[0].dtype)).dtype
        return torch.empty(args[0].shape, dtype=dtype, device="meta")
    args, kwargs = twin(args), {key: twin(value) for key, value in kwargs.items()}
    if issubclass(type(function), nn.Module):
        return _call_layer(function, *args)
    if any(function is vars(torch)[name] for name in FACTORIES):
        return function(*args, **kwargs | {"device": "meta"})
    if any(function is vars(home).get(name) for name in OPERATIONS for home in _HOMES):
        return function(*args, **kwargs)
    raise LookupError("not one of torch's plain operations")


def _call_layer(layer: Any, tensor: torch.Tensor) -> torch.Tensor:
    """What a stock layer gives. The layer is not called, because that would run its hooks."""
    if type(layer) is nn.Sequential:
        for part in layer:
            tensor = _call_layer(part, tensor)
        return tensor
    if type(layer) is nn.Linear:
        return nn.functional.linear(tensor, twin(layer.weight))
    if type(layer) is nn.Flatten:
        return tensor.flatten(layer.start_dim, layer.end_dim)
    if any(type(layer) is kind for kind in _KEEP_SHAPE):
        return tensor
    raise LookupError("not a stock layer")
