"""ONNX's operators, each a function over arrays with the standard's names for its attributes."""

from . import einsum, elementwise, interpreted, layers, movement, reducing, resizing
from .table import OPERATORS

__all__ = ["OPERATORS", "einsum", "elementwise", "interpreted", "layers", "movement", "reducing", "resizing"]
