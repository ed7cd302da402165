"""A fresh kernel in a scratch folder, run by nbgrader's executor and watched from outside."""

import asyncio
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode, from_dict
from nbgrader.preprocessors import Execute

from tdlearn.classroom import in_kernel
from tdlearn.classroom.originals import Check, Worksheet
from tdlearn.classroom.results import GradingError, Status
from tdlearn.exercises.feedback import Feedback

MAX_MEMORY_BYTES = 4_000_000_000
STARTUP_SECONDS = 180

_HELPER = f"__import__({in_kernel.__name__!r}, fromlist=['start'])"
_SILENT = logging.Logger("tdlearn.classroom", logging.CRITICAL + 1)  # causes become statuses


class Stopped(Exception):
    """The kernel is lost, and with it everything that it had defined."""

    def __init__(self, status: Status) -> None:
        self.status = status


class CheckerFailed(Exception):
    """The check raised, which no answer should make it do."""


class _ThisPython(KernelSpecManager):
    """Whatever kernel a notebook asks for, it runs in the grader's own environment."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        argv += ["--HistoryManager.enabled=False", "--IPKernelApp.capture_fd_output=False"]
        return KernelSpec(argv=argv, language="python")


class _Executor(Execute):
    """Keeps a check's verdict and a cell's error, and drops all other output as it comes."""

    verdict: dict[str, Any] | None = None
    error: str | None = None

    def process_message(self, msg: dict[str, Any], cell: NotebookNode, cell_index: int) -> Any:
        if msg["msg_type"] == "display_data":
            self.verdict = msg["content"]["data"].get(in_kernel.VERDICT, self.verdict)
        elif msg["msg_type"] == "status":
            super().process_message(msg, cell, cell_index)

    def on_cell_executed(self, **kwargs: Any) -> None:
        reply = kwargs["execute_reply"]["content"]
        if reply["status"] == "error":
            line = f"{reply.get('ename')}: {reply.get('evalue')}"[:300].removesuffix(": ")
            self.error = re.sub(r"\(\d+\.py, line", "(line", line)  # IPython's name for the cell


class Kernel:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manager = AsyncKernelManager(
            kernel_spec_manager=_ThisPython(),
            connection_file=str(folder / "connection.json"),
            log=_SILENT,
        )
        # Socket files cannot clash as ports can, but their paths must be short.
        if os.name == "posix" and len(bytes(folder)) < 90:
            self.manager.transport, self.manager.ip = "ipc", str(folder / "ipc")
        self.executor = _Executor(
            log=_SILENT,
            interrupt_on_timeout=False,
            raise_on_iopub_timeout=False,
            iopub_timeout=30,
            record_timing=False,
            startup_timeout=STARTUP_SECONDS,
        )
        self.executor.km, self.executor.nb = self.manager, from_dict({"cells": [None]})
        self.process: psutil.Process | None = None
        self.descendants: set[psutil.Process] = set()
        self.cause_of_death = Status.DEAD_KERNEL

    async def run(self, source: str, seconds: float) -> str | None:
        """Run code, and return its error, if any, as one line."""
        executor, cell = self.executor, {"cell_type": "code", "source": source, "metadata": {}}
        executor.error = executor.verdict = None
        executor.timeout_func = lambda _: seconds
        try:
            await executor.async_execute_cell(from_dict(cell), 0)
        except CellTimeoutError:
            raise Stopped(Status.TIMEOUT) from None
        except DeadKernelError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None  # nbclient takes Ctrl-C for a dead kernel
            raise Stopped(self.cause_of_death) from None
        return executor.error

    async def run_original(self, source: str, seconds: float) -> str | None:
        """Run the worksheet's own code, which may define its exercises."""
        return await self.run(f"{source}\n{_HELPER}.examiner.hold_exercises()", seconds)

    async def judge(self, check: Check, seconds: float) -> tuple[Feedback, bool]:
        """The original checker's feedback, and whether it had to stop the answer."""
        call = f"{_HELPER}.examiner.judge({check.exercise_id!r}, {check.answer!r})"
        error, verdict = await self.run(call, seconds), self.executor.verdict
        if error or verdict is None:
            raise CheckerFailed(error or "It gave no verdict.")
        return Feedback(**verdict["feedback"]), verdict["too_slow"]

    async def start(self, worksheet: Worksheet) -> None:
        scratch = self.folder / "work"
        scratch.mkdir()
        for path in worksheet.support:
            shutil.copyfile(path, scratch / path.name)
        # Kernels run side by side, and none should run the grader's IPython start-up files.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "IPYTHONDIR": str(self.folder)}
        await self.executor.async_start_new_kernel(
            cwd=scratch, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self.process = psutil.Process(self.manager.provisioner.pid)  # type: ignore[union-attr]
        await self.executor.async_start_new_kernel_client()
        source = f"__import__('gc').disable(); {_HELPER}.start(get_ipython(), {[*worksheet.ids]})"
        if error := await self.run(source, STARTUP_SECONDS):
            raise RuntimeError(error)

    async def watch_memory(self) -> None:
        while True:
            await asyncio.sleep(0.25)
            used = 0
            for process in self._processes():
                with suppress(psutil.Error):
                    used += process.memory_info().rss
            if used > MAX_MEMORY_BYTES:
                self.cause_of_death = Status.OUT_OF_MEMORY
                self._kill()

    async def stop(self) -> None:
        self._kill()
        if self.executor.kc:
            self.executor.kc.stop_channels()
        while await self.manager.is_alive():
            await asyncio.sleep(0.005)
        await self.manager.cleanup_resources()

    def _processes(self) -> list[psutil.Process]:
        """Descendants are remembered, since a dead kernel can no longer be asked for them."""
        if self.process is None:
            return []
        with suppress(psutil.Error):
            self.descendants.update(self.process.children(recursive=True))
        return [self.process, *self.descendants]

    def _kill(self) -> None:
        processes = self._processes()
        if self.process and sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)  # a kernel leads its own group
        for process in processes:
            with suppress(psutil.Error):
                process.kill()


@asynccontextmanager
async def fresh_kernel(worksheet: Worksheet) -> AsyncIterator[Kernel]:
    with tempfile.TemporaryDirectory(prefix="tdlearn-", ignore_cleanup_errors=True) as folder:
        kernel = Kernel(Path(folder))
        watcher = asyncio.create_task(kernel.watch_memory())
        try:
            try:
                await kernel.start(worksheet)
            except (RuntimeError, Stopped, psutil.Error) as error:
                raise GradingError(f"A kernel did not start: {error}") from None
            yield kernel
        finally:
            watcher.cancel()
            await kernel.stop()
