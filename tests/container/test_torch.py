"""How the container fits into torch."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, random_split

from tdlearn.container import TensorDict
from tests.container.strategies import assert_same, numbered, shares_memory


@pytest.fixture
def td():
    team = TensorDict({"x": numbered(6, 3, 2).float()}, [6, 3], names=[None, "agent"])
    return TensorDict({"a": numbered(6, 4).float(), "team": team}, [6], "cpu", ["row"])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda td: pickle.loads(pickle.dumps(td))])
def test_deep_copies(td, duplicate):
    out = duplicate(td)
    assert_same(out, td)
    assert out.device == out["team"].device == td.device
    assert not shares_memory(out["team", "x"], td["team", "x"])


def test_a_shallow_copy_has_its_own_keys(td):
    assert copy.copy(td).pop("a") is td["a"]


def test_default_torch_load(td, tmp_path):
    torch.save({"data": td}, tmp_path / "td.pt")
    assert_same(torch.load(tmp_path / "td.pt")["data"], td)
    moved = torch.load(tmp_path / "td.pt", map_location="meta")["data"]
    assert moved.device == moved["team"].device == moved["a"].device == torch.device("meta")


def test_pytree(td):
    assert_same(pytree.tree_map(lambda x: x * 2, td), td * 2)
    assert_same(pytree.tree_map(torch.add, td, td), td * 2)
    paths = [pytree.keystr(path) for path, _ in pytree.tree_flatten_with_path(td)[0]]
    assert paths == ["['a']", "['team']['x']"]
    for change in (lambda x: x[0], lambda x: x[:2], lambda x: x[None]):
        assert_same(
            pytree.tree_map(change, td).rename(None)["team"].rename(None),
            change(td)["team"].rename(None),
        )
        assert pytree.tree_map(change, td).batch_size == change(td).batch_size
    assert pytree.tree_map(lambda x: x.to("meta"), td).device == torch.device("meta")


def test_torch_func(td):
    gradient = torch.func.grad(lambda td: (td[1:]["a"] ** 2).sum())(td)
    assert torch.equal(gradient["a"][1:], 2 * td["a"][1:])
    assert torch.equal(torch.vmap(lambda row: row["a"].sum())(td), td["a"].sum(1))


def test_torch_functions_call_the_methods(td):
    assert_same(torch.stack(tensors=(td, td), axis=1), TensorDict.stack([td, td], dim=1))
    assert_same(torch.concatenate(torch.split(td, 4)), td)
    assert_same(torch.squeeze(torch.unsqueeze(td, dim=0), 0), td)
    assert_same(torch.zeros_like(td), td * 0)
    with pytest.raises(TypeError):
        torch.sin(td)
    with pytest.raises(RuntimeError, match="empty list"):
        TensorDict.stack([])


@pytest.mark.parametrize("collate_fn", [None, lambda batch: batch, torch.stack])
def test_data_loader(td, collate_fn):
    batches = list(DataLoader(td, batch_size=4, collate_fn=collate_fn))
    assert [batch.batch_size for batch in batches] == [(4,), (2,)]
    assert (torch.cat(batches) == td).all()


def test_data_loader_over_other_datasets(td):
    rows, labels = next(iter(DataLoader([(row, 1) for row in td], batch_size=6)))
    assert (rows == td).all()
    assert labels.tolist() == [1] * 6
    part, _ = random_split(td, [4, 2], torch.Generator().manual_seed(0))
    assert_same(next(iter(DataLoader(part, batch_size=4))), td[part.indices])
    assert_same(next(iter(DataLoader(td, batch_size=None))), td[0])


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers_read_a_mapped_container(td, tmp_path, start):
    if start not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this system cannot {start}")
    mapped = td.memmap(tmp_path / "data")
    loader = DataLoader(mapped[1:], batch_size=2, num_workers=1, multiprocessing_context=start)
    assert_same(torch.cat(list(loader)), td[1:])
    mapped.zero_()
    assert not TensorDict.load_memmap(tmp_path / "data").any()


def test_a_dispatch_mode_sees_ordinary_operations_on_the_entries(td):
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if args and args[0] is td["a"]:
                seen.append(func.__name__.split(".")[0])
            return func(*args, **(kwargs or {}))

    with Watch():
        td[0], td[[1, 2]], td.reshape(2, 3), td.unbind(0), td.clone()
    assert seen == ["select", "index", "view", "unbind", "clone"]


def test_importing_loads_nothing_beyond_torch_and_the_standard_library():
    code = (
        "import sys, torch; before = set(sys.modules); import tdlearn.container; "
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert loaded.stdout.split() == ["tdlearn"]
