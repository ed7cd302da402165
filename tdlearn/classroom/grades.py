"""Turns one student's files into grades: which file counts, and what became of the others."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from tdlearn.classroom.originals import Worksheet
from tdlearn.classroom.results import Mark, Result, Status
from tdlearn.classroom.roster import Submission
from tdlearn.classroom.students import NOBODY
from tdlearn.exercises.feedback import Feedback

_BYSTANDERS = (Status.UNKNOWN_WORKSHEET, Status.NO_NOTEBOOK)


@dataclass(frozen=True)
class Grade:
    worksheet: Worksheet | None
    file: str
    result: Result

    @property
    def name(self) -> str:
        return self.worksheet.name if self.worksheet else ""

    @property
    def max_score(self) -> int:
        return self.worksheet.max_score if self.worksheet else 0


@dataclass(frozen=True)
class FileNote:
    student: str
    file: str
    worksheet: str
    used: bool
    note: str


def grades_of(
    student: str, submissions: list[Submission], load: Callable[[Submission], Result]
) -> tuple[list[Grade], list[FileNote]]:
    """Every student gets at least one grade, and every file a line."""
    results = {one: _unrun(one) if one.fault else load(one) for one in submissions}

    def merit(one: Submission) -> tuple[int, bool, bool, float, int]:
        result = results[one]
        name_length = len(one.entry.path)  # a browser adds " (1)" to the later download
        return (
            result.score,
            not one.fault,
            result.status is Status.OK,
            one.entry.modified,
            name_length,
        )

    versions = defaultdict(list)
    for one in submissions:
        if one.worksheet:
            versions[one.worksheet.name].append(one)
    best = {name: max(versions[name], key=merit) for name in sorted(versions)}
    strays = [one for one in submissions if not one.worksheet]
    # A damaged file may be a worksheet. A lesson or a PDF beside real work is no grade.
    counted = [*best.values(), *(one for one in strays if one.fault not in _BYSTANDERS)]
    if not counted and strays:
        counted = [min(strays, key=lambda one: one.fault is Status.NO_NOTEBOOK)]
    grades = [Grade(one.worksheet, one.entry.path, results[one]) for one in counted]

    notes = []
    for one in submissions:
        name, note = one.worksheet.name if one.worksheet else "", one.note
        if name and one is not best[name]:
            note = (
                f"Duplicate, scoring {results[one].score}: used {best[name].entry.path} instead, "
                f"scoring {results[best[name]].score}. {note}"
            ).strip()
        notes.append(FileNote(student, one.entry.path, name, one is best.get(name), note))
    nothing = Grade(None, "", Result(Status.NO_NOTEBOOK, remarks=["The folder is empty."]))
    return [] if student == NOBODY else grades or [nothing], notes


def _unrun(submission: Submission) -> Result:
    assert submission.fault
    checks = submission.worksheet.checks if submission.worksheet else []
    marks = [Mark(Feedback(c.exercise_id, False, "", attempted=False), c.points) for c in checks]
    return Result(submission.fault, marks, [submission.note])
