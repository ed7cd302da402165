import itertools
import operator

import numpy as np
import pytest
import torch

from tdlearn.named import NamedTensor

OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]


@pytest.fixture
def image():
    return NamedTensor(torch.arange(1.0, 25).reshape(3, 2, 4), ["channels", "rows", "columns"])


def test_a_photograph_to_grey(image):
    weights = torch.tensor([0.2126, 0.7152, 0.0722], requires_grad=True)
    aligned = NamedTensor(weights, ["channels"]).align_as(image)
    grey = (image * aligned).sum("channels")
    assert (aligned.shape, grey.names) == ((3, 1, 1), ("rows", "columns"))
    torch.testing.assert_close(grey.rename(None), torch.einsum("crw,c->rw", image.tensor, weights))
    grey.sum().tensor.backward()
    assert torch.equal(weights.grad, image.tensor.sum((1, 2)))


def test_refining_and_renaming(image):
    plain = NamedTensor(image.tensor, [None] * 3)
    assert plain.refine_names(..., "w").names == (None, None, "w")
    assert plain.refine_names("c", ..., "w").refine_names("c", "h", ...).names == ("c", "h", "w")
    assert image.refine_names(..., *image.names).names == image.names
    assert image.rename(rows="columns", columns="rows").names == ("channels", "columns", "rows")
    assert image.rename("c", ..., None).names == ("c", "rows", None)
    assert image.rename(None) is image.tensor


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_align_to_is_a_permuted_view(image, order):
    aligned = image.align_to("batch", *(image.names[d] for d in order))
    assert torch.equal(aligned.tensor, image.tensor.permute(order)[None])
    assert aligned.tensor.data_ptr() == image.tensor.data_ptr()


@pytest.mark.parametrize("method", ["align_to", "rename", "refine_names"])
def test_a_list_of_names_is_told_to_be_unpacked(image, method):
    with pytest.raises(TypeError, match="one by one"):
        getattr(image, method)(list(image.names))


def test_align_to_with_an_ellipsis(image):
    aligned = image.rename(rows=None).align_to("columns", ..., "new")
    assert aligned.names == ("columns", "channels", None, "new")
    assert torch.equal(aligned.tensor, image.tensor.permute(2, 0, 1)[..., None])


@pytest.mark.parametrize("name", ["sum", "mean"])
@pytest.mark.parametrize(
    ("dim", "dims", "left"),
    [
        ("rows", 1, ("channels", "columns")),
        (-1, 2, ("channels", "rows")),
        (0, 0, ("rows", "columns")),
        (["columns", 0], (0, 2), ("rows",)),
        (None, (0, 1, 2), ()),
    ],
)
def test_reductions(image, name, dim, dims, left):
    out, kept = getattr(image, name)(dim), getattr(image, name)(dim, keepdim=True)
    assert (out.names, kept.names) == (left, image.names)
    assert torch.equal(out.tensor, getattr(image.tensor, name)(dims))
    assert torch.equal(kept.tensor, getattr(image.tensor, name)(dims, keepdim=True))


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize("other", [2, np.float32(2), torch.arange(1.0, 5)], ids=repr)
def test_arithmetic_with_unnamed_operands(image, op, other):
    x, plain = image.tensor, torch.as_tensor(other)
    for out, expected in [(op(image, other), op(x, plain)), (op(other, image), op(plain, x))]:
        assert out.names == image.names
        torch.testing.assert_close(out.tensor, expected)


@pytest.mark.parametrize("op", OPERATORS)
def test_arithmetic_checks_names_from_the_right(op):
    def ones(*names):
        return NamedTensor(torch.ones([2] * len(names)), names)

    assert op(ones("a", None), ones("b")).names == ("a", "b")
    for clash in (ones("b", "a"), ones("a"), ones("c")):
        with pytest.raises(RuntimeError, match="align_as"):
            op(ones("a", "b"), clash)
    with pytest.raises(RuntimeError, match="align_as"):
        op(ones("a", None), ones("a"))


@pytest.mark.parametrize(
    ("wrong", "error", "text"),
    [
        (lambda x: NamedTensor([1], ["a"]), TypeError, "list"),
        (lambda x: NamedTensor(x.tensor, "chw"), TypeError, "in a list"),
        (lambda x: NamedTensor(x.tensor, [0, 1, 2]), TypeError, "string or None"),
        (lambda x: NamedTensor(x.tensor, ["a"]), ValueError, "3 dimensions"),
        (lambda x: x.rename(rows="columns"), ValueError, "share a name"),
        (lambda x: x.rename(row="h"), ValueError, "'row'"),
        (lambda x: x.rename("a", "b", "c", rows="h"), ValueError, "not both"),
        (lambda x: x.refine_names(..., "w"), RuntimeError, "'columns' would become 'w'"),
        (lambda x: x.align_to("rows", "columns"), RuntimeError, "'channels', has no place"),
        (lambda x: x.align_to(..., "rows", ...), ValueError, "only one"),
        (lambda x: x.align_to("rows", "rows", ...), ValueError, "share a name"),
        (lambda x: x.align_as(x.rename(rows=None)), RuntimeError, "refine_names"),
        (lambda x: x.align_as(x.tensor), TypeError, "NamedTensor"),
        (lambda x: x.sum("colour"), RuntimeError, "'colour'"),
        (lambda x: x + "text", TypeError, "unsupported"),
    ],
)
def test_mistakes_are_explained(image, wrong, error, text):
    with pytest.raises(error, match=text):
        wrong(image)


def test_repr():
    assert repr(-NamedTensor(torch.tensor([[1], [2]]), ["a", None])).splitlines() == [
        "NamedTensor(tensor([[-1],",
        "                    [-2]]), names=('a', None))",
    ]
