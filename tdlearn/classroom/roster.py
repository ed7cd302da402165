"""Looks at every file once, and says whose it is and what it is."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from tdlearn.classroom import files, notebooks, originals
from tdlearn.classroom.files import Entry
from tdlearn.classroom.originals import Worksheet
from tdlearn.classroom.results import Status, Ungradable

# Browsers and mail programs give a notebook these endings.
_MAYBE_NOTEBOOK = (".json", ".txt", "")


@dataclass(frozen=True, eq=False)
class Submission:
    """One file as one worksheet. It holds none of the content, so a large class stays small."""

    student: str
    entry: Entry
    worksheet: Worksheet | None = None
    fault: Status | None = None
    """Why it cannot be run."""
    note: str = ""
    digest: str = field(default="", repr=False)


def examine(student: str, entry: Entry, worksheets: dict[str, Worksheet]) -> Iterator[Submission]:
    if entry.suffix != ".zip":
        yield from _examine_file(student, entry, worksheets)
        return
    try:
        members = files.inside(entry)
    except Ungradable as problem:
        yield Submission(student, entry, fault=problem.status, note=str(problem))
        return
    for member in members or [entry]:
        yield from _examine_file(student, member, worksheets)


def _examine_file(student: str, entry: Entry, worksheets: dict[str, Worksheet]) -> list[Submission]:
    other = Submission(student, entry, fault=Status.NO_NOTEBOOK, note="It is not a notebook.")
    if entry.suffix not in (".ipynb", *_MAYBE_NOTEBOOK):
        return [other]
    text = ""
    try:
        data = entry.read()
        text = notebooks.decode(data)
        if entry.suffix != ".ipynb" and '"cell_type"' not in text:
            return [other]
        notebook = notebooks.read(text)
    except Ungradable as problem:
        worksheet = originals.recognise_damaged(text, worksheets)
        return [Submission(student, entry, worksheet, problem.status, str(problem))]
    if not (found := originals.recognise(notebook, worksheets)):
        note = "It is a notebook, but not one of the worksheets."
        if name := notebook.claimed_worksheet:
            note = f"It calls itself {name!r}. To grade it, give its original with --worksheets."
        return [Submission(student, entry, fault=Status.UNKNOWN_WORKSHEET, note=note)]
    copied = "### BEGIN SOLUTION" in notebook.code
    note = "It holds `### BEGIN SOLUTION`, as only the solutions do." if copied else ""
    digest = hashlib.sha256(data).hexdigest()
    return [Submission(student, entry, sheet, note=note, digest=digest) for sheet in found]
