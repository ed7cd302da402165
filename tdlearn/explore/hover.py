"""A trace in which pointing at an element lights up its sources, all in the browser."""

from pathlib import Path
from typing import Any

import anywidget
import traitlets

from tdlearn.pictures import Picture

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class _Hover(anywidget.AnyWidget):
    # As text: given a path, anywidget watches the file for changes in an editable install.
    _esm = Path(__file__).with_name("hover.js").read_text(encoding="utf-8")
    svg = traitlets.Unicode().tag(sync=True)


def hover_view(picture: Picture) -> dict[str, Any]:
    """The part of a display bundle that shows the live picture."""
    return {WIDGET_VIEW: _Hover(svg=picture.svg).get_view_spec()}
