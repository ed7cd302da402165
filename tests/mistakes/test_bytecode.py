"""Statements rebuilt from bytecode read as their source did."""

import ast
import dis

import pytest

from tdlearn.mistakes.reading.bytecode import GAP, rebuild

STATEMENTS = [
    "y = a.T.view(2, -1) @ b",
    "torch.cat([a, b], dim=1).sum()",
    "y = a[1:, ::-1, None, ...][i:j]",
    "y = a[::-1] + a[:2]",
    "a[i, 0] += -b ** 2",
    "a[i:j] = ~b",
    "a.weight -= 0.1 * a.weight.grad",
    "y = a.view(*b)",
    "y = f([1, 2, 3], {'k': a})",
    "y = (a > 0) & (a != b)",
    "y = a.sum(1, keepdim=True, dtype=torch.float32)",
]


def rebuilt(statement, in_function):
    source = f"def g(a, b, i, j):\n    {statement}" if in_function else statement
    code = compile(f"{source}\n{'    ' * in_function}end = 0", "<none>", "exec")
    if in_function:
        code = next(constant for constant in code.co_consts if hasattr(constant, "co_code"))
    [end] = [step for step in dis.get_instructions(code) if step.argval == "end"]
    return ast.unparse(rebuild(code, end.offset).earlier[-1])


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_statement_comes_back_whole(statement, in_function):
    assert rebuilt(statement, in_function) == statement


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize("part", ["[k for k in a]", "lambda k: k", "a if i else b", "a or b"])
def test_what_cannot_be_rebuilt_is_a_gap(part, in_function):
    assert GAP in rebuilt(f"y = f({part}, j)", in_function)
