"""Lay out the learner's own copy of the course."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

START_PAGE = "00_start_here.ipynb"


def notebooks_folder() -> Path:
    """The course's originals: inside an installed wheel, beside the package in a checkout."""
    package = Path(__file__).parent
    packaged = package / "notebooks"
    return packaged if packaged.is_dir() else package.parent / "notebooks"


@dataclass(frozen=True)
class Copied:
    added: list[Path]
    kept: list[Path]


def lay_out(folder: Path, solutions: bool = False) -> Copied:
    """Copy the lessons and worksheets that `folder` lacks. What exists is never touched."""
    source, copied = notebooks_folder(), Copied([], [])
    patterns = ["*.ipynb", "exercises/*.ipynb", *(["solutions/*.ipynb"] if solutions else [])]
    originals = [path for pattern in patterns for path in sorted(source.glob(pattern))]
    if not originals:
        raise FileNotFoundError(f"No lessons in {source}: install tdlearn again.")
    targets = [folder / original.relative_to(source) for original in originals]
    for parent in dict.fromkeys(target.parent for target in targets):
        if os.path.lexists(parent) and not parent.is_dir():
            raise NotADirectoryError(f"{parent} is a file, and the course needs a folder there.")
    for original, target in zip(originals, targets, strict=True):
        is_new = not os.path.lexists(target) and _copy_whole(original, target)
        (copied.added if is_new else copied.kept).append(target)
    return copied


def _copy_whole(original: Path, target: Path) -> bool:
    """The file appears complete or not at all, and never in place of another."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        draft = shutil.copyfile(original, Path(scratch, target.name))
        try:
            os.link(draft, target)
        except OSError:  # it exists by now, or this file system has no hard links
            if os.path.lexists(target):
                return False
            draft.rename(target)
    return True
