"""Run notebooks again and store them with nothing that depends on the time or the machine."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from tdlearn.explore.hover import WIDGET_VIEW

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
UNCHECKED = "nbval-ignore-output"  # the tag for timings and device names
_KEPT_CELL_METADATA = ("tags", "nbgrader", "tdlearn", "deletable", "editable")


def run(path: Path, refresh_unchecked: bool = False) -> bool:
    """Returns whether the file changed."""
    before = path.read_text(encoding="utf-8")
    notebook = nbformat.reads(before, as_version=4)
    # Timings differ on every run, so they stay as they are unless asked for or not yet there.
    kept = {
        number: cell.outputs
        for number, cell in enumerate(notebook.cells)
        if UNCHECKED in cell.metadata.get("tags", ()) and cell.outputs and not refresh_unchecked
    }
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=300, kernel_name="python3", coalesce_streams=True)
        client.execute(cwd=folder, stderr=subprocess.DEVNULL)
    for number, outputs in kept.items():
        notebook.cells[number].outputs = outputs
    normalise(notebook)
    after = nbformat.writes(notebook) + "\n"
    if after != before:
        draft = path.with_suffix(".draft")
        draft.write_text(after, encoding="utf-8", newline="\n")
        draft.replace(path)
    return after != before


def normalise(notebook: NotebookNode) -> None:
    own = {"tdlearn": notebook.metadata.tdlearn} if "tdlearn" in notebook.metadata else {}
    notebook.metadata = nbformat.from_dict(
        {"kernelspec": KERNEL, "language_info": {"name": "python"}, **own}
    )
    notebook.nbformat_minor = 5
    seen: Counter[str] = Counter()
    for cell in notebook.cells:
        cell.metadata = {
            key: cell.metadata[key] for key in _KEPT_CELL_METADATA if key in cell.metadata
        }
        if "tdlearn" not in notebook.metadata:  # a worksheet's ids are set when it is derived
            seen[cell.source] += 1
            cell.id = hashlib.sha256(f"{seen[cell.source]}{cell.source}".encode()).hexdigest()[:8]
        for output in cell.get("outputs", ()):
            _normalise_output(output, cell.execution_count)


def _normalise_output(output: NotebookNode, execution_count: int) -> None:
    if output.output_type == "error":  # the frames hold paths
        output.traceback = [f"\x1b[31m{output.ename}\x1b[0m: {output.evalue}"]
    elif output.output_type == "execute_result":
        output.execution_count = execution_count
    if output.get("data", {}).pop(WIDGET_VIEW, None):  # its model dies with the kernel
        output.data.setdefault("text/html", "<p><em>Run this cell to get the controls.</em></p>")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.run_notebooks", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="default: all under notebooks/")
    parser.add_argument("--timings", action="store_true", help=f"also renew {UNCHECKED} cells")
    options = parser.parse_args()
    # The kernel is started as "python", which must be this one.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    everything = [
        p for p in sorted(NOTEBOOKS.rglob("*.ipynb")) if ".ipynb_checkpoints" not in p.parts
    ]
    for path in options.paths or everything:
        start = time.monotonic()
        try:
            changed = run(path, options.timings)
        except CellExecutionError as error:
            sys.exit(
                f"{path} failed and is unchanged:\n" + re.sub(r"\x1b\[[\d;]*m", "", str(error))
            )
        print(f"{'changed' if changed else 'same   '} {time.monotonic() - start:5.1f} s  {path}")


if __name__ == "__main__":
    main()
