"""Dense layers, pooling and normalisation."""

import math
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from ... import ops
from ...core.dtypes import arithmetic_type, dtype_name
from .table import Only, operator
from .values import apply, cast, run

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]
Window: TypeAlias = Annotated[list[int] | None, Only(lambda sizes: isinstance(sizes, list) and len(sizes) in (1, 2))]
"""A number for each axis of a 1-D or 2-D window."""


def _as_image(x: Any) -> Any:
    """A 1-D map, or its weights, as 2-D with a height of 1."""
    if x.ndim not in (3, 4):
        raise ValueError(f"windows are 1-D or 2-D, so it needs 3 or 4 dimensions, got {x.ndim}")
    return x if x.ndim == 4 else x[:, :, None]


def _like(result: Any, x: Any) -> Any:
    return result if x.ndim == 4 else result[:, :, 0]


def _pair(values: list[int] | None, default: int = 1) -> list[int]:
    return [default, default, *(values or ())][-2:]


def _reach(window: Any, dilations: list[int] | None) -> list[int]:
    return [(size - 1) * step + 1 for size, step in zip(_pair(list(window)), _pair(dilations), strict=True)]


def _halves(totals: list[int], lower_first: bool) -> list[tuple[int, int]]:
    return [(total - total // 2, total // 2) if lower_first else (total // 2, total - total // 2) for total in totals]


def _padding(auto_pad: str, pads: list[int] | None, x: Any, reach: list[int], strides: list[int]) -> Any:
    if auto_pad.startswith("SAME"):
        axes = zip(_pair(list(x.shape[2:])), reach, strides, strict=True)
        return _halves([max(span - 1 - (size - 1) % step, 0) for size, span, step in axes], auto_pad == "SAME_LOWER")
    pads = [] if auto_pad == "VALID" else pads or []
    return list(zip(_pair(pads[: len(pads) // 2], 0), _pair(pads[len(pads) // 2 :], 0), strict=True))


@operator("Conv")
def conv(
    x: Any,
    w: Any,
    b: Any = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Window = None,
    group: int = 1,
    kernel_shape: Window = None,
    pads: list[int] | None = None,
    strides: Window = None,
) -> Any:
    image, steps = _as_image(x), _pair(strides)
    padding = _padding(auto_pad, pads, x, _reach(w.shape[2:], dilations), steps)
    return _like(run(ops.convolution, image, _as_image(w), b, steps, padding, _pair(dilations), group), x)


@operator("ConvTranspose")
def conv_transpose(
    x: Any,
    w: Any,
    b: Any = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Window = None,
    group: int = 1,
    kernel_shape: Window = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: Window = None,
) -> Any:
    image, steps, extra, reach = _as_image(x), _pair(strides), _pair(output_padding, 0), _reach(w.shape[2:], dilations)
    padding = _padding("NOTSET" if auto_pad.startswith("SAME") else auto_pad, pads, x, reach, steps)
    if output_shape or auto_pad.startswith("SAME"):
        sizes = np.array(image.shape[2:])
        wanted = _pair(output_shape[2 - x.ndim :]) if output_shape else sizes * steps
        surplus = (sizes - 1) * steps + extra + reach - wanted
        padding = _halves(np.maximum(surplus, 0).tolist(), auto_pad != "SAME_UPPER")
        extra = (extra + np.maximum(-surplus, 0)).tolist()
    return _like(run(ops.deconvolution, image, _as_image(w), b, steps, padding, extra, group, _pair(dilations)), x)


@operator("MatMul")
def matmul(a: Any, b: Any) -> Any:
    return run(ops.matmul, a, b)


@operator("Gemm")
def gemm(
    a: Any, b: Any, c: Any = None, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0
) -> Any:
    product = matmul(a.swapaxes(-1, -2) if transA and a.ndim > 1 else a, b.T if transB else b)
    product = product if alpha == 1 else apply("mul", product, alpha)
    return product if c is None or not beta else apply("add", product, c if beta == 1 else apply("mul", c, beta))


def _pooling(mode: str) -> Any:
    def pool(
        x: Any,
        *,
        kernel_shape: Window,
        auto_pad: AutoPad = "NOTSET",
        ceil_mode: int = 0,
        count_include_pad: int = 0,
        dilations: Window = None,
        pads: list[int] | None = None,
        storage_order: int = 0,
        strides: Window = None,
    ) -> Any:
        image, steps = _as_image(x), _pair(strides)
        padding = _padding(auto_pad, pads, x, _reach(kernel_shape, dilations), steps)
        if {*_pair(kernel_shape), *steps} == {1} and not np.any(padding):
            return x
        window = (_pair(kernel_shape), steps, padding, _pair(dilations))
        return _like(run(ops.pooling, image, mode, *window, bool(ceil_mode), bool(count_include_pad)), x)

    return pool


def _global_pooling(mode: str) -> Any:
    def pool(x: Any) -> Any:
        image = x if x.ndim == 4 else x.reshape(*x.shape[:2], 1, math.prod(x.shape[2:]))
        return run(ops.pooling, image, mode, None).reshape(x.shape[:2] + (1,) * (x.ndim - 2))

    return pool


for _name, _mode in {"Max": "max", "Average": "avg"}.items():
    operator(f"{_name}Pool", most_outputs=1)(_pooling(_mode))
    operator(f"Global{_name}Pool")(_global_pooling(_mode))


@operator("RoiAlign")
def roi_align(
    x: Any,
    rois: Any,
    batch_indices: Any,
    *,
    opset: int,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Any:
    rows = run(ops.concat, [cast(batch_indices, "f32").reshape(-1, 1), cast(rois, "f32")], 1)
    aligned = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    return run(ops.roi_align, x, rows, (output_height, output_width), spatial_scale, sampling_ratio, aligned)


@operator("MaxRoiPool")
def max_roi_pool(x: Any, rois: Any, *, pooled_shape: list[int], spatial_scale: float = 1.0) -> Any:
    return run(ops.roi_pooling, x, rois, pooled_shape, spatial_scale)


@operator("BatchNormalization", most_outputs=1)
def batch_normalization(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: Literal[0] = 0,
) -> Any:
    real, dtype = arithmetic_type(dtype_name(x.dtype)), dtype_name(x.dtype)
    scale, bias, mean, variance = (
        cast(each, real).reshape(-1, *[1] * (x.ndim - 2)) for each in (scale, bias, mean, variance)
    )
    factor = apply("div", scale, apply("sqrt", apply("add", variance, epsilon)))
    return apply("linear", x, factor, apply("sub", bias, apply("mul", mean, factor)), dtype=dtype)


@operator("InstanceNormalization")
def instance_normalization(x: Any, scale: Any, bias: Any, *, epsilon: float = 1e-5) -> Any:
    return run(ops.instance_norm, x, scale, bias, epsilon)


@operator("GroupNormalization")
def group_normalization(
    x: Any, scale: Any, bias: Any, *, opset: int, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    if opset < 21 and scale.size != x.shape[1]:  # one for each group
        group_of_channel = np.arange(x.shape[1]) // (x.shape[1] // num_groups)
        scale, bias = scale[group_of_channel], bias[group_of_channel]
    return run(ops.group_norm, x, scale, bias, groups=num_groups, epsilon=epsilon)


@operator("LayerNormalization")
def layer_normalization(
    x: Any,
    scale: Any,
    bias: Any = None,
    *,
    output_count: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    result = run(ops.layer_norm, x, scale, bias, axis, epsilon)
    if output_count == 1:
        return result
    axes, wide = tuple(range(axis % x.ndim, x.ndim)), cast(x, "f32")
    mean = run(ops.reduce, wide, "mean", axes, True)
    variance = run(ops.reduce, apply("pow", apply("sub", wide, mean), 2), "mean", axes, True)
    return result, mean, apply("div", 1, apply("sqrt", apply("add", variance, epsilon)))


@operator("LRN")
def lrn(x: Any, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Any:
    return run(ops.lrn, x, size, alpha, beta, bias)


def _lines(x: Any, axis: int | None, opset: int) -> tuple[Any, int]:
    """Before opset 13, all the axes from `axis` on count as one."""
    if opset >= 13:
        return x, -1 if axis is None else axis
    axis = range(x.ndim)[1 if axis is None else axis]
    return x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), -1


@operator("Softmax")
def softmax(x: Any, *, opset: int, axis: int | None = None) -> Any:
    return run(ops.softmax, *_lines(x, axis, opset)).reshape(x.shape)


@operator("LogSoftmax")
def log_softmax(x: Any, *, opset: int, axis: int | None = None) -> Any:
    lines, along = _lines(x, axis, opset)
    if not x.size:
        return x
    shifted = apply(
        "sub", lines, run(ops.reduce, lines, "max", along, True), dtype=arithmetic_type(dtype_name(x.dtype))
    )
    # The peak's own term is 1, which would swallow small ones: the others are summed apart, and go into log(1 + sum).
    is_peak = apply("eq", shifted, 0)
    terms = (apply("where", is_peak, 0, apply("exp", shifted)), cast(is_peak, shifted.dtype))
    rest, peaks = (run(ops.reduce, each, "sum", along, True) for each in terms)
    logarithm = apply("log1p", apply("add", rest, apply("sub", peaks, 1)))
    return apply("sub", shifted, logarithm, dtype=dtype_name(x.dtype)).reshape(x.shape)
