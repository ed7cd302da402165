import itertools
import random

import numpy as np
import pytest
import torch

from tdlearn.analysis.layout import Layout, view_obstacle
from tdlearn.analysis.memory import storages_of
from tdlearn.explore.inputs import shapes_like


def random_view(rng):
    shape = rng.choices((1, 2, 3), k=rng.randrange(4))
    return torch.arange(100).as_strided(
        shape, rng.choices((0, 1, 2, 3, 6), k=len(shape)), rng.randrange(5)
    )


def test_positions_and_readers_agree_with_what_torch_reads():
    rng = random.Random(0)
    for view in (random_view(rng) for _ in range(200)):
        layout = Layout.of(view)
        assert torch.equal(layout.positions(), view)  # each value is its own position
        for position in range(20):
            assert layout.readers(position) == list(
                map(tuple, (view == position).nonzero().tolist())
            )


def test_there_is_an_obstacle_exactly_when_view_fails():
    rng, outcomes = random.Random(1), set()
    for view in (random_view(rng) for _ in range(400)):
        for shape in shapes_like(view.shape):
            try:
                works = view.view(shape) is not None
            except RuntimeError:
                works = False
            assert (view_obstacle(view.shape, view.stride(), shape) is None) == works
            outcomes.add(works)
    assert outcomes == {True, False}


@pytest.mark.parametrize(("rows", "columns"), list(itertools.product((1, -1, -2), (2, -1))))
def test_numpy_views_lie_on_their_owners_memory(rows, columns):
    owner = np.arange(12).reshape(3, 4)
    view = owner[::rows, ::columns]
    (storage,) = storages_of([view, torch.from_numpy(owner[1:])])
    assert storage.texts == {position: str(position) for position in range(12)}
    assert storage.layouts[0].positions().tolist() == view.tolist()
    assert storage.layouts[1].offset == 4
    assert storage.layouts[0].readers(int(view[1, 1])) == [(1, 1)]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_views_share_a_storage_and_copies_do_not(device):
    x, empty = torch.zeros(4, device=device), torch.zeros(0, device=device)
    storages = storages_of([x, x.clone(), x[2:], empty, empty.clone(), x.view(torch.int16)])
    assert [list(storage.layouts) for storage in storages] == [[0, 2], [1], [3], [4], [5]]
    assert storages[0].same_bytes_as == (5,)
