"""Marks one notebook, so that whatever goes wrong costs only the exercise that it belongs to."""

import time
from collections.abc import Awaitable
from typing import TypeVar

from tdlearn.classroom import in_kernel, ordering
from tdlearn.classroom.kernel import (
    MAX_MEMORY_BYTES,
    CheckerFailed,
    Kernel,
    Stopped,
    fresh_kernel,
)
from tdlearn.classroom.notebooks import Notebook
from tdlearn.classroom.ordering import Step
from tdlearn.classroom.originals import Check, Worksheet
from tdlearn.classroom.results import Mark, Result, Status
from tdlearn.classroom.statements import ANY_NAME, Statement, bound_by
from tdlearn.exercises.feedback import Feedback

TIMEOUTS_PER_NOTEBOOK = 10
MAX_REMARKS = 20

T = TypeVar("T")


async def mark(notebook: Notebook, worksheet: Worksheet, timeout: float) -> Result:
    """When a step loses the kernel, a new one goes through the notebook without that step."""
    marking = _Marking(notebook, worksheet, timeout)
    while marking.seconds_left > 0:
        try:
            async with fresh_kernel(worksheet) as kernel:
                await marking.go_through(kernel)
            break
        except Stopped:
            continue
    return marking.result()


class _Marking:
    def __init__(self, notebook: Notebook, worksheet: Worksheet, timeout: float) -> None:
        self.worksheet, self.timeout = worksheet, timeout
        self.steps = ordering.arrange(notebook, worksheet)
        self.seconds_left = TIMEOUTS_PER_NOTEBOOK * timeout
        self.status = Status.OK
        self.feedback: dict[Check, Feedback] = {}
        self.remarks: dict[Step | Check, str] = {}
        self.abandoned: set[Step | Check] = set()

    async def go_through(self, kernel: Kernel) -> None:
        failed = []
        for step in self.steps:
            if isinstance(step, Check):
                if step not in self.feedback:
                    await self._judge(kernel, step)
            elif step not in self.abandoned and not await self._run(kernel, step):
                failed.append(step)

        # Run by hand, a cell may use a name that is only defined further down.
        recovered: list[Step] = []
        waiting = [step for step in failed if step.cell and step.statement.binds]
        while newly := [
            s for s in waiting if s not in self.abandoned and await self._run(kernel, s)
        ]:
            recovered += newly
            waiting = [step for step in waiting if step not in newly]

        for position, step in enumerate(self.steps):
            if isinstance(step, Check) and self._deserves_another_look(step, position, recovered):
                await self._judge(kernel, step)

    def _deserves_another_look(self, check: Check, position: int, recovered: list[Step]) -> bool:
        """Whether the student's later code changes the answer, or something that it uses."""
        if self.feedback[check].passed or check in self.abandoned:
            return False
        if self.worksheet.reuses_name(check) and not self.feedback[check].attempted:
            return False  # by now the name holds the answer to another exercise
        own = _written(self.steps)
        needed = {ANY_NAME, *check.reads}
        while more := {n for s in own if s.binds & needed for n in s.reads} - needed:
            needed |= more
        return bool(needed & bound_by(_written([*self.steps[position:], *recovered])))

    async def _run(self, kernel: Kernel, step: Step) -> bool:
        run = kernel.run if step.cell else kernel.run_original
        error = await self._timed(step, run(step.statement.source, self._allowance))
        if error is None:
            self.remarks.pop(step, None)
        elif error == in_kernel.OutputFlood.__name__:
            self._abandon(step, Status.OUTPUT_FLOOD)
        else:
            self.remarks[step] = f"{_where(step)} raises {error}"
        return error is None

    async def _judge(self, kernel: Kernel, check: Check) -> None:
        try:
            feedback, too_slow = await self._timed(check, kernel.judge(check, self._allowance))
        except CheckerFailed as error:
            if str(error) == in_kernel.OutputFlood.__name__:
                self._abandon(check, Status.OUTPUT_FLOOD)
            else:
                self._abandon(check, Status.GRADER_ERROR, f"could not be checked. {error}")
            return
        if too_slow:
            self._abandon(check, Status.TIMEOUT, "was stopped, because it did not finish.")
        if feedback.attempted or check not in self.feedback:
            self.feedback[check] = feedback

    @property
    def _allowance(self) -> float:
        return max(0.001, min(self.timeout, self.seconds_left))

    async def _timed(self, step: Step | Check, work: Awaitable[T]) -> T:
        start = time.monotonic()
        try:
            outcome = await work
        except Stopped as stop:
            self.seconds_left -= self.timeout  # a quick death too, so that restarts are limited
            self._abandon(step, stop.status)
            raise
        self.seconds_left -= time.monotonic() - start
        if self.seconds_left <= 0:
            self._abandon(step, Status.TIMEOUT, "used up the last of the notebook's time.")
            raise Stopped(Status.TIMEOUT)
        return outcome

    def _abandon(self, step: Step | Check, status: Status, what_happened: str = "") -> None:
        causes = {
            Status.TIMEOUT: f"was stopped after {self.timeout:g} seconds. Does every loop end?",
            Status.DEAD_KERNEL: "ended the kernel.",
            Status.OUT_OF_MEMORY: f"was stopped at {MAX_MEMORY_BYTES / 1e9:g} GB of memory.",
            Status.OUTPUT_FLOOD: "was stopped, because it printed or displayed too much.",
        }
        self.abandoned.add(step)
        self.remarks[step] = remark = f"{_where(step)} {what_happened or causes[status]}"
        if self.status is Status.OK:
            self.status = status
        if isinstance(step, Check):
            self.feedback[step] = Feedback(step.exercise_id, False, remark)

    def result(self) -> Result:
        unreached = "Grading ran out of time before it came to this exercise."
        marks = [
            Mark(self.feedback.get(c, Feedback(c.exercise_id, False, unreached, False)), c.points)
            for c in self.worksheet.checks
        ]
        gravest_first = sorted(self.remarks, key=lambda step: step not in self.abandoned)
        return Result(self.status, marks, [self.remarks[s] for s in gravest_first[:MAX_REMARKS]])


def _written(steps: list[Step | Check]) -> list[Statement]:
    return [step.statement for step in steps if isinstance(step, Step) and step.cell]


def _where(step: Step | Check) -> str:
    if isinstance(step, Check):
        return f"Your answer to {step.exercise_id}"
    line = step.statement.source.strip().partition("\n")[0].replace("`", "'")
    line = line if len(line) <= 60 else f"{line[:59]}…"
    return f"In cell {step.cell}, `{line}`" if step.cell else f"The worksheet's own `{line}`"
