"""Questions about the shape of a result: indexing, broadcasting, stack and cat, batches."""

from collections.abc import Callable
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
from tdlearn.pictures import Picture, show, show_broadcast
from tdlearn.tracing import trace


def _traced(expression: str, *names: str) -> Callable[[Variables], Picture]:
    """Draws where each element of `y` came from, or just the inputs if there is no `y`."""

    def draw(variables: Variables) -> Picture:
        inputs = {name: variables[name] for name in names}
        if "y" not in variables:
            return show(**inputs)
        function = execute(f"function = lambda {listed(names)}: {expression}")["function"]
        return trace(function, *inputs.values()).picture

    return draw


_INDEX_RULES = {
    "integer": "An integer removes its dimension.",
    "slice": "A slice keeps its dimension, even at length 1, and stops before its end.",
    "None": "`None` inserts a dimension of size 1.",
    "...": "`...` stands for all the dimensions that the other indexes leave over.",
    "list": "A list keeps its dimension, with one entry for each number in it.",
    "lists": "Two lists are read in pairs, and give one dimension between them.",
    "mask": "A mask replaces the dimensions it covers by one, with an entry for each `True`.",
}


def _index_item(random: Random, kind: str, size: int, level: int) -> str:
    if kind == "integer":
        return str(random.randrange(-size if level else 0, size))
    if kind == "list":
        return str(random.choices(range(size), k=random.randint(1, 3)))
    cut = random.randrange(1, size)
    slices = [":", f"{cut}:", f":{cut}", f"{cut - 1}:{random.randint(cut, size)}"]
    return random.choice(slices + ([f":-{cut}", f"-{cut}:", "::2", "1::2"] if level else []))


def _advanced_index(random: Random, shape: tuple[int, ...]) -> tuple[list[str], list[str]]:
    if random.random() < 0.5:
        covered = random.choice(["x", "x[..., 0]", "x[:, 0, 0]"])
        last = execute(f"x = {counting(shape)}\nlast = int({covered}.max())")["last"]
        return ["mask"], [f"{covered} > {random.randrange(max(0, last - 9), last)}"]
    count, first = random.randint(2, 3), random.randrange(2)
    kinds = ["lists" if dim in (first, first + 1) else "slice" for dim in range(3)]
    return kinds, [
        str(random.choices(range(size), k=count))
        if kind == "lists"
        else _index_item(random, kind, size, 3)
        for kind, size in zip(kinds, shape, strict=True)
    ]


def _basic_index(random: Random, shape: tuple[int, ...], level: int) -> tuple[list[str], list[str]]:
    kinds = random.choices(["integer", "slice"], weights=[2, 3], k=len(shape))
    if level >= 2 and "integer" not in kinds:
        kinds[random.randrange(len(shape))] = "list"
    items = [_index_item(random, *pair, level) for pair in zip(kinds, shape, strict=True)]
    if level >= 2 and random.random() < 0.5:
        skipped = random.randint(1, 2)
        kinds[:skipped], items[:skipped] = ["..."], ["..."]
    if level and random.random() < 0.3 * level:
        position = random.randint(0, len(items))
        kinds.insert(position, "None")
        items.insert(position, "None")
    return kinds, items


def indexing(random: Random, level: int) -> Question:
    shape = distinct_sizes(random, 2 if level == 0 else 3)
    is_advanced = level == 3 and random.random() < 0.7
    kinds, items = (
        _advanced_index(random, shape) if is_advanced else _basic_index(random, shape, level)
    )
    pairs = zip(kinds, items, strict=True)
    kept = [f"{item}:{int(item) + 1 or ''}" if kind == "integer" else item for kind, item in pairs]
    expression = f"x[{listed(items)}]"
    if shape_after(f"x = {counting(shape)}\ny = {expression}") == shape:  # nothing to work out
        return indexing(random, level)
    return Question(
        f"x = {counting(shape)}",
        f"y = {expression}",
        "y.shape",
        "shape",
        " ".join(_INDEX_RULES[kind] for kind in dict.fromkeys(kinds)),
        _traced(expression, "x"),
        mistakes=[
            Mistake(
                "an integer keeps its dimension",
                f"y = x[{listed(kept)}]",
                f"Your shape is that of `x[{listed(kept)}]`.",
            )
        ],
    )


def _operand(random: Random, shape: tuple[int, ...], shorten: bool) -> list[int]:
    kept = shape[random.randrange(len(shape)) :] if shorten else shape
    return [size if random.random() < 0.6 else 1 for size in kept]


def broadcasting(random: Random, level: int) -> Question:
    shape = distinct_sizes(random, 2 if level == 0 else 3)
    a, b = _operand(random, shape, False), _operand(random, shape, level > 0)
    if random.random() < 0.25:
        b = random.sample(shape, len(b))
    if a == b:  # nothing to stretch
        return broadcasting(random, level)
    setup, right = f"a = torch.ones({listed(a)})\nb = torch.ones({listed(b)})", "b"
    if level == 2:
        right = random.choice(["b[:, None]", "b[..., None]", "b[None]", "b[0]"])
    elif level == 3:
        keepdim = random.choice(["", "", ", keepdim=True"])
        setup = f"a = torch.ones({listed([random.choice([1, *shape, *shape]) for _ in shape])})"
        right = f"a.{random.choice(['sum', 'mean'])}({random.randrange(-1, 3)}{keepdim})"
    left_shape, right_shape = shape_after(setup, "a"), shape_after(f"{setup}\ny = {right}")
    rank = max(len(left_shape), len(right_shape))
    padded = [sizes + (1,) * (rank - len(sizes)) for sizes in (left_shape, right_shape)]
    return Question(
        setup,
        f"y = a {random.choice('+-*')} {right}",
        "y.shape",
        "shape",
        f"`a` has shape {left_shape} and `{right}` has shape {right_shape}.",
        lambda _: show_broadcast({"a": left_shape, right: right_shape}),
        may_fail=True,
        mistakes=[
            Mistake(
                "aligning from the left",
                f"y = torch.ones({padded[0]}) + torch.ones({padded[1]})",
                "That would happen if shapes lined up from the left.",
            )
        ],
    )


_JOIN_RULES = {
    "stack": "`stack` needs equal shapes. It inserts a dimension with one entry per piece, and "
    "`dim` counts the dimensions of the result.",
    "cat": "`cat` adds up the sizes along a dimension that the pieces already have. All the "
    "other sizes must agree.",
}


def stack_and_cat(random: Random, level: int) -> Question:
    join, other = random.sample(["stack", "cat"], 2)
    shape = random.sample([2, 3, 4], random.randint(1, 2) if level == 0 else 2)
    names = "abc"[: 2 if level == 3 else random.randint(2, 3)]
    shapes = [list(shape) for _ in names]
    dims = len(shape) + (join == "stack")
    dim = random.randrange(-dims if level else 0, dims)
    if level >= 2 and random.random() < (0.7 if join == "cat" else 0.2):
        shapes[-1][dim if join == "cat" and random.random() < 0.7 else random.randrange(2)] = 1
    elif level >= 2 and random.random() < 0.2:
        dim = random.choice([dims, -dims - 1])
    lines = [f"{name} = {counting(shapes[k], 20 * k)}" for k, name in enumerate(names)]
    pieces = listed(names)
    expression, why = f"torch.{join}([{pieces}], dim={dim})", _JOIN_RULES[join]
    mistaken = f"y = torch.{other}([{pieces}], dim={dim})"
    mistakes = [Mistake(f"{other} instead of {join}", mistaken, f"That is what `{other}` does.")]
    if level == 3:
        second = expression.replace("[a, b]", "[b, a]")
        expression = f"torch.{other}([{expression}, {second}], dim={random.randrange(-2, 2)})"
        why, mistakes = " ".join(_JOIN_RULES.values()), []
    return Question(
        "\n".join(lines),
        f"y = {expression}",
        "y.shape",
        "shape",
        why,
        _traced(expression, *names),
        may_fail=level >= 2,
        mistakes=mistakes,
    )


def _batch_step(random: Random, batch: tuple[int, ...], level: int) -> str:
    """An operation on a batch of two dimensions, with `{}` where its operand goes."""
    rows, columns = batch
    row, column = random.randrange(rows), random.randrange(columns)
    steps = [
        [f"{{}}[{row}]", f"{{}}[:, {column}]", f"{{}}[{row}, {column}]", "{}[1:]", "{}[:, :-1]"],
        [f"{{}}[..., {column}]", "{}.reshape(-1)", "{}.permute(1, 0)", "{}[None]", "{}[:, None]"],
        [
            "{}.unsqueeze(-1)",
            f"{{}}.reshape({random.choice([rows, columns, 7])}, -1)",
            f"{{}}[{row}, {column}, 0]",
            f"torch.stack([{{0}}, {{0}}], dim={random.randrange(-1, 3)})",
            f"torch.cat([{{0}}, {{0}}], dim={random.randrange(-1, 3)})",
        ],
    ]
    return random.choice(steps[level])


def batch_shapes(random: Random, level: int) -> Question:
    *sizes, features = distinct_sizes(random, 3)
    batch = tuple(sizes)
    setup = (
        f"obs = {counting((*batch, features))}\n"
        f'td = TensorDict({{"obs": obs}}, batch_size=[{listed(batch)}])'
    )
    step = _batch_step(random, batch, min(level, 2))
    if level == 3:
        step += random.choice(["[0]", "[..., 0]", "[..., None]", ".flatten()", ".transpose(0, -1)"])
    asked = random.choice(["y.batch_size", 'y["obs"].shape'])
    plain = f"y = {step.format('obs')}\ny = TensorDict({{'obs': y}}, y.shape)"
    return Question(
        setup,
        f"y = {step.format('td')}",
        asked,
        "shape",
        f"The batch changes as a tensor of shape {batch} would, and fails where that would fail. "
        f"`obs` keeps its {features} features behind the batch dimensions.",
        lambda variables: show(
            **{name: variables[name] for name in ("td", "y") if name in variables}
        ),
        may_fail=level >= 2,
        mistakes=[
            Mistake(
                "features treated as batch dimensions",
                plain,
                "Your answer fits the plain tensor `obs`, where every dimension counts.",
            )
        ],
    )
