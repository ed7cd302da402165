"""An explanation, as text and as HTML."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from itertools import takewhile
from urllib.parse import quote

from tdlearn.mistakes import lessons

# Text inherits the theme's colour and the greys are translucent, so both themes read well.
_BOX = (
    "border-left:4px solid #e69f00;background-color:rgba(128,128,128,0.1);"
    "padding:8px 14px;margin:6px 0;max-width:760px;line-height:1.5"
)
_CODE = "background-color:rgba(128,128,128,0.18);padding:1px 3px"
_BLOCK = "background-color:rgba(128,128,128,0.18);padding:6px 10px;margin:4px 0"


@dataclass(frozen=True)
class Explanation:
    """What went wrong, how to mend it, and the lesson that teaches it.

    `fix` is always valid Python: a comment that says what to do, then the corrected code where
    that can be worked out. `lesson` is a file stem, such as "06_views_and_copies".
    """

    cause: str
    fix: str
    lesson: str
    _draw: Callable[[], str] | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"Why: {self.cause}\nFix:\n{self.fix}\nLesson: {self.lesson}"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._html()}

    def _html(self) -> str:
        lines = self.fix.splitlines()
        comments = list(takewhile(lambda line: line.startswith("#"), lines))
        advice = " ".join(line.removeprefix("#").strip() for line in comments)
        code = "\n".join(lines[len(comments) :])
        address = quote(lessons.link(self.lesson))
        rows = [
            f"<b>Why.</b> {_prose(self.cause)}",
            self._picture(),
            f"<b>Fix.</b> {_prose(advice)}",
            f'<pre style="{_BLOCK}">{escape(code)}</pre>' if code else "",
            f'<a href="{address}">{escape(lessons.title(self.lesson))}</a>',
        ]
        body = "".join(f'<div style="margin:4px 0">{row}</div>' for row in rows if row)
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{_BOX}">{body}</div>'

    def _picture(self) -> str:
        try:
            return self._draw() if self._draw else ""
        except Exception:  # the words are still worth showing
            logging.getLogger(__package__).debug("Could not draw", exc_info=True)
            return ""


def _prose(text: str) -> str:
    """Escape text, and set what stands between backticks as code."""
    return "".join(
        f'<code style="{_CODE}">{escape(part)}</code>' if position % 2 else escape(part)
        for position, part in enumerate(text.split("`"))
    )
