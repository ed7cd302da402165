"""Cells laid out as a tensor: rows and columns, then blocks across, then rows of blocks."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from tdlearn.analysis.snapshot import index_text, shorten
from tdlearn.analysis.window import Index, Ticks, Window
from tdlearn.pictures import kit, palette
from tdlearn.pictures.kit import Box, element

GAP = 18  # the room for the dots that stand for elided cells
NOTE_SIZE = 10


@dataclass(frozen=True)
class Cell:
    text: str
    fills: tuple[str, ...] = (palette.PLAIN,)  # several fills are drawn as stripes
    note: str = ""  # small, under the value
    outline: str | None = None  # a thick border in this colour
    ghost: bool = False  # dashed and pale: there, but not stored or not used
    attributes: Mapping[str, object] = field(default_factory=dict)

    @property
    def words(self) -> str:
        value = f"({self.text})" if self.ghost else self.text
        note = f"<{self.note}>" if self.note else ""
        return kit.printable(value + note + "*" * bool(self.outline))


def cell_size(cells: Sequence[Cell]) -> tuple[int, int]:
    values = [kit.text_width(cell.text, 13) + 12 for cell in cells]
    notes = [kit.text_width(cell.note, NOTE_SIZE) + 8 for cell in cells if cell.note]
    return math.ceil(max([32, *values, *notes])), 38 if notes else 28


def draw_cells(placed: Sequence[tuple[float, float, Cell]], width: int, height: int) -> Element:
    # Outlined cells come last, so that no neighbour covers their border.
    ordered = sorted(placed, key=lambda entry: (entry[2].outline is not None, not entry[2].ghost))
    drawn = (_draw_cell(x, y, cell, width, height) for x, y, cell in ordered)
    return element("g", *drawn, text_anchor="middle", font_size=13, fill=palette.INK)


def _draw_cell(x: float, y: float, cell: Cell, width: int, height: int) -> Element:
    stripe = width / len(cell.fills)
    parts = [
        element("rect", x=x + i * stripe, y=y, width=stripe, height=height, fill=fill)
        for i, fill in enumerate(cell.fills if len(cell.fills) > 1 else ())
    ]
    border = element(
        "rect",
        x=x,
        y=y,
        width=width,
        height=height,
        fill="none" if parts else cell.fills[0],
        stroke=cell.outline or palette.CELL_BORDER,
        stroke_width=2.5 if cell.outline else None,
        stroke_dasharray="3 3" if cell.ghost and not cell.outline else None,
    )
    middle, ink = x + width / 2, "#6e7781" if cell.ghost else None
    baseline = y + (17 if cell.note else height / 2 + 4.5)
    parts += [border, element("text", content=cell.text, x=middle, y=baseline, fill=ink)]
    if cell.note:
        parts.append(element("text", content=cell.note, x=middle, y=y + 31, font_size=NOTE_SIZE))
    return element("g", *parts, **cell.attributes)  # type: ignore[arg-type]


def grid(
    window: Window,
    cell_at: Callable[[Index], Cell],
    axes: Sequence[str] | None = None,
    ink: str = palette.MUTED,
    width: float = kit.PAGE_WIDTH,
) -> Box:
    """The cells in `window`, with indices along the edges and a labelled arrow per dimension."""
    if 0 in window.shape:
        return kit.frame(kit.small("no elements"), dashed=True, y=5)
    cells = {index: cell_at(index) for index in window.indices()}
    rank = len(window.shape)
    labels = [shorten(label, 24) for label in axes or [f"dim {dim}" for dim in range(rank)]]
    drawn = _Layout(window, cells, cell_size(list(cells.values())), labels, ink).draw(width)
    if not window.is_elided:
        return drawn
    return kit.column([drawn, kit.small(f"{len(cells):,} of {math.prod(window.shape):,} shown")])


def bare_grid(window: Window, cell_at: Callable[[Index], Cell]) -> Box:
    """A small grid with no indices or arrows, for a value that stands inside a diagram."""
    if len(window.shape) > 2 or 0 in window.shape:
        return grid(window, cell_at, width=260)
    cells = {index: cell_at(index) for index in window.indices()}
    return _Layout(window, cells, cell_size(list(cells.values())), [], palette.MUTED).body(())


def starts(ticks: Ticks, size: float) -> list[float]:
    """Where each cell begins, and where the last one ends."""
    return list(itertools.accumulate((GAP if i is None else size for i in ticks), initial=0.0))


def tick_label(content: str, x: float, y: float, anchor: str = "middle") -> Element:
    return element(
        "text", content=content, x=x, y=y, font_size=10, fill=palette.MUTED, text_anchor=anchor
    )


@dataclass
class _Layout:
    window: Window
    cells: dict[Index, Cell]
    size: tuple[int, int]
    labels: list[str]
    ink: str

    def __post_init__(self) -> None:
        self.rank = len(self.window.shape)
        self.rows, self.columns = ((0,), (0,), *self.window.ticks)[-2:]
        widest_index = max(kit.text_width(str(i or 0), 10) for i in self.columns)
        self.size = max(self.size[0], math.ceil(widest_index) + 4), self.size[1]
        self.xs, self.ys = starts(self.columns, self.size[0]), starts(self.rows, self.size[1])

    def draw(self, width: float) -> Box:
        if self.rank == 0:
            return self.body(())
        if self.rank <= 2:
            return self.beside_row_arrow(self.block((), first=True))
        lines = [self.line(lead, width - 110) for lead in self.leads()]
        blocks = kit.column(lines, gap=12)
        if self.rank > 3:
            label = self.labels[0] if self.rank == 4 else f"dims 0-{self.rank - 4}"
            arrow = self.axis(label, blocks.height - 44, down=True)
            across = self.axis(self.labels[-3], blocks.width)
            whole = kit.row([kit.pad(arrow, y=22), kit.column([across, blocks])])
        else:
            whole = kit.column([self.axis(self.labels[0], blocks.width), blocks])
        return whole.saying(blocks.words)

    def leads(self) -> list[Index | None]:
        """The indices ahead of the last three dimensions: one per row of blocks."""
        every = itertools.product(*self.window.ticks[:-3])
        leads = (None if None in lead else lead for lead in every)
        return [lead for lead, _ in itertools.groupby(leads)]  # type: ignore[misc]

    def line(self, lead: Index | None, width: float) -> Box:
        if lead is None:
            return kit.pad(kit.text("⋮", ink=palette.MUTED), x=70).saying("…")
        blocks = [
            kit.pad(kit.text("…", ink=palette.MUTED), y=46)
            if i is None
            else self.block((*lead, i), first=i == 0)
            for i in self.window.ticks[-3]
        ]
        return self.beside_row_arrow(kit.flow(blocks, gap=14, width=width))

    def beside_row_arrow(self, box: Box) -> Box:
        if self.rank == 1:
            return box
        arrow = self.axis(self.labels[-2], min(self.ys[-1], 50) + 14, down=True)
        top = 16 if self.rank == 2 else 34
        return kit.arrange([(0, top, arrow), (arrow.width, 0, box)], box.words)

    def axis(self, label: str, length: float, down: bool = False) -> Box:
        name = kit.text(label, 11, self.ink)
        if down:
            arrow = kit.arrow(max(12, length - name.height - 2), True, self.ink)
            return kit.column([name, arrow], gap=1, align="middle").saying("")
        arrow = kit.arrow(max(14, length - name.width - 5), ink=self.ink)
        return kit.row([name, arrow], gap=5, align="middle").saying("")

    def block(self, lead: Index, first: bool) -> Box:
        body, (width, height) = self.body(lead), self.size
        rows = [(i, y) for i, y in zip(self.rows, self.ys, strict=False) if i is not None]
        rows = rows if self.rank > 1 else []
        left = max((kit.text_width(str(i), 10) + 6 for i, _ in rows), default=0)
        ticks = [tick_label(str(i), left - 5, 18 + y + height / 2, "end") for i, y in rows]
        ticks += [
            tick_label(str(j), left + x + width / 2, 10)
            for j, x in zip(self.columns, self.xs, strict=False)
            if j is not None
        ]
        title = kit.text(index_text((*lead, ":", ":")), 11, bold=True) if lead else Box()
        top = 18 if lead else 0
        arrow = self.axis(self.labels[-1], min(body.width, 100)) if first else Box()
        placed = [(left, 0, title), (left, top, arrow), (0, top + 17, Box(0, 0, tuple(ticks)))]
        words = f"{title.words}\n{body.words}" if lead else body.words
        return kit.arrange([*placed, (left, top + 32, body)], words)

    def body(self, lead: Index) -> Box:
        (width, height), placed, dots, lines = self.size, [], [], []
        for i, y in zip(self.rows, self.ys, strict=False):
            line = []
            for j, x in zip(self.columns, self.xs, strict=False):
                if i is None or j is None:
                    middle = x + (GAP if j is None else width) / 2
                    level = y + (GAP if i is None else height) / 2 + 3
                    dots.append(tick_label("⋮" if j is not None else "…", middle, level))
                    line.append("…")
                    continue
                cell = self.cells[(*lead, i, j)[max(0, 2 - self.rank) :]]
                placed.append((x, y, cell))
                line.append(cell.words)
            lines.append(line)
        longest = max(len(word) for line in lines for word in line)
        words = "\n".join(" " + " ".join(word.rjust(longest) for word in line) for line in lines)
        return Box(self.xs[-1], self.ys[-1], (*dots, draw_cells(placed, width, height)), words)
