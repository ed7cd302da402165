"""Take screenshots of notebooks in real JupyterLab, one tall page after another."""

import argparse
import shutil
import tempfile
from pathlib import Path

from tools.lab_session import Notebook, chromium, lab_server

PAGE_HEIGHT = 1900
_SCROLL = """top => {
    const panel = document.querySelector('.jp-WindowedPanel-outer');
    panel.scrollTop = top;
    const last = [...panel.querySelectorAll('.jp-Cell')].at(-1).getBoundingClientRect();
    return last.bottom > panel.getBoundingClientRect().bottom;
}"""


def photograph(notebook: Notebook, stem: Path) -> None:
    for number in range(1, 100):
        is_more = notebook.page.evaluate(_SCROLL, (number - 1) * (PAGE_HEIGHT - 180))
        notebook.page.wait_for_timeout(500)
        file = f"{stem}-{number:02}.png"
        notebook.page.locator(".jp-WindowedPanel-outer").screenshot(path=file)
        print(file)
        if not is_more:
            return


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.screenshot", description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="folder for the PNG files")
    parser.add_argument("--run", action="store_true", help="run all cells first: live widgets")
    parser.add_argument("--themes", nargs="+", choices=["light", "dark"], default=["light", "dark"])
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as course,
        lab_server(Path(course)) as address,
        chromium() as browser,
    ):
        for path in options.notebooks:
            shutil.copyfile(path, Path(course, path.name))
            with Notebook.open(browser, address, path.name, height=PAGE_HEIGHT) as notebook:
                if options.run:
                    notebook.run_all()
                for theme in options.themes:
                    notebook.set_theme(theme)
                    photograph(notebook, options.out / f"{path.stem}-{theme}")


if __name__ == "__main__":
    main()
