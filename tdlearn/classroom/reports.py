"""Writes the tables and pages, one student at a time so that pictures never pile up in memory."""

from collections import Counter

from tdlearn.classroom import pages, tables
from tdlearn.classroom.grades import FileNote, grades_of
from tdlearn.classroom.output import OutputFolder
from tdlearn.classroom.overview import Overview
from tdlearn.classroom.results import Status
from tdlearn.classroom.roster import Submission
from tdlearn.classroom.students import NOBODY


def write(roster: dict[str, list[Submission]], out: OutputFolder) -> list[str]:
    """Returns what the instructor should hear at once."""
    page_of = pages.page_names(student for student in roster if student != NOBODY)
    overview = Overview()
    files: list[FileNote] = []
    to_look_at: list[FileNote] = []
    exercises = []
    for student, submissions in roster.items():
        grades, notes = grades_of(student, submissions, out.load)
        files += notes
        explained = {grade.file for grade in grades if grade.result.status is not Status.OK}
        to_look_at += [note for note in notes if note.note and note.file not in explained]
        if grades:
            out.write(page_of[student], pages.student_page(student, grades, notes))
        for grade in grades:
            overview.add(student, grade)
            for mark in grade.result.marks:
                where = (student, grade.name, mark.feedback.exercise_id)
                misconception = mark.feedback.misconception or ""
                exercises.append((*where, mark.score, mark.points, mark.outcome, misconception))

    contents = {
        "grades.csv": tables.table(
            "student worksheet score max_score status",
            ((r.student, r.worksheet, r.score, r.max_score, r.status) for r in overview.rows),
        ),
        "exercises.csv": tables.table(
            "student worksheet exercise score max_score outcome misconception", exercises
        ),
        "files.csv": tables.table(
            "student file worksheet used note",
            ((f.student, f.file, f.worksheet, "yes" if f.used else "no", f.note) for f in files),
        ),
    }
    for name, text in contents.items():
        out.write(name, text, tables.ENCODING)
    out.write("class.html", pages.class_page(overview, to_look_at, page_of))
    out.finish()
    return _news(overview, to_look_at, list(page_of))


def _news(overview: Overview, files: list[FileNote], students: list[str]) -> list[str]:
    lines = [
        f"{row.student}: {row.status}. {row.cause}"
        for row in overview.rows
        if row.status is not Status.OK
    ]
    duplicates = [one for one in files if one.worksheet and not one.used]
    lines += [f"{one.file}: {one.note}" for one in duplicates]
    spellings = Counter(student.casefold() for student in students)
    if alike := [student for student in students if spellings[student.casefold()] > 1]:
        lines.append(f"Graded apart, though the names differ only in case: {', '.join(alike)}.")
    if others := len(files) - len(duplicates):
        lines.append(f"Other files with a note in files.csv: {others}.")
    return lines
