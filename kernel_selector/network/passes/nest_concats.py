"""Where a concat starts with all the parts of an earlier one, has it read that one's result, as in a DenseNet.

A part can be written in place for only one concat. Nested, they all lie in the buffer of the longest.
"""

from ..topology import Topology, Value


def nest_concats(topology: Topology) -> None:
    earlier: dict[tuple[int, tuple[Value, ...]], Value] = {}
    for layer in topology.layers:
        if layer.has_role("concat"):
            axis, parts = layer.params.axis % layer.outputs[0].desc.rank, tuple(layer.inputs)
            if count := next((n for n in range(len(parts) - 1, 0, -1) if (axis, parts[:n]) in earlier), 0):
                layer.inputs = [earlier[axis, parts[:count]], *parts[count:]]
                layer.op = layer.params.replace(parts=tuple(part.desc for part in layer.inputs), constant_inputs=())
            earlier[axis, parts] = layer.outputs[0]
