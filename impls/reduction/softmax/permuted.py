"""A kernel for `softmax` of a tensor whose axes lie in another order, such as a channels-last map."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import ReorderParams, SoftmaxParams


@ks.register
class SoftmaxPermuted(ks.Kernel[SoftmaxParams]):
    """The softmax of the tensor as it lies in memory, and then a copy unless the result is to lie alike."""

    name = "softmax_permuted"
    layouts = ("bfyx", "byxf", "yxfb", "strided")
    placement = True

    def unsupported(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[str]:
        if params.input.layout == "bfyx" or not params.input.packed:
            yield f"it needs permuted axes without gaps, got {params.input}"

    def stages(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[ks.Step]:
        source, result = params.input, params.placed_outputs()["output"]
        order = source.axis_order
        stored = ks.TensorDesc(
            shape=tuple(source.shape[axis] for axis in order), dtype=source.dtype, offset=source.offset
        )
        softmax = SoftmaxParams(input=stored, axis=order.index(params.axis % source.rank))
        alike = ks.TensorDesc.from_strides(source.shape, source.dtype, source.pitches)
        if result.pitches == alike.pitches and not result.offset + result.origin:
            yield ks.Step(softmax)
        else:
            yield ks.Step(softmax, {"output": "permuted"})
            yield ks.Step(ReorderParams(input=alike, placement=result), {"input": "permuted"})
