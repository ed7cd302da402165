import pytest
import torch

from tdlearn.container import TensorDict
from tests.container.strategies import assert_same, numbered

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def td():
    return TensorDict({"a": numbered(3, 4, 2).float(), "n": {"b": numbered(3, 4)}}, [3, 4])


def test_moving_there_and_back(td):
    gpu = td.cuda().set("c", torch.ones(3, 4))
    assert gpu.device == gpu["n"].device == gpu["c"].device == torch.device("cuda:0")
    assert_same(gpu.exclude("c").cpu(), td)
    assert td.pin_memory()["n", "b"].is_pinned()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_index_may_be_on_either_device(td, device):
    gpu, rows, mask = td.cuda(), torch.tensor([2, 0]), td["n", "b"] > 6
    assert_same(gpu[rows.to(device)], td[rows])
    assert_same(gpu[..., mask.to(device)], td[mask])
    gpu[rows.to(device)] = td[1]
    td[rows] = td[1]
    assert_same(gpu, td)


def test_gather_and_stack(td):
    index = torch.tensor([[3], [0], [1]])
    assert_same(td.cuda().gather(1, index.cuda()), td.gather(1, index))
    assert_same(torch.stack([td.cuda()] * 2), torch.stack([td] * 2))


def test_files(td, tmp_path):
    td.cuda().memmap(tmp_path / "m")
    td.cuda().to_h5(tmp_path / "t.h5")
    torch.save(td.cuda(), tmp_path / "t.pt")
    assert TensorDict.load_memmap(tmp_path / "m", device="cuda")["a"].is_cuda
    assert_same(TensorDict.from_h5(tmp_path / "t.h5"), td)
    assert torch.load(tmp_path / "t.pt", map_location="cpu").device == torch.device("cpu")
