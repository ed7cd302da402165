"""Run a function once and keep its inputs, its steps and its results, each with their sources."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from tdlearn.analysis.layout import Layout, storage_id
from tdlearn.analysis.memory import Storage, storages_of
from tdlearn.analysis.provenance.follow import MAX_INPUT_ELEMENTS, Follower, too_large
from tdlearn.analysis.provenance.ledger import UNKNOWN, Ledger
from tdlearn.analysis.provenance.rules import Sets
from tdlearn.analysis.provenance.spelling import call_text
from tdlearn.analysis.snapshot import Snapshot, snapshot
from tdlearn.analysis.window import Index
from tdlearn.named import NamedTensor

Path = tuple[Any, ...]  # the keys and list positions that lead to a tensor

MAX_DRAWN = 8  # of the inputs, of the steps, and of the results
SHARED_CELLS = 224  # among the inputs, and again among the results
STEP_CELLS = 48
_LEAKS = {"item", "tolist", "numpy", "__array__", "__float__", "__int__", "__complex__"}
_FROM_DATA = {"tensor", "as_tensor", "new_tensor"}


@dataclass(frozen=True)
class Traced:
    """One tensor on the way, as it was at that moment."""

    name: str
    path: Path
    layout: Layout
    sets: Sets
    values: Snapshot | None  # None past MAX_DRAWN
    call: str = ""
    sharing: str = ""  # "view", "copy" or "in place", next to what the call was given


@dataclass(frozen=True)
class Provenance:
    inputs: tuple[Traced, ...]
    steps: tuple[Traced, ...]  # those before the results
    results: tuple[Traced, ...]
    storages: tuple[Storage, ...]  # of the inputs that are drawn
    elements: tuple[tuple[int, Index], ...]  # bit n + 1 stands for (place in inputs, index) n
    is_view: bool
    not_traced: tuple[str, ...]

    def decode(self, bits: int) -> list[tuple[int, Index]]:
        digits = f"{bits >> 1:b}"[::-1]
        return [self.elements[n] for n, digit in enumerate(digits) if digit == "1"]


def tensors_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, NamedTensor):
        yield path, value.tensor
    elif isinstance(value, Mapping) or hasattr(value, "batch_size"):
        for key, entry in value.items():
            yield from tensors_in(entry, (*path, key))
    elif isinstance(value, list | tuple):
        for place, entry in enumerate(value):
            yield from tensors_in(entry, (*path, place))


def record(
    fn: Callable[..., Any], inputs: Sequence[Any], names: Sequence[str] = ()
) -> tuple[Any, Provenance]:
    """What `fn(*inputs)` returned, and where it came from. `names` overrides the parameters'."""
    inputs = _distinct(inputs, set())
    given = list(tensors_in(list(inputs)))
    if not given:
        raise TypeError(
            "trace needs a tensor among its inputs, as in trace(lambda x: x.t(), x). "
            "It follows torch alone: for a NumPy array, pass torch.from_numpy(array.copy())."
        )
    if (count := sum(tensor.numel() for _, tensor in given)) > MAX_INPUT_ELEMENTS:
        raise too_large("inputs with", count, MAX_INPUT_ELEMENTS)
    recorder = _Recorder(given, names or _parameter_names(fn, len(inputs)))
    try:
        with recorder.follower, recorder:
            result = fn(*inputs)
    except Exception:
        if recorder.follower.refusal is None:
            raise
    if recorder.follower.refusal:
        raise recorder.follower.refusal
    return result, recorder.finish(result)


def _distinct(value: Any, seen: set[int]) -> Any:
    """A tensor given twice becomes two views, so that each use can be told from the other."""
    if type(value) in (list, tuple):
        return type(value)(_distinct(entry, seen) for entry in value)
    is_repeat = id(value) in seen
    seen.add(id(value))
    can_view = isinstance(value, torch.Tensor) or hasattr(value, "batch_size")
    return value[...] if is_repeat and can_view else value


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):  # torch's own functions have no signature
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if len(names) >= count:
        return names[:count]
    return ["x"] if count == 1 else [chr(97 + i) if i < 26 else f"x{i}" for i in range(count)]


def _share(place: int, count: int) -> int:
    return SHARED_CELLS // min(count, MAX_DRAWN) if place < MAX_DRAWN else 0


def _path_name(root: str, path: Path) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


class _Recorder(TorchFunctionMode):
    """Sees calls as the learner wrote them, while the follower sees what each one is made of."""

    def __init__(self, given: list[tuple[Path, torch.Tensor]], names: Sequence[str]) -> None:
        super().__init__()
        self.ledger = Ledger()
        self.follower = Follower(self.ledger)
        self.given = [tensor for _, tensor in given]
        self.inputs: list[Traced] = []
        self.steps: list[tuple[torch.Tensor, Traced]] = []
        self.names: dict[int, str] = {}
        self.elements: list[tuple[int, Index]] = []
        for place, (path, tensor) in enumerate(given):
            first = len(self.elements)
            self.elements += [(place, index) for index in np.ndindex(*tensor.shape)]
            bits = np.array([2 << n for n in range(first, len(self.elements))], dtype=object)
            self.ledger.enter(tensor, bits.reshape(tuple(tensor.shape)))
            name = self.names[tensor._cdata] = _path_name(names[path[0]], path[1:])
            self.inputs.append(self._capture(name, path, tensor, _share(place, len(given))))
        self.storages = tuple(storages_of(self.given[:MAX_DRAWN], 48 if len(given) < 3 else 24))

    def _capture(self, name: str, path: Path, tensor: torch.Tensor, cells: int) -> Traced:
        values = snapshot(tensor, cells) if cells else None
        return Traced(name, path, Layout.of(tensor), self.ledger.read(tensor), values)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        used = [tensor for _, tensor in tensors_in([args, kwargs])]
        if any(map(torch._C._functorch.is_functorch_wrapped_tensor, used)):
            return func(*args, **kwargs)  # inside vmap only the follower sees real tensors
        versions = {t._cdata: t._version for t in used if not t.is_inference()}
        is_copied_data = name in _FROM_DATA and args and isinstance(args[-1], list | tuple)
        with _disable_current_modes():
            is_involved = any(t._cdata in self.names or self.ledger.read(t).any() for t in used)
        if is_involved and (name in _LEAKS or is_copied_data):
            self.ledger.has_leaked = True
            self.follower.not_traced[name.strip("_")] = None
        result = func(*args, **kwargs)
        if is_involved:
            with _disable_current_modes():
                text = call_text(func, args, kwargs, lambda tensor: self.names.get(tensor._cdata))
                self._add_steps(text, args[0] if name == "__setitem__" else result, used, versions)
        return result

    def _add_steps(
        self, call: str, result: Any, used: list[torch.Tensor], versions: dict[int, int]
    ) -> None:
        storages = {storage_id(tensor) for tensor in used if tensor.layout == torch.strided}
        for path, tensor in tensors_in(result):
            if tensor.layout != torch.strided:
                continue
            sharing = "view" if storage_id(tensor) in storages else "copy"
            if tensor._cdata in versions and versions[tensor._cdata] != tensor._version:
                sharing = "in place"
            name = self.names.setdefault(tensor._cdata, f"t{len(self.steps) + 1}")
            step = self._capture(name, (), tensor, STEP_CELLS * (len(self.steps) < MAX_DRAWN))
            self.steps.append((tensor, replace(step, call=_path_name(call, path), sharing=sharing)))

    def finish(self, result: Any) -> Provenance:
        found = list(tensors_in(result))
        if not found:
            raise TypeError(f"trace needs fn to return a tensor, and got {type(result).__name__}.")
        input_storages = set(map(storage_id, self.given))
        last_step = {tensor._cdata: step for tensor, step in self.steps}
        results, final = [], set()
        for place, (path, tensor) in enumerate(found):
            traced = self._capture(
                _path_name("result", path), path, tensor, _share(place, len(found))
            )
            sharing = "view" if storage_id(tensor) in input_storages else "copy"
            traced = replace(traced, sharing=sharing)
            if (step := last_step.get(tensor._cdata)) and not hasattr(result, "batch_size"):
                traced = replace(traced, call=step.call, sharing=step.sharing)
                final.add(id(step))
            results.append(traced)
        # A container repeats each operation for every entry, so its steps would only be noise.
        steps = (
            []
            if hasattr(result, "batch_size")
            else [s for _, s in self.steps if id(s) not in final]
        )
        is_cut = any(bits & UNKNOWN for traced in results for bits in traced.sets.flat)
        return Provenance(
            tuple(self.inputs),
            tuple(steps),
            tuple(results),
            self.storages,
            tuple(self.elements),
            is_view=any(storage_id(tensor) in input_storages for _, tensor in found),
            not_traced=tuple(self.follower.not_traced) if is_cut else (),
        )
