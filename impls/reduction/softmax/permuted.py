"""A kernel for `softmax` of a tensor whose axes lie in another order, such as a channels-last map."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import ReorderParams, SoftmaxParams

from ...common import VECTOR_LANES


def _as_stored(params: SoftmaxParams) -> SoftmaxParams:
    """The same softmax, with the axes in their order in memory."""
    source, order = params.input, params.input.axis_order
    stored = ks.TensorDesc(shape=tuple(source.shape[axis] for axis in order), dtype=source.dtype, offset=source.offset)
    return SoftmaxParams(input=stored, axis=order.index(params.axis % source.rank))


@ks.register
class SoftmaxPermuted(ks.Kernel[SoftmaxParams]):
    """No copy if the result is to lie as the input does, as within a network. Otherwise one, before or after."""

    name = "softmax_permuted"
    layouts = ("bfyx", "byxf", "yxfb", "strided")
    placement = True
    _SHORTEST_RAGGED_ROW = 32
    """Shorter rows that end within a vector cost a CPU as much as copying them into columns and back."""

    def unsupported(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[str]:
        if params.input.layout == "bfyx" or not params.input.packed:
            yield f"it needs permuted axes without gaps, got {params.input}"

    def priority(self, params: SoftmaxParams, device: ks.DeviceInfo) -> ks.Priority:
        lines = _as_stored(params).lines
        is_awkward = lines.inner == 1 and lines.length % VECTOR_LANES and lines.length < self._SHORTEST_RAGGED_ROW
        return ks.Priority.LAST_RESORT if device.is_cpu and is_awkward else ks.Priority.OPTIMIZED

    def stages(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[ks.Step]:
        source, result = params.input, params.placed_outputs()["output"]
        alike = ks.TensorDesc.from_strides(source.shape, source.dtype, source.pitches)
        if result.pitches == alike.pitches and not result.offset + result.origin:
            yield ks.Step(_as_stored(params))
        elif result == source.plain():
            yield ks.Step(ReorderParams(input=source, placement=result), {"output": "in_order"})
            yield ks.Step(SoftmaxParams(input=result, axis=params.axis), {"input": "in_order"})
        else:
            yield ks.Step(_as_stored(params), {"output": "permuted"})
            yield ks.Step(ReorderParams(input=alike, placement=result), {"input": "permuted"})
