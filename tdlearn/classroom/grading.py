"""`tdlearn grade`: from a folder of submissions to grades and feedback."""

import asyncio
import math
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from tqdm import tqdm

from tdlearn.classroom import files, marking, notebooks, originals, reports, roster, students
from tdlearn.classroom.output import OutputFolder
from tdlearn.classroom.results import GradingError, Result, Status
from tdlearn.classroom.roster import Submission


def command(
    submissions: Path, out: Path, jobs: int | None, timeout: float, worksheets: Path | None
) -> int:
    try:
        for line in grade(submissions, out, jobs, timeout, worksheets):
            print(_for_terminal(line))
    except GradingError as error:
        print(f"tdlearn: {_for_terminal(str(error))}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, asyncio.CancelledError):
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0


def grade(
    submissions: Path,
    out: Path,
    jobs: int | None = None,
    timeout: float = 30,
    worksheets: Path | None = None,
) -> list[str]:
    """Grade what is not yet graded, write the reports, and return a summary."""
    if jobs is not None and jobs < 1:
        raise GradingError(f"--jobs must be 1 or more, not {jobs}.")
    if not 0 < timeout < math.inf:
        raise GradingError(f"--timeout must be a positive number of seconds, not {timeout:g}.")
    with files.listing(submissions) as entries:
        folder = OutputFolder(out, submissions, timeout)
        known = originals.load(worksheets)
        archive = submissions.stem if submissions.is_file() else None
        everyone = {
            student: [one for entry in own for one in roster.examine(student, entry, known)]
            for student, own in students.by_student(entries, known, archive).items()
        }
        if not (count := len(everyone.keys() - {students.NOBODY})):
            raise GradingError(f"There are no submissions in {submissions}.")
        runnable = [one for own in everyone.values() for one in own if not one.fault]
        waiting = [one for one in runnable if not folder.is_finished(one)]
        kept = len(runnable) - len(waiting)
        with tqdm(desc="Grading", total=len(runnable), initial=kept, unit="notebook") as progress:
            asyncio.run(_mark_all(iter(waiting), jobs or _default_jobs(), folder, progress))
    return [
        *reports.write(everyone, folder),
        *(f"An edited report is kept as {path}." for path in folder.set_aside),
        f"Students: {count}. Notebooks run: {len(waiting)}. Kept from an earlier run: {kept}.",
        f"The marks are in {out / 'grades.csv'}. For the overview, open {out / 'class.html'}.",
    ]


def _default_jobs() -> int:
    """One for each core, while that leaves each a gigabyte."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return max(1, min(cores or 1, 8, psutil.virtual_memory().available // 10**9))


async def _mark_all(
    waiting: Iterator[Submission], jobs: int, folder: OutputFolder, progress: tqdm
) -> None:
    async def work() -> None:
        for submission in waiting:
            folder.save(submission, await _mark(submission, folder.timeout))
            progress.update()

    # As on Ctrl-C, the kernels are stopped first. Windows and other threads have no such handler.
    if task := asyncio.current_task():
        with suppress(NotImplementedError, RuntimeError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(jobs):
                workers.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def _mark(submission: Submission, timeout: float) -> Result:
    assert submission.worksheet
    try:
        notebook = notebooks.read(notebooks.decode(submission.entry.read()))
        return await marking.mark(notebook, submission.worksheet, timeout)
    except GradingError:
        raise
    except Exception as error:  # one notebook must never end the run
        return Result(Status.GRADER_ERROR, remarks=[f"{type(error).__name__}: {error}"])


def _for_terminal(text: str) -> str:
    """A name may hold escape codes, or characters that this terminal lacks."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
