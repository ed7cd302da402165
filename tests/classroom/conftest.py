import contextlib

import pytest

from tdlearn import cli
from tdlearn.classroom import in_kernel, marking
from tdlearn.exercises.feedback import Feedback
from tests.classroom.handins import write_folder


class ThisProcess:
    """Stands in for a kernel, which takes seconds to start, where the code is harmless."""

    def __init__(self, worksheet):
        self.namespace, self.sent = {"__name__": "__main__"}, []
        self.examiner = in_kernel.Examiner(self.namespace, self.sent.append, list(worksheet.ids))

    async def run(self, source, seconds):
        try:
            exec(source, self.namespace)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    async def run_original(self, source, seconds):
        return None if source.startswith("get_ipython") else await self.run(source, seconds)

    async def judge(self, check, seconds):
        self.examiner.judge(check.exercise_id, check.answer)
        verdict = self.sent.pop()[in_kernel.VERDICT]
        return Feedback(**verdict["feedback"]), verdict["too_slow"]


@pytest.fixture
def kernels(monkeypatch):
    """Replaces kernels with `ThisProcess`, and lists those that were started."""
    started = []

    @contextlib.asynccontextmanager
    async def fresh_kernel(worksheet):
        started.append(ThisProcess(worksheet))
        yield started[-1]

    monkeypatch.setattr(marking, "fresh_kernel", fresh_kernel)
    return started


@pytest.fixture
def grade(tmp_path):
    """`grade(files, *options)` adds the files to a class, grades it and returns the output."""

    def run(files, *options):
        folder, out = write_folder(tmp_path / "class", files), tmp_path / "out"
        assert cli.main(["grade", str(folder), "--out", str(out), *options]) == 0
        return out

    return run
