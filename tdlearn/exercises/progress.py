"""`check`, `hint` and `scoreboard`, and this kernel's memory of them."""

from collections import Counter
from html import escape
from typing import Any

from tdlearn.exercises import markup
from tdlearn.exercises.feedback import Feedback
from tdlearn.exercises.registry import find

_latest: dict[str, Feedback] = {}
_hints_given: Counter[str] = Counter()


def check(exercise_id: str, answer: Any) -> Feedback:
    """Judge `answer`, which is `...` while the exercise is not attempted."""
    feedback = find(exercise_id).judge(answer)
    _latest[exercise_id] = feedback
    return feedback


def hint(exercise_id: str) -> markup.Notice:
    """Show one more hint for the exercise, under those already given."""
    hints = find(exercise_id).hints
    given = _hints_given[exercise_id] = min(_hints_given[exercise_id] + 1, len(hints))
    lines = [f"Hint {n} of {len(hints)}: {text}" for n, text in enumerate(hints[:given], 1)]
    lines.append("Run this again for the next." if given < len(hints) else "That was the last.")
    text = "\n".join(lines)
    return markup.Notice(text, markup.card(markup.ADVICE, markup.paragraphs(text)))


class Scoreboard(markup.Notice):
    """`.results` maps each id to its latest `Feedback`; `.score` is out of `.max_score`."""

    def __init__(self, results: dict[str, Feedback]) -> None:
        self.results = results
        points = {name: find(name).points for name in results}
        earned = {name: points[name] if results[name].passed else 0 for name in results}
        self.score, self.max_score = sum(earned.values()), sum(points.values())
        passed = sum(feedback.passed for feedback in results.values())
        title = (
            f"{passed} of {len(results)} correct, {self.score} of {self.max_score} points."
            if results
            else "Nothing has been checked since this kernel started."
        )
        width = max(map(len, results), default=0)
        lines, rows = [title], []
        for name, feedback in results.items():
            mark, score = feedback.tone.mark, f"{earned[name]}/{points[name]}"
            remark = feedback.verdict
            if feedback.misconception:
                remark += f": {feedback.misconception}"
            lines.append(f"{mark} {name:{width}}  {score}  {remark}")
            rows.append(_row(feedback.tone, name, score, remark))
        table = f'<table style="margin:6px 0">{"".join(rows)}</table>' if rows else ""
        super().__init__("\n".join(lines), f"<div><b>{title}</b>{table}</div>")


def _row(tone: markup.Tone, *texts: str) -> str:
    cells = "".join(f'<td style="text-align:left">{escape(text)}</td>' for text in texts)
    return f'<tr><td style="color:rgb({tone.rgb})"><b>{tone.mark}</b></td>{cells}</tr>'


def scoreboard() -> Scoreboard:
    """The latest result of every exercise checked in this kernel."""
    return Scoreboard(dict(_latest))
