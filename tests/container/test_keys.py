"""The container as a dictionary, and the batch check on every way in."""

import numpy as np
import pytest
import torch

from tdlearn.container import TensorDict
from tests.container.strategies import assert_same, numbered


@pytest.fixture
def td():
    team = TensorDict({"position": numbered(3, 4, 5, 2)}, [3, 4, 5])
    return TensorDict({"obs": numbered(3, 4, 10), "team": team}, [3, 4])


def test_repr():
    td = TensorDict({"obs": torch.zeros(3, 4, 10), "action": torch.zeros(3, 4, 2)}, [3, 4])
    tail = "device=cpu, dtype=torch.float32, is_shared=False)"
    assert repr(td).splitlines() == [
        "TensorDict(",
        "    fields={",
        f"        action: Tensor(shape=torch.Size([3, 4, 2]), {tail},",
        f"        obs: Tensor(shape=torch.Size([3, 4, 10]), {tail}}},",
        "    batch_size=torch.Size([3, 4]),",
        "    device=None,",
        "    is_shared=False)",
    ]


def test_repr_indents_a_nested_level(td):
    assert "\n        team: TensorDict(\n            fields={\n                pos" in repr(td)


def test_ways_to_construct(td):
    assert_same(TensorDict(td), td)
    assert_same(TensorDict(obs=td["obs"], team=td["team"], batch_size=(3, 4)), td)
    assert TensorDict(td, 3).batch_size == TensorDict(td, np.array([3])).batch_size == (3,)
    assert TensorDict().batch_size == ()
    for wrong in (
        lambda: TensorDict([1]),
        lambda: TensorDict({}, [2.5]),
        lambda: TensorDict({}, batchsize=[3]),
    ):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(ValueError, match="negative"):
        TensorDict({}, [-1])


def test_tuple_keys_create_and_reach_levels(td):
    x = torch.ones(3, 4)
    td["a", ("b", "c")] = x
    assert td["a"]["b"]["c"] is td["a", "b", "c"] is td.get(("a", "b", "c")) is x
    assert td["a", "b"].batch_size == (3, 4)
    assert ("a", "b") in td
    assert ("obs", "b") not in td
    assert 0 not in td
    assert td.get(("obs", "b"), 7) == 7
    del td["a", "b", "c"]
    assert not td["a", "b"].keys()


def test_listing(td):
    assert list(td.keys()) == ["obs", "team"]
    assert list(td.keys(leaves_only=True)) == ["obs"]
    assert list(td.keys(include_nested=True)) == ["obs", ("team", "position"), "team"]
    assert list(td.keys(True, sort=True)) == ["obs", "team", ("team", "position")]
    assert [x.ndim for x in td.values(True, True)] == [3, 4]
    assert td.to_dict()["team"]["position"] is td["team", "position"]


def test_pop_setdefault_and_rename(td):
    obs = td["obs"]
    assert td.setdefault("obs", None) is obs
    assert td.setdefault(("a", "b"), np.ones((3, 4))) is td["a", "b"]
    assert td.rename_key_("obs", ("obs", "raw")) is td
    assert td.pop(("obs", "raw")) is obs
    assert td.pop("nothing", 5) == 5
    with pytest.raises(KeyError, match="taken"):
        td.rename_key_("a", "team", safe=True)


def test_select_and_exclude_share_tensors_but_not_levels(td):
    td["team", "speed"] = torch.ones(3, 4, 5)
    chosen = td.select(("team", "speed"), "nothing", strict=False)
    assert list(chosen.keys(True, True)) == [("team", "speed")]
    assert chosen["team"].batch_size == (3, 4, 5)
    assert chosen["team", "speed"] is td["team", "speed"]
    del td.select("team")["team", "speed"]
    assert list(td.exclude(("team", "speed"), "obs", "nothing").keys(True, True)) == [
        ("team", "position")
    ]
    assert len(td.keys(True, True)) == 3
    assert td.select("obs", inplace=True) is td
    assert list(td.keys()) == ["obs"]
    assert not td.exclude("obs", inplace=True).keys()


def test_flattening_keys(td):
    flat = td.flatten_keys("/")
    assert list(flat.keys()) == ["obs", "team/position"]
    assert flat.unflatten_keys("/")["team", "position"] is td["team", "position"]
    td["team.position"] = td["obs"]
    for collide in (td.flatten_keys, td.unflatten_keys):
        with pytest.raises(KeyError, match="Two entries"):
            collide()


def test_update_merges_levels(td):
    speed = torch.ones(3, 4, 5)
    td.update({"team": {"speed": speed}}).update(TensorDict({"a": speed}, [3]), clone=True)
    assert list(td["team"].keys()) == ["position", "speed"]
    assert td["team", "speed"] is speed
    assert td["a"] is not speed
    assert torch.equal(td["a"], speed)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([[1, 2], [3, 4]], torch.int64),
        ((1.0, 2), torch.float32),
        ([np.True_, np.False_], torch.bool),
        (range(2), torch.int64),
        (np.arange(2.0)[::-1], torch.float64),
        (np.broadcast_to(np.int16(3), (2,)), torch.int16),
        (torch.nn.Parameter(torch.ones(2)), torch.float32),
    ],
)
@pytest.mark.filterwarnings("error")
def test_values_become_tensors(value, dtype):
    x = TensorDict({"x": value}, [2])["x"]
    assert (x.dtype, x.tolist()) == (
        dtype,
        value.tolist() if torch.is_tensor(value) else np.array(value).tolist(),
    )


@pytest.mark.parametrize("number", [3, 2.5, True, 1j, np.float32(2), np.True_])
def test_numbers_become_scalars(number):
    assert TensorDict({"x": number})["x"].item() == number


@pytest.mark.parametrize(
    "value",
    ["ab", b"ab", None, {1, 2}, [[1], [2, 3]], ["a"], np.array(["a"]), [torch.ones(())], 2**70],
    ids=repr,
)
def test_other_values_are_refused(value):
    with pytest.raises(TypeError, match=r"Cannot set \('a', 'x'\)"):
        TensorDict({"a": {"x": value}})


@pytest.mark.parametrize("key", [1, (), ("a", 0), None])
def test_other_keys_are_refused(key):
    with pytest.raises(KeyError, match="A key is a string"):
        TensorDict({key: 1})


GOOD, BAD = torch.zeros(3, 4, 10), torch.zeros(3, 5)


@pytest.mark.parametrize(
    "refused",
    [
        lambda td: td.set("obs", BAD),
        lambda td: td.set(("new", "deep", "x"), BAD),
        lambda td: td.set(("team", "x"), GOOD),
        lambda td: td.set(("obs", "x"), GOOD),
        lambda td: td.set("new", {"good": GOOD, "bad": BAD}),
        lambda td: td.set("new", TensorDict({}, [4])),
        lambda td: td.set("new", TensorDict({"x": BAD}, [3])),
        lambda td: td.set_("obs", BAD),
        lambda td: td.set_("new", GOOD),
        lambda td: td.set_("team", GOOD),
        lambda td: td.setdefault("new", BAD),
        lambda td: td.update({"obs": GOOD, ("team", "a"): torch.ones(3, 4, 5), "bad": BAD}),
        lambda td: td.update({"obs": GOOD, "new": GOOD, "team": {"position": GOOD}}, inplace=True),
        lambda td: td.update_({"obs": GOOD, "new": GOOD}),
        lambda td: td.update_({"obs": GOOD, ("team", "position"): torch.ones(3, 4, 5, 3)}),
        lambda td: td.rename_key_("obs", ("team", "obs")),
        lambda td: td.select("obs", "nothing", inplace=True),
        lambda td: td.apply(lambda x: x[0], inplace=True),
        lambda td: setattr(td, "batch_size", [3, 4, 10]),
        lambda td: setattr(td["team"], "batch_size", [3]),
    ],
)
def test_a_refusal_changes_nothing(td, refused):
    before, entries = td.clone(), dict(td.items(True))
    with pytest.raises((KeyError, RuntimeError)):
        refused(td)
    assert_same(td, before)
    assert [(k, id(v)) for k, v in td.items(True)] == [(k, id(v)) for k, v in entries.items()]


def test_assigning_the_batch_size():
    td = TensorDict({"x": numbered(3, 4), "n": {"y": numbered(3, 4, 2)}})
    td.batch_size = [3, 4]
    assert td[0, 1]["n", "y"].tolist() == [2, 3]
    td.names = ["a", "b"]
    td.batch_size = 3
    assert (td.names, td["n"].names, td["n"].batch_size) == (["a"], ["a", "b"], (3, 4))


def test_a_level_must_fit_its_parent_for_as_long_as_it_has_one(td):
    for parent in (td, td[1:], torch.stack([td, td]), td.select("team", inplace=True)):
        with pytest.raises(RuntimeError, match="'team'"):
            parent["team"].batch_size = []
    team = td.pop("team")
    team.batch_size = []
    assert team.batch_size == ()


@pytest.mark.parametrize(
    "nest",
    [
        lambda td: td.set("x", td),
        lambda td: td.set(("a", "b", "c"), td),
        lambda td: td.set("x", {"y": td}),
        lambda td: td["a"].set("x", td),
        lambda td: td.update({"x": TensorDict({"y": td}, [2])}),
    ],
)
def test_a_container_cannot_hold_itself(nest):
    td = TensorDict({"a": {}}, [2])
    with pytest.raises(ValueError, match="cannot contain itself"):
        nest(td)
    assert list(td.keys(True)) == ["a"]


def test_a_dict_or_list_that_holds_itself_is_refused():
    loop, chain = {}, []
    loop["again"] = loop
    chain.append(chain)
    with pytest.raises(ValueError, match="contains itself"):
        TensorDict(loop)
    with pytest.raises(TypeError, match="Cannot set 'x'"):
        TensorDict({"x": chain})


def test_names(td):
    named = td.refine_names(..., "time").refine_names("env", ...)
    assert (named.names, named["team"].names) == (["env", "time"], ["env", "time", None])
    assert td.names == named.rename(None).names == [None, None]
    assert named.rename(time="t").names == named.rename("env", "t").names == ["env", "t"]
    assert named.rename(time="t")["obs"] is td["obs"]
    for wrong in (["a"], ["a", "a"]):
        with pytest.raises(ValueError, match="'a'"):
            named.names = wrong
    with pytest.raises(RuntimeError, match="rename"):
        named.refine_names("time", "env")
    with pytest.raises(RuntimeError, match="do not match"):
        named["other"] = named.rename("time", "env")


def test_a_level_cannot_contradict_its_parents_names(td):
    td.names = ["env", "time"]
    td["team"].names = ["env", "time", "agent"]
    with pytest.raises(RuntimeError, match="do not match"):
        td["team"].names = ["time", "env", "agent"]
    assert td["team"].names == ["env", "time", "agent"]


def test_a_level_keeps_names_that_its_parent_lacks():
    td = TensorDict({"n": TensorDict({}, [2, 3], names=["a", "b"])}, [2])
    assert td[None].clone()["n"].names == [None, "a", "b"]


def test_the_device_applies_on_every_way_in():
    td = TensorDict({"x": [1], "n": TensorDict({"y": [2]}, [1])}, [1], device="meta")
    td["n", "z"] = torch.ones(1)
    td[0] = {"new": 3}
    assert {x.device.type for x in td.values(True)} == {"meta"}
    assert td[0].device == torch.stack([td, td]).device == torch.device("meta")
