"""A container on disk: a memory-mapped folder, or an HDF5 file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from tdlearn.container.convert import Device
from tdlearn.container.files import hdf5, memmap
from tdlearn.container.maths import Maths


class Files(Maths):
    def memmap(self, prefix: str | Path, *, existsok: bool = True) -> Self:
        """Save to the folder `prefix`, and return a container whose tensors are those files."""
        memmap.save(self, prefix, existsok=existsok)
        return self.load_memmap(prefix)

    def memmap_(self, prefix: str | Path, *, existsok: bool = True) -> Self:
        """Like `memmap`, but this container's own entries become the mapped ones."""
        mapped = self.memmap(prefix, existsok=existsok)
        for level in self._levels():
            level._device = mapped.device
        return self.update(mapped)

    def memmap_like(self, prefix: str | Path, *, existsok: bool = True) -> Self:
        """A mapped container of zeros with these keys, shapes and dtypes. It costs no memory."""
        memmap.save(self, prefix, existsok=existsok, zeros=True)
        return self.load_memmap(prefix)

    @classmethod
    def load_memmap(
        cls, prefix: str | Path, device: Device | None = None, *, mode: str | None = None
    ) -> Self:
        """Map a saved folder. Writes reach the files, unless `mode="r"` or they are read-only."""
        if mode not in (None, "r", "r+"):
            raise ValueError(f"mode is 'r', 'r+' or None, not {mode!r}.")
        mapped = memmap.load(cls, Path(prefix).resolve(), mode)
        return mapped if device is None else mapped.to(device)

    def to_h5(self, filename: str | Path) -> None:
        """Save as HDF5: a group for each level and a dataset for each tensor."""
        hdf5.save(self, filename)

    @classmethod
    def from_h5(cls, filename: str | Path, *, batch_size: Sequence[int] | None = None) -> Self:
        """Read an HDF5 file into memory. One from elsewhere has the batch size [] unless told."""
        td = hdf5.load(cls, Path(filename))
        if batch_size is not None:
            td.batch_size = batch_size
        return td
