"""Explain the mistakes that raise an error, and notice the ones that raise nothing."""

from tdlearn.mistakes.explanation import Explanation
from tdlearn.mistakes.raised import explain
from tdlearn.mistakes.silent.watcher import watch

__all__ = ["Explanation", "explain", "watch"]
