"""Turns a number that scales an operand of a product into a post-op of that product, as in attention."""

from ...core.expression import renamed
from ...core.params import FusedParams
from ...core.views import View
from ..kernel_choice import KernelChooser
from ..topology import Layer, Topology

_MOST_CHANGE = 2**10
"""A factor further from 1 may be what keeps the sums within their type's range."""


def fold_factors(topology: Topology, chooser: KernelChooser) -> None:
    private, kept = topology.private_values(), []
    for layer in topology.layers:
        [result, *_], factor = layer.outputs, _factor(layer)
        operand = result
        first = reader = private.get(result) if factor else None
        while reader and isinstance(reader.op, View):
            reader = private.get(operand := reader.outputs[0])
        if first and reader and isinstance(params := reader.op, FusedParams) and params.multilinear:
            is_operand = reader.inputs.count(operand) == reader.inputs[: len(params.own_inputs())].count(operand) == 1
            if is_operand and chooser.best(params, reader.kernel).kernel.post_ops:
                reader.op = params.replace(post_ops=(("mul", "x0", factor), *renamed(params.post_ops, {"x0": "t0"}, 1)))
                first.inputs[first.inputs.index(result)] = layer.inputs[0]
                reader.fused.insert(0, "mul")
                continue
        kept.append(layer)
    topology.layers = kept


def _factor(layer: Layer) -> float | None:
    """What the layer multiplies by, if that is all it does."""
    if not layer.has_role("elementwise") or [each.desc for each in layer.inputs] != [layer.outputs[0].desc]:
        return None
    match layer.params.expression:
        case [("mul", "x0", float() as factor)] | [("mul", float() as factor, "x0")]:
            pass
        case [("div", "x0", float() as divisor)] if divisor:
            factor = 1 / divisor
        case _:
            return None
    is_float = layer.outputs[0].desc.dtype in ("f16", "f32")
    return factor if is_float and 1 / _MOST_CHANGE <= abs(factor) <= _MOST_CHANGE else None
