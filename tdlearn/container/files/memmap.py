"""The tensordict library's folder layout: `meta.json`, a raw file per tensor, a folder per level."""

import errno
import json
import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from tdlearn.container.base import Base
from tdlearn.container.errors import quote
from tdlearn.container.files.mapping import backing_file, map_file
from tdlearn.container.files.safety import DTYPES, DamagedFileError, reading, replacing, sizes

META = "meta.json"
CHUNK_BYTES = 2**25
# Fixed text that tensordict expects. Loading compares `_type` with it and imports nothing.
HEADER = {
    "device": "cpu",
    "_type": "<class 'tensordict._td.TensorDict'>",
    "_format_version": 1,
    "_class": "tensordict:TensorDict",
}
RESERVED = {"shape", "_names", *HEADER}


def _file_name(key: str, is_level: bool) -> str:
    """Percent-encode what a file name cannot hold, so that no key leads out of its folder."""
    name = re.sub(r'[\x00-\x20\x7f/\\<>:"|?*%]', lambda match: f"%{ord(match[0]):02X}", key)
    name = {"": "%", ".": "%2E", "..": "%2E%2E"}.get(name, name)
    return name if is_level else f"{name}.memmap"


def save(td: Base, prefix: str | Path, *, existsok: bool, zeros: bool = False) -> None:
    folder = Path(prefix).resolve()
    if Path.cwd().is_relative_to(folder):
        raise FileExistsError(f"Cannot save over the working directory {folder}: use a subfolder.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        if not existsok:
            raise FileExistsError(f"Cannot save to {folder}: it exists, and existsok is False.")
        if stranger := _stranger(folder):
            raise FileExistsError(
                f"Cannot save to {folder}: {stranger} is not part of a saved TensorDict and "
                "would be lost.\nChoose a new or empty folder."
            )
        mapped = (backing_file(x) for x in td._leaves().values())
        if zeros and any(file and file.is_relative_to(folder) for file in mapped):
            raise FileExistsError(f"memmap_like would erase this container's own data in {folder}.")
    with replacing(folder) as staged:
        staged.mkdir()
        _write_level(td, staged, folder, zeros, ())


def _stranger(folder: Path) -> Path | None:
    """Something in `folder` that an earlier save did not put there."""
    try:
        entries = _entries(_read_meta(folder))
    except (DamagedFileError, OSError):
        return next(folder.iterdir(), None) if folder.is_dir() else folder
    is_level = {_file_name(key, "type" in meta): "type" in meta for key, meta in entries.items()}
    for path in folder.iterdir():
        if path.is_symlink() or path.is_dir() != {**is_level, META: False}.get(path.name):
            return path
        if path.is_dir() and (inner := _stranger(path)):
            return inner
    return None


def _write_level(td: Base, staged: Path, final: Path, zeros: bool, at: tuple[str, ...]) -> None:
    meta: dict[str, Any] = {}
    (staged / META).touch()
    for key, entry in td._entries.items():
        name, refusal = _file_name(key, isinstance(entry, Base)), f"Cannot save {quote((*at, key))}"
        if key in RESERVED:
            raise ValueError(f"{refusal}: {META} uses that name itself.\nTry rename_key_().")
        if (staged / name).exists():  # some file systems ignore case
            raise ValueError(f"{refusal}: its file name {name!r} is taken.\nTry rename_key_().")
        if isinstance(entry, Base):
            meta[key] = {"type": "TensorDict"}
            (staged / name).mkdir()
            _write_level(entry, staged / name, final / name, zeros, (*at, key))
            continue
        if str(entry.dtype) not in DTYPES or entry.layout != torch.strided:
            raise TypeError(f"{refusal}: sparse and quantized tensors have no raw form.")
        shape, dtype = list(entry.shape), str(entry.dtype)
        meta[key] = {"device": "cpu", "shape": shape, "dtype": dtype, "is_nested": False}
        if entry.numel() and (zeros or not _link(entry, final / name, staged / name)):
            with (staged / name).open("xb") as file:
                _write_tensor(entry, file, zeros)
    with (staged / META).open("wb") as file:
        names = {"_names": td.names} if td.names.count(None) < td.ndim else {}
        file.write(json.dumps({**meta, "shape": list(td.shape), **HEADER, **names}).encode())
        _flush(file)


def _link(x: Tensor, current: Path, staged: Path) -> bool:
    """If `x` is the file it would replace, keep that file, so that writes to `x` still reach it."""
    whole = x.is_contiguous() and not (x.is_conj() or x.is_neg())
    if whole and backing_file(x) == current and x.nbytes == current.stat().st_size:
        with suppress(OSError):  # not every file system has hard links
            staged.hardlink_to(current)
    return staged.exists()


def _write_tensor(x: Tensor, file: BinaryIO, zeros: bool) -> None:
    file.truncate(x.nbytes)
    if not zeros:  # in pieces, since x may be expanded, or mapped and larger than memory
        rows = torch.atleast_1d(x.detach())
        for piece in rows.split(max(1, CHUNK_BYTES // rows[0].nbytes)):
            packed = torch.empty(piece.shape, dtype=x.dtype, device="cpu").copy_(piece)
            file.write(packed.view(torch.uint8).numpy().data)
    _flush(file)


def _flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def load(cls: Any, folder: Path, mode: str | None) -> Any:
    meta = _read_meta(folder)
    with reading(folder / META):
        entries = {}
        for key, entry in _entries(meta).items():
            path = folder / _file_name(key, "type" in entry)
            if path.is_symlink():
                raise DamagedFileError(
                    f"Cannot load {path}: it is a link, which may lead anywhere."
                )
            if entry.get("type", "TensorDict") != "TensorDict" or entry.get("is_nested"):
                raise ValueError(f"{key!r} is neither a plain tensor nor a TensorDict.")
            entries[key] = load(cls, path, mode) if "type" in entry else _map(path, entry, mode)
        names = None if isinstance(meta.get("_names"), dict) else meta.get("_names")
        return cls(entries, sizes(meta["shape"]), device="cpu", names=names)


def _read_meta(folder: Path) -> dict[str, Any]:
    with reading(folder / META):
        meta = json.loads(_plain_file(folder / META).read_bytes())
        if not isinstance(meta, dict) or meta["_type"] != HEADER["_type"]:
            raise ValueError("it does not describe a plain TensorDict.")
        if isinstance(version := meta.get("_format_version"), int) and version > 1:
            raise ValueError(f"its format version, {version}, is newer than this tdlearn reads.")
        for key in meta.keys() - RESERVED - _entries(meta).keys():
            raise ValueError(f"its description of {key!r} is damaged.")
    return meta


def _entries(meta: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {key: value for key, value in meta.items() if isinstance(value, dict)}


def _map(file: Path, entry: dict[str, Any], mode: str | None) -> Tensor:
    shape, dtype = sizes(entry["shape"]), DTYPES[entry["dtype"]]
    needed = math.prod(shape) * dtype.itemsize
    if needed == 0 and not (file.exists() and file.stat().st_size):  # it has no file
        return torch.empty(shape, dtype=dtype, device="cpu")
    # Checked first, because torch would pad a short file with zeros.
    if (found := _plain_file(file).stat().st_size) != needed:
        raise DamagedFileError(
            f"Cannot load {file}: it is {'truncated' if found < needed else 'too long'}. "
            f"It has {found} bytes, and {dtype} of shape {tuple(shape)} takes {needed}."
        )
    writable = os.access(file, os.W_OK)
    if mode == "r+" and not writable:
        raise PermissionError(errno.EACCES, "Cannot map a read-only file for writing", str(file))
    return map_file(file, dtype, shared=writable and mode != "r").view(shape)


def _plain_file(file: Path) -> Path:
    if not os.path.lexists(file):
        raise FileNotFoundError(errno.ENOENT, "Cannot load a TensorDict, missing file", str(file))
    if file.is_symlink() or not file.is_file():
        raise DamagedFileError(f"Cannot load {file}: it is a link, or not a regular file.")
    return file
