"""Reads a prediction in any of its usual spellings. Text is parsed, never evaluated."""

import json
import numbers
import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import torch

MAX_TEXT = 2000
ERROR = "error"
"""The prediction that torch refuses the operation."""

_PUNCTUATION = str.maketrans("、。【】〔〕−–×✕", ",.[][]--xx")
_ERROR_WORDS = re.compile(r"(an |it )?(\w*error|fails?|raises?|refused)")


class Unreadable(ValueError):
    """The answer does not have the form asked for. The message says what that form is."""


def tidy(text: str) -> str:
    """Lower case, ASCII punctuation, and no surrounding space or quotes."""
    if len(text) > MAX_TEXT:
        raise Unreadable(f"at most {MAX_TEXT} characters")
    return unicodedata.normalize("NFKC", text).translate(_PUNCTUATION).lower().strip(" \t\r\n'\"`")


def means_error(answer: Any) -> bool:
    if isinstance(answer, type):
        return issubclass(answer, Exception)
    return isinstance(answer, str) and bool(_ERROR_WORDS.fullmatch(tidy(answer)))


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _integers(answer: Any, form: str) -> tuple[int, ...]:
    if isinstance(answer, str):
        text = re.sub(r"^(torch\.)?size\s*(?=[(\[])", "", tidy(answer))
        if text == "scalar":
            return ()
        bracketed = False
        while text[:1] + text[-1:] in ("()", "[]"):
            text, bracketed = text[1:-1].strip(), True
        if bracketed and not text:
            return ()
        parts = re.split(r"\s*[,x*]\s*|\s+", text.removesuffix(",").strip())
        if all(re.fullmatch(r"-?\d{1,18}", part) for part in parts):
            return tuple(map(int, parts))
    elif _is_integer(answer):  # `(3)` without its comma
        return (int(answer),)
    elif isinstance(answer, tuple | list) and all(map(_is_integer, answer)):
        return tuple(map(int, answer))
    raise Unreadable(form)


def read_shape(answer: Any) -> tuple[int, ...]:
    return _integers(answer, "a shape, such as `(2, 3)`, or `()` for no dimensions")


def read_strides(answer: Any) -> tuple[int, ...]:
    return _integers(answer, "one stride per dimension, such as `(6, 1)`")


def _parse_numbers(text: str) -> Any:
    """Turn `tensor([[1., 2.], [3, 1/2]])` or `1 2 3` into nested lists, by way of JSON."""
    text = re.sub(r"^(torch\.|np\.)?(tensor|array)\((.*)\)$", r"\3", tidy(text), flags=re.DOTALL)
    tokens = re.findall(r"[()\[\]]|[^\s,()\[\]]+", text)
    words = {"(": "[", "[": "[", ")": "]", "]": "]", "true": "1", "false": "0"}
    items = [
        words.get(token) or json.dumps(float(Fraction(token) if "/" in token else token))
        for token in tokens
    ]
    parsed = json.loads("[" + ",".join(items).replace("[,", "[").replace(",]", "]") + "]")
    if not parsed:
        raise ValueError("no numbers")
    return parsed[0] if len(parsed) == 1 else parsed


def _as_lists(value: Any) -> Any:
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_as_lists(item) for item in value]
    return value


def _tensor(answer: Any, form: str) -> torch.Tensor:
    try:
        if isinstance(answer, torch.Tensor):
            return answer.detach().to("cpu", torch.float64)
        data = _parse_numbers(answer) if isinstance(answer, str) else _as_lists(answer)
        return torch.tensor(data, dtype=torch.float64)
    except (ValueError, TypeError, RuntimeError, ArithmeticError):
        raise Unreadable(form) from None


def read_values(answer: Any) -> torch.Tensor:
    return _tensor(answer, "numbers in rows of equal length, such as `[[1, 2], [3, 4]]`")


def read_number(answer: Any) -> torch.Tensor:
    form = "one number, such as `7` or `0.5`"
    number = _tensor(answer, form)
    if number.ndim or isinstance(answer, bool):
        raise Unreadable(form)
    return number


def read_gradient(answer: Any) -> torch.Tensor | None:
    if answer is None or (isinstance(answer, str) and tidy(answer) == "none"):
        return None
    return _tensor(answer, "a gradient, such as `[2.0, 4.0]`, or `None` if there is none")


def read_dtype(answer: Any) -> torch.dtype:
    if isinstance(answer, np.dtype) or (isinstance(answer, type) and np.generic in answer.__mro__):
        answer = answer.name if isinstance(answer, np.dtype) else answer.__name__
    if isinstance(answer, str):
        answer = vars(torch).get(tidy(answer).removeprefix("torch."))
    if isinstance(answer, torch.dtype):
        return answer
    raise Unreadable("a dtype, such as `torch.int16`")


def read_bool(answer: Any) -> bool:
    words = {"true": True, "yes": True, "false": False, "no": False}
    if isinstance(answer, str) and tidy(answer) in words:
        return words[tidy(answer)]
    if isinstance(answer, np.bool_ | torch.Tensor) and answer.ndim == 0:
        answer = answer.item()
    if isinstance(answer, bool):
        return answer
    raise Unreadable("`True` or `False`")


def read_view(answer: Any) -> str:
    if isinstance(answer, str) and (word := tidy(answer).removeprefix("a ")) in ("view", "copy"):
        return word
    raise Unreadable('`"view"` or `"copy"`')


def read_words(answer: Any) -> tuple[str, ...]:
    """A word, or several in order, such as dimension names. `None` is a word too."""
    if isinstance(answer, tuple | list) and all(isinstance(item, str | None) for item in answer):
        answer = " ".join(map(str, answer))
    if isinstance(answer, str):
        return tuple(re.findall(r"[^\s,()\[\]'\"]+", tidy(answer)))
    raise Unreadable('a word in quotes, or several, such as `("rows", "columns")`')


READERS: dict[str, Callable[[Any], Any]] = {
    "shape": read_shape,
    "strides": read_strides,
    "number": read_number,
    "values": read_values,
    "gradient": read_gradient,
    "dtype": read_dtype,
    "bool": read_bool,
    "view": read_view,
    "words": read_words,
}


def read(form: str, answer: Any) -> Any:
    """The canonical value of `answer`, or `ERROR`. Raises `Unreadable`."""
    return ERROR if means_error(answer) else READERS[form](answer)
