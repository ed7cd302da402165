"""Which elements of a tensor get drawn: all of a small one, the edges of a large one."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Index = tuple[int, ...]
Ticks = tuple[int | None, ...]  # the positions kept along one dimension; None marks a gap

MAX_CELLS = 432
MAX_COLUMNS = 24
MAX_ROWS = 12
MAX_BLOCKS = 16  # a block is one matrix, made of the last two dimensions


@dataclass(frozen=True)
class Window:
    shape: tuple[int, ...]
    ticks: tuple[Ticks, ...]

    @property
    def is_elided(self) -> bool:
        return any(None in ticks for ticks in self.ticks)

    def indices(self) -> Iterator[Index]:
        return itertools.product(*([i for i in ticks if i is not None] for ticks in self.ticks))


def edges(size: int, keep: int) -> Ticks:
    """At most `keep` positions, taken from both ends."""
    if size <= keep:
        return tuple(range(size))
    return (*range(keep - keep // 2), None, *range(size - keep // 2, size))


def window_of(shape: Sequence[int], cells: int = MAX_CELLS, columns: int = MAX_COLUMNS) -> Window:
    if 0 in shape:
        return Window(tuple(shape), ((),) * len(shape))
    limits = [*[8] * len(shape), MAX_ROWS, columns][2:]
    keep = [size if size <= limit else 6 for size, limit in zip(shape, limits, strict=True)]
    while math.prod(keep[:-2]) > MAX_BLOCKS:
        _shorten_longest(keep, len(keep) - 2)
    while math.prod(keep) > max(cells, 1):
        _shorten_longest(keep, len(keep))
    return Window(tuple(shape), tuple(map(edges, shape, keep)))


def _shorten_longest(keep: list[int], among: int) -> None:
    longest = max(range(among), key=keep.__getitem__)
    keep[longest] = next(step for step in (6, 4, 2, 1) if step < keep[longest])
