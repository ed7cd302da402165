"""The original worksheets, and which of them a submission is."""

import ast
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import nbformat
from nbgrader.utils import is_grade, is_solution

from tdlearn import course
from tdlearn.classroom import notebooks, statements
from tdlearn.classroom.notebooks import Notebook
from tdlearn.classroom.results import GradingError, Ungradable
from tdlearn.classroom.statements import Statement
from tdlearn.exercises.worksheets import check_in, derive

MAX_SUPPORT_BYTES = 100_000_000


@dataclass(frozen=True)
class Check:
    exercise_id: str
    title: str
    answer: str
    """The expression that is judged, usually one name."""
    reads: frozenset[str]
    points: int


@dataclass(frozen=True)
class Place:
    """One code cell of the blank worksheet."""

    kind: Literal["given", "answer", "check"]
    labels: frozenset[str]
    statements: list[Statement]
    check: Check | None = None


@dataclass(frozen=True)
class Worksheet:
    name: str
    places: list[Place]
    support: list[Path]
    """The files beside an instructor's worksheet, which its code may import or open."""
    fingerprint: str

    @property
    def checks(self) -> list[Check]:
        return [place.check for place in self.places if place.check]

    @property
    def max_score(self) -> int:
        return sum(check.points for check in self.checks)

    @property
    def ids(self) -> set[str]:
        return {check.exercise_id for check in self.checks}

    def title(self, exercise_id: str) -> str:
        return next((check.title for check in self.checks if check.exercise_id == exercise_id), "")

    def reuses_name(self, check: Check) -> bool:
        """Whether the worksheet gives the answer's name a new meaning after this check."""
        index = [place.check for place in self.places].index(check)
        return any(
            check.reads & statements.bound_by(p.statements) for p in self.places[index + 1 :]
        )


def load(own_folder: Path | None = None) -> dict[str, Worksheet]:
    """The course's worksheets and the instructor's, which win where the names are the same."""
    found = _of_the_course()
    if own_folder is None:
        return found
    if not own_folder.is_dir():
        raise GradingError(f"--worksheets needs a folder, and {own_folder} is none.")
    files = [path for path in sorted(own_folder.iterdir()) if path.is_file()]
    support = [path for path in files if path.suffix != ".ipynb" and path.name[0] != "."]
    if sum(path.stat().st_size for path in support) > MAX_SUPPORT_BYTES:
        raise GradingError(
            f"The files in {own_folder} are copied for every submission, and are over "
            f"{MAX_SUPPORT_BYTES // 10**6} MB. Give the worksheets a folder of their own."
        )
    if not (own := _load_folder(own_folder, support)):
        raise GradingError(
            f"{own_folder} holds no completed worksheet. "
            "`python -m tdlearn.exercises.deriving` completes one."
        )
    return found | own


@cache
def _of_the_course() -> dict[str, Worksheet]:
    return _load_folder(course.notebooks_folder() / "solutions", [])


def _load_folder(folder: Path, support: list[Path]) -> dict[str, Worksheet]:
    found = {}
    beside = hashlib.sha256(b"".join(bytes(Path(p.name)) + p.read_bytes() for p in support))
    for path in sorted(folder.glob("[!.]*.ipynb")):
        try:
            text = notebooks.decode(path.read_bytes())
            if name := notebooks.read(text).claimed_worksheet:
                places = _places(derive(nbformat.v4.reads(text)))
                content = [
                    ([s.form for s in p.statements], p.check and p.check.points) for p in places
                ]
                fingerprint = hashlib.sha256(repr(content).encode() + beside.digest())
                found[name] = Worksheet(name, places, support, fingerprint.hexdigest())
        except (Ungradable, ValueError) as error:
            raise GradingError(f"Cannot use the worksheet {path}. {error}") from None
    return found


def _places(blank: nbformat.NotebookNode) -> list[Place]:
    places, title = [], ""
    for cell in blank.cells:
        if cell.cell_type == "markdown":
            title = [title, *re.findall(r"^## +(.+)", cell.source, re.M)][-1]
        if cell.cell_type != "code":
            continue
        labels, code = notebooks.labels(cell), statements.split(cell.source)
        if not (written := check_in(cell)):
            places.append(Place("answer" if is_solution(cell) else "given", labels, code))
            continue
        if not is_grade(cell):
            raise ValueError(
                f"The check of {written.exercise_id} has no points. "
                "Run `python -m tdlearn.exercises.deriving` on it again."
            )
        call = ast.parse(written.call, mode="eval").body
        assert isinstance(call, ast.Call)
        answer = ast.unparse(call.args[1])
        reads = statements.split(answer)[0].reads
        check = Check(written.exercise_id, title, answer, reads, cell.metadata.nbgrader.points)
        places.append(Place("check", labels, code[:-1], check))
    return places


def recognise(notebook: Notebook, worksheets: dict[str, Worksheet]) -> list[Worksheet]:
    """The worksheet that this is; more than one if the student pasted several together."""
    mentioned = _mentioned_ids(notebook.code)
    labels = {label for cell in notebook.cells for label in cell.labels}
    bound = statements.bound_by(s for cell in notebook.cells for s in cell.statements)

    def evidence(sheet: Worksheet) -> tuple[int, bool, float]:
        checked = {p.check.exercise_id for p in sheet.places if p.check and p.labels & labels}
        checked |= sheet.ids & mentioned
        given = statements.bound_by(
            s for p in sheet.places if p.kind == "given" for s in p.statements
        )
        answered = {check.exercise_id for check in sheet.checks if check.reads & bound - given}
        claimed = sheet.name == notebook.claimed_worksheet
        # A few names in common prove nothing.
        count = len(checked | answered) if checked or claimed or _most(answered, sheet) else 0
        return count, claimed, count / len(sheet.ids)

    ranked = sorted(worksheets.values(), key=evidence, reverse=True)
    if not ranked or not any(evidence(ranked[0])):
        return []
    found = ranked[:1]
    for sheet in ranked[1:]:
        if _most(mentioned.difference(*(other.ids for other in found)) & sheet.ids, sheet):
            found.append(sheet)
    is_foreign = notebook.claimed_worksheet and notebook.claimed_worksheet not in worksheets
    return [] if is_foreign and evidence(ranked[0])[2] < 1 else found


def recognise_damaged(text: str, worksheets: dict[str, Worksheet]) -> Worksheet | None:
    """The worksheet that the readable part of a file belongs to."""
    mentioned = _mentioned_ids(text[: notebooks.MAX_CODE_CHARACTERS])
    best = max(worksheets.values(), key=lambda sheet: len(sheet.ids & mentioned), default=None)
    return best if best and best.ids & mentioned else None


def _mentioned_ids(text: str) -> set[str]:
    return set(re.findall(r"""["'](\w+\.\w+)\\?["']""", text))


def _most(ids: set[str], sheet: Worksheet) -> bool:
    return 2 * len(ids) > len(sheet.ids)
