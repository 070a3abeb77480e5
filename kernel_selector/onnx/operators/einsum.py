"""Einsum, as a matrix product for each further operand."""

import collections
import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import ops
from ...ops.arrays.shaping import shape_only
from .table import operator
from .values import cast, run

Label: TypeAlias = str | int
"""A letter, or an axis of the ellipsis, counted from its end."""


class _Term(NamedTuple):
    array: Any
    labels: list[Label]

    def grouped(self, sizes: Mapping[Label, int], *groups: list[Label]) -> Any:
        """With one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        return self.array.transpose(order).reshape([math.prod(sizes[label] for label in group) for group in groups])

    def summed(self, kept: Collection[Label]) -> "_Term":
        if not (axes := tuple(axis for axis, label in enumerate(self.labels) if label not in kept)):
            return self
        total = cast(run(ops.reduce, self.array, "sum", axes), self.array.dtype)
        return _Term(total, [label for label in self.labels if label in kept])


def _labels(subscripts: str, rank: int) -> list[Label]:
    before, _, after = subscripts.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


def _distinct(array: Any, labels: list[Label]) -> _Term:
    """Without its axes of one element, which broadcast, and with a diagonal for each label that is repeated."""
    labels = [label for label, size in zip(labels, array.shape, strict=True) if size != 1]
    array = array.reshape([size for size in array.shape if size != 1])
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        others, side = [axis for axis in range(len(labels)) if axis not in pair], array.shape[pair[0]]
        squares = array.transpose(others + pair).reshape([*(array.shape[axis] for axis in others), side * side])
        array, labels = squares[..., :: side + 1], [*(labels[axis] for axis in others), repeated[0]]
    return _Term(array, labels)


def _product(left: _Term, right: _Term, kept: set[Label], sizes: Mapping[Label, int]) -> _Term:
    left, right = left.summed(kept.union(right.labels)), right.summed(kept.union(left.labels))
    shared = [label for label in left.labels if label in right.labels]
    batch, depth = [label for label in shared if label in kept], [label for label in shared if label not in kept]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (left, right))
    product = run(ops.matmul, left.grouped(sizes, batch, rows, depth), right.grouped(sizes, batch, depth, columns))
    labels = batch + rows + columns
    return _Term(product.reshape([sizes[label] for label in labels]), labels)


@operator("Einsum")
def einsum(*operands: Any, equation: str) -> Any:
    np.einsum_path(equation, *map(shape_only, operands), optimize=False)  # checks the equation against the shapes
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    labelled = [(x, _labels(subscripts, x.ndim)) for x, subscripts in zip(operands, given.split(","), strict=True)]
    counts = collections.Counter(label for _, labels in labelled for label in labels)
    if not arrow:
        wanted = "..." + "".join(sorted(label for label in counts if isinstance(label, str) and counts[label] == 1))
    unnamed = sum(isinstance(label, int) for label in counts) if "..." in wanted else 0
    result = _labels(wanted, len(wanted.replace("...", "")) + unnamed)

    term, *others = terms = [_distinct(*each) for each in labelled]
    sizes = {label: size for x, labels in terms for label, size in zip(labels, x.shape, strict=True)}
    while others:
        right, *others = others
        term = _product(term, right, set(result).union(*(each.labels for each in others)), sizes)
    return term.summed(result).grouped(sizes, *([label] * (label in sizes) for label in result))
