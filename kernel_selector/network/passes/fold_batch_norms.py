"""Folds a constant scale or shift per channel, which is what a batch norm leaves, into the weights before it."""

import numpy as np

from ...core.dtypes import HostArray
from ..topology import Layer, Topology, Value


def fold_batch_norms(topology: Topology) -> None:
    private, folded = topology.private_values(), set()
    for layer in topology.layers:
        while not _is_fixed(layer) and (reader := private.get(layer.outputs[0])):
            if not (found := _scale_and_shift(reader, layer.outputs[0])) or not _fold(layer, *found):
                break
            layer.outputs, layer.fused = reader.outputs, ["scale and shift"]
            folded.add(reader)
    topology.layers = [layer for layer in topology.layers if layer not in folded]


def _is_fixed(layer: Layer) -> bool:
    """Whether the layer has no constant weights that could take the change, or applies something in between."""
    if (
        not (names := getattr(layer.op, "channel_weights", None))
        or layer.params.fused
        or not getattr(layer.op, names[0])
    ):
        return True
    return not {name for name in names if getattr(layer.op, name)} <= set(layer.params.constant_inputs)


def _scale_and_shift(layer: Layer, value: Value) -> tuple[HostArray, HostArray] | None:
    """For a layer that is `value * scale + shift` along axis 1, by one operation."""
    if not layer.has_role("elementwise") or len(layer.params.expression) > 1 or layer.outputs[0].desc != value.desc:
        return None
    [(operator, *operands)] = layer.params.expression
    given = [layer.inputs[int(each[1:])] if isinstance(each, str) else each for each in operands]
    if operator in ("add", "mul") and given[1] is value:
        given.reverse()
    terms = [_per_channel(each, value) for each in given[1:]]
    if given[0] is not value or not (known := [each for each in terms if each is not None]) or len(known) < len(terms):
        return None
    term, zeros = known[0], np.zeros_like(known[0])
    with np.errstate(all="ignore"):
        effects = {"add": (zeros + 1, term), "sub": (zeros + 1, -term), "mul": (term, zeros), "div": (1 / term, zeros)}
    return {**effects, "linear": (term, known[-1])}.get(operator)


def _per_channel(operand: Value | float, value: Value) -> HostArray | None:
    if isinstance(operand, Value) and not operand.constant:
        return None
    values = operand.constant.values if isinstance(operand, Value) and operand.constant else np.asarray(operand)
    values = values.reshape((1,) * (value.desc.rank - values.ndim) + values.shape).astype(np.float64)
    return np.broadcast_to(values.ravel(), value.desc.shape[1]) if values.size == values.shape[1] else None


def _fold(layer: Layer, scale: HostArray, shift: HostArray) -> bool:
    """Change the weights, unless they would leave their type's range."""
    (weight, bias), params = layer.params.channel_weights, layer.params
    values = dict(zip(params.inputs(), layer.inputs, strict=True))
    arrays = {name: value.constant.values for name, value in values.items() if value.constant}
    real = np.promote_types(arrays[weight].dtype, np.float32)
    with np.errstate(all="ignore"):
        new = {bias: (arrays.get(bias, 0) * scale + shift).astype(real)}
        if (scale != 1).any():
            new[weight] = (arrays[weight].T * scale.astype(real)).T.astype(arrays[weight].dtype, copy=False)
    if not all(np.isfinite(array).all() for array in new.values()):
        return False
    values |= {name: Value.of_array(array) for name, array in new.items()}
    constants = tuple(name for name, value in values.items() if value.constant)
    layer.op = params.replace(**{name: values[name].desc for name in new}, constant_inputs=constants)
    layer.inputs = [values[name] for name in layer.op.inputs()]
    return True
