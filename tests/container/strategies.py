"""Random containers, indices and operations, and the oracle: the rule, spelt out with `p`."""

import math

import numpy as np
import torch
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tdlearn.container import TensorDict


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


sizes = st.sampled_from([2, 3, 1, 2, 1, 3, 0])
batches = st.lists(sizes, max_size=4).map(tuple)
features = st.lists(sizes, max_size=2).map(tuple)


def numbered(*shape):
    return torch.arange(math.prod(shape)).reshape(shape)


@st.composite
def containers(draw, batch=batches):
    """No keys or several, strided or not, perhaps with a nested level of a longer batch size."""
    batch = draw(batch)
    names = list("abcd"[: len(batch)]) if draw(st.booleans()) else None
    td = TensorDict({}, batch, names=names)
    for i in range(draw(st.integers(0, 2))):
        shape = batch + draw(features)
        x = numbered(*shape).double() + 1000 * i
        if draw(st.booleans()):  # the same values, laid out backwards
            backwards = list(reversed(range(x.ndim)))
            x = x.permute(backwards).contiguous().permute(backwards)
        td[f"x{i}"] = x
    if draw(st.booleans()):
        longer = batch + draw(features)
        extra = ["y", "z"][: len(longer) - len(batch)]
        td["team"] = TensorDict({}, longer, names=[None] * len(batch) + extra)
        if draw(st.booleans()):
            td["team", "deep", "x"] = numbered(*longer, *draw(features)).double() - 500
    return td


def leaves(td):
    return dict(td.items(True, True))


def levels(td):
    return {key: x for key, x in td.items(True) if isinstance(x, TensorDict)}


def by_the_rule(x, batch, q):
    """What becomes of entry `x` when `p` becomes `q`: each position brings its features along."""
    return x.reshape(math.prod(batch), *x.shape[len(batch) :])[q.reshape(-1)].reshape(
        q.shape + x.shape[len(batch) :]
    )


def shares_memory(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def assert_same(actual, expected):
    assert actual.batch_size == expected.batch_size
    assert actual.names == expected.names
    assert set(actual.keys()) == set(expected.keys())
    for key, entry in expected.items():
        if isinstance(entry, torch.Tensor):
            assert (actual[key].dtype, actual[key].shape) == (entry.dtype, entry.shape), key
            assert actual[key].tolist() == entry.tolist(), key
        else:
            assert_same(actual[key], entry)


def assert_follows(td, out, q):
    """`out` is `td` after the operation that turned `p` into `q`."""
    n = td.ndim
    assert type(out.batch_size) is torch.Size
    assert out.batch_size == q.shape
    assert list(out.keys(True)) == list(td.keys(True))
    for key, x in leaves(td).items():
        expected = by_the_rule(x, td.batch_size, q)
        assert out[key].shape == expected.shape
        assert torch.equal(out[key], expected)
    for key, level in levels(td).items():
        assert out[key].batch_size == q.shape + level.batch_size[n:]
        assert out[key].names == out.names + level.names[n:]
    assert_names_are_true(td, out, q)


def assert_names_are_true(td, out, q):
    """Walking along a dimension named "a" changes only the coordinate "a" of the position."""
    assert len(out.names) == q.ndim
    for dim, name in enumerate(out.names):
        if name is None:
            continue
        assert out.names.count(name) == 1
        assert name in td.names
        coordinates = np.unravel_index(q.numpy(), td.batch_size) if q.numel() else ()
        for other, coordinate in zip(td.names, coordinates, strict=False):
            assert other == name or not np.diff(coordinate, axis=dim).any()


@st.composite
def index_parts(draw, batch, at):
    """One part of an index for dimension `at`, and how many dimensions it uses. Some are wrong."""
    size = batch[at] if at < len(batch) else 2
    position = st.one_of(*[st.integers(-size, max(size - 1, -size))] * 5, st.integers(-4, 4))
    wrap = draw(st.sampled_from([torch.as_tensor, torch.Tensor.numpy, torch.Tensor.tolist]))
    kinds = ["int", "slice", "positions", "mask", "None", "...", "bool", "slice", "int"]
    kind = draw(st.sampled_from(kinds))
    if kind == "int":
        return draw(st.sampled_from([int, int, np.int64, torch.tensor]))(draw(position)), 1
    if kind == "slice":
        ends = st.none() | st.integers(-4, 4)
        step = st.sampled_from([None, None, None, None, 1, 2, 3, -1, 0])
        return slice(draw(ends), draw(ends), draw(step)), 1
    if kind == "positions":
        shape = draw(st.sampled_from([(2,), (1,), (2,), (2, 1), (1, 2), (0,), ()]))
        values = [draw(position) for _ in range(math.prod(shape))]
        dtype = draw(st.sampled_from([torch.int64, torch.int32]))
        return wrap(torch.tensor(values, dtype=dtype).reshape(shape)), 1
    if kind == "mask":
        shape = batch[at : at + draw(st.integers(1, 2))] or (2,)
        values = [draw(st.booleans()) for _ in range(math.prod(shape))]
        return wrap(torch.tensor(values, dtype=torch.bool).reshape(shape)), len(shape)
    if kind == "bool":
        return wrap(torch.tensor(draw(st.sampled_from([True, True, False])))), 0
    return (None, 0) if kind == "None" else (..., draw(st.integers(0, max(0, len(batch) - at))))


@st.composite
def indices(draw, batch):
    parts, at = [], 0
    for _ in range(draw(st.integers(0, len(batch) + 2))):
        if at >= len(batch) and draw(st.integers(0, 2)):
            break
        part, width = draw(index_parts(tuple(batch), at))
        parts.append(part)
        at += width
    return parts[0] if len(parts) == 1 and draw(st.booleans()) else tuple(parts)


@st.composite
def factors(draw, total):
    """A shape of `total` elements, usually; sometimes with a -1."""
    shape = []
    for _ in range(draw(st.integers(0, 2))):
        size = draw(st.sampled_from([d for d in (2, 1, 3, 4, 6) if total % d == 0]))
        shape.append(size)
        total //= size
    return shape + draw(st.sampled_from([[total], [-1], [total], [], [5], [-1, -1]]))


@st.composite
def arguments(draw, name, batch):
    """Arguments for the method `name`, most of them legal for `batch`."""
    n = len(batch)
    dims = st.one_of(*[st.integers(-max(n, 1), max(n - 1, 0))] * 3, st.integers(-n - 2, n + 1))
    dim = draw(dims)
    size = batch[dim] if -n <= dim < n else 1

    def spread(values):
        return tuple(values) if values and draw(st.booleans()) else (values,)

    if name in ("reshape", "view"):
        return spread(draw(factors(math.prod(batch))))
    if name == "expand":
        old = [draw(st.sampled_from([s, -1, s, 2])) for s in batch]
        return spread(draw(st.lists(sizes, max_size=2)) + old[draw(st.sampled_from([0, 0, 1])) :])
    if name == "permute":
        order = [d - n * draw(st.booleans()) for d in draw(st.permutations(range(n)))]
        return spread(draw(st.sampled_from([order, order, order, [*order[1:], dim], [*order, n]])))
    if name == "gather":
        shape = [draw(sizes) if d == dim % n else draw(st.integers(0, s) | st.just(s))
                 for d, s in enumerate(batch)]  # fmt: skip
        shape = draw(st.sampled_from([shape, shape, shape, shape[1:], [*shape, 1]]))
        return dim, numbered(*shape) * 5 // 3 % max(1, size + draw(st.sampled_from([0, 0, 1])))
    cut = draw(st.integers(0, size))
    options = {
        "flatten": [(), (dim,), (dim, draw(dims))],
        "unflatten": [(dim, draw(factors(size)))],
        "squeeze": [(), (dim,), ((dim, draw(dims)),), ((),)],
        "unsqueeze": [(dim,), (n,), (-n - 1,)],
        "transpose": [(dim, draw(dims))],
        "split": [(cut + 1,), (cut, dim), ([cut, size - cut], dim), ([cut, 1], dim)],
        "chunk": [(cut + 1,), (cut + 2, dim), (cut, dim)],
        "unbind": [(), (dim,)],
    }
    return draw(st.sampled_from(options[name]))


SHAPE_OPERATIONS = [
    *("reshape", "view", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose"),
    *("expand", "split", "chunk", "unbind", "gather"),
]
REFUSALS = (IndexError, RuntimeError, TypeError, ValueError)


def attempt(fn):
    """The result, or the error."""
    try:
        return fn()
    except REFUSALS as error:
        return error
