import random
import sys
import warnings

import numpy as np
import pytest
import torch

from tdlearn import NamedTensor, TensorDict
from tdlearn.exercises import check
from tdlearn.exercises.authoring import Mistake, build, numbered, repair, write
from tdlearn.exercises.values import describe


def cases():
    return [torch.randn(4, 5), numbered(2, 3), numbered(0, 2), numbered(3, 3)]


def row_sums(x):
    return x.sum(1)


@pytest.fixture
def judge(teaching):
    def judge(answer, reference=row_sums, **options):
        write("own.code", reference, **{"cases": cases} | teaching | options)
        return check("own.code", answer)

    return judge


@pytest.mark.parametrize(
    "answer",
    [
        lambda x: x @ torch.ones(x.shape[1]),
        lambda x: torch.einsum("ij->i", x),
        lambda x: torch.tensor([sum(row) for row in x.tolist()]),
        lambda x: x.double().flip(1).sum(1).float(),
    ],
)
def test_any_correct_approach_passes(judge, answer):
    assert judge(answer).passed


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda x: x.sum(1, keepdim=True), "has shape (2, 1), but it should have (2,)"),
        (lambda x: x.sum(1).double(), "has dtype torch.float64"),
        (lambda x: x.sum(1).to("meta"), "has device meta"),
        (lambda x: x.sum(1).to_sparse(), "has layout"),
        (lambda x: torch.nested.nested_tensor([x[0], x[0, 1:]]), "cannot be compared"),
        (lambda x: x.sum(1) * 1.01, "differs in 2 of 2 places: at [0] it holds 3.03 instead of 3"),
        (lambda x: x.sum(1) * torch.nan, "holds nan"),
        (lambda x: x.sum(1).tolist(), "is a list, but it should be a tensor"),
        (lambda x: x.sum(1).numpy(), "is a NumPy array"),
        (lambda x: None, "Is a `return` missing?"),
        (lambda x: x.cumsum_(1)[:, -1], "changes its input"),
        (lambda x: x.unsqueeze_(0).sum(2)[0], "changes its input"),
        (lambda x: sys.exit(1), "calls `exit`"),
        (lambda: 0, "raises TypeError"),
        (lambda x: x.bool() - x.bool(), "raises"),
        (None, "Your answer is `None`"),
        (torch.ones(2), "without calling it"),
    ],
)
def test_a_wrong_answer_is_told_what_is_wrong(judge, answer, said):
    feedback = judge(answer)
    assert feedback.attempted and not feedback.passed
    assert said in feedback.message


def test_the_smallest_failing_case_is_shown_and_drawn(judge):
    feedback = judge(lambda x: x.sum(1) if len(x) == 2 else x.sum(0))
    assert feedback.details.splitlines() == [
        "x        = tensor([[0., 1., 2.], [3., 4., 5.], [6., 7., 8.]])",
        "expected : tensor([3., 12., 21.])",
        "yours    : tensor([9., 12., 15.])",
    ]
    assert feedback.picture.startswith("<img") and "yours" in feedback.picture


def test_an_error_is_explained_with_its_line_and_what_was_printed(judge, capsys):
    def answer(x):
        print("shape is", tuple(x.shape))
        return x.view(7)

    feedback = judge(answer)
    assert "return x.view(7)" in feedback.details and "shape is (2, 3)" in feedback.details
    assert feedback.message.startswith("Your code raises RuntimeError.\n")
    assert "7" in feedback.message and "6" in feedback.message
    assert capsys.readouterr() == ("", "")


def test_blanks_are_not_attempted_but_torchs_own_not_implemented_is_an_error(judge):
    def blank(x):
        raise NotImplementedError

    def unsupported(x):
        raise NotImplementedError("not implemented for 'Long'")

    assert [judge(answer).attempted for answer in (..., blank, lambda x: ...)] == [False] * 3
    assert judge(unsupported).attempted


def test_endless_loops_floods_and_recursion_end_in_feedback(judge):
    def endless(x):
        while True:
            try:
                print("again" * 100)
            except Exception:
                continue

    def bottomless(x):
        return bottomless(x)

    def holds_itself(x):
        result = []
        result.append(result)
        return result

    feedback = judge(endless, seconds=0.1)
    assert "still running after 0.1 seconds" in feedback.message and len(str(feedback)) < 1200
    assert "RecursionError" in judge(bottomless).message
    assert not judge(holds_itself).passed


def test_an_interrupt_reaches_the_kernel(judge):
    def interrupted(x):
        raise KeyboardInterrupt

    tracer = sys.gettrace()
    with pytest.raises(KeyboardInterrupt):
        judge(interrupted)
    assert sys.gettrace() is tracer


def test_checking_leaves_the_kernel_as_it_was(judge, capsys):
    def unruly(x):
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(5)
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        warnings.warn("noise", stacklevel=1)
        print("noise", file=sys.stderr)
        return x.sum(1)

    def state():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    before = state()
    with warnings.catch_warnings(action="error"):
        assert judge(unruly).passed
    assert state() == before
    assert torch.get_default_dtype() == torch.float32 and torch.is_grad_enabled()
    assert capsys.readouterr() == ("", "")


def test_feedback_does_not_depend_on_the_learners_random_state(judge):
    assert judge(lambda x: torch.rand(len(x))) == judge(lambda x: torch.rand(len(x)))


def test_a_misconception_must_match_on_every_case(judge):
    mistakes = [Mistake("columns", lambda x: x.sum(0), "Those are column sums.")]
    feedback = judge(lambda x: x.t().sum(1), mistakes=mistakes)
    assert feedback.misconception == "columns"
    assert feedback.message.startswith("Those are column sums.\n")
    assert judge(lambda x: x[:2].sum(0), mistakes=mistakes).misconception is None


def test_code_that_works_in_place_is_judged_by_its_inputs(judge):
    def clear_first_column(x):
        x[:, 0] = -1

    assert judge(lambda x: x[:, 0].fill_(-1), clear_first_column).passed
    assert "After the call, `x`" in judge(lambda x: x.clone().fill_(-1), clear_first_column).message


def test_a_repair_is_to_do_until_its_behaviour_changes(teaching):
    repair("own.code", row_sums, broken=lambda x: x.sum(0), cases=cases, **teaching)
    untouched = check("own.code", lambda x: torch.sum(x, dim=0))
    assert str(untouched) == "○ own.code: to do. The code still has its bug."
    assert "tl.hint" in untouched.html
    assert "has shape (3,)" in untouched.html
    assert check("own.code", lambda x: x.sum()).attempted
    assert check("own.code", row_sums).passed


def container(x, batch=1, key="b", scale=1):
    return TensorDict({"a": x, "n": {key: x * scale}}, x.shape[:batch])


@pytest.mark.parametrize(
    ("reference", "same", "different", "said"),
    [
        (
            lambda x: (x, 2.5),
            lambda x: [x, torch.tensor(2.5)],
            lambda x: (x, 2),
            "`result[1]` is 2",
        ),
        (lambda x: [x, x], lambda x: iter([x, x]), lambda x: [x], "has length 1"),
        (lambda x: x.shape, lambda x: list(x.shape), lambda x: x.t().shape, "is (3, 2), but"),
        (lambda x: x.dtype, lambda x: torch.float32, lambda x: "float32", "is 'float32', but"),
        (lambda x: True, lambda x: torch.tensor(True), lambda x: False, "is False"),
        (lambda x: {"a": x}, lambda x: {"a": x + 0}, lambda x: {"b": x}, "lacks the key 'a'"),
        (lambda x: {"a": x}, lambda x: {"a": x}, lambda x: {"a": x, "b": x}, "has the key 'b'"),
        (lambda x: x.numpy(), lambda x: x.numpy() + 0, lambda x: x.numpy()[::-1], "differs in 6"),
        (container, container, lambda x: container(x, batch=2), "has batch size [2, 3]"),
        (container, container, lambda x: container(x, key="c"), "`result['n']` lacks"),
        (container, container, lambda x: container(x, scale=2), "`result['n']['b']` has the right"),
        (container, container, lambda x: container(x).to_dict(), "is a dict"),
        (
            lambda x: NamedTensor(x, ("rows", "columns")),
            lambda x: NamedTensor(x + 0, ("rows", "columns")),
            lambda x: NamedTensor(x, ("columns", "rows")),
            "has names ('columns', 'rows')",
        ),
    ],
)
def test_results_of_every_structure(judge, reference, same, different, said):
    assert judge(same, reference).passed
    assert said in judge(different, reference).message


def test_a_probe_accepts_any_shuffle(judge):
    def probe(shuffle, x):
        rows = shuffle(x)
        return {"sorted rows": rows.sort(0).values, "moved": not torch.equal(rows, x)}

    options = {
        "reference": lambda x: x[torch.randperm(len(x))],
        "cases": lambda: [numbered(20, 2)],
        "probe": probe,
    }
    assert judge(lambda x: x[torch.rand(len(x)).argsort()], **options).passed
    assert "`moved` is False" in judge(lambda x: x, **options).message


class Value:
    def __init__(self, data, parents=()):
        self.data, self.grad, self.parents = data, 0.0, parents

    def __mul__(self, other):
        return type(self)(self.data * other.data, [(self, other.data), (other, self.data)])

    def backward(self, gradient=1.0):
        self.grad += gradient
        for parent, slope in self.parents:
            parent.backward(gradient * slope)


class Overwrites(Value):
    def backward(self, gradient=1.0):
        self.grad = 0.0
        super().backward(gradient)


def test_a_class_is_probed_and_compared_with_torch(teaching):
    def square(value, number):
        x = value(number)
        (x * x).backward()
        return {"x.grad": x.grad}

    def leaf(number):
        return torch.tensor(number, requires_grad=True)

    teaching["mistakes"] = [Mistake("overwrites", lambda n: {"x.grad": n}, "Add, do not assign.")]
    build(
        "own.engine", lambda n: square(leaf, n), probe=square, cases=lambda: [3.0, -0.1], **teaching
    )
    assert check("own.engine", Value).passed
    feedback = check("own.engine", Overwrites)
    assert feedback.message == "Add, do not assign.\n`x.grad` is 3.0, but it should be 6.0."
    assert "TypeError" in check("own.engine", object).message
    assert "without calling it" in check("own.engine", Value(1.0)).message


def test_a_probe_that_catches_errors_still_sees_a_blank(teaching):
    def refuses(container, batch_size):
        try:
            container({"a": numbered(2, 3)}, batch_size)
        except Exception:
            return {"refused": True}
        return {"refused": False}

    class Blank:
        def __init__(self, source, batch_size):
            raise NotImplementedError

    options = {"probe": refuses, "cases": lambda: [[2], [3], [2, 3]]}
    build("own.container", lambda size: refuses(TensorDict, size), **options, **teaching)
    assert not check("own.container", Blank).attempted
    assert "`refused` is False" in check("own.container", lambda source, size: source).message


def test_lists_stand_for_tensors_in_a_build_but_keep_their_shape_and_fractions(teaching):
    options = {"probe": lambda answer, n: answer(n), "cases": lambda: [2]}
    build("own.lists", lambda n: torch.arange(n), **options, **teaching)
    answers = ([0, 1], [0.0, 1.0], [[0, 1]], [0.5, 1.5], [[0], 1])
    verdicts = [check("own.lists", lambda n, a=answer: a).passed for answer in answers]
    assert verdicts == [True, True, False, False, False]


def test_an_authors_fault_is_never_blamed_on_the_learner(judge):
    with pytest.raises(RuntimeError, match=r"reference of 'own\.code' fails"):
        judge(row_sums, lambda x: x.sum(5))
    with pytest.raises(ValueError, match="no cases"):
        judge(row_sums, cases=list)


def test_large_floats_that_differ_are_shown_differently():
    assert describe([1700000031.0, 1700000035.5, 1 / 3]) == "[1700000031.0, 1700000035.5, 0.333333]"


def test_a_probes_line_is_not_quoted_as_the_learners():
    feedback = check("10.lazy_stack", int)
    assert "TypeError" in feedback.details
    assert "in the line" not in feedback.details
