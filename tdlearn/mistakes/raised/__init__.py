"""Explain an error. Each module here holds the rules for one family of mistakes."""

import logging
import warnings

import torch

from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.raised import (
    arrays,
    backward,
    broadcasting,
    devices,
    dims,
    dtypes,
    files,
    indexing,
    inplace,
    joining,
    layers,
    named,
    products,
    truth,
    views,
)
from tdlearn.mistakes.raised.failure import Failure, message_of

# Where torch uses one message for several faults, the more specific family comes first.
_FAMILIES = (
    *(named, files, devices, backward, inplace, joining, layers, products),
    *(views, dims, indexing, broadcasting, arrays, dtypes, truth),
)
_log = logging.getLogger(__name__)


def explain(error: BaseException) -> Explanation | None:
    """Say what caused an error and how to mend it, or return None if the cause is not known.

    The learner's variables are read from the traceback. None of their code is run again.
    """
    message = message_of(error)
    if message is None:
        return None
    failure = None
    with warnings.catch_warnings(action="ignore"), torch._C.DisableTorchFunction():
        for pattern, rule in (pair for family in _FAMILIES for pair in family.rule.all):
            if match := pattern.search(message):
                try:
                    failure = failure or Failure(error)
                    if explanation := rule(failure, match):
                        return explanation
                except Exception:  # a second error would bury the learner's own
                    _log.debug("%s failed", rule.__name__, exc_info=True)
    return None
