"""CSV that Excel opens properly, and never takes for a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

ENCODING = "utf-8-sig"  # without the byte-order mark, Excel misreads every name beyond ASCII

# Where lists are separated by semicolons, Excel starts a new cell after each one.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-=+@＝＋－＠]|[\t\r\n])")


def table(header: str, rows: Iterable[Sequence[str | int]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header.split())
    for row in rows:
        writer.writerow(_FORMULA.sub(r"\1'", one) if isinstance(one, str) else one for one in row)
    return text.getvalue()
