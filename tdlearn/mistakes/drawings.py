"""The pictures beside explanations. Each is drawn only when it is displayed."""

from collections.abc import Callable
from functools import partial

import torch

Draw = Callable[[], str]
Shape = tuple[int, ...]

_MAX_CELLS = 48  # beyond this a picture of every element stops helping


def aligned(*named: tuple[str, Shape]) -> Draw | None:
    """Shapes aligned from the right, as broadcasting sees them."""
    shapes = dict(named)
    return partial(_aligned, shapes) if len(shapes) == len(named) else None


def failed_view(tensor: torch.Tensor, shape: Shape) -> Draw | None:
    if tensor.numel() > _MAX_CELLS:
        return None
    return partial(_failed_view, tensor.detach(), shape)


def storage(name: str, tensor: torch.Tensor) -> Draw | None:
    """Which storage cell each element reads, with the values that they hold now."""
    cells = tensor.untyped_storage().nbytes() // tensor.element_size()
    if max(tensor.numel(), cells) > _MAX_CELLS or tensor.is_meta:
        return None
    flat = tensor.detach().as_strided((cells,), (1,), 0).clone()
    copy = flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return partial(_storage, name, copy)


def compared(*named: tuple[str, torch.Tensor]) -> Draw | None:
    if any(tensor.numel() > _MAX_CELLS or tensor.is_meta for _, tensor in named):
        return None
    return partial(_compared, {title: tensor.detach().clone() for title, tensor in named})


def _aligned(shapes: dict[str, Shape]) -> str:
    from tdlearn.pictures import show_broadcast

    return show_broadcast(shapes).html


def _failed_view(tensor: torch.Tensor, shape: Shape) -> str:
    from tdlearn.pictures import show_view

    return show_view(tensor, shape).html


def _storage(name: str, tensor: torch.Tensor) -> str:
    from tdlearn.pictures import show_storage

    return show_storage(**{name: tensor}).html


def _compared(tensors: dict[str, torch.Tensor]) -> str:
    from tdlearn.pictures import side_by_side

    return side_by_side(tensors).html
