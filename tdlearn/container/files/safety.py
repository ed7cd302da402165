"""What both formats promise: a save is all or nothing, and a damaged file is refused by name."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from tdlearn.container.base import Base
from tdlearn.container.errors import quote

# A file picks its dtype from this table; it never names something to look up or import.
DTYPES = {
    str(dtype): dtype
    for dtype in vars(torch).values()
    if type(dtype) is torch.dtype and not str(dtype).startswith(("torch.q", "torch.bits"))
}


class DamagedFileError(ValueError, RuntimeError):
    """A file cannot be loaded. It was left as it is."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for whatever goes wrong in the block, unless a file is named already."""
    try:
        yield
    except (DamagedFileError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        cause = f"it lacks or misstates {error}" if type(error) is KeyError else error
        raise DamagedFileError(f"Cannot load {path}: {cause}") from error


def sizes(value: Any) -> list[int]:
    if not isinstance(value, list) or any(type(size) is not int or size < 0 for size in value):
        raise ValueError(f"{value!r:.80} is not a list of sizes.")
    return value


def check_savable(td: Base) -> None:
    for path, x in td._leaves().items():
        if x.is_meta or x.layout != torch.strided or str(x.dtype) not in DTYPES:
            raise TypeError(f"Cannot save {quote(path)}: it is a meta, sparse or quantized tensor.")


def flush(path: Path) -> None:
    """Have the file on disk before it replaces anything."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`. What the block builds there replaces it in one step."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.saving")
    try:
        yield staged
        if target.exists():
            shutil.copymode(target, staged)
        if target.is_dir():
            _exchange(staged, target)
        else:
            staged.replace(target)
    finally:
        if staged.is_dir():
            shutil.rmtree(staged, ignore_errors=True)
        else:
            staged.unlink(missing_ok=True)


def _exchange(staged: Path, target: Path) -> None:
    """Swap two folders, since a rename cannot replace one that holds files."""
    if _exchange_at_once(staged, target):
        return
    earlier = target.rename(staged.with_suffix(".earlier"))
    try:
        staged.rename(target)
    except BaseException:
        earlier.rename(target)
        raise
    earlier.rename(staged)


def _exchange_at_once(first: Path, second: Path) -> bool:
    """Linux has a system call for this, on most file systems; Python does not wrap it."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    here, exchange = -100, 2  # AT_FDCWD, RENAME_EXCHANGE
    return renameat2 is not None and not renameat2(
        here, bytes(first), here, bytes(second), exchange
    )
