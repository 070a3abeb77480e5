"""References for the primitives that stand for several convolutions: one layer after another, in f32."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import ExcitationParams, PoolingParams, ReorderParams, SeparableConvolutionParams
from kernel_selector.primitives.dense.stacked import StackedConvolutions

from ..common import Reference


def _channels_last(desc: ks.TensorDesc) -> ks.TensorDesc:
    return ks.TensorDesc(shape=desc.shape, layout="byxf")


def _widening(x: ks.TensorDesc) -> ks.Step:
    return ks.Step(ReorderParams(input=x, layout="byxf", dtype="f32"), {"input": "x", "output": "widened"})


def _convolutions(params: StackedConvolutions, source: str) -> Iterator[ks.Step]:
    """From the tensor `source` to the output, to whose shape the last result is broadcast."""
    for prefix, part in params.parts.items():
        names = {"x": source, "weight": f"{prefix}weight", "bias": f"{prefix}bias", "output": f"{prefix}result"}
        source, result = names["output"], _channels_last(part.output)
        yield ks.Step(part.replace(x=_channels_last(part.x), placement=result), names)
    output = params.outputs()["output"]
    if result.shape != output.shape:
        result = ks.TensorDesc.from_strides(output.shape, "f32", (*result.pitches[:2], 0, 0))
    fused = {name: getattr(params, name) for name in ("post_ops", "post_inputs", "activation", "placement")}
    yield ks.Step(ReorderParams(input=result, dtype=output.dtype, **fused), {"input": source})


@ks.register
class SeparableConvolutionRef(Reference[SeparableConvolutionParams]):
    """One convolution after another, in f32."""

    name = "separable_convolution_ref"
    placement = post_ops = True

    def stages(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> Iterator[ks.Step]:
        yield _widening(params.x)
        yield from _convolutions(params, "widened")


@ks.register
class ExcitationRef(Reference[ExcitationParams]):
    """The means, and then one convolution after another, in f32."""

    name = "excitation_ref"
    placement = post_ops = True

    def stages(self, params: ExcitationParams, device: ks.DeviceInfo) -> Iterator[ks.Step]:
        yield _widening(params.x)
        pooling = PoolingParams.create(input=_channels_last(params.x), mode="avg", kernel_size=None)
        yield ks.Step(pooling, {"input": "widened", "output": "means"})
        yield from _convolutions(params, "means")
