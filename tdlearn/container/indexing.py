"""`td[key]` reaches an entry. Any other index is the rule: `x[index]` for every entry.

torch judges the index on `p` first, so it cannot reach a feature dimension. All that is left to
do is to spell out a `...`, which would otherwise swallow the features too.
"""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, Self

import torch
from torch import Size, Tensor

from tdlearn.container import errors
from tdlearn.container.base import Base, positions
from tdlearn.container.convert import CPU, as_path, as_tensor, is_key, is_number
from tdlearn.container.keys import Keys
from tdlearn.container.names import Names
from tdlearn.container.writing import Write, broadcasts, write_all

Index = tuple[Any, ...]


class Indexing(Keys):
    def __getitem__(self, index: Any) -> Any:
        if is_key(index):
            return self._require(index)
        index, selected = self._resolve(index)
        return self._follow(
            itemgetter(index), selected, lambda names: _names_after(index, names, len(selected))
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        """Set a key, or write a container, dict, tensor or number into some batch positions."""
        if is_key(index):
            self._put(as_path(index), value)
            return
        index, selected = self._resolve(index)
        # The index may be one of the entries about to change, as in td[td["done"]] = 0.
        index = tuple(part.clone() if isinstance(part, Tensor) else part for part in index)
        if isinstance(value, Mapping):
            value = type(self)(value, selected)
        with self._all_or_nothing():
            write_all(
                Write(path, self.get(path), self.ndim, index, selected, source, batch_dims)
                for path, source, batch_dims in self._sources(value, selected)
            )

    def _sources(self, value: Any, selected: Size) -> list[tuple[errors.Path, Any, int]]:
        """Which entries get what, with the number of batch dimensions that it has."""
        if is_number(value):
            return [(path, value, 0) for path in self._leaves()]
        value = value if isinstance(value, Base) else as_tensor(("...",), value)
        if not broadcasts(value.shape, selected):
            raise RuntimeError(
                f"Cannot assign the batch size {tuple(value.shape)} to a selection of batch size "
                f"{tuple(selected)}.\nEach size must match, counting from the right, or be 1."
            )
        if isinstance(value, Tensor):
            return [(path, value, value.ndim) for path in self._leaves()]
        self._preallocate(value)
        return [(path, source, value.ndim) for path, source in value._leaves().items()]

    def _preallocate(self, value: Base) -> None:
        """Give each key of `value` that is new here an entry of zeros."""

        def zeros(x: Tensor) -> Tensor:
            return x.new_zeros(self._batch_size + x.shape[value.ndim :], device=self._device)

        for path, source in list(self._merging(value._entries)):
            if path in self:
                if isinstance(source, Base) or isinstance(self.get(path), Base):
                    raise errors.level_and_tensor(path)
            elif isinstance(source, Tensor):
                self._put(path, zeros(source))
            else:
                holder = value._empty(value._batch_size, None, None)
                holder._entries = {"new": source}
                blank = holder._follow(zeros, self._batch_size, lambda _: (None,) * self.ndim)
                self._put(path, blank._entries["new"])

    def _resolve(self, index: Any) -> tuple[Index, Size]:
        """The index that means the same for every entry, and the shape of `p[index]`."""
        parts = index if isinstance(index, tuple) else (index,)
        devices = [part.device for part in parts if isinstance(part, Tensor) and not part.is_cpu]
        try:
            selected = positions(self._batch_size, devices[0] if devices else CPU)[index].shape
        except (IndexError, TypeError, ValueError) as error:
            raise self._explain(error, parts) from None
        parts = tuple(map(_standard, index if _stands_for_tuple(index) else parts))
        for at, part in enumerate(parts):
            if part is ...:
                skipped = (slice(None),) * (self.ndim - sum(map(_width, parts)))
                rest = (part for part in parts[at:] if part is not ...)
                return (*parts[:at], *skipped, *rest), selected
        return parts, selected

    def _explain(self, error: Exception, parts: Index) -> Exception:
        inner = [item for part in parts for item in (part if isinstance(part, list) else [part])]
        if any(map(is_key, inner)):
            return IndexError(
                "An index holds either one key or batch positions.\n"
                "Use td['a'][0] for both, and td.select('a', 'b') for several keys."
            )
        if not self._batch_size:
            return self._no_batch("index")
        return type(error)(
            f"{error}\nAn index applies to the batch size {tuple(self._batch_size)} alone; "
            "to reach feature dimensions, index an entry: td[key][...]."
        )

    def _no_batch(self, action: str) -> Exception:
        return errors.no_batch(action, (x.shape for x in self._leaves().values()))

    def __len__(self) -> int:
        if not self._batch_size:
            raise self._no_batch("take len() of")
        return self._batch_size[0]

    def __iter__(self) -> Iterator[Self]:
        """Go along the first batch dimension, as a tensor does. For the keys, use `keys()`."""
        if not self._batch_size:
            raise self._no_batch("iterate over")
        return map(self.__getitem__, range(len(self)))


def _stands_for_tuple(index: Any) -> bool:
    """torch still reads a short list such as `[[0, 1], [1, 0]]` or `[..., 0]` as a tuple."""
    return isinstance(index, list) and len(index) < 32 and not all(map(_is_scalar, index))


def _is_scalar(item: Any) -> bool:
    return is_number(item) and not hasattr(item, "__len__")


def _standard(part: Any) -> Any:
    """Lists and arrays become tensors, once for all entries; a tensor of one integer, an int."""
    if isinstance(part, Sequence) or (
        hasattr(part, "__array_interface__") and not _is_scalar(part)
    ):
        part = torch.tensor(part, device=CPU)
        part = part if _is_mask(part) else part.long()
    return part


def _is_mask(part: Any) -> bool:
    return isinstance(part, Tensor) and part.dtype in (torch.bool, torch.uint8)


def _width(part: Any) -> int:
    """How many dimensions this part of an index uses up."""
    if part is None or part is ... or isinstance(part, bool):
        return 0
    return part.ndim if _is_mask(part) else 1


def _is_advanced(part: Any) -> bool:
    return isinstance(part, bool) or _is_mask(part) or (isinstance(part, Tensor) and part.ndim > 0)


def _names_after(index: Index, names: Names, ndim: int) -> Names:
    """Slices keep their names, and so does one dimension picked by one list of positions."""
    kept: list[str | None] = []
    picked: Names = ()
    places = set()
    for part in index:
        used, names = names[: _width(part)], names[_width(part) :]
        if part is None or isinstance(part, slice):
            kept += used or [None]
        elif _is_advanced(part):
            picked += used
            places.add(len(kept))
    kept += names
    count = ndim - len(kept)  # all the advanced parts broadcast into one block of dimensions,
    at = places.pop() if len(places) == 1 else 0  # which goes first if they were not neighbours
    kept[at:at] = picked if len(picked) == count == 1 else [None] * count
    return tuple(kept)
