import random

import ipywidgets as widgets
import numpy as np
import pytest
import torch

import tdlearn as tl
from tdlearn.explore.panel import _leaves
from tests.pictures.test_pictures import assert_sound

TENSORS = {
    "scalar": torch.tensor(1.0),
    "empty": torch.zeros(2, 0),
    "rank 6": torch.zeros(2, 1, 2, 1, 2, 2),
    "transposed": torch.arange(24).reshape(2, 3, 4).permute(2, 0, 1)[1:],
    "bool": torch.ones(15, dtype=torch.bool),
    "meta": torch.zeros(2, 3, device="meta"),
    "with a graph": torch.ones(2, 2, requires_grad=True) * float("nan"),
    "numpy": np.arange(6).reshape(2, 3)[::-1],
}


def control(explorer, description, nth=0):
    return [c for c in _leaves(explorer.children) if c.description == description][nth]


def wander(explorer, steps):
    """Move controls at random, as a learner might, and yield after each move."""
    rng = random.Random(0)
    controls = [
        c for c in _leaves(explorer.children) if not isinstance(c, widgets.HTML | widgets.Button)
    ]
    for _ in range(steps if controls else 0):
        chosen = rng.choice(controls)
        if isinstance(chosen, widgets.Dropdown | widgets.SelectionSlider):
            chosen.index = rng.randrange(len(chosen.options))
        elif isinstance(chosen, widgets.Checkbox):
            chosen.value = not chosen.value
        elif isinstance(chosen, widgets.IntRangeSlider):
            chosen.value = sorted(rng.randint(chosen.min, chosen.max) for _ in range(2))
        else:
            chosen.value = rng.randint(chosen.min, chosen.max)
        yield


@pytest.mark.parametrize(
    "name", ["indexing", "broadcasting", "strides", "reshape", "stack", "tensordict"]
)
def test_the_line_shown_runs_exactly_when_the_picture_has_no_refusal(name):
    x = torch.arange(24).reshape(2, 3, 4)
    td = tl.TensorDict({"x": x}, [2, 3])
    given = {"broadcasting": (), "strides": (), "stack": (x, x), "tensordict": (td,)}.get(
        name, (x,)
    )
    explorer, states = getattr(tl.explore, name)(*given), set()
    for _ in wander(explorer, 60):
        *setup, last = explorer.code.split("; ")
        scope = {"torch": torch, "x": x, "a": x, "b": x, "td": td}
        exec("\n".join(setup), scope)
        text = str(explorer.picture)
        try:
            shape = tuple(eval(last, scope).shape)
        except (RuntimeError, IndexError):
            assert "✗" in text
        else:
            assert str(shape) in text
            assert "✗" not in text or name == "stack"  # cat may refuse where stack works
        states.add(explorer.code)
    assert len(states) > 5


@pytest.mark.parametrize("x", TENSORS.values(), ids=TENSORS)
@pytest.mark.parametrize("name", ["indexing", "broadcasting", "strides", "reshape", "stack"])
def test_awkward_tensors(name, x):
    explorer = getattr(tl.explore, name)(*[x] * (2 if name in ("stack", "broadcasting") else 1))
    assert_sound(explorer.picture)
    for _ in wander(explorer, 8):
        assert_sound(explorer.picture)


@pytest.mark.parametrize("batch", [(), (0, 2), (1,), (2, 1, 3), (500, 500)])
def test_awkward_batches(batch):
    explorer = tl.explore.tensordict(tl.TensorDict({"<b>": {"x": torch.zeros(*batch, 2)}}, batch))
    for _ in wander(explorer, 15):
        assert_sound(explorer.picture)


def test_indexing_tells_a_view_from_a_copy_and_explains_unequal_lists():
    explorer = tl.explore.indexing()
    assert "A view" in str(explorer.picture)
    control(explorer, "dim 0").value = "list"
    assert (explorer.code, "A copy" in str(explorer.picture)) == ("x[[0, 3], 1:]", True)
    control(explorer, "dim 1").value = "mask"
    control(explorer, "2", nth=1).value = True
    assert "These pick 2 and 3" in str(explorer.picture)


def test_stack_explains_ragged_inputs_while_cat_still_works():
    text = str(tl.explore.stack([torch.zeros(2), torch.zeros(3)]).picture)
    assert "stack needs equal shapes, and got (2,) and (3,)" in text
    assert "shape (5,)" in text


def test_backward_steps_both_ways_and_its_line_gives_the_gradient_drawn():
    explorer = tl.explore.backward()
    assert control(explorer, "Back").disabled
    for _ in range(3):
        control(explorer, "Next").click()
    assert control(explorer, "Next").disabled
    *setup, last = explorer.code.split("; ")
    scope = {"torch": torch}
    exec("\n".join(setup), scope)
    assert eval(last, scope)[0].tolist() == [5, 7]
    assert "=   5. 7." in str(explorer.picture)
    control(explorer, "Back").click()
    assert "MulBackward0 y (2,) (now)" in str(explorer.picture)


def test_backward_spells_out_the_starting_gradient():
    y = torch.ones(2, requires_grad=True) * 2
    explorer = tl.explore.backward(y, torch.tensor([10.0, 0.0]), y=y)
    assert explorer.code == "y.backward(torch.tensor([10.0, 0.0]))"


@pytest.mark.parametrize("name", tl.explore.__all__)
def test_each_bundle_holds_a_still_picture_and_steady_text(name):
    first, second = (getattr(tl.explore, name)()._repr_mimebundle_() for _ in range(2))
    assert "application/vnd.jupyter.widget-view+json" in first
    assert "<img" in first["text/html"]
    assert first["text/plain"] == second["text/plain"]


@pytest.mark.parametrize("name", tl.explore.__all__)
def test_the_wrong_type_is_named(name):
    with pytest.raises(TypeError, match="str"):
        getattr(tl.explore, name)("x")


@pytest.mark.parametrize("name", ["indexing", "reshape", "stack"])
def test_past_the_trace_limit_is_refused(name):
    with pytest.raises(ValueError, match="limit is 10,000"):
        getattr(tl.explore, name)(torch.zeros(1).expand(10**6, 10**6))
