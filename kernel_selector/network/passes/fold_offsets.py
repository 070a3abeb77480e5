"""Turns a constant that is added to the operand of products with constant weights into a post-op of each.

`(x + c) @ w` becomes `x @ w + c @ w`. Detection transformers add their positions so, before queries and keys.
"""

import numpy as np

from ...core.params import FusedParams
from ..kernel_choice import KernelChooser
from ..topology import Layer, Topology, Value

_SUMS = ((("add", "x0", "x1"),), (("add", "x1", "x0"),))
_MOST_ELEMENTS = 2**19
"""Of a product. Reading a larger constant costs a GPU more than the launch that is saved."""
_LARGEST_OFFSET = 16
"""A larger one may cancel most of `x`, so that the sum must be taken first."""


def fold_offsets(topology: Topology, chooser: KernelChooser) -> None:
    readers, kept = topology.readers(), []
    for layer in topology.layers:
        result = layer.outputs[0]
        parts = result not in topology.outputs and _value_and_offset(layer)
        if parts and all(_can_take(reader, result, chooser) for reader in readers[result]):
            for reader in readers[result]:
                _fold(reader, result, *parts)
        else:
            kept.append(layer)
    topology.layers = kept


def _value_and_offset(layer: Layer) -> tuple[Value, Value] | None:
    """Its operands, if all that the layer does is add a small constant to a value."""
    if not layer.has_role("elementwise") or layer.params.expression not in _SUMS or len(layer.inputs) != 2:
        return None
    value, offset = sorted(layer.inputs, key=lambda each: each.constant is not None)
    if not offset.constant or value.desc != layer.outputs[0].desc or {value.desc.dtype, offset.desc.dtype} != {"f32"}:
        return None
    return (value, offset) if (np.abs(offset.constant.values) <= _LARGEST_OFFSET).all() else None


def _can_take(reader: Layer, operand: Value, chooser: KernelChooser) -> bool:
    params, others = reader.op, [each for each in reader.inputs if each is not operand]
    if not (isinstance(params, FusedParams) and params.multilinear) or params.fused:
        return False
    is_linear = len(others) == len(reader.inputs) - 1 and all(each.constant for each in others)
    is_small = reader.outputs[0].desc.size <= _MOST_ELEMENTS and reader.outputs[0].desc.dtype == "f32"
    return is_linear and is_small and chooser.best(params, reader.kernel).kernel.post_ops


def _fold(reader: Layer, operand: Value, value: Value, offset: Value) -> None:
    constants = [(offset if each is operand else each).constant for each in reader.inputs]
    arrays = [
        np.broadcast_to(constant.values, each.desc.shape)
        for constant, each in zip(constants, reader.inputs, strict=True)
        if constant
    ]
    share = Value.of_array(reader.params.run_reference(arrays)[0])
    reader.op = reader.params.replace(post_ops=(("add", "x0", "x1"),), post_inputs=(share.desc,))
    reader.inputs = [*(value if each is operand else each for each in reader.inputs), share]
    reader.fused.append("add")
