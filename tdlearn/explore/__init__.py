"""Widgets to drag. Each works with no arguments, and on the learner's own tensors."""

from tdlearn.explore._backward import backward
from tdlearn.explore._broadcasting import broadcasting
from tdlearn.explore._indexing import indexing
from tdlearn.explore._reshape import reshape
from tdlearn.explore._stack import stack
from tdlearn.explore._strides import strides
from tdlearn.explore._tensordict import tensordict

__all__ = ["backward", "broadcasting", "indexing", "reshape", "stack", "strides", "tensordict"]
