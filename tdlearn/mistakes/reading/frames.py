"""Tell the learner's frames from a library's."""

import sysconfig
from functools import cache
from pathlib import Path
from types import FrameType

_FOLDERS = tuple(
    str(Path(folder) / "_")[:-1]  # with a closing separator
    for folder in (sysconfig.get_path("stdlib"), Path(__file__).parents[2])
)
_PACKAGES = ("torch", "numpy", "h5py")  # also their compiled and generated code, which has no path


def package(frame: FrameType) -> str:
    name = dict.get(frame.f_globals, "__name__")
    return name.partition(".")[0] if type(name) is str else ""


def is_library(frame: FrameType) -> bool:
    return package(frame) in _PACKAGES or _is_installed(frame.f_code.co_filename)


@cache
def _is_installed(filename: str) -> bool:
    marks = ("site-packages", "dist-packages", "<frozen ")
    return filename.startswith(_FOLDERS) or any(mark in filename for mark in marks)
