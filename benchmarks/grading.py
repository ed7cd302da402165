"""Grade classes of 10 and 100 with `tdlearn grade --jobs 2` and with `nbgrader autograde`.

Run `python benchmarks/grading.py [SIZE ...]` (Linux or macOS). Both grade the same files, and their
marks must agree. nbgrader's course is set up beforehand, and its feedback step is not timed. The
exit status is 1 if the largest class is graded less than 1.5 times as fast as by nbgrader.
"""

import argparse
import csv
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil

from tdlearn.course import notebooks_folder

WORKSHEET = notebooks_folder() / "solutions" / "10_stack_and_cat.ipynb"
SOLVED, TARGET = 0.7, 1.5
# nbgrader starts its kernels as "python". Both graders get one thread for each kernel.
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "OMP_NUM_THREADS": "1",
}


def run(course: Path, command: str) -> None:
    arguments = [sys.executable, "-m", *command.split()]
    subprocess.run(arguments, cwd=course, env=ENVIRONMENT, check=True, capture_output=True)


def make_class(course: Path, size: int) -> None:
    """An nbgrader course in which each student has solved a random 70% of the exercises."""
    (course / "source/week").mkdir(parents=True)
    shutil.copy(WORKSHEET, course / "source/week")
    run(course, "nbgrader generate_assignment week")
    solutions = {cell.id: cell.source for cell in nbformat.read(WORKSHEET, 4).cells}
    chance = random.Random(0)
    for student in range(size):
        notebook = nbformat.read(course / "release/week" / WORKSHEET.name, 4)
        for cell in notebook.cells:
            if "### BEGIN SOLUTION" in solutions[cell.id] and chance.random() < SOLVED:
                cell.source = re.sub(r" *### (BEGIN|END) SOLUTION\n?", "", solutions[cell.id])
        folder = course / f"submitted/student{student:03}/week"
        folder.mkdir(parents=True)
        nbformat.write(notebook, folder / WORKSHEET.name)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(course: Path, size: int, command: str) -> float:
    """Print one row of the table, and return the wall time."""
    start, cpu, own, total, loads = time.perf_counter(), cpu_seconds(), 0, 0, []
    with (course / "log").open("w") as log:
        arguments = [sys.executable, "-m", *command.split()]
        grader = psutil.Popen(arguments, cwd=course, env=ENVIRONMENT, stdout=log, stderr=log)
    while grader.poll() is None:
        with suppress(psutil.Error):
            sizes = [one.memory_info().rss for one in (grader, *grader.children(recursive=True))]
            own, total = max(own, sizes[0]), max(total, sum(sizes))
        loads.append(os.getloadavg()[0])
        time.sleep(0.2)
    seconds = time.perf_counter() - start
    if grader.returncode:
        sys.exit(f"`{command}` failed:\n{(course / 'log').read_text()}")
    print(
        f"{command.split()[0]:9}{size:6}{seconds:9.1f}{cpu_seconds() - cpu:9.1f}"
        f"{own / 1e6:11.0f}{total / 1e6:17.0f}{sum(loads) / len(loads):7.1f}",
        flush=True,
    )
    return seconds


def scores(table: Path, student_column: str) -> dict[str, float]:
    with table.open(encoding="utf-8-sig") as file:
        return {row[student_column]: float(row["score"]) for row in csv.DictReader(file)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10, 100], metavar="SIZE")
    sizes, ratio = sorted(parser.parse_args().sizes), 0.0
    print("grader    class   wall s    CPU s  grader MB  with kernels MB   load")
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            course = Path(folder)
            make_class(course, size)
            ours = measure(course, size, "tdlearn grade submitted --out graded --jobs 2")
            ratio = measure(course, size, "nbgrader autograde week") / ours
            run(course, "nbgrader export")
            marks = scores(course / "graded/grades.csv", "student")
            if len(marks) != size or marks != scores(course / "grades.csv", "student_id"):
                sys.exit("The two graders disagree about the marks.")
            print(f"{size} submissions: the same marks, {ratio:.2f} times as fast", flush=True)
    return int(ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
