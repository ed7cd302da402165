"""An instructor's own worksheet, the limits, and an interrupted run, in real kernels."""

import json
import signal
import subprocess
import sys
import time

import nbformat
import psutil
import pytest

from tdlearn.classroom import kernel, marking
from tdlearn.exercises import deriving
from tests.classroom import handins as h

EXERCISES = """
from tdlearn.exercises.authoring import predict, write
teaching = dict(hints=["Think."], why="So it is.", mistakes=[])
write("own.double", lambda x: 2 * x, cases=lambda: [1, 2], seconds=0.5, points=2, **teaching)
predict("own.size", "number", lambda: 7, points=3, **teaching)
"""
CELLS = [
    "import own\nimport tdlearn as tl",
    "def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION",
    'tl.check("own.double", double)',
    "size = ...\n### BEGIN SOLUTION\nsize = 7\n### END SOLUTION",
    'tl.check("own.size", size)',
]


def test_an_instructors_own_worksheet(grade, tmp_path, capsys):
    own = h.write_folder(tmp_path / "own", {"own.py": EXERCISES.encode()})
    source = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbformat.write(source, own / "quiz.ipynb")
    blank = tmp_path / "quiz.ipynb"
    deriving.main([str(own / "quiz.ipynb"), str(blank), "--exercises", str(own / "own.py")])
    endless = "def double(x):\n    while True:\n        pass"
    easier = "own.write('own.double', id, cases=lambda: [0], **own.teaching); double = id"
    files = {
        "endless.ipynb": h.inserting(json.loads(blank.read_bytes()), 5, endless, "size = 7"),
        "easier.ipynb": h.inserting(json.loads(blank.read_bytes()), 1, easier, "size = 7"),
    }
    assert h.marks(grade(files))["endless"] == (0, "unknown worksheet")
    assert "--worksheets" in capsys.readouterr().out
    out = grade({}, "--worksheets", str(own))
    assert h.marks(out) == {"endless": (3, "timeout"), "easier": (3, "ok")}
    assert {row["max_score"] for row in h.rows(out / "grades.csv")} == {"5"}


def test_a_notebook_that_keeps_losing_its_kernel_is_given_up(grade, monkeypatch):
    monkeypatch.setattr(marking, "TIMEOUTS_PER_NOTEBOOK", 1)
    monkeypatch.setattr(kernel, "MAX_MEMORY_BYTES", psutil.Process().memory_info().rss + 3 * 10**8)
    greedy = f"import time; hoard = b'x' * {kernel.MAX_MEMORY_BYTES}; time.sleep(60)"
    out = grade({"a.ipynb": h.answering(h.solved(), cat_shape=greedy)})
    assert h.marks(out) == {"a": (h.points("stack_shape"), "out of memory")}
    assert "ran out of time" in (out / "feedback/a.html").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupted_run_keeps_what_was_finished(grade, kernels, tmp_path):
    sign = tmp_path / "pid"
    waiting = f"import os, time\nopen({str(sign)!r}, 'w').write(str(os.getpid()))\ntime.sleep(600)"
    files = {"a.ipynb": h.solved(), "b.ipynb": h.inserting(h.blank(), 0, waiting)}
    h.write_folder(tmp_path / "class", files)
    command = [sys.executable, "-m", "tdlearn", "grade", "class", "--out", "out", "--jobs", "1"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as grader:
        while grader.poll() is None and not (sign.exists() and sign.read_text()):
            time.sleep(0.05)
        grader.send_signal(signal.SIGTERM)
        errors = grader.communicate()[1]
    assert grader.returncode == 130
    assert errors.splitlines()[-1].startswith("Interrupted")
    assert not psutil.pid_exists(int(sign.read_text()))
    out = grade({"b.ipynb": h.blank()})
    assert len(kernels) == 1
    assert h.marks(out) == {"a": (h.full_marks(), "ok"), "b": (0, "ok")}
