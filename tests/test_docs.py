import doctest
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

import tdlearn as tl
from tools import gallery

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if "```pycon" in page.read_text(encoding="utf-8")]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_as_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8").replace("```", "")  # a fence ends an expected output
    examples = doctest.DocTestParser().get_doctest(
        text, {"torch": torch, "tl": tl}, page.name, None, 0
    )
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(examples)
    assert attempted and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https://)([^)#\s]*)#?([^)\s]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_gallery_shows_what_its_code_draws_today():
    def words(svg):  # not the coordinates, which depend on the version of Graphviz
        return sorted(ElementTree.fromstring(svg).itertext())

    drawn = gallery.pictures()
    assert set(drawn) == set(ROOT.glob("docs/pictures/*.svg"))
    for path, picture in drawn.items():
        assert words(path.read_text(encoding="utf-8")) == words(picture.svg), "run `make gallery`"


def test_the_cheat_sheet_agrees_with_torch():
    sheet = (ROOT / "docs/cheat-sheet.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(.+)` \| `(.+)` \| (view|copy) \|", sheet, flags=re.MULTILINE)
    assert len(rows) == sheet.count("| view |") + sheet.count("| copy |") > 0
    for code, shape, memory in rows:
        x = torch.zeros(2, 3, 4)
        result = eval(code)
        x.fill_(7)
        assert (str(tuple(result.shape)), bool((result == 7).all())) == (shape, memory == "view"), (
            code
        )
