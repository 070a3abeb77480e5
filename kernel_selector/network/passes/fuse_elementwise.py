"""Joins chains of elementwise layers into one expression each."""

from ...core.dtypes import arithmetic_type
from ...core.errors import InputError
from ...core.expression import formula_of, renamed
from ..topology import Layer, Topology, Value, elementwise_params

_QUICK = ("add", "sub", "mul")
"""Operators that cost less than loading their result."""


def fuse_elementwise(topology: Topology) -> None:
    """Backwards, so that a value with several readers is taken in once those have become one layer."""
    readers, kept = topology.readers(), []
    for layer in reversed(topology.layers):
        result = layer.outputs[0]
        found = readers[result]
        may_go = layer.has_role("elementwise") and result not in topology.outputs
        may_go = may_go and (len(found) == 1 or _is_worth_repeating(layer, found))
        takers = [reader for reader in found if may_go and _absorb(reader, layer)]
        stays = not takers or len(takers) < len(found)
        for value in layer.inputs if takers else ():
            readers[value] = [each for each in dict.fromkeys(readers[value] + takers) if stays or each is not layer]
        if stays:
            kept.append(layer)
    topology.layers = kept[::-1]


def _is_worth_repeating(layer: Layer, readers: list[Layer]) -> bool:
    """Two readers that each do one quick operation again move fewer bytes than a layer of its own would."""
    [(operator, *_), *others] = layer.params.expression
    return operator in _QUICK and not others and [each.has_role("elementwise") for each in readers] == [True, True]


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
