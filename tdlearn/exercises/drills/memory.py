"""Questions about storage: strides and offsets, and whether a result is a view."""

from random import Random

from tdlearn.exercises.drills.question import (
    Question,
    Variables,
    counting,
    distinct_sizes,
    execute,
    listed,
    shape_after,
)
from tdlearn.exercises.exercise import Mistake
from tdlearn.pictures import Picture, show_storage

_CONTIGUOUS = "In `x`, a dimension's stride is the product of the sizes after it."
_REORDER = "Reordering dimensions reorders their strides, and moves nothing."
_SELECT = "An integer drops its dimension's stride, and adds that many strides to the offset."
_SLICE = "A slice adds `start` strides to the offset, and multiplies the stride by its step."
_EXPAND = "A dimension made by `expand` has stride 0."
_EVEN_STEPS = "one stride can walk through the elements in reading order"

_LAST_STEPS = [
    {
        ".clone()": "`clone` always copies.",
        " + 0": "Arithmetic writes its result into a new storage.",
        ".transpose(0, 1)": _REORDER,
        "[1:]": "A slice only changes sizes, strides and the offset.",
        "[0]": "An integer index only drops a dimension and moves the offset.",
        ".float()": "`x` holds integers, and another dtype needs another storage.",
    },
    {
        "[[0, 1]]": "Indexing with a list copies, even where a slice could do the same.",
        ".flip(0)": "torch has no negative strides, so `flip` copies.",
        ".detach()": "`detach` leaves the graph and keeps the storage.",
        ".long()": "`x` is int64 already, so there is nothing to convert.",
        "[None].repeat_interleave(2, dim=0)": "Repeating writes every element out again.",
        ".unsqueeze(0)": "A new dimension of size 1 needs no new elements.",
        ".contiguous()": "`x` is contiguous already, so `contiguous` has nothing to do.",
    },
    {
        ".contiguous()": "`contiguous` copies unless the elements lie side by side in reading "
        "order.",
        ".reshape(-1)": f"`reshape(-1)` gives a view if {_EVEN_STEPS}, and copies if not.",
        ".flatten()": f"`flatten` gives a view if {_EVEN_STEPS}, and copies if not.",
        ".view(-1)": f"`view(-1)` never copies: it fails unless {_EVEN_STEPS}.",
    },
]


def _draw(variables: Variables) -> Picture:
    return show_storage(**{name: value for name, value in variables.items() if name in ("x", "y")})


def _view_step(random: Random, shape: tuple[int, ...], expand: bool) -> tuple[str, str]:
    """Code that makes a view with no dimension of size 1, whose stride would mean nothing."""
    dim = random.randrange(len(shape))
    lead, size = ":, " * dim, shape[dim]
    steps = [(f".expand(2, {listed(shape)})", _EXPAND)] if expand and len(shape) < 3 else []
    if len(shape) > 1:
        order = list(range(len(shape)))
        while order == sorted(order):
            random.shuffle(order)
        steps.append((".t()" if len(shape) == 2 else f".permute({listed(order)})", _REORDER))
        steps.append((f"[{lead}{random.randrange(size)}]", _SELECT))
    cuts = ["1:", ":-1", "::2", *(["1::2", "2:"] if size > 3 else [])] if size > 2 else []
    if cuts or not steps:
        steps.append((f"[{lead}{random.choice(cuts or [':'])}]", _SLICE))
    return random.choice(steps)


def _chain(random: Random, setup: str, length: int, expand: bool) -> tuple[str, list[str]]:
    expression, rules = "x", []
    for _ in range(length):
        step, rule = _view_step(random, shape_after(f"{setup}\ny = {expression}"), expand)
        expression += step
        rules.append(rule)
    return expression, list(dict.fromkeys(rules))


def strides(random: Random, level: int) -> Question:
    rank = 2 if level == 0 else random.randint(2, 3)
    setup = f"x = {counting(distinct_sizes(random, rank))}"
    expression, rules = _chain(random, setup, max(1, level), expand=level == 3)
    wants_offset = "[" in expression and random.random() < 0.4
    return Question(
        setup,
        f"y = {expression}",
        "y.storage_offset()" if wants_offset else "y.stride()",
        "number" if wants_offset else "strides",
        " ".join([_CONTIGUOUS, *rules]),
        _draw,
        mistakes=[
            Mistake(
                "a view has a layout of its own",
                f"y = torch.empty({expression}.shape)",
                "That would be true of a fresh tensor of this shape. `y` reads the storage of `x`.",
            )
        ],
    )


def view_or_copy(random: Random, level: int) -> Question:
    setup = f"x = {counting(distinct_sizes(random, 3 if level == 3 else 2))}"
    expression, _ = _chain(random, setup, max(0, level - 1), expand=False)
    step, why = random.choice(list(_LAST_STEPS[min(level, 2)].items()))
    if level >= 2:
        before = execute(f"{setup}\ny = {expression}")["y"]
        why += f" `{expression}` has shape {tuple(before.shape)} and strides {before.stride()}."
    return Question(setup, f"y = {expression}{step}", "x, y", "view", why, _draw, level >= 2)
