"""Redraw the pictures in docs/gallery.md, each from the code that stands above it."""

import re
from pathlib import Path
from typing import Any

import torch

import tdlearn as tl

PAGE = Path(__file__).parents[1] / "docs/gallery.md"
_EXAMPLE = re.compile(r"```python\n([^`]*)\n```\n\n!\[[^\]]*\]\(([^)]+)\)")


def pictures() -> dict[Path, tl.Picture]:
    drawn = {}
    for code, file in _EXAMPLE.findall(PAGE.read_text(encoding="utf-8")):
        setup, _, last = code.rpartition("\n")
        scope: dict[str, Any] = {"torch": torch, "tl": tl}
        exec(setup, scope)
        shown = eval(last, scope)
        drawn[PAGE.parent / file] = getattr(shown, "picture", shown)
    return drawn


if __name__ == "__main__":
    for path, picture in pictures().items():
        picture.save(path)
        print(path)
