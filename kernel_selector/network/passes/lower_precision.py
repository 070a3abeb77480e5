"""For `precision="f16"`: the layers that sum products, and those between them, get f16 weights and activations.

What comes before the first of them, or after the last, stays in f32: masks, positions and decoded boxes need its
range and cost little.
"""

import contextlib
from typing import Any

import numpy as np

from ...core.dtypes import DType, HostArray
from ...core.errors import InputError
from ...core.expression import Expression
from ...core.params import Params
from ...core.post_ops import last_value
from ..kernel_choice import KernelChooser
from ..topology import Layer, Topology, Value, cast_layer, elementwise_params

_LARGEST = float(np.finfo(np.float16).max)
_AS_FAST_AS_A_CAST = 2**28
"""Up to so many multiply-adds, matrix units save less than the launch of a cast costs."""


def pin_last_products(topology: Topology) -> None:
    """What follows the last products is to stay in f32, and so must not be folded into their weights."""
    feeds_products = _feeding_products(topology)
    topology.pinned = {each.outputs[0] for each in topology.layers if _sums_products(each)} - feeds_products


def unpin_converting_products(topology: Topology) -> None:
    """A last product that will write f32 can take what follows it as post-ops, since those then run in f32."""
    topology.pinned -= {each.outputs[0] for each in topology.layers if _converts(each)}


def lower_precision(topology: Topology, chooser: KernelChooser) -> None:
    feeds_products = _feeding_products(topology)
    lowering = _Lowering(chooser, feeds_products)
    for layer in topology.layers:
        lowered = [lowering.stored(value) is not value for value in layer.inputs]
        is_between = any(lowered) and not feeds_products.isdisjoint(layer.outputs)
        only_moves_f16 = all(lowered) and layer.has_role("concat")  # one cast after it, in place of one for each part
        lowering.add(layer, _sums_products(layer) or is_between or only_moves_f16)
    topology.outputs = [lowering.as_type(value, value.desc.dtype, "output") for value in topology.outputs]
    topology.layers = lowering.layers


def _feeding_products(topology: Topology) -> set[Value]:
    found: set[Value] = set()
    for layer in reversed(topology.layers):
        if found.intersection(layer.outputs):
            found.update(layer.inputs)
        elif _sums_products(layer):
            found.update(layer.inputs[: len(layer.params.own_inputs())])
    return found


def _sums_products(layer: Layer) -> bool:
    return isinstance(layer.op, Params) and layer.op.sums_products


def _converts(layer: Layer) -> bool:
    """Whether it is a product whose result can have another type than its first input, which saves a cast."""
    return _sums_products(layer) and getattr(layer.op, "dtype", "") is None and layer.outputs[0].desc.dtype == "f32"


class _Lowering:
    def __init__(self, chooser: KernelChooser, feeds_products: set[Value]) -> None:
        self.layers: list[Layer] = []
        self._chooser, self._feeds_products = chooser, feeds_products
        self._stored: dict[Value, Value] = {}
        self._cast: dict[Value, Value] = {}
        self._huge: set[Value] = set()
        """Values made from constants beyond f16's range, as an attention mask is."""

    def stored(self, value: Value) -> Value:
        """What now stands for a value of the original topology."""
        return self._stored.get(value, value)

    def as_type(self, value: Value, dtype: DType, name: str) -> Value:
        """An original value of type f32 in f16 or f32. Other types stay."""
        stored = self.stored(value)
        if value.desc.dtype != "f32" or stored.desc.dtype == dtype:
            return stored
        if stored not in self._cast and stored.constant:
            values = stored.constant.values
            if _has_huge(values):
                values = np.where(np.isinf(values), values, np.clip(values, -_LARGEST, _LARGEST))
            self._cast[stored] = Value.of_array(values.astype(np.float16))
        elif stored not in self._cast:
            self.layers.append(cast := cast_layer(stored, dtype, name))
            if dtype == "f16" and value in self._huge:
                cast.op = cast.params.replace(expression=_saturated(()))
            self._cast[stored] = cast.outputs[0]
        return self._cast[stored]

    def add(self, layer: Layer, lowers: bool) -> None:
        originals, is_huge = layer.outputs, self._is_huge(layer)
        if not isinstance(layer.op, Params):
            layer.inputs = [self.stored(layer.inputs[0])]
            types = [layer.inputs[0].desc.dtype]
        else:
            if layer.has_role("elementwise"):
                self._retype_elementwise(layer, lowers and originals[0].desc.dtype == "f32", is_huge)
            elif not (lowers and self._retype(layer, "f16", is_huge)):
                self._retype(layer, "f32", False)
            types = [desc.dtype for desc in layer.op.outputs().values()]
        layer.outputs = [
            each if each.desc.dtype == t else each.retyped(t) for each, t in zip(originals, types, strict=True)
        ]
        self._stored.update(zip(originals, layer.outputs, strict=True))
        self._huge.update(originals if is_huge else ())
        self.layers.append(layer)

    def _is_huge(self, layer: Layer) -> bool:
        """Only views and expressions pass huge values on. A softmax, say, ends them."""
        expression = getattr(layer.op, "expression", None) or getattr(layer.op, "post_ops", ())
        if isinstance(layer.op, Params) and not (expression or layer.op.role):
            return False
        read = (
            layer.inputs
            if not isinstance(layer.op, Params) or layer.op.role
            else layer.inputs[len(layer.op.own_inputs()) :]
        )
        numbers = [each for operation in expression for each in operation if not isinstance(each, str)]
        arrays = [np.array(numbers, float), *(value.constant.values for value in read if value.constant)]
        return not self._huge.isdisjoint(read) or any(map(_has_huge, arrays))

    def _retype_elementwise(self, layer: Layer, lowers: bool, is_huge: bool) -> None:
        """It reads either type as it is."""
        layer.inputs = [self.stored(value) for value in layer.inputs]
        expression = _saturated(layer.params.expression) if lowers and is_huge else layer.params.expression
        result = layer.outputs[0].retyped("f16") if lowers else layer.outputs[0]
        layer.op = elementwise_params(layer.inputs, expression, result.desc)

    def _retype(self, layer: Layer, dtype: DType, saturates: bool) -> bool:
        """Give the layer its inputs in a type, if its primitive and some kernel take that."""
        params: Params = layer.params
        values = dict(zip(params.inputs(), layer.inputs, strict=True))
        converted = params.own_inputs().keys() - set((params.channel_weights or ())[1:])  # a bias keeps its precision
        descs = {
            name: (value.retyped(dtype) if name in converted and value.desc.dtype == "f32" else self.stored(value)).desc
            for name, value in values.items()
        }
        post_ops, converts = getattr(params, "post_ops", ()), dtype == "f16" and _converts(layer)
        writes_f32 = converts and layer.outputs[0] not in self._feeds_products
        with contextlib.suppress(InputError) if dtype == "f16" else contextlib.nullcontext():
            changed = params.replace_inputs(
                descs, **({"post_ops": _saturated(post_ops)} if saturates and post_ops and not writes_f32 else {})
            )
            self._chooser.best(changed, layer.kernel)
            if converts:
                changed = self._reading_f32(layer, changed.replace(dtype="f32" if writes_f32 else None))
            layer.op, descs = changed, changed.inputs()
            layer.inputs = [self.as_type(value, descs[name].dtype, layer.name) for name, value in values.items()]
            return True
        return False

    def _reading_f32(self, layer: Layer, lowered: Any) -> Any:
        """A first product needs no cast before it, unless f32 would take much work from a kernel for f16."""
        name, first = lowered.input_names[0], layer.inputs[0]
        if self.stored(first) is first and not first.constant and first not in self._huge:
            widened = lowered.replace_inputs({name: first.desc}, dtype=lowered.dtype or "f16")
            with contextlib.suppress(InputError):
                before, after = (self._chooser.best(each, layer.kernel).kernel.name for each in (lowered, widened))
                if before == after or lowered.work() <= _AS_FAST_AS_A_CAST:
                    return widened
        return lowered


def _has_huge(values: HostArray) -> bool:
    return values.dtype.kind == "f" and bool((np.isfinite(values) & (np.abs(values) > _LARGEST)).any())


def _saturated(expression: Expression) -> Expression:
    """An infinity would turn into NaN where a large number does not."""
    return (*expression, ("clamp", last_value(expression), -_LARGEST, _LARGEST))
