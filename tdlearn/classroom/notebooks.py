"""Reads the code out of a submitted notebook, however its editor saved it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from tdlearn.classroom import statements
from tdlearn.classroom.results import Status, Ungradable
from tdlearn.classroom.statements import Statement

MAX_CODE_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Cell:
    number: int
    """Counted from 1 over all the notebook's cells."""
    labels: frozenset[str]
    """Its id and its nbgrader id, where they have survived."""
    statements: list[Statement]


@dataclass(frozen=True)
class Notebook:
    cells: list[Cell]
    code: str
    claimed_worksheet: str


def decode(data: bytes) -> str:
    for encoding in (json.detect_encoding(data), "gbk"):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            if error.end == len(data):  # cut off inside a character
                return data.decode(encoding, "ignore")
    return data.decode("cp1252", "replace")


def read(text: str) -> Notebook:
    """Outputs are never looked at, and nothing but the cells' source has to be valid."""
    document = _json(text)
    if not isinstance(cells := _field(document, "cells"), list):
        raise Ungradable(Status.UNREADABLE, "It is JSON, but not a notebook: it has no cells.")
    sources = {
        number: _source(cell)
        for number, cell in enumerate(cells, 1)
        if isinstance(cell, dict) and cell.get("cell_type") not in ("markdown", "raw")
    }
    code = "\n".join(sources.values())
    if len(code) > MAX_CODE_CHARACTERS:
        reason = f"It holds over {MAX_CODE_CHARACTERS:,} characters of code."
        raise Ungradable(Status.TOO_LARGE, reason)
    claimed = _field(document, "metadata", "tdlearn", "worksheet")
    return Notebook(
        [Cell(n, labels(cells[n - 1]), statements.split(source)) for n, source in sources.items()],
        code,
        _printable(claimed)[:100] if isinstance(claimed, str) else "",
    )


def labels(cell: Any) -> frozenset[str]:
    found = (_field(cell, "id"), _field(cell, "metadata", "nbgrader", "grade_id"))
    return frozenset(label for label in found if isinstance(label, str))


def _json(text: str) -> Any:
    text = text.strip("\0\x1a\ufeff \t\r\n")
    if not text:
        raise Ungradable(Status.EMPTY, "The file is empty.")
    if not text.startswith("{"):
        raise Ungradable(Status.UNREADABLE, "It is not a notebook, whatever its name says.")
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        # An error within the last word, such as `nu` for `null`, is the file's end as well.
        if error.msg.startswith("Unterminated") or re.fullmatch(r"[-\w\\.,]*", text[error.pos :]):
            raise Ungradable(Status.TRUNCATED, "The file is cut off: hand it in again.") from None
        reason = f"The file is damaged at line {error.lineno}: {error.msg}."
    except (RecursionError, ValueError):
        reason = "The file is damaged."
    raise Ungradable(Status.UNREADABLE, reason)


def _field(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _source(cell: Any) -> str:
    source = _field(cell, "source") or ""
    text = "".join(map(str, source)) if isinstance(source, list) else str(source)
    return re.sub(r"\r\n?", "\n", _printable(text)).lstrip("\ufeff")


def _printable(text: str) -> str:
    """JSON can hold half a surrogate pair, which no file or socket takes."""
    return text.encode(errors="replace").decode()
