"""What the container says when it refuses: the key, the shapes, then the likely fix."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

Path = tuple[str, ...]


class KeysError(KeyError, RuntimeError):
    """A key is missing or in the way. The tensordict library raises either base for that."""

    __str__ = RuntimeError.__str__  # KeyError would wrap the message in quotes


class NoBatchError(IndexError, TypeError, RuntimeError):
    """There is no batch dimension to index or count. torch and tensordict raise these bases."""


def quote(path: Path) -> str:
    """A key as the user would type it."""
    return repr(path[0] if len(path) == 1 else path)


def missing_key(path: Path, known: Iterable[Path]) -> KeysError:
    from difflib import get_close_matches

    paths = sorted(known)
    spellings = {spelling: p for p in paths for spelling in (p[-1].lower(), ".".join(p).lower())}
    near = get_close_matches(".".join(path).lower(), spellings, n=1)
    hint = f" Did you mean {quote(spellings[near[0]])}?" if near else ""
    listed = ", ".join(map(quote, paths[:12])) + (", ..." if len(paths) > 12 else "")
    return KeysError(f"No key {quote(path)}.{hint} The keys are [{listed}].")


def different_keys(verb: str, at: Path, first: Iterable[str], other: Iterable[str]) -> KeysError:
    odd = ", ".join(quote((*at, name)) for name in sorted(set(first) ^ set(other)))
    return KeysError(
        f"Cannot {verb} containers with different keys: only some of them have {odd}.\n"
        "Set the missing entries, or drop the extra ones with exclude()."
    )


def batch_mismatch(path: Path, shape: Sequence[int], batch: Sequence[int]) -> RuntimeError:
    shape, batch = tuple(shape), tuple(batch)
    return RuntimeError(
        f"Cannot set {quote(path)}: its shape {shape} must start with the batch size {batch}.\n"
        + _likely_fix(shape, batch)
    )


def _likely_fix(shape: tuple[int, ...], batch: tuple[int, ...]) -> str:
    n = len(batch)
    if len(shape) > 1 and (shape[1], shape[0], *shape[2:n])[:n] == batch:
        return "The first two dimensions look swapped: try value.transpose(0, 1)."
    if n > 1 and shape and shape[0] == prod(batch):
        return f"Its first dimension looks like the flat batch: try value.unflatten(0, {batch})."
    if len(shape) >= n and all(size in (1, want) for size, want in zip(shape, batch, strict=False)):
        return f"To repeat it along the batch, try value.expand({(*batch, *shape[n:])})."
    if shape and shape == batch[-len(shape) :]:
        return f"To repeat it along the leading batch dimensions, try value.expand({batch})."
    if shared := shared_start([shape, batch]):
        return f"Only {tuple(shared)} is common to both: fix the value, or use batch_size={shared}."
    return f"To give every position this same value, try value.expand({(*batch, *shape)})."


def no_batch(action: str, shapes: Iterable[Sequence[int]]) -> NoBatchError:
    shared = shared_start(shapes)
    fix = (
        f"Every entry starts with {tuple(shared)}: try batch_size={shared}."
        if shared
        else "Its entries share no leading dimension; unsqueeze(0) gives it batch_size=[1]."
    )
    return NoBatchError(
        f"Cannot {action} a TensorDict with batch_size=[]: it has no batch dimensions.\n{fix}"
    )


def shared_start(shapes: Iterable[Sequence[int]]) -> list[int]:
    """The leading sizes that all the shapes agree on."""
    shared = []
    for sizes in zip(*shapes, strict=False):
        if len(set(sizes)) > 1:
            break
        shared.append(sizes[0])
    return shared


def refused_on_batch(method: str, batch: Sequence[int], error: Exception) -> Exception:
    cause = str(error).removeprefix("permute(sparse_coo): ")  # torch says so of any tensor
    return type(error)(
        f"Cannot {method} the batch size {tuple(batch)}: {cause}\n"
        "Sizes and dims refer to the batch alone; each entry's feature dimensions stay as they are."
    )


def blame(error: Exception, path: Path, entries: Iterable[Any]) -> None:
    """Add the key and its shapes to an error of torch's."""
    error.args = (f"In {quote(path)}, of shape {_some(x.shape for x in entries)}: {error}",)


def level_and_tensor(path: Path) -> KeysError:
    return KeysError(
        f"{quote(path)} is a nested container on one side and a tensor on the other.\n"
        "Give both the same structure, or replace the entry with set()."
    )


def different_batches(verb: str, at: Path, sizes: Iterable[Sequence[int]]) -> RuntimeError:
    fix = {
        "stack": "They must be equal. To join different lengths end to end, use cat.",
        "cat": "They may differ only along dim.",
    }.get(verb, "They must be equal: expand() or reshape() one of them.")
    where = f" at {quote(at)}" if at else ""
    return RuntimeError(f"Cannot {verb} containers{where} of batch sizes {_some(sizes)}.\n{fix}")


def _some(shapes: Iterable[Sequence[int]]) -> str:
    return " and ".join(map(str, list(dict.fromkeys(map(tuple, shapes)))[:4]))
