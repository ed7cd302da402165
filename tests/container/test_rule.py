"""Reading, assigning and every shape operation, judged by what torch does to `p`."""

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from tdlearn.container import TensorDict
from tests.container.strategies import (
    SHAPE_OPERATIONS,
    arguments,
    assert_follows,
    assert_same,
    attempt,
    by_the_rule,
    containers,
    examples,
    indices,
    leaves,
    levels,
    numbered,
    shares_memory,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore:Using a non-tuple sequence"),
    pytest.mark.filterwarnings("ignore:An out of bounds index"),
]


def assert_gradients_follow(td, out, q):
    for key, x in leaves(td).items():
        weights = numbered(*out[key].shape).double() + 1
        (actual,) = torch.autograd.grad(out[key], x, weights, retain_graph=True)
        (expected,) = torch.autograd.grad(by_the_rule(x, td.batch_size, q), x, weights)
        assert torch.equal(actual, expected)


def check(td, operation, may_copy=False):
    """`operation` does to `td` what it does to `p`, including how it fails."""
    for x in leaves(td).values():
        x.requires_grad_()
    p = numbered(*td.batch_size)
    expected = attempt(lambda: operation(p))
    if isinstance(expected, Exception):
        with pytest.raises(type(expected)):
            operation(td)
        return
    actual = operation(td)
    if isinstance(expected, torch.Tensor):
        actual, expected = (actual,), (expected,)
    for out, q in zip(actual, expected, strict=True):
        assert_follows(td, out, q)
        assert_gradients_follow(td, out, q)
        for key, x in leaves(td).items():
            if out[key].numel() and (x.is_contiguous() or not may_copy):
                assert shares_memory(out[key], x) == shares_memory(q, p)


@examples(700)
@given(containers(), st.data())
def test_reading(td, data):
    index = data.draw(indices(td.batch_size))
    check(td, lambda x: x[index])


@pytest.mark.parametrize("name", SHAPE_OPERATIONS)
@examples(90)
@given(containers(), st.data())
def test_shape_operation(name, td, data):
    args = data.draw(arguments(name, td.batch_size))
    td = td.contiguous() if name == "view" else td
    td = td.rename(None) if name == "gather" else td  # it mixes positions, yet the names stay
    check(td, lambda x: getattr(x, name)(*args), may_copy=name in ("reshape", "flatten"))


@examples(100)
@given(containers(), st.data())
def test_view_and_reshape_copy_exactly_when_torch_would(td, data):
    args = data.draw(arguments("view", td.batch_size))
    q = attempt(lambda: numbered(*td.batch_size).view(*args))
    assume(isinstance(q, torch.Tensor))
    views = {
        key: isinstance(attempt(lambda x=x: x.view(q.shape + x.shape[td.ndim :])), torch.Tensor)
        for key, x in leaves(td).items()
    }
    assert isinstance(attempt(lambda: td.view(*args)), TensorDict) == all(views.values())
    for key, x in leaves(td.reshape(*args)).items():
        assert not x.numel() or shares_memory(x, td[key]) == views[key]


@examples(40)
@given(containers())
def test_iteration_and_sizes(td):
    check(td, tuple)
    p = numbered(*td.batch_size)
    assert (td.shape, td.ndim, td.batch_dims, td.numel()) == (p.shape, p.ndim, p.ndim, p.numel())
    assert not p.ndim or len(td) == len(p)


@examples(400)
@given(containers(), st.data())
def test_assigning(td, data):
    index, p, n = data.draw(indices(td.batch_size)), numbered(*td.batch_size), td.ndim
    before = td.clone()
    q = attempt(lambda: p[index])
    if isinstance(q, Exception):
        with pytest.raises(type(q)):
            td[index] = 0
        assert_same(td, before)
        return
    assume(q.unique().numel() == q.numel())  # torch does not say which of two writes wins
    tail = q.shape[data.draw(st.integers(0, q.ndim)) :]
    batch = [data.draw(st.sampled_from([s, s, s, s, 1, 1, 4])) for s in tail]
    batch = [1] * data.draw(st.sampled_from([0, 0, 0, 1])) + batch
    value = TensorDict({"new": numbered(*batch, 2) + 1}, batch)
    for key, x in leaves(td).items():
        value[key] = (-numbered(*batch, *x.shape[n:]).double() - 2000).requires_grad_()

    origin = torch.full_like(p, -1)  # which position of the value each position receives
    if isinstance(attempt(lambda: q.clone().__setitem__(..., numbered(*batch))), Exception):
        with pytest.raises(RuntimeError, match="batch size"):
            td[index] = value
        assert_same(td, before)
        return
    origin[index] = numbered(*batch)
    old = leaves(td)
    td[index] = value

    before["new"] = torch.zeros(*p.shape, 2, dtype=torch.int64)
    written = origin >= 0
    for key, source in leaves(value).items():
        expected = before[key].clone()
        expected[written] = by_the_rule(source, batch, origin[written])
        assert td[key].dtype == expected.dtype
        assert torch.equal(td[key], expected)
        if key != "new" and written.any() and source.numel():
            assert td[key] is old[key]
            gradients = [torch.autograd.grad(x.sum(), source)[0] for x in (td[key], expected)]
            assert torch.equal(*gradients)
    for key, level in levels(before).items():
        assert (td[key].batch_size, td[key].names) == (level.batch_size, level.names)


@pytest.mark.parametrize("join", [torch.stack, torch.cat])
@examples(100)
@given(containers(), st.data())
def test_joining(join, td, data):
    """Join pieces of one container, so that the result is again some positions of its `p`."""
    for x in leaves(td).values():
        x.requires_grad_()
    dim = data.draw(st.integers(-td.ndim - 2, td.ndim + 1))
    cut = (slice(None),) * (dim % td.ndim) + (slice(1, None),) if td.ndim else ()
    pieces = data.draw(st.lists(st.sampled_from([(), (), cut]), min_size=1, max_size=3))
    p = numbered(*td.batch_size)
    q = attempt(lambda: join([p[piece] for piece in pieces], dim))
    # torch.cat has a legacy exception: it takes any dim for tensors of shape (0,).
    if isinstance(q, Exception) or not -q.ndim <= dim < q.ndim:
        with pytest.raises((IndexError, RuntimeError)):
            join([td[piece] for piece in pieces], dim)
        return
    out = join([td[piece] for piece in pieces], dim)
    assert_follows(td, out, q)
    assert_gradients_follow(td, out, q)
    assert [name for name in out.names if name] == [name for name in td.names if name]
    assert not any(x.numel() and shares_memory(x, out[key]) for key, x in leaves(td).items())


@pytest.mark.parametrize("name", ["sum", "mean", "all", "any"])
@examples(40)
@given(containers(), st.data())
def test_reducing(name, td, data):
    dim, p = data.draw(st.integers(-td.ndim - 1, td.ndim)), numbered(*td.batch_size)
    q = attempt(lambda: p.sum(dim))
    if isinstance(q, Exception):
        with pytest.raises(type(q)):
            getattr(td, name)(dim)
        return
    out = getattr(td, name)(dim)
    assert out.batch_size == q.shape
    assert out.names == [name for d, name in enumerate(td.names) if d != dim % td.ndim]
    rows = torch.atleast_1d(p).movedim(dim, 0)
    for key, x in leaves(td).items():
        expected = getattr(by_the_rule(x, p.shape, rows), name)(0)
        torch.testing.assert_close(out[key], expected, equal_nan=True)


MASK = torch.tensor([True, False])


@pytest.mark.parametrize(
    ("operation", "names"),
    [
        (lambda td: td[0], "b c"),
        (lambda td: td[1:], "a b c"),
        (lambda td: td[..., 0], "a b"),
        (lambda td: td[None, :, None], "- a - b c"),
        (lambda td: td[MASK], "a b c"),
        (lambda td: td[:, :, [0, 1]], "a b c"),
        (lambda td: td[0, :, [0, 1]], "b c"),
        (lambda td: td[torch.tensor([[0, 1]])], "- - b c"),
        (lambda td: td[torch.ones(2, 1, dtype=torch.bool)], "- c"),
        (lambda td: td[:, [0], [1]], "a -"),
        (lambda td: td[[0], :, [1]], "- b"),
        (lambda td: td[:, True], "a - b c"),
        (lambda td: td.reshape(2, 1, 4), "a b c"),
        (lambda td: td.reshape(2, 1, 2, 2), "a b - -"),
        (lambda td: td.view(1, 2, 4), "- - c"),
        (lambda td: td.reshape(8), "-"),
        (lambda td: td.flatten(1), "a -"),
        (lambda td: td.flatten(1, 1), "a b c"),
        (lambda td: td.unflatten(-1, (2, 2)), "a b - -"),
        (lambda td: td.squeeze(), "a c"),
        (lambda td: td.unsqueeze(-1), "a b c -"),
        (lambda td: td.permute(2, 0, 1), "c a b"),
        (lambda td: td.transpose(0, -1), "c b a"),
        (lambda td: td.expand(5, 2, 3, 4), "- a b c"),
        (lambda td: td.split(1, 2)[3], "a b c"),
        (lambda td: td.chunk(2)[0], "a b c"),
        (lambda td: td.unbind(1)[0], "a c"),
        (lambda td: td.gather(2, torch.zeros(2, 1, 1, dtype=torch.long)), "a b c"),
        (lambda td: torch.stack([td.rename(None), td], 1), "a - b c"),
        (lambda td: td.sum((0, 2)), "b"),
        (lambda td: td.mean(0, keepdim=True), "a b c"),
        (lambda td: (1 - td * td).clone().detach().contiguous().cpu().apply(abs), "a b c"),
        (lambda td: td.select("n").exclude("x").flatten_keys().unflatten_keys(), "a b c"),
    ],
)
def test_names_are_carried(operation, names):
    td = TensorDict({("n", "x"): torch.ones(2, 1, 4, 3)}, [2, 1, 4], names=["a", "b", "c"])
    out = operation(td)
    assert out.names == out["n"].names == [None if n == "-" else n for n in names.split()]


@pytest.mark.parametrize(
    "index",
    [
        (None, 0, ..., None),
        (..., 0, ...),
        [False, True],
        [[0, 1], [2, 0]],
        [..., 0],
        [slice(None), [0, 2]],
        [],
        range(2),
        ((0, 1), (2, 2)),
        ([0], ..., [1]),
        slice(torch.tensor(1), None),
        slice(-(10**15), 10**15),
        slice(0.5, None),
        1.0,
        {0},
        (0, 0, 0),
        [5],
    ],
    ids=repr,
)
@pytest.mark.parametrize("keys", [[], ["x"]])
def test_unusual_indices(index, keys):
    td = TensorDict({key: numbered(2, 3, 4).double() for key in keys}, [2, 3], names=["a", "b"])
    check(td, lambda x: x[index])


def test_a_size_given_as_a_tensor_is_read_afresh():
    td, rows = TensorDict({"x": numbered(12)}, [12]), torch.tensor(2)
    assert td.reshape(rows, -1).batch_size == (2, 6)
    assert td.reshape(rows.add_(1), -1).batch_size == (3, 4)


def test_views_of_an_enormous_batch_allocate_nothing():
    size = 10**15
    td = TensorDict({"x": torch.arange(2)}).expand(size, 4)
    assert td[size - 1, 3]["x"].tolist() == td[[7], [1]][0]["x"].tolist() == [0, 1]
    assert next(iter(td)).batch_size == (4,)
    assert td[::2].transpose(0, 1).flatten().batch_size == (2 * size,)
    assert td.chunk(2)[1].view(-1, 2, 2).batch_size == (size // 2, 2, 2)
