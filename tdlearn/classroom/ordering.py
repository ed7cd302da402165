"""Puts a student's code back in the worksheet's order, among the original cells and checks."""

from collections import defaultdict
from dataclasses import dataclass

from tdlearn.classroom.notebooks import Cell, Notebook
from tdlearn.classroom.originals import Check, Worksheet
from tdlearn.classroom.statements import Statement, bound_by


@dataclass(frozen=True, eq=False)
class Step:
    statement: Statement
    cell: int | None = None
    """The number of the student's cell, or None for the worksheet's own code."""


def arrange(notebook: Notebook, worksheet: Worksheet) -> list[Step | Check]:
    own = _by_place(notebook, worksheet)
    last_check = max(index for index, place in enumerate(worksheet.places) if place.check)
    steps: list[Step | Check] = []
    by_student: set[str] = set()
    by_worksheet: set[str] = set()
    for index, place in enumerate(worksheet.places):
        written = bound_by(step.statement for step in own[index])
        original = place.statements if index <= last_check else []
        if place.kind == "answer":
            # A blank stands in for a missing answer, and never replaces one given elsewhere.
            answered = written | (by_student - by_worksheet)
            original = [blank for blank in original if blank.binds and not blank.binds & answered]
        steps += [*map(Step, original), *filter(None, [place.check]), *own[index]]
        by_student |= written
        by_worksheet |= bound_by(place.statements)
    return steps


def _by_place(notebook: Notebook, worksheet: Worksheet) -> dict[int, list[Step]]:
    """The student's statements at each place. An added cell follows the cell above it."""
    places = worksheet.places
    checks = {place.check.exercise_id: index for index, place in enumerate(places) if place.check}
    unchanged = defaultdict(list)
    for index, place in enumerate(places):
        if place.kind != "check":
            unchanged[_forms(place.statements)].append(index)
    answers = _answer_names(worksheet)
    labelled = {cell.number: _labelled_place(cell, worksheet, answers) for cell in notebook.cells}
    taken = {*labelled.values(), *(i for i, place in enumerate(places) if place.kind != "answer")}

    own: dict[int, list[Step]] = defaultdict(list)
    here = 0
    for cell in (cell for cell in notebook.cells if cell.statements):
        if same := unchanged.get(_forms(cell.statements)):
            here = next((index for index in same if index >= here), same[0])
            continue
        if (labelled_place := labelled[cell.number]) is not None:
            here = labelled_place
        elif (guess := _guessed_place(cell, worksheet, answers)) is not None:
            # Further down than an answer that is already there, it is a second attempt.
            here = max(here, guess) if guess in taken else guess
            taken.add(guess)
        for statement in cell.statements:
            if statement.checks is None:
                own[here].append(Step(statement, cell.number))
            else:
                here = checks.get(statement.checks, here)
    return own


def _forms(statements: list[Statement]) -> tuple[str, ...]:
    return tuple(statement.form for statement in statements)


def _answer_names(worksheet: Worksheet) -> dict[int, set[str]]:
    """The names by which each answer cell is known, and each given cell that a check uses."""
    judged = {name for check in worksheet.checks for name in check.reads}
    names = {}
    for index, place in enumerate(worksheet.places):
        bound = bound_by(place.statements)
        names[index] = bound & judged or (bound if place.kind == "answer" else set())
    return names


def _labelled_place(cell: Cell, worksheet: Worksheet, answers: dict[int, set[str]]) -> int | None:
    """A copied cell keeps its labels, so they count only while it still answers that exercise."""
    bound = bound_by(cell.statements)
    for index, names in answers.items():
        if cell.labels & worksheet.places[index].labels and names & bound:
            return index
    return None


def _guessed_place(cell: Cell, worksheet: Worksheet, answers: dict[int, set[str]]) -> int | None:
    """The first place whose answer the cell gives. Stages of one class differ in their methods."""

    def vocabulary(statements: list[Statement]) -> set[str]:
        return {name for statement in statements for name in statement.binds | statement.defines}

    def likeness(index: int) -> float:
        theirs = vocabulary(worksheet.places[index].statements)
        return len(words & theirs) / len(words | theirs)

    words = vocabulary(cell.statements)
    candidates = (
        [index for index, names in answers.items() if name in names]
        for name in bound_by(cell.statements)
    )
    return min((max(indices, key=likeness) for indices in candidates if indices), default=None)
