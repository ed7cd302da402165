"""The grader's side inside a student's kernel. It is loaded before any of their code."""

import dataclasses
import gc
import sys
from collections.abc import Callable
from typing import Any

from tdlearn.exercises import evidence, registry
from tdlearn.exercises.exercise import Exercise
from tdlearn.exercises.feedback import Feedback
from tdlearn.exercises.predictions import Prediction
from tdlearn.exercises.running import TooSlow
from tdlearn.exercises.values import describe

VERDICT = "application/vnd.tdlearn.verdict+json"
MAX_CHARACTERS = 1_000_000
MAX_DISPLAYS = 1_000


class OutputFlood(BaseException):
    """Raised inside code that prints too much. `except Exception` does not swallow it."""


class _Meter:
    """Counts output in place of sending it: nobody reads it, and a flood must not leave here."""

    def __init__(self) -> None:
        self.streams = (sys.stdout, sys.stderr)
        self.reset()

    def reset(self, *_: object) -> None:
        self.characters = self.displays = 0
        for stream in self.streams:  # IPython puts its own `write` back after every cell
            vars(stream)["write"] = self.write

    def write(self, text: str) -> int:
        self.characters += len(text)
        if self.characters > MAX_CHARACTERS:
            self.reset()
            raise OutputFlood
        return len(text)

    def display(self, *_: object, **__: object) -> None:
        self.displays += 1
        if self.displays > MAX_DISPLAYS:
            self.reset()
            raise OutputFlood


class Examiner:
    def __init__(self, namespace: dict[str, Any], send: Callable[[Any], None], ids: list[str]):
        self.namespace, self.send, self.ids = namespace, send, ids
        self.exercises: dict[str, Exercise] = {}
        self.hold_exercises()

    def hold_exercises(self) -> None:
        """Keep each exercise's first definition, whatever takes over its id later."""
        for prefix in {exercise_id.partition(".")[0] for exercise_id in self.ids}:
            for exercise in registry.with_prefix(prefix):
                self.exercises.setdefault(exercise.id, exercise)

    def judge(self, exercise_id: str, expression: str) -> None:
        exercise = self.exercises.get(exercise_id) or registry.find(exercise_id)
        try:
            answer = eval(expression, self.namespace)
        except NameError:
            feedback = exercise.to_do(f"Your notebook does not define `{expression}`.")
        except Exception as error:
            feedback = exercise.failed(f"`{expression}` raises {evidence.error_line(error)}")
        else:
            feedback = exercise.judge(answer)
            if isinstance(exercise, Prediction) and feedback.attempted and not feedback.passed:
                # On a feedback page, the answer's cell is not there to look at.
                details = f"{expression} = {describe(answer)}\n{feedback.details}".strip()
                feedback = dataclasses.replace(feedback, details=details)
        too_slow = evidence.error_sentence(TooSlow(), getattr(exercise, "seconds", 0))
        verdict = {"feedback": _bounded(feedback), "too_slow": too_slow in feedback.message}
        self.send({VERDICT: verdict})


examiner: Examiner


def start(shell: Any, ids: list[str]) -> None:
    global examiner
    examiner = Examiner(shell.user_ns, shell.display_pub.publish, ids)

    meter = _Meter()
    shell.events.register("pre_run_cell", meter.reset)
    shell.display_pub.publish = meter.display
    shell.ast_node_interactivity = "none"
    shell.InteractiveTB.set_mode("Minimal")

    # A `!pip install` that was meant for Colab must not change the grader's environment.
    shell.system = _skip
    for name in ("pip", "conda", "mamba", "micromamba", "uv"):
        shell.register_magic_function(_skip, "line", name)
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)  # IPython's would end the kernel

    gc.freeze()  # collecting was off while torch loaded, and need never look at it
    gc.enable()


def _skip(_command: str) -> None:
    pass


def _bounded(feedback: Feedback) -> dict[str, Any]:
    fields = dataclasses.asdict(feedback)
    for name in ("message", "details"):
        fields[name] = fields[name][:10_000].encode(errors="replace").decode()
    if len(feedback.picture) > 2_000_000:
        fields["picture"] = ""
    return fields
