"""`td[key]` reaches an entry. Any other index is the rule: `x[index]` for every entry.

torch judges the index on `p` first, so it cannot reach a feature dimension. All that is left to
do is to spell out a `...`, which would otherwise swallow the features too.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, Self

import torch
from torch import Size, Tensor

from tdlearn.container import errors
from tdlearn.container.base import Base, positions
from tdlearn.container.convert import CPU, as_path, as_tensor, device_of, is_key, is_number
from tdlearn.container.keys import Keys
from tdlearn.container.names import Names, splice, without
from tdlearn.container.writing import Fit, Index, broadcasts, prepare, write_all

_WITHOUT_FIRST = without([0])


class Indexing(Keys):
    def __getitem__(self, index: Any) -> Any:
        batch = self._batch_size
        # The two commonest indices are simple enough to answer without asking p.
        if type(index) is int and batch and -batch[0] <= index < batch[0]:
            return self._follow(itemgetter(index), batch[1:], _WITHOUT_FIRST)
        if type(index) is slice and batch and index.step is None:
            return self._follow(itemgetter(index), Size([len(range(batch[0])[index]), *batch[1:]]))
        if type(index) is not Tensor and is_key(index):
            return self._require(index)
        index, selected = self._resolve(index)
        return self._follow(itemgetter(index), selected, partial(_names_after, index, selected))

    def __setitem__(self, index: Any, value: Any) -> None:
        """Set a key, or write a container, dict, tensor or number into some batch positions."""
        if is_key(index):
            self._put(as_path(index), value)
            return
        index, selected = self._resolve(index)
        index = tuple(map(_frozen, _parts(index)))
        value, value_batch = self._assignable(value, selected)
        fit, entries = Fit(selected, self.ndim, len(value_batch)), self._leaves()
        sources = value._leaves() if isinstance(value, Base) else dict.fromkeys(entries, value)
        with self._all_or_nothing():
            if isinstance(value, Indexing) and not dict(value._walk()).keys() <= entries.keys():
                entries = self._preallocate(value)._leaves()
            write_all(prepare(path, entries[path], index, x, fit) for path, x in sources.items())

    def _assignable(self, value: Any, selected: Size) -> tuple[Any, Size]:
        """`value` as a number, tensor or container, and its batch size, which fits `selected`."""
        if is_number(value):
            return value, Size()
        if isinstance(value, Mapping):
            value = type(self)(value, selected)
        elif not isinstance(value, Base):
            value = as_tensor(("[index]",), value)
        if not broadcasts(value.shape, selected):
            raise RuntimeError(
                f"Cannot assign the batch size {tuple(value.shape)} to a selection of batch size "
                f"{tuple(selected)}.\nEach size must match, counting from the right, or be 1."
            )
        return value, value.shape

    def _preallocate(self, value: "Indexing") -> Self:
        """Give each key of `value` that is new here an entry of zeros."""
        for path, source in value._walk():
            if path in self and isinstance(self.get(path), Base) != isinstance(source, Base):
                raise errors.level_and_tensor(path)
        new = value.exclude(*(path for path in value._leaves() if path in self))
        batch, m = self._batch_size, value.ndim
        zeros = new._follow(
            lambda x: x.new_zeros(batch + x.shape[m:], device=self._device),
            batch,
            splice(0, m, len(batch)),
        )
        return self.update(zeros)

    def _resolve(self, index: Any) -> tuple[Any, Size]:
        """The index that means the same for every entry, and the shape of `p[index]`."""
        try:
            if type(index) is Tensor and index.is_cpu:  # nothing to spell out
                return index, positions(self._batch_size)[index].shape
            selected = positions(self._batch_size, device_of(_parts(index)))[index].shape
        except (IndexError, TypeError, ValueError) as error:
            raise self._explain(error, _parts(index)) from None
        return tuple(map(_standard, _without_ellipsis(_parts(index), self.ndim))), selected

    def _explain(self, error: Exception, parts: Index) -> Exception:
        inner = [item for part in parts for item in (part if isinstance(part, list) else [part])]
        if any(map(is_key, inner)):
            return IndexError(
                "An index holds either one key or batch positions.\n"
                "Use td['a'][0] for both, and td.select('a', 'b') for several keys."
            )
        if isinstance(error, IndexError) and not self._batch_size:
            return self._no_batch("index")
        fix = "\nTo reach feature dimensions, index an entry: td[key][...]."
        return type(error)(
            f"Cannot index the batch size {tuple(self._batch_size)}: {error}"
            + (fix if "too many" in str(error) else "")
        )

    def __len__(self) -> int:
        if not self._batch_size:
            raise self._no_batch("take len() of")
        return self._batch_size[0]

    def __iter__(self) -> Iterator[Self]:
        """Go along the first batch dimension, as a tensor does. For the keys, use `keys()`."""
        if not self._batch_size:
            raise self._no_batch("iterate over")
        return map(self.__getitem__, range(len(self)))


def _parts(index: Any) -> Index:
    """torch reads a short list such as `[[0, 1], [1, 0]]` or `[..., 0]` as a tuple, too."""
    if isinstance(index, list) and len(index) < 32 and not all(map(_is_scalar, index)):
        return tuple(index)
    return index if isinstance(index, tuple) else (index,)


def _without_ellipsis(parts: Index, ndim: int) -> Index:
    """Spell out the first `...` as slices. Any other, or one at the end, stands for nothing."""
    at = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    rest = [part for part in parts[at:] if part is not ...]
    skipped = [slice(None)] * (ndim - sum(map(_width, parts))) if rest else []
    return (*parts[:at], *skipped, *rest)


def _is_scalar(item: Any) -> bool:
    return is_number(item) and not hasattr(item, "__len__")


def _standard(part: Any) -> Any:
    """A list or an array becomes a tensor, once for all the entries."""
    if isinstance(part, Tensor) or not hasattr(part, "__len__"):
        return part
    part = torch.tensor(part, device=CPU)
    return part if _is_mask(part) else part.long()


def _frozen(part: Any) -> Any:
    """A copy, since the index may be an entry that is about to change: `td[td["done"]] = 0`."""
    if isinstance(part, Tensor) and not part.ndim:
        return bool(part) if _is_mask(part) else int(part)
    return part.clone() if isinstance(part, Tensor) else part


def _is_mask(part: Any) -> bool:
    return isinstance(part, Tensor) and part.dtype in (torch.bool, torch.uint8)


def _width(part: Any) -> int:
    """How many dimensions this part of an index uses up."""
    if part is None or part is ... or isinstance(part, bool):
        return 0
    return part.ndim if _is_mask(part) else 1


def _is_advanced(part: Any) -> bool:
    return isinstance(part, bool) or _is_mask(part) or (isinstance(part, Tensor) and part.ndim > 0)


def _names_after(index: Any, selected: Size, names: Names) -> Names:
    """Slices keep their names, and so does one dimension picked by one list of positions."""
    kept: list[str | None] = []
    picked: Names = ()
    places = set()
    for part in _parts(index):
        used, names = names[: _width(part)], names[_width(part) :]
        if part is None or isinstance(part, slice):
            kept += used or [None]
        elif _is_advanced(part):
            picked += used
            places.add(len(kept))
    kept += names
    count = len(selected) - len(kept)  # the advanced parts broadcast into one block,
    at = places.pop() if len(places) == 1 else 0  # which goes first if they were not neighbours
    kept[at:at] = picked if len(picked) == count == 1 else [None] * count
    return tuple(kept)
