"""The container as a dictionary. A key is a string, or a tuple of strings for a nested entry."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from torch import Tensor

from tdlearn.container import errors
from tdlearn.container.base import Base, as_mapping
from tdlearn.container.convert import Key, as_path, is_key
from tdlearn.container.errors import Path, quote
from tdlearn.container.writing import Fit, Write, prepare, write_all

_REQUIRED: Any = object()


class Keys(Base):
    def get(self, key: Key, default: Any = None) -> Any:
        entry: Any = self
        for name in as_path(key):
            if not isinstance(entry, Base) or name not in entry._entries:
                return default
            entry = entry._entries[name]
        return entry

    def _require(self, key: Key) -> Any:
        if (entry := self.get(key)) is None:
            raise errors.missing_key(as_path(key), (path for path, _ in self._walk()))
        return entry

    def __contains__(self, key: Key) -> bool:
        return is_key(key) and self.get(key) is not None

    def set(self, key: Key, item: Any, inplace: bool = False) -> Self:
        """Bind `key` to `item`. With `inplace`, an existing tensor is written into instead."""
        if inplace:
            return self.update({key: item}, inplace=True)
        self._put(as_path(key), item)
        return self

    def set_(self, key: Key, item: Any) -> Self:
        """Write `item` into the tensor that `key` already has."""
        return self.update_({key: item})

    def setdefault(self, key: Key, default: Any) -> Any:
        return self.get(key) if key in self else self.set(key, default).get(key)

    def update(
        self, input_dict_or_td: Any = None, clone: bool = False, inplace: bool = False, **items: Any
    ) -> Self:
        """`set` each entry, merging nested levels. If one is refused, none is set."""
        writes = []
        with self._all_or_nothing():
            for path, value in list(self._merging(as_mapping(input_dict_or_td, items))):
                if inplace and path in self:
                    writes.append(self._overwrite(path, value))
                    continue
                self._put(path, value)
                if clone:
                    self._put(path, self.get(path).clone())
            write_all(writes)
        return self

    def update_(self, input_dict_or_td: Any = None, **items: Any) -> Self:
        """`set_` each entry. If one is refused, none is written."""
        source = as_mapping(input_dict_or_td, items)
        write_all(self._overwrite(path, value) for path, value in self._merging(source))
        return self

    def _merging(self, source: Mapping[Any, Any], at: Path = ()) -> Iterator[tuple[Path, Any]]:
        """The entries of `source`, opened up wherever this container has a level of that key."""
        for key, value in source.items():
            path = at + as_path(key)
            if isinstance(value, Mapping | Base) and isinstance(self.get(path), Base):
                yield from self._merging(as_mapping(value, {}), path)
            else:
                yield path, value

    def _overwrite(self, path: Path, value: Any) -> Write:
        entry, level = self._require(path), self._holder(path)
        value = level._admit(path, value)
        if not (isinstance(entry, Tensor) and isinstance(value, Tensor)):
            raise errors.level_and_tensor(path)
        return prepare(path, entry, (), value, Fit(level.batch_size, level.ndim, level.ndim))

    def _holder(self, path: Path) -> Any:
        """The level that has, or would have, the entry `path`."""
        return self.get(path[:-1]) if len(path) > 1 else self

    def pop(self, key: Key, default: Any = _REQUIRED) -> Any:
        if default is not _REQUIRED and key not in self:
            return default
        self._require(path := as_path(key))
        return self._holder(path)._entries.pop(path[-1])

    def __delitem__(self, key: Key) -> None:
        self.pop(key)

    def rename_key_(self, old_key: Key, new_key: Key, safe: bool = False) -> Self:
        """Move an entry to another key. With `safe`, that key must be free."""
        if safe and new_key in self and as_path(new_key) != as_path(old_key):
            raise errors.KeysError(f"Cannot rename to {quote(as_path(new_key))}: the key is taken.")
        with self._all_or_nothing():
            return self.set(new_key, self.pop(old_key))

    # Listing

    def keys(
        self, include_nested: bool = False, leaves_only: bool = False, *, sort: bool = False
    ) -> KeysView[Any]:
        return self._listing(include_nested, leaves_only, sort).keys()

    def values(
        self, include_nested: bool = False, leaves_only: bool = False, *, sort: bool = False
    ) -> ValuesView[Any]:
        return self._listing(include_nested, leaves_only, sort).values()

    def items(
        self, include_nested: bool = False, leaves_only: bool = False, *, sort: bool = False
    ) -> ItemsView[Any, Any]:
        return self._listing(include_nested, leaves_only, sort).items()

    def _listing(self, include_nested: bool, leaves_only: bool, sort: bool) -> dict[Any, Any]:
        top: Iterable[tuple[Path, Any]] = (((name,), x) for name, x in self._entries.items())
        found = dict(self._walk() if include_nested else top)
        return {
            path if len(path) > 1 else path[0]: found[path]
            for path in (sorted(found) if sort else found)
            if not leaves_only or isinstance(found[path], Tensor)
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain nested dicts of the same tensors."""
        return {k: v.to_dict() if isinstance(v, Keys) else v for k, v in self._entries.items()}

    # Other keys, same tensors

    def select(self, *keys: Key, inplace: bool = False, strict: bool = True) -> Self:
        """Only these keys. Unless `strict`, missing ones are ignored."""
        for key in keys if strict else ():
            self._require(key)
        out = self._selected([as_path(key) for key in keys])
        return self._become(out) if inplace else out

    def _selected(self, paths: list[Path]) -> Self:
        below: dict[str, list[Path]] = {}
        for path in paths:
            below.setdefault(path[0], []).append(path[1:])
        out = self._empty(self._batch_size, self._device, self._names)
        for name, rests in below.items():
            entry = self._entries.get(name)
            if isinstance(entry, Keys):
                out.set(name, entry.copy() if () in rests else entry._selected(rests))
            elif entry is not None and () in rests:
                out.set(name, entry)
        return out

    def exclude(self, *keys: Key, inplace: bool = False) -> Self:
        """All but these keys. Missing ones are ignored."""
        out = self if inplace else self.copy()
        for path in [as_path(key) for key in keys]:
            out.pop(path, None)
        return out

    def flatten_keys(self, separator: str = ".", inplace: bool = False) -> Self:
        """One level of tensors: `("a", "b")` becomes `"a.b"`."""
        pairs = [((separator.join(path),), x) for path, x in self._leaves().items()]
        return self._rekeyed(pairs, inplace)

    def unflatten_keys(self, separator: str = ".", inplace: bool = False) -> Self:
        """Nested levels again: `"a.b"` becomes `("a", "b")`."""
        pairs = [(tuple(k.split(separator)), v) for k, v in self.copy()._entries.items()]
        return self._rekeyed(sorted(pairs, key=lambda pair: len(pair[0]) > 1), inplace)

    def _rekeyed(self, pairs: Iterable[tuple[Path, Any]], inplace: bool) -> Self:
        out = self._empty(self._batch_size, self._device, self._names)
        for path, entry in pairs:
            if path in out:
                raise errors.KeysError(
                    f"Two entries would get the key {quote(path)}.\nChoose another separator."
                )
            out._put(path, entry)
        return self._become(out) if inplace else out
