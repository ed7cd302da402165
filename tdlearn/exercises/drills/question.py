"""One generated question. The code that the learner reads is the code that torch runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

import torch

from tdlearn.container import TensorDict
from tdlearn.exercises.exercise import Mistake
from tdlearn.exercises.predictions import Prediction
from tdlearn.exercises.reading import ERROR
from tdlearn.exercises.running import isolated
from tdlearn.pictures import Picture

Variables = dict[str, Any]


def execute(code: str) -> Variables:
    """Run generated code, never a learner's, and return its variables."""
    variables: Variables = {}
    exec(code, {"torch": torch, "TensorDict": TensorDict}, variables)
    return variables


def shape_after(code: str, name: str = "y") -> tuple[int, ...]:
    return tuple(execute(code)[name].shape)


@dataclass(frozen=True)
class Question:
    setup: str
    action: str
    """The last line, which is the only one that may fail."""
    asked: str
    """An expression, such as `y.shape`; for "view", the pair `x, y`."""
    form: str
    why: str
    draw: Callable[[Variables], Picture]
    """Gets the variables, without those of `action` if it failed."""
    may_fail: bool = False
    mistakes: Sequence[Mistake] = ()
    """An answer that is text stands for another `action`, which the learner had in mind."""
    draw_before: bool = False
    """Draw from the variables as they are before `action`."""

    @property
    def code(self) -> str:
        return f"{self.setup}\n{self.action}"

    @property
    def prompt(self) -> str:
        prompt = f"What is `{self.asked}`?"
        if self.form == "view":
            prompt = "Is `y` a `view` of `x`, or a `copy`?"
        return f"{prompt} Answer `error` if the last line fails." if self.may_fail else prompt

    def _value(self, action: str) -> Any:
        return execute(f"{self.setup}\n{action}\nanswer = {self.asked}")["answer"]

    def _value_or_error(self, action: str) -> Any:
        try:
            return self._value(action)
        except (RuntimeError, IndexError):
            return ERROR

    def prediction(self) -> Prediction:
        mistakes = [
            Mistake(known.name, partial(self._value_or_error, known.answer), known.message)
            if isinstance(known.answer, str)
            else known
            for known in self.mistakes
        ]
        return Prediction(
            id="drill.question",
            form=self.form,
            truth=partial(self._value, self.action),
            or_error=self.may_fail,
            hints=[self.why],
            why=self.why,
            mistakes=mistakes,
        )

    def failure(self) -> str:
        """Why the last line fails, or nothing if it runs."""
        try:
            execute(self.code)
        except Exception as error:
            return f"It raises {type(error).__name__}: {error}"
        return ""

    def picture(self, failed: bool) -> Picture:
        with isolated():
            return self.draw(execute(self.setup if failed or self.draw_before else self.code))


def distinct_sizes(random: Random, rank: int) -> tuple[int, ...]:
    """All different, so that a size tells which dimension it came from, and small to draw."""
    sizes = random.sample(range(2, 6), rank)
    return tuple(sizes) if math.prod(sizes) <= 40 else distinct_sizes(random, rank)


def listed(numbers: Sequence[Any]) -> str:
    return ", ".join(map(str, numbers))


def counting(shape: Sequence[int], start: int = 0) -> str:
    """Code for a tensor of this shape that counts up from `start`."""
    count = math.prod(shape)
    code = f"torch.arange({listed([start, start + count] if start else [count])})"
    return code if len(shape) == 1 else f"{code}.reshape({listed(shape)})"
