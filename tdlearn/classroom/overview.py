"""Adds a class up: how each exercise went, and which misconceptions came up."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median

from tdlearn.classroom.grades import Grade
from tdlearn.classroom.originals import Check, Worksheet
from tdlearn.classroom.results import Status

TEACH_AGAIN_BELOW = 0.7
_RAN = (Status.OK, Status.TIMEOUT, Status.DEAD_KERNEL, Status.OUTPUT_FLOOD, Status.OUT_OF_MEMORY)


@dataclass(frozen=True)
class Row:
    """One line of grades.csv."""

    student: str
    worksheet: str
    score: int
    max_score: int
    status: Status
    cause: str


@dataclass
class Misconception:
    name: str
    check: Check
    message: str
    students: list[str] = field(default_factory=list)


@dataclass
class Summary:
    """One worksheet, over the notebooks that could be run."""

    worksheet: Worksheet
    scores: list[int] = field(default_factory=list)
    outcomes: dict[Check, Counter[str]] = field(default_factory=dict)
    found: dict[tuple[Check, str], Misconception] = field(default_factory=dict)

    @property
    def median(self) -> float:
        return median(self.scores)

    @property
    def misconceptions(self) -> list[Misconception]:
        return sorted(self.found.values(), key=lambda one: -len(one.students))

    @property
    def hardest_first(self) -> list[Check]:
        return sorted(self.outcomes, key=lambda check: self.outcomes[check]["correct"])

    def needs_teaching(self, check: Check) -> bool:
        return self.outcomes[check]["correct"] < TEACH_AGAIN_BELOW * len(self.scores)


@dataclass
class Overview:
    rows: list[Row] = field(default_factory=list)
    summaries: dict[str, Summary] = field(default_factory=dict)

    def add(self, student: str, grade: Grade) -> None:
        result = grade.result
        cause = "" if result.status is Status.OK else next(iter(result.remarks), "")
        if grade.file and result.status not in _RAN:
            cause = f"{grade.file}: {cause}"
        self.rows.append(
            Row(student, grade.name, result.score, grade.max_score, result.status, cause)
        )
        if grade.worksheet is None or result.status not in _RAN:
            return
        summary = self.summaries.setdefault(grade.name, Summary(grade.worksheet))
        summary.scores.append(result.score)
        for check, mark in zip(grade.worksheet.checks, result.marks, strict=True):
            summary.outcomes.setdefault(check, Counter())[mark.outcome] += 1
            if name := mark.feedback.misconception:
                first = Misconception(name, check, mark.feedback.message.partition("\n")[0])
                summary.found.setdefault((check, name), first).students.append(student)
