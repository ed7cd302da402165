"""The sources of every tensor met so far, kept right through views and in-place writes."""

import numpy as np
import torch

from tdlearn.analysis.layout import Layout, storage_id
from tdlearn.analysis.provenance.rules import Sets

UNKNOWN = 1  # the lowest bit: something on the way could not be followed


class Ledger:
    def __init__(self) -> None:
        # Holding each tensor keeps its identity, and its storage's, from being used again.
        self._tensors: dict[int, tuple[torch.Tensor, Sets]] = {}
        self._storages: dict[int, list[tuple[Layout, Sets, torch.Tensor]]] = {}
        self._writes: dict[int, dict[int, int]] = {}  # by storage, then by position
        self.has_leaked = False  # values left torch, so any plain number may be one of them

    def knows(self, tensor: torch.Tensor) -> bool:
        return tensor._cdata in self._tensors

    def enter(self, tensor: torch.Tensor, sets: Sets | int) -> None:
        sets = np.broadcast_to(np.asarray(sets, dtype=object), tuple(tensor.shape))
        self._tensors[tensor._cdata] = tensor, sets
        if tensor.layout == torch.strided:
            self._storages.setdefault(storage_id(tensor), []).append(
                (Layout.of(tensor), sets, tensor)
            )

    def write(self, tensor: torch.Tensor, sets: Sets | int) -> None:
        """An in-place change, which every other view of that storage sees too."""
        new = np.broadcast_to(np.asarray(sets, dtype=object), tuple(tensor.shape))
        old = self.read(tensor)
        if not self.knows(tensor):
            self.enter(tensor, old)
        changes = zip(_positions(tensor), old.flat, new.flat, strict=True)
        writes = self._writes.setdefault(storage_id(tensor), {})
        writes.update({position: after for position, before, after in changes if after != before})

    def read(self, value: object) -> Sets:
        outside = UNKNOWN if self.has_leaked else 0
        if not isinstance(value, torch.Tensor):
            return np.array(outside, dtype=object)
        storage = storage_id(value) if value.layout == torch.strided else None
        if self.knows(value):
            sets = self._tensors[value._cdata][1]
        elif storage in self._storages:
            sets = self.by_position(value, otherwise=0)
        else:
            sets = np.broadcast_to(np.array(0, dtype=object), tuple(value.shape))
        if storage not in self._writes or sets.shape != value.shape:
            return sets
        written = map(self._writes[storage].get, _positions(value), sets.flat)
        return np.array(list(written), dtype=object).reshape(sets.shape)

    def by_position(self, tensor: torch.Tensor, otherwise: int) -> Sets:
        """For a view that is known only by where it lies in its storage, as with `as_strided`."""
        known: dict[int, int] = {}
        for layout, sets, other in reversed(self._storages.get(storage_id(tensor), [])):
            if other.itemsize == tensor.itemsize:
                known.update(zip(layout.positions().flatten().tolist(), sets.flat, strict=True))
        known.update(self._writes.get(storage_id(tensor), {}))
        found = [known.get(position, otherwise) for position in _positions(tensor)]
        return np.array(found, dtype=object).reshape(tuple(tensor.shape))


def _positions(tensor: torch.Tensor) -> list[int]:
    return Layout.of(tensor).positions().flatten().tolist()
