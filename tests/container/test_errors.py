"""An error names the key, both shapes and the likely fix, and the fix works."""

import re

import pytest
import torch

from tdlearn.container import TensorDict


def message(fn, kind):
    with pytest.raises(kind) as caught:
        fn()
    return str(caught.value)


def test_swapped_dimensions():
    assert message(lambda: TensorDict({"reward": torch.ones(4, 3, 1)}, [3, 4]), RuntimeError) == (
        "Cannot set 'reward': its shape (4, 3, 1) must start with the batch size (3, 4).\n"
        "The first two dimensions look swapped: try value.transpose(0, 1)."
    )


@pytest.mark.parametrize("shape", [(4, 3), (12, 2), (), (3, 1, 2), (1, 4), (5,), (2, 4)])
def test_the_suggested_fix_works(shape):
    td, value = TensorDict({}, [3, 4]), torch.ones(shape)
    text = message(lambda: td.set(("a", "b"), value), RuntimeError)
    assert f"('a', 'b'): its shape {shape} must start with the batch size (3, 4)" in text
    td["a", "b"] = eval(re.search(r"try (.*)\.$", text)[1])
    assert td["a", "b"].shape[:2] == (3, 4)


def test_one_value_per_step_is_repeated_along_the_leading_dimensions():
    text = message(lambda: TensorDict({"time": torch.arange(4)}, [3, 4]), RuntimeError)
    assert text.endswith("try value.expand((3, 4)).")


def test_a_name_given_as_dim_says_how_to_get_its_number():
    td = TensorDict({"x": torch.ones(2, 3)}, [2, 3], names=["env", "time"])
    assert "td.names.index('time')" in message(lambda: td.mean("time"), TypeError)


def test_a_shorter_batch_size_is_suggested():
    assert "batch_size=[3]" in message(
        lambda: TensorDict({"x": torch.ones(3, 5)}, [3, 4]), RuntimeError
    )


@pytest.mark.parametrize(
    ("key", "near"),
    [
        ("rewrad", "'reward'"),
        ("REWARD", "'reward'"),
        ("position", "('agent', 'position')"),
        ("agent.position", "('agent', 'position')"),
        (("agnet", "position"), "('agent', 'position')"),
    ],
)
def test_a_misspelt_key_suggests_the_near_one(key, near):
    td = TensorDict({"reward": 1, "agent": {"position": 2}})
    for use in (td.__getitem__, td.pop, td.select, td.__delitem__, lambda k: td.set_(k, 0)):
        assert f"Did you mean {near}?" in message(lambda use=use: use(key), KeyError)


def test_an_unlike_key_gets_a_short_list_and_no_guess():
    text = message(lambda: TensorDict({f"k{i}": i for i in range(500)})["reward"], KeyError)
    assert "Did you mean" not in text
    assert "'k0'" in text
    assert len(text) < 200


@pytest.mark.parametrize(
    "use", [len, list, lambda td: td[0], lambda td: td[1:], lambda td: torch.cat([td, td])]
)
def test_a_forgotten_batch_size_is_suggested(use):
    td = TensorDict({"a": torch.ones(3, 4, 10), "n": {"b": torch.ones(3, 4, 2)}})
    assert "try batch_size=[3, 4]" in message(lambda: use(td), RuntimeError)


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@pytest.mark.parametrize("index", [("a", 0), ["a", "b"]])
def test_keys_mixed_into_an_index(index):
    td = TensorDict({"a": [1], "b": [2]}, [1])
    assert "td.select('a', 'b')" in message(lambda: td[index], IndexError)


@pytest.mark.parametrize(
    "use", [lambda x: x.reshape(24), lambda x: x.permute(2, 0, 1), lambda x: x[0, 0, 0]]
)
def test_reaching_for_the_features_is_explained(use):
    td = TensorDict({"x": torch.ones(3, 4, 2)}, [3, 4])
    text = message(lambda: use(td), (IndexError, RuntimeError))
    assert "the batch size (3, 4)" in text
    assert "feature dimensions" in text


def test_an_entry_that_cannot_be_viewed_is_named():
    td = TensorDict({"a": torch.ones(3, 4), "n": {"b": torch.ones(4, 3).t()}}, [3, 4])
    assert re.search(
        r"'n'.*'b', of shape \(3, 4\).*reshape", message(lambda: td.view(12), RuntimeError)
    )
    assert "to()" in message(lambda: td.view(torch.int8), TypeError)


@pytest.mark.parametrize("join", [torch.stack, torch.cat, lambda tds: tds[0] + tds[1]])
def test_containers_that_do_not_go_together(join):
    td = TensorDict({"n": {"x": torch.ones(2, 3, 4)}}, [2, 3], names=["a", "b"])
    extra = td.clone().set(("n", "y"), torch.ones(2, 3))
    for pair in ([td, extra], [extra, td]):
        for kind in (KeyError, RuntimeError):
            assert "('n', 'y')" in message(lambda pair=pair: join(pair), kind)
    flat = td.clone().set("n", torch.ones(2, 3))
    for pair in ([td, flat], [flat, td]):
        assert "'n' is a nested container" in message(lambda pair=pair: join(pair), KeyError)
    assert "(2, 3) and (2, 1)" in message(lambda: join([td, td[:, :1]]), RuntimeError)
    assert "(2, 3) and (3,)" in message(lambda: join([td, td[0]]), RuntimeError)
    narrow = td.apply(lambda x: x[..., :2])
    assert "('n', 'x'), of shape (2, 3, 4) and (2, 3, 2)" in message(
        lambda: join([td, narrow]), RuntimeError
    )
    assert "do not match" in message(lambda: join([td, td.rename("b", "a")]), RuntimeError)
    message(lambda: join([td, torch.ones(2, 3)]), TypeError)
