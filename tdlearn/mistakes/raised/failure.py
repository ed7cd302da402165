"""What a rule is given, and how a family lists its rules."""

import re
from collections.abc import Callable
from types import FrameType
from typing import Any

from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.reading import frames
from tdlearn.mistakes.reading.operand import Changes, Operand
from tdlearn.mistakes.reading.scope import UNKNOWN, is_plain
from tdlearn.mistakes.reading.site import Site

Match = re.Match[str]
_MAX_MESSAGE = 4000


def message_of(error: BaseException) -> str | None:
    """The error as "TypeName: text", unless it is of the learner's own making."""
    kind = type(error)
    if not issubclass(kind, Exception):
        return None
    if kind.__module__.partition(".")[0] not in ("builtins", "_pickle", "io", "torch", "numpy"):
        return None
    return f"{kind.__name__}: {error}"[:_MAX_MESSAGE] if is_plain(error.args) else None


class Failure(Site):
    """The innermost line of the learner's that an error passed through."""

    def __init__(self, error: BaseException) -> None:
        self.below: list[FrameType] = []  # the library frames that this line called
        own, step = None, error.__traceback__
        while step:
            if frames.is_library(step.tb_frame):
                self.below.append(step.tb_frame)
            else:
                own, self.below = step, []
            step = step.tb_next
        super().__init__(own, is_test="Boolean value of Tensor" in str(error))

    def line(self, changes: Changes | None = None) -> str | None:
        """A rewrite meant for a tensor is not offered for a container, which has fewer methods."""
        is_container = self.below and frames.package(self.below[-1]) == "tdlearn"
        if is_container and self.below[-1].f_code.co_name != "__torch_function__":
            return None
        return super().line(changes)

    def passed_through(self, package: str, function: str | None = None) -> bool:
        return any(
            frames.package(frame) == package and function in (None, frame.f_code.co_name)
            for frame in self.below
        )

    def local(self, function: str, name: str) -> Any:
        """A variable of the innermost library function with this name."""
        for frame in reversed(self.below):
            if frame.f_code.co_name == function and name in frame.f_locals:
                return frame.f_locals[name]
        return UNKNOWN

    def seen_inside(self, operand: Operand, function: str, name: str) -> Operand:
        """The operand with the value that the library received, which is the surest one."""
        value = self.local(function, name)
        return Operand(operand.node, value, operand.role) if is_plain(value) else operand


Rule = Callable[[Failure, Match], Explanation | None]


class Rules:
    """A decorator that files a rule under the messages that may call for it."""

    def __init__(self) -> None:
        self.all: list[tuple[re.Pattern[str], Rule]] = []

    def __call__(self, *patterns: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.all.extend((re.compile(pattern), rule) for pattern in patterns)
            return rule

        return register
