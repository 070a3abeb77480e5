"""Joins chains of elementwise layers into one expression each."""

from ...core.dtypes import arithmetic_type
from ...core.errors import InputError
from ...core.expression import formula_of, renamed
from ..topology import Layer, Topology, Value, elementwise_params

_MOST_REPEATED = 2**15
"""Computing so many elements again for another reader costs less than a launch."""


def fuse_elementwise(topology: Topology) -> None:
    """Backwards, so that a value with several readers is taken in once those have become one layer."""
    readers, kept = topology.readers(), []
    for layer in reversed(topology.layers):
        result = layer.outputs[0]
        found = readers[result]
        is_cheap = result.desc.size <= _MOST_REPEATED and all(each.has_role("elementwise") for each in found)
        may_go = layer.has_role("elementwise") and result not in topology.outputs and (len(found) == 1 or is_cheap)
        takers = [reader for reader in found if may_go and _absorb(reader, layer)]
        stays = not takers or len(takers) < len(found)
        for value in layer.inputs if takers else ():
            readers[value] = [each for each in dict.fromkeys(readers[value] + takers) if stays or each is not layer]
        if stays:
            kept.append(layer)
    topology.layers = kept[::-1]


def _absorb(reader: Layer, layer: Layer) -> bool:
    """Make a layer a part of a reader, unless it would be computed again for each element of a broadcast."""
    [result], [output, *_] = layer.outputs, reader.outputs
    if not reader.has_role("elementwise") or result.desc.size != output.desc.size:
        return False
    operands = list(dict.fromkeys([*layer.inputs, *(each for each in reader.inputs if each is not result)]))
    first = renamed(layer.params.expression, operand_names(layer, operands), 0)
    if formula_of(first, tuple(each.desc.dtype for each in operands)).result_type != arithmetic_type(result.desc.dtype):
        first += ((result.desc.dtype, f"t{len(first) - 1}"),)
    second = renamed(
        reader.params.expression, operand_names(reader, operands, {result: f"t{len(first) - 1}"}), len(first)
    )
    try:
        params = elementwise_params(operands, first + second, output.desc)
    except InputError:  # too many operands or operations
        return False
    reader.op, reader.inputs, reader.name = params, operands, layer.name
    return True


def operand_names(layer: Layer, operands: list[Value], others: dict[Value, str] | None = None) -> dict[str, str]:
    """What each input of an elementwise layer is called among other operands."""
    names = {value: f"x{place}" for place, value in enumerate(operands)} | (others or {})
    return {f"x{place}": names[value] for place, value in enumerate(layer.inputs)}
