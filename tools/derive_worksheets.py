"""Fill in the metadata of notebooks/solutions/ and derive notebooks/exercises/ from it."""

import argparse
import sys
from pathlib import Path

from tdlearn.exercises.deriving import update
from tdlearn.exercises.worksheets import WorksheetError

ROOT = Path(__file__).resolve().parent.parent
SOLUTIONS = ROOT / "notebooks" / "solutions"
BLANKS = ROOT / "notebooks" / "exercises"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="such as 10_stack_and_cat or 10; default: all")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if out of step")
    options = parser.parse_args()

    worksheets = sorted(SOLUTIONS.glob("*.ipynb"))
    chosen = [] if options.names else worksheets
    for name in options.names:
        matches = [path for path in worksheets if path.stem.startswith(Path(name).stem)]
        if not matches:
            parser.error(f"no worksheet in {SOLUTIONS.relative_to(ROOT)} starts with {name!r}")
        chosen += matches

    failed = False
    for solution in chosen:
        try:
            stale = update(solution, BLANKS / solution.name, write=not options.check)
        except WorksheetError as error:
            print(error, file=sys.stderr)
            failed = True
            continue
        names = " ".join(str(path.relative_to(ROOT)) for path in stale)
        if stale and options.check:
            print(f"out of step: {names}", file=sys.stderr)
            failed = True
        elif stale:
            print(f"written; now store the outputs: python -m tools.run_notebooks {names}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
