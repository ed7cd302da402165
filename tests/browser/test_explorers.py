import base64

import pytest
from playwright.sync_api import expect

import tdlearn as tl

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def notebook(open_cells):
    cells = [f"tl.explore.{name}()" for name in tl.explore.__all__]
    trace = "x = torch.zeros(2, 3)\ntl.trace(lambda a, b: a @ b, x, x.clone().t())"
    with open_cells("explorers", "import torch, tdlearn as tl", *cells, trace) as notebook:
        notebook.run_all()
        yield notebook


def slide(cell, label, key):
    slider = cell.locator(".widget-slider", has_text=label).first
    slider.locator(".noUi-handle").first.press(key)


MOVES = {
    "indexing": (
        lambda cell: cell.locator("select").first.select_option("list"),
        "x[[0, 3], 1:]",
        "A copy",
    ),
    "broadcasting": (lambda cell: slide(cell, "dim -1", "ArrowRight"), "(3, 2)", "2 meets 4"),
    "strides": (lambda cell: slide(cell, "offset", "ArrowRight"), "(3, 1), 1)", "offset 1"),
    "reshape": (
        lambda cell: cell.locator("select").first.select_option("(0, 1)"),
        "(0, 1)",
        "even steps",
    ),
    "stack": (lambda cell: slide(cell, "dim", "ArrowRight"), "dim=1", "shape (2, 6)"),
    "backward": (lambda cell: cell.get_by_role("button", name="Next").click(), "", "to step 4 (x)"),
    "tensordict": (lambda cell: slide(cell, "position", "ArrowRight"), "td[2]", "[80 … 89]"),
}


@pytest.mark.parametrize("name", tl.explore.__all__)
def test_a_control_changes_the_picture_and_the_line(notebook, name):
    move, code, words = MOVES[name]
    cell = notebook.cell(f"explore.{name}")
    image = cell.locator(".tdlearn-frame img")
    before = image.get_attribute("src")
    move(cell)
    expect(image).not_to_have_attribute("src", before)
    assert words in base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()
    expect(cell.locator(".tdlearn-explorer code")).to_contain_text(code)
    assert cell.locator(".tdlearn-explorer").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_pointing_and_tabbing_light_up_sources_while_the_kernel_is_gone(notebook):
    cell = notebook.cell("tl.trace")
    results, readout = cell.locator("[data-from]"), cell.locator(".tdlearn-readout")
    expect(results).to_have_count(4)
    notebook.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    cell.locator('[aria-label^="result[1, 0]"]').hover()
    expect(readout).to_contain_text("result[1, 0] comes from a[1, 0], a[1, 1], a[1, 2], b[0, 0]")
    expect(cell.locator("[data-holds][data-lit]")).to_have_count(6 + 6)  # sources, storage cells
    notebook.page.mouse.move(0, 0)
    expect(cell.locator("[data-lit]")).to_have_count(0)
    results.first.focus()
    notebook.page.keyboard.press("Tab")
    expect(readout).to_contain_text("result[0, 1] comes from")
