"""Resize and Upsample. Cubic and antialiased resizing gather the cells of each result, and sum them by weight."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ... import ops
from ...core.dtypes import HostArray, arithmetic_type
from ...core.tensor import TensorDesc
from ...primitives.spatial.resize import CoordinateMode, NearestMode, ResizeParams
from .table import operator
from .values import apply, cast, check_constant, known, run


@operator("Upsample")
def upsample(x: Any, scales: Any, *, mode: Literal["nearest", "linear"] = "nearest") -> Any:
    """Also Resize in opset 10. Its nearest cell is the one before when enlarging, and the one after when shrinking."""
    factors = known(scales)
    for nearest, own in (("floor", np.maximum(factors, 1)), ("ceil", np.minimum(factors, 1))):
        if mode == "nearest" and (own != 1).any():
            x = resize(x, None, own, opset=11, coordinate_transformation_mode="asymmetric", nearest_mode=nearest)  # type: ignore[arg-type]
    return (
        x
        if mode == "nearest"
        else resize(x, None, factors, opset=11, coordinate_transformation_mode="asymmetric", mode=mode)
    )


@operator("Resize")
def resize(
    x: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    opset: int,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: CoordinateMode = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: NearestMode = "round_prefer_floor",
) -> Any:
    if opset < 11:
        return upsample(x, roi, mode=mode)  # type: ignore[arg-type]
    along, shape = axes or list(range(x.ndim)), np.array(x.shape)
    factors, region = np.ones(x.ndim, np.float32), np.repeat([[0.0], [1.0]], x.ndim, 1)
    if coordinate_transformation_mode == "tf_crop_and_resize":
        region[:, along] = known(roi).reshape(2, -1)
    if sizes is None or not sizes.size:
        factors[along] = known(scales)
        shape = (shape.astype(np.float32) * factors).astype(np.int64)
    elif keep_aspect_ratio_policy == "stretch":
        factors[along] = known(sizes).astype(np.float32) / np.maximum(shape[along], 1).astype(np.float32)
        shape[along] = known(sizes)
    else:
        factors[along] = (min if keep_aspect_ratio_policy == "not_larger" else max)(known(sizes) / shape[along])
        shape = np.floor(shape * factors + 0.5).astype(np.int64)
    fields: dict[str, Any] = {
        "size": shape.tolist(),
        "scales": factors.tolist() if shape.all() else None,
        "mode": "nearest" if mode == "nearest" else "linear",
        "coordinate_mode": coordinate_transformation_mode,
        "nearest_mode": nearest_mode,
        "roi": region.ravel().tolist(),
        "extrapolation_value": extrapolation_value,
    }
    widens = bool(antialias and mode != "nearest" and (factors < 1).any())
    if not (shape.all() and (widens or mode == "cubic")):
        return run(ops.resize, x, **fields)
    params = ResizeParams.create(input=TensorDesc.create(shape=x.shape, dtype=x.dtype), **fields)
    weigh, reach = (_cubic(cubic_coeff_a), 2) if mode == "cubic" else (_tent, 1)
    return _filtered(x, params, weigh, reach, widens, bool(exclude_outside))


def _tent(distance: HostArray) -> HostArray:
    return np.asarray(np.maximum(1 - distance, 0))


def _cubic(a: float) -> Callable[[HostArray], HostArray]:
    """Keys's filter, which reaches two cells to each side."""
    near, far = np.array([a + 2, -(a + 3), 0, 1]), np.array([a, -5 * a, 8 * a, -4 * a])
    return lambda distance: np.where(
        distance <= 1, np.polyval(near, distance), np.polyval(far, distance) * (distance < 2)
    )


def _filtered(
    x: Any, params: ResizeParams, weigh: Callable[[HostArray], HostArray], reach: int, widens: bool, crops_taps: bool
) -> Any:
    """One axis at a time. `weigh` gives a cell's weight by its distance, and is 0 from `reach` on.

    A filter that `widens` covers as many more cells as an axis shrinks. With `crops_taps`, cells outside the input
    get no weight; otherwise they repeat its edge.
    """
    real, shape = arithmetic_type(params.input.dtype), params.outputs()["output"].shape
    outside: Any = False
    for axis, axis_map in params.axis_maps.items():
        along, last = [1] * (x.ndim - 1 - axis), x.shape[axis] - 1
        scale = min(params.scales[axis], 1) if widens and params.scales else 1
        side = math.ceil(reach / scale)
        check_constant((shape[axis], 2 * side), np.dtype(np.float64).itemsize)
        centres = axis_map.coordinates(shape[axis]).astype(np.float64)[:, None]
        cells = np.floor(centres).astype(np.int64) + np.arange(1 - side, side + 1)
        weights = weigh(np.abs(cells - centres) * scale) * ((cells == cells.clip(0, last)) | (not crops_taps))
        totals = weights.sum(1, keepdims=True)
        weights = cast((weights / np.where(totals, totals, 1)).reshape(*cells.shape, *along), real)
        taps = run(ops.gather, x, cells.clip(0, last), axis)
        x = run(ops.reduce, apply("mul", taps, weights, dtype=real), "sum", axis + 1)
        outside = outside | ((centres < 0) | (centres > last)).reshape(-1, *along)
    if params.crops and np.any(outside):
        x = apply("where", outside, params.extrapolation_value, x)
    return cast(x, params.input.dtype)
