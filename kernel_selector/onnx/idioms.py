"""Finds the norms that exporters spell out in several nodes, so that each runs as one layer.

That saves launches and copies, and keeps the squares of an f16 network from overflowing.
"""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import ops
from ..core.dtypes import HostArray
from .operators.layers import group_normalization
from .operators.movement import reshape
from .operators.table import Operator
from .operators.values import run

if TYPE_CHECKING:
    from .graph import Node


def with_idioms_joined(nodes: list["Node"], weights: Mapping[str, HostArray]) -> list["Node"]:
    """The last node of an idiom becomes one that does all its work. The others stay, for any further readers."""
    finder = _Finder(nodes, weights)
    return [finder.layer_norm(node) or finder.group_norm(node) or node for node in nodes]


def _normalize_axes(x: Any, *, axes: list[int], epsilon: float) -> Any:
    normalized = sorted(np.lib.array_utils.normalize_axis_tuple(axes, x.ndim))
    order = [*(axis for axis in range(x.ndim) if axis not in normalized), *normalized]
    result = run(ops.layer_norm, x.transpose(order), None, None, -len(axes), epsilon)
    return result.transpose(np.argsort(order).tolist())


def _normalize_groups(
    x: Any, grouped: Any, scale: Any, bias: Any, result_shape: Any, *, epsilon: float = 1e-5, allowzero: int = 0
) -> Any:
    """`grouped` is a reshape of `x`. Normalizing `x` itself leaves a channels-last map as it lies."""
    shape = reshape(grouped, result_shape, allowzero=allowzero).shape
    (images, groups, *_), has_channels = grouped.shape, x.ndim > 1 and x.size
    if not (has_channels and x.shape[0] == images and x.shape[1] % groups == 0 and scale.size == bias.size == groups):
        return run(ops.instance_norm, grouped, scale, bias, epsilon).reshape(shape)
    return group_normalization(x, scale, bias, opset=18, num_groups=groups, epsilon=epsilon).reshape(shape)


_LAYER_NORM = Operator("a layer norm that ends in Div", _normalize_axes)
_GROUP_NORM = Operator("a group norm that ends in Reshape", _normalize_groups)


def _input(node: "Node", place: int) -> str:
    return node.inputs[place] if place < len(node.inputs) else ""


def _joined(last: "Node", operator: Operator, *inputs: str, **attributes: Any) -> "Node":
    return dataclasses.replace(
        last, operator=operator, inputs=inputs, attributes=attributes, needs=frozenset(inputs) - {""}
    )


class _Finder:
    def __init__(self, nodes: list["Node"], weights: Mapping[str, HostArray]) -> None:
        self._producers = {name: node for node in nodes for name in node.outputs if name}
        self._weights = weights

    def layer_norm(self, last: "Node") -> "Node | None":
        """`(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)`. The difference may be computed twice."""
        numerator = last.operator.name == "Div" and self._chain(_input(last, 0), "Sub")
        if not (numerator and (root := self._chain(_input(last, 1), "Sqrt", "Add", "ReduceMean", "Pow", "Sub"))):
            return None
        _, add, variance, power, difference = root
        x, mean = _input(difference, 0), self._chain(_input(difference, 1), "ReduceMean")
        if not mean or _input(mean[0], 0) != x or numerator[0].inputs != difference.inputs:
            return None
        axes, epsilon = self._kept_axes(variance), self._number(_input(add, 1))
        if not axes or axes != self._kept_axes(mean[0]) or self._number(_input(power, 1)) != 2:
            return None
        is_f32 = epsilon is not None and 0 <= epsilon < 1 and float(np.float32(epsilon)) == epsilon
        return _joined(last, _LAYER_NORM, x, axes=axes, epsilon=epsilon) if is_f32 else None

    def group_norm(self, last: "Node") -> "Node | None":
        """Reshape, InstanceNormalization, and Reshape again."""
        chain = last.operator.name == "Reshape" and self._chain(_input(last, 0), "InstanceNormalization", "Reshape")
        if not chain or len(chain[0].inputs) != 3:
            return None
        norm, first = chain
        return _joined(
            last, _GROUP_NORM, _input(first, 0), *norm.inputs, _input(last, 1), **norm.attributes | last.attributes
        )

    def _chain(self, name: str, *operators: str) -> list["Node"]:
        """The node that makes a value, the one that makes its first input, and so on; none unless they are these."""
        found = []
        for operator in operators:
            if not (node := self._producers.get(name)) or node.operator.name != operator:
                return []
            found.append(node)
            name = _input(node, 0)
        return found

    def _constant(self, name: str) -> Any:
        node = self._chain(name, "Constant")
        return node[0].attributes.get("value") if node else self._weights.get(name)

    def _number(self, name: str) -> Any:
        value = self._constant(name)
        return value.item() if isinstance(value, np.ndarray) and value.shape in ((), (1,)) else None

    def _kept_axes(self, mean: "Node") -> list[int]:
        """The axes that it averages, if they are constant and it keeps them."""
        axes = mean.attributes.get("axes", self._constant(_input(mean, 1)))
        return np.ravel(axes).tolist() if axes is not None and mean.attributes.get("keepdims", 1) else []
