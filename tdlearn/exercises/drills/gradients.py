"""Questions about the gradient that a short computation gives its input."""

from random import Random

from tdlearn.exercises.drills.question import Question, Variables
from tdlearn.exercises.exercise import Mistake
from tdlearn.pictures import Picture
from tdlearn.tracing import trace_backward

_TWICE = "`a` is used twice, and gets the sum of both gradients."
_LOSSES = [
    {
        "({k} * a).sum()": "Each element of `a` is multiplied by {k} on its way into the sum.",
        "(a * b).sum()": "In a product, each factor's gradient is the other factor.",
        "({k} * b - a).sum()": "Subtraction hands the gradient to `a` with its sign changed.",
        "(a + {k} * b).sum()": "Addition hands the gradient on unchanged, whatever is added.",
        "(a**2).sum()": "The derivative of `a**2` is `2 * a`.",
    },
    {
        "({k} * a**2).sum()": "The derivative of `a**2` is `2 * a`, and the factor {k} stays.",
        "(a * b).mean()": "`mean` gives each of the two elements half of the gradient.",
        "((a - b) ** 2).sum()": "By the chain rule the gradient is `2 * (a - b)`.",
        "{k} * a[1] * b[0]": "Only `a[1]` is used, so the other element's gradient is 0.",
        "(a**3).sum()": "The derivative of `a**3` is `3 * a**2`.",
    },
    {
        "(a * b + {k} * a).sum()": _TWICE,
        "(a * (a + b)).sum()": _TWICE,
        "(a.detach() * a).sum()": "The detached factor is a constant, so only the other counts.",
        "(a.flip(0) * b).sum()": "The gradient `b` is flipped on its way back to `a`.",
        "(a[0] * b).sum()": "`a[0]` is broadcast over `b`, and gets the sum over its copies.",
    },
    {
        "(a[:, None] * b).sum()": "Broadcasting uses each element of `a` with all of `b`.",
        "a.sum() ** 2": "Every element gets the same gradient, `2 * a.sum()`.",
        "(torch.stack([a, b, {k} * a]) * b).sum()": _TWICE,
        "(a[[0, 0]] * b).sum()": "`a[0]` is picked twice and `a[1]` never.",
        "{k} * (a * b).max()": "`max` hands the gradient to the largest element alone.",
    },
]


def _draw(variables: Variables) -> Picture:
    return trace_backward(variables["loss"], a=variables["a"]).picture


def gradients(random: Random, level: int) -> Question:
    a, b = (random.sample([1.0, 2.0, 3.0, 4.0, 5.0], 2) for _ in "ab")
    if a[0] * b[0] == a[1] * b[1]:  # a tie in `max` is a topic of its own
        b.reverse()
    k = random.randint(2, 5)
    loss, why = (text.format(k=k) for text in random.choice(list(_LOSSES[level].items())))
    setup = f"a = torch.tensor({a}, requires_grad=True)"
    if "b" in loss:
        setup += f"\nb = torch.tensor({b})"
    return Question(
        f"{setup}\nloss = {loss}",
        "loss.backward()",
        "a.grad",
        "gradient",
        why,
        _draw,
        mistakes=[
            Mistake(
                "detach changes nothing",
                f"({loss.replace('.detach()', '')}).backward()",
                "That is the gradient without `detach`.",
            )
        ],
        draw_before=True,
    )
