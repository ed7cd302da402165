"""`watch()`: run the detectors on each torch operation that the learner's code makes."""

import logging
import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

import torch
from torch.overrides import TorchFunctionMode

from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.reading import frames
from tdlearn.mistakes.silent import broadcasts, gradients, overflow, reshapes, writes
from tdlearn.mistakes.silent.call import Call, Origins

# torch has a warning for each of these, which the note replaces.
_BEFORE = (gradients.list_drops_graph, gradients.grad_of_non_leaf, broadcasts.loss_of_all_pairs)
_AFTER = (
    *(broadcasts.remember, writes.remember, gradients.remember),
    *(broadcasts.column_meets_vector, broadcasts.missing_keepdim),
    *(reshapes.reshape_for_permute, writes.write_spreads),
)
# Modules that only pass the learner's call along.
_RELAYS = {__name__, "torch._tensor", "torch.overrides", "torch.functional", "torch.utils._device"}
_log = logging.getLogger(__name__)


class Watch:
    """Collects `notes`: one Explanation for each place where a mistake raised nothing."""

    def __init__(self) -> None:
        self.notes: list[Explanation] = []
        self._mode = _Mode(self.notes)

    def __enter__(self) -> Self:
        self._mode.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._mode.__exit__(*error)

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.notes)) or "No notes."

    def _repr_html_(self) -> str | None:
        return "".join(note._html() for note in self.notes) or None


def watch() -> Watch:
    """A context manager whose `.notes` explain the mistakes inside it that raise nothing.

    Results, gradients and the random state are the same as without it.
    """
    return Watch()


class _Mode(TorchFunctionMode):
    def __init__(self, notes: list[Explanation]) -> None:
        super().__init__()
        self.notes = notes
        self.origins = Origins()
        self.noted: set[tuple[object, ...]] = set()

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        try:
            return self.run(func, args, kwargs or {})
        except Exception as error:  # the traceback is to end where it would unwatched
            while error.__traceback__ and error.__traceback__.tb_frame.f_globals is globals():
                error.__traceback__ = error.__traceback__.tb_next
            raise

    def run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        frame = _learner_frame(sys._getframe(1), getattr(func, "__name__", ""))
        if frame is None:
            return func(*args, **kwargs)
        call = Call(func, args, kwargs, frame, self.origins)
        exact = _safely(overflow.true_result, call)
        early = [(detector, note) for detector in _BEFORE if (note := _safely(detector, call))]
        if early:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                result = func(*args, **kwargs)
        else:
            result = func(*args, **kwargs)
        for finder, note in early:
            self.add(finder, call, note)
        if result is not NotImplemented and call.tensors:
            self.add(overflow, call, _safely(overflow.wraps_around, call, result, exact))
            for detector in _AFTER:
                self.add(detector, call, _safely(detector, call, result))
        return result

    def add(self, detector: object, call: Call, note: Explanation | None) -> None:
        """Keep one note for each kind of mistake on a line, however often it runs."""
        place = (detector, call.frame.f_code, call.frame.f_lineno) if note else ()
        if note and place not in self.noted and note not in self.notes:
            self.noted.add(place)
            self.notes.append(note)


def _learner_frame(frame: FrameType | None, op: str) -> FrameType | None:
    """The learner's frame, if the operation is theirs and not a step inside a library."""
    while frame and frames.is_library(frame):
        is_loss_module = op in broadcasts.LOSSES and frames.package(frame) == "torch"
        if frame.f_globals.get("__name__") not in _RELAYS and not is_loss_module:
            return None
        frame = frame.f_back
    return frame


def _safely(detector: Callable[..., Any], call: Call, *more: Any) -> Any:
    try:
        with torch._C.DisableTorchFunction():  # an enclosing watch is not to see these
            return detector(call, *more)
    except Exception:  # the learner's code must run as it would unwatched
        _log.debug("%s failed", detector.__name__, exc_info=True)
        return None
