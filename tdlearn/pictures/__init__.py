"""Facts in, Picture out."""

from tdlearn.pictures.broadcast import show_broadcast
from tdlearn.pictures.graph import show_graph
from tdlearn.pictures.picture import Picture
from tdlearn.pictures.storage import show_storage
from tdlearn.pictures.values import show, side_by_side
from tdlearn.pictures.view import show_view

__all__ = [
    "Picture",
    "show",
    "show_broadcast",
    "show_graph",
    "show_storage",
    "show_view",
    "side_by_side",
]
