"""A trace: inputs, steps and results, each element in the colour of its source."""

import functools
import operator
from collections.abc import Sequence

from tdlearn.analysis.memory import Storage
from tdlearn.analysis.provenance import Provenance, Traced
from tdlearn.analysis.provenance.ledger import UNKNOWN
from tdlearn.analysis.snapshot import index_text, shorten
from tdlearn.analysis.window import Index
from tdlearn.pictures import kit, palette
from tdlearn.pictures.grid import Cell, grid
from tdlearn.pictures.kit import Box
from tdlearn.pictures.picture import Picture
from tdlearn.pictures.storage import strip
from tdlearn.pictures.tensor import shape_text, sharing_badge, title

MAX_LISTED = 40  # steps past those that are drawn get a line each


def trace_picture(facts: Provenance, live: bool = False) -> Picture:
    """With `live`, cells carry what the browser needs to light up their sources."""
    painter = Painter(facts, live)
    later = [*painter.cards(facts.steps, "steps"), *painter.cards(facts.results, "results")]
    inputs = painter.input_cards()
    is_one_line = sum(card.width + 50 for card in [*inputs, *later]) <= kit.PAGE_WIDTH + 50
    if facts.steps or is_one_line:
        later[: len(facts.steps) + 1] = map(_after_arrow, later[: len(facts.steps) + 1])
    if is_one_line or len(inputs) == 1:
        cards = kit.flow([*inputs, *later], gap=20)
    else:
        above = kit.flow(inputs)
        cards = kit.column([above, kit.rule(above.width), kit.flow(later, gap=20)], 12)
    strips = map(painter.storage, facts.storages) if live or facts.is_view else ()
    return Picture.of(cards, kit.flow(strips, gap=20), painter.notes())


def _after_arrow(card: Box) -> Box:
    return kit.row([kit.pad(kit.arrow(18), y=6), card], gap=8)


class Painter:
    def __init__(self, facts: Provenance, live: bool = False, example: bool = True) -> None:
        self.facts, self.live = facts, live
        self.masks = [_union(traced) for traced in facts.inputs]
        self.used = functools.reduce(operator.or_, map(_union, facts.results))
        # The browser gets a short number for each drawn input cell, not one bit per element.
        drawn = [t.sets[index] for t in facts.inputs if t.values for index in t.values.texts]
        self.drawn = drawn if live else []
        self.example = self._pick_example() if example else None
        self.lit = facts.results[0].sets[self.example] if self.example is not None else 0

    def _pick_example(self) -> Index | None:
        """An element in the middle shows more than a corner, which most operations leave alone."""
        result = self.facts.results[0]
        indices = [i for i in result.values.texts if result.sets[i] > 1] if result.values else []
        known = [index for index in indices if not result.sets[index] & UNKNOWN]
        return known[len(known) // 2] if known else None

    def input_cards(self) -> list[Box]:
        cards = []
        for place, traced in enumerate(self.facts.inputs):
            if traced.values:
                heading = title(traced.name, palette.input_hue(place).dark)
                cards.append(
                    self._card(heading, traced, functools.partial(self._input_cell, traced))
                )
        return cards + _more(len(self.facts.inputs) - len(cards), "inputs")

    def cards(self, tensors: Sequence[Traced], kind: str) -> list[Box]:
        cards = [self.card(traced) for traced in tensors if traced.values]
        listed = [_one_line(traced) for traced in tensors[len(cards) :][:MAX_LISTED]]
        listed += _more(len(tensors) - len(cards) - len(listed), kind)
        return [*cards, kit.column(listed, gap=2)] if listed else cards

    def card(self, traced: Traced, heading: str = "") -> Box:
        line = kit.row(
            [title(heading or _heading(traced)), sharing_badge(traced.sharing)], 8, "middle"
        )
        return self._card(line, traced, functools.partial(self._output_cell, traced))

    def _card(self, heading: Box, traced: Traced, cell_at: "functools.partial[Cell]") -> Box:
        assert traced.values is not None
        facts = [
            f"shape {shape_text(traced.layout.shape)}",
            f"stride {shape_text(traced.layout.strides)}",
        ]
        if traced.layout.offset:
            facts[1] += f" offset {traced.layout.offset}"
        head = kit.column([heading, *map(kit.small, facts)], gap=1)
        return kit.column(
            [head, grid(traced.values.window, cell_at, width=kit.PAGE_WIDTH - 26)], gap=6
        )

    def _input_cell(self, traced: Traced, index: Index) -> Cell:
        assert traced.values is not None
        bit = traced.sets[index]
        # A mask or an index is no source, but ghosting all of it would say that it was not read.
        is_source = len(self.masks) == 1 or any(bit & m and self.used & m for m in self.masks)
        is_unused = is_source and not bit & self.used and not self.used & UNKNOWN
        return Cell(
            traced.values.texts[index],
            (palette.PAPER,) if is_unused else self._fills(bit),
            outline=palette.INK if bit & self.lit else None,
            ghost=is_unused,
            attributes=self._hover("data_holds", bit),
        )

    def _output_cell(self, traced: Traced, index: Index) -> Cell:
        assert traced.values is not None
        bits = traced.sets[index]
        is_example = traced is self.facts.results[0] and index == self.example
        attributes = self._hover("data_from", bits)
        if self.live:
            attributes |= {"tabindex": 0, "aria_label": self._sentence(traced, index, most=4)}
        outline = palette.INK if is_example else None
        return Cell(
            traced.values.texts[index],
            self._fills(bits),
            self._note(bits),
            outline,
            False,
            attributes,
        )

    def _hover(self, attribute: str, bits: int) -> dict[str, object]:
        if not self.live:
            return {}
        return {attribute: f"{sum(1 << n for n, bit in enumerate(self.drawn) if bits & bit):x}"}

    def _fills(self, bits: int) -> tuple[str, ...]:
        if bits & UNKNOWN or not bits:
            return (palette.PLAIN,)
        if len(self.masks) == 1 and bits.bit_count() == 1:
            # A lone input darkens in reading order, so that any change of order shows at a glance.
            progress = (bits.bit_length() - 2) / max(1, len(self.facts.elements) - 1)
            return (palette.input_hue(0).tint(0.1 + 0.42 * progress),)
        places = [place for place, mask in enumerate(self.masks) if bits & mask]
        return tuple(palette.input_hue(place).tint() for place in places[:4])

    def _note(self, bits: int) -> str:
        if bits & UNKNOWN or not bits:
            return "?" if bits else "new"
        if bits.bit_count() > 1:
            return f"{bits.bit_count():,} cells"
        place, index = self.facts.elements[bits.bit_length() - 2]
        source = self.facts.inputs[place]
        name = (
            source.name if len(source.path) == 1 or len(source.name) <= 5 else f"{source.path[-1]}:"
        )
        return shorten(name, 6) * (len(self.masks) > 1) + index_text(index).replace(" ", "")

    def _sentence(self, traced: Traced, index: Index, most: int) -> str:
        bits, subject = (
            traced.sets[index],
            shorten(traced.name, 30) + index_text(index) * bool(index),
        )
        if bits & UNKNOWN or not bits:
            return f"{subject} is not traced." if bits else f"{subject} comes from no input."
        sources, rest = list[str](), bits
        while rest and len(sources) < most:
            place, source = self.facts.elements[(rest & -rest).bit_length() - 2]
            sources.append(
                shorten(self.facts.inputs[place].name, 30) + index_text(source) * bool(source)
            )
            rest &= rest - 1
        more = f" and {rest.bit_count():,} more" if rest else ""
        return f"{subject} comes from {', '.join(sources)}{more}."

    def storage(self, storage: Storage) -> Box:
        def cell_at(position: int) -> Cell:
            bits = 0
            for place, layout in storage.layouts.items():
                for index in layout.readers(position):
                    bits |= self.facts.inputs[place].sets[index]
            is_used = bits & self.used
            return Cell(
                storage.texts[position],
                self._fills(bits & -bits) if is_used else (palette.PAPER,),
                outline=palette.INK if bits & self.lit else None,
                ghost=not is_used,
                attributes=self._hover("data_holds", bits),
            )

        owners = ", ".join(self.facts.inputs[place].name for place in storage.layouts)
        return kit.column(
            [kit.small(shorten(f"storage of {owners}", 60)), strip(storage, cell_at)], 2
        )

    def notes(self) -> Box:
        lines = []
        if self.facts.not_traced:
            names = ", ".join(self.facts.not_traced[:6])
            lines.append(
                kit.caption(f"Not traced: {names}. Cells marked ? depend on it.", ink=palette.WRONG)
            )
        if self.example is not None and not self.live:
            sentence = self._sentence(self.facts.results[0], self.example, most=6)
            lines.append(kit.caption(f"Outlined: {sentence}", 640, palette.INK))
        return kit.column(lines)


def _union(traced: Traced) -> int:
    return functools.reduce(operator.or_, traced.sets.flat, 0)


def _one_line(traced: Traced) -> Box:
    layout = traced.layout
    facts = f"shape {shape_text(layout.shape)}  stride {shape_text(layout.strides)}"
    return kit.small(shorten(f"{_heading(traced)}  {traced.sharing}  {facts}", 110), palette.INK)


def _heading(traced: Traced) -> str:
    if traced.sharing == "in place":
        return traced.call
    return f"{traced.name} = {traced.call}" if traced.call else traced.name


def _more(count: int, kind: str) -> list[Box]:
    return [kit.pad(kit.small(f"… {count:,} more {kind}"), y=2)] if count else []
