"""Ops for convolutions, matrix products and attention."""

from collections.abc import Sequence
from typing import Any

from ..codegen.kernel import KernelLike
from ..core.activation import ActivationLike
from ..core.post_ops import PostOps
from ..execution.dispatch import call, defaults
from ..primitives import (
    AttentionParams,
    ConvolutionParams,
    DeconvolutionParams,
    ExcitationParams,
    MatmulParams,
    SeparableConvolutionParams,
)
from ..primitives.dense.filters import PaddingLike
from ..runtime.device import DeviceLike

__all__ = ["attention", "convolution", "deconvolution", "excitation", "matmul", "separable_convolution"]

_ATTENTION = defaults(AttentionParams)
_CONVOLUTION = defaults(ConvolutionParams)
_DECONVOLUTION = defaults(DeconvolutionParams)
_EXCITATION = defaults(ExcitationParams)
_MATMUL = defaults(MatmulParams)
_SEPARABLE = defaults(SeparableConvolutionParams)


def convolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: int | Sequence[int] = _CONVOLUTION.stride,
    padding: PaddingLike = _CONVOLUTION.padding,
    dilation: int | Sequence[int] = _CONVOLUTION.dilation,
    groups: int = _CONVOLUTION.groups,
    *,
    dtype: Any = _CONVOLUTION.dtype,
    post_ops: PostOps = _CONVOLUTION.post_ops,
    activation: ActivationLike = _CONVOLUTION.activation,
    kernel: KernelLike | None = None,
    device: DeviceLike = None,
) -> Any:
    """A 2-D convolution, with the arguments of torch's `conv2d`."""
    return call(ConvolutionParams, locals())


def deconvolution(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: int | Sequence[int] = _DECONVOLUTION.stride,
    padding: PaddingLike = _DECONVOLUTION.padding,
    output_padding: int | Sequence[int] = _DECONVOLUTION.output_padding,
    groups: int = _DECONVOLUTION.groups,
    dilation: int | Sequence[int] = _DECONVOLUTION.dilation,
    *,
    dtype: Any = _DECONVOLUTION.dtype,
    post_ops: PostOps = _DECONVOLUTION.post_ops,
    activation: ActivationLike = _DECONVOLUTION.activation,
    kernel: KernelLike | None = None,
    device: DeviceLike = None,
) -> Any:
    """A transposed 2-D convolution, with the arguments of torch's `conv_transpose2d`."""
    return call(DeconvolutionParams, locals())


def separable_convolution(
    x: Any,
    *,
    expand_weight: Any = None,
    expand_bias: Any = None,
    weight: Any,
    bias: Any = None,
    project_weight: Any = None,
    project_bias: Any = None,
    stride: int | Sequence[int] = _SEPARABLE.stride,
    padding: PaddingLike = _SEPARABLE.padding,
    dilation: int | Sequence[int] = _SEPARABLE.dilation,
    expand_activation: ActivationLike = _SEPARABLE.expand_activation,
    depthwise_activation: ActivationLike = _SEPARABLE.depthwise_activation,
    dtype: Any = _SEPARABLE.dtype,
    post_ops: PostOps = _SEPARABLE.post_ops,
    activation: ActivationLike = _SEPARABLE.activation,
    kernel: KernelLike | None = None,
    device: DeviceLike = None,
) -> Any:
    """A depthwise convolution with a 1x1 convolution before it, after it or both."""
    return call(SeparableConvolutionParams, locals())


def excitation(
    x: Any,
    *,
    squeeze_weight: Any,
    squeeze_bias: Any = None,
    excite_weight: Any,
    excite_bias: Any = None,
    squeeze_activation: ActivationLike = _EXCITATION.squeeze_activation,
    dtype: Any = _EXCITATION.dtype,
    post_ops: PostOps = _EXCITATION.post_ops,
    activation: ActivationLike = _EXCITATION.activation,
    kernel: KernelLike | None = None,
    device: DeviceLike = None,
) -> Any:
    """The factors of a squeeze-and-excite block. `post_ops=["sigmoid", ("mul", x)]` completes the block."""
    return call(ExcitationParams, locals())


def matmul(
    a: Any,
    b: Any,
    *,
    dtype: Any = _MATMUL.dtype,
    post_ops: PostOps = _MATMUL.post_ops,
    activation: ActivationLike = _MATMUL.activation,
    kernel: KernelLike | None = None,
    device: DeviceLike = None,
) -> Any:
    """The matrix product `a @ b`, by NumPy's rules."""
    return call(MatmulParams, locals())


def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    *,
    scale: float | None = _ATTENTION.scale,
    transposed_key: bool = _ATTENTION.transposed_key,
    nan_to_zero: bool = _ATTENTION.nan_to_zero,
    kernel: KernelLike | None = None,
    device: DeviceLike = None,
) -> Any:
    """Scaled dot-product attention: `softmax(scale * query @ key.T + mask) @ value`."""
    return call(AttentionParams, locals())
