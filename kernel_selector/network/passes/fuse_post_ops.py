"""Makes an elementwise layer the post-ops of the layer before it, if that layer's kernel takes them."""

from collections.abc import Iterator
from typing import Any

from ...core.activation import Activation
from ...core.dtypes import arithmetic_type
from ...core.errors import InputError
from ...core.expression import renamed
from ...core.params import FusedParams
from ...selection.selector import unfit_reasons
from ..kernel_choice import KernelChooser
from ..topology import Layer, Topology, Value
from .fuse_elementwise import operand_names


def fuse_post_ops(topology: Topology, chooser: KernelChooser) -> None:
    """The fused layer runs where the elementwise one did, since the other operands are ready by then."""
    private, producers = topology.private_values(), topology.producers()
    order = {layer: place for place, layer in enumerate(topology.layers)}
    for layer in topology.layers:
        if layer.has_role("elementwise"):
            before = [producers[value] for value in layer.inputs if value in private and value in producers]
            for producer in sorted(before, key=order.__getitem__, reverse=True):
                if _fuse(producer, layer, chooser):
                    producers[layer.outputs[0]], order[producer] = producer, order.pop(layer)
                    break
    topology.layers = sorted(order, key=order.__getitem__)


def _fuse(producer: Layer, layer: Layer, chooser: KernelChooser) -> bool:
    params, [result, *others] = producer.op, producer.outputs
    if not isinstance(params, FusedParams) or others or result.desc != layer.outputs[0].desc:
        return False
    if {arithmetic_type(value.desc.dtype) for value in layer.inputs} != {arithmetic_type(result.desc.dtype)}:
        return False
    if result.desc.numpy_dtype.kind != "f":
        return False
    further = [value for value in dict.fromkeys(layer.inputs) if value is not result]
    choice = chooser.best(params, producer.kernel)
    for fields in _ways_to_fuse(producer, layer, further):
        try:
            fused = choice.params.replace(**fields)
        except InputError:
            continue
        if not unfit_reasons(choice.kernel, fused, chooser.device):
            producer.op, producer.outputs = params.replace(**fields), layer.outputs
            producer.inputs += further
            producer.fused += [str(operation[0]) for operation in layer.params.expression]
            return True
    return False


def _ways_to_fuse(producer: Layer, layer: Layer, further: list[Value]) -> Iterator[dict[str, Any]]:
    """As the activation, which any kernel may take; else as post-ops."""
    params, expression = producer.params, layer.params.expression
    if len(expression) == 1 and not (further or params.activation) and (named := Activation.of(expression[0])):
        yield {"activation": named}
    first = 1 + len(params.post_inputs)
    names = {value: f"x{first + place}" for place, value in enumerate(further)}
    names[producer.outputs[0]] = "x0"
    yield {
        "post_ops": params.followed_by(renamed(expression, operand_names(layer, [], names), 0)),
        "post_inputs": params.post_inputs + tuple(value.desc for value in further),
        "activation": None,
    }
