import numpy as np
import pytest
import torch

from tdlearn.exercises import authoring as rules
from tdlearn.exercises import check


def twice(x):
    return torch.cat([x, x])


def doubled(x):
    return x * 2


def while_loop(x):
    out, row = x.clone(), 0
    while row < len(x):
        out[row] *= 2
        row += 1
    return out


def recursive(x):
    return x * 2 if len(x) == 1 else torch.cat([x[:1] * 2, recursive(x[1:])])


def straight(x):
    """Mentions `for`, branches, catches, unpacks and reuses a helper, and never loops."""
    try:
        x.view(7)
    except RuntimeError:
        half = doubled(x) / 4 if x.ndim else x
    first, *rest = doubled(doubled(half))
    return torch.stack([first, *rest])


def filled(x):
    out = x.new_empty(2 * len(x), *x.shape[1:])
    out[: len(x)], out[len(x) :] = x, x
    return out


joiner = torch.cat

# rule, reference, answers that keep it, answers with right values that break it
CASES = {
    "view": (
        rules.returns_view,
        lambda x: x[1:].t(),
        [lambda x: x.narrow(0, 1, len(x) - 1).mT],
        [lambda x: x[1:].t().clone(), lambda x: x[list(range(1, len(x)))].t()],
    ),
    "copy": (
        rules.returns_copy,
        lambda x: x[1].clone(),
        [lambda x: x[1] + 0],
        [lambda x: x[1].detach(), lambda x: torch.from_numpy(x.numpy()[1])],
    ),
    "strides": (
        rules.same_strides,
        lambda x: x.t().contiguous(),
        [lambda x: x.t().flatten().view(x.t().shape)],
        [lambda x: x.t().clone()],
    ),
    "gradient": (
        rules.gradient_flows,
        doubled,
        [lambda x: x + x],
        [
            lambda x: torch.tensor(x.tolist()) * 2,
            lambda x: x + x.detach(),
            lambda x: torch.from_numpy(x.numpy() * 2),
            lambda x: (x * 2).detach().requires_grad_(),
        ],
    ),
    "loop": (
        rules.no_loop,
        doubled,
        [straight, lambda x: torch.einsum("ij,->ij", x, torch.tensor(2.0))],
        [
            while_loop,
            recursive,
            lambda x: torch.stack([x[i] * 2 for i in range(len(x))]),
            lambda x: torch.tensor([[2 * n for n in row] for row in x.tolist()]),
            lambda x: torch.stack(tuple(x[i] * 2 for i in range(len(x)))),
            lambda x: torch.stack(list(map(doubled, x.unbind()))),
            lambda x: torch.stack(list(map(torch.add, x.unbind(), x.unbind()))),
        ],
    ),
    "without cat": (
        rules.without("cat"),
        twice,
        [filled, lambda x: x.repeat(2, 1)],
        [
            lambda x: joiner([x, x]),
            lambda x: torch.concat([x, x]),
            lambda x: torch.vstack([x, x]),
            lambda x: torch.ops.aten.cat([x, x]),
            lambda x: torch.from_numpy(np.concatenate([x, x])),
        ],
    ),
    "without matmul": (
        rules.without("matmul", "mm", "bmm"),
        lambda x: x @ x.t(),
        [lambda x: (x[:, None] * x).sum(2)],
        [lambda x: x @ x.t(), lambda x: torch.einsum("ik,jk->ij", x, x)],
    ),
    "without plain Python": (
        rules.without("broadcast_shapes"),
        lambda x: tuple(x.shape),
        [lambda x: tuple(x.size())],
        [lambda x: tuple(torch.broadcast_shapes(x.shape))],
    ),
    "without a composite": (
        rules.without("flatten"),
        lambda x: x.flatten(),
        [lambda x: x.reshape(-1)],
        [torch.flatten, torch.nn.Flatten(0)],
    ),
}


@pytest.mark.parametrize(("rule", "reference", "keeps", "breaks"), CASES.values(), ids=CASES)
def test_a_rule_is_judged_from_behaviour(teaching, rule, reference, keeps, breaks):
    def cases():
        return [rules.numbered(3, 2), torch.randn(4, 5)]

    rules.write("own.rule", reference, cases=cases, rules=[rule], **teaching)
    for answer in keeps:
        check("own.rule", answer).require()
    for position, answer in enumerate(breaks):
        feedback = check("own.rule", answer)
        assert not feedback.passed and feedback.message.startswith("The values are right."), (
            position
        )
    with torch.no_grad():
        assert not check("own.rule", breaks[0]).passed


def test_a_misspelt_ban_is_refused():
    with pytest.raises(ValueError, match="Cannot ban 'stak'"):
        rules.without("stak")
