"""Operators that rearrange tensors. Most are views."""

import math
from typing import Any, Literal

import numpy as np

from ... import ops
from ...codegen.stage import ceil_div
from ...ops.arrays.indexing import broadcast
from ...ops.arrays.shaping import shape_only
from ...primitives.movement.pad import PadMode
from ...primitives.movement.scatter import ScatterReduction
from ...primitives.spatial.grid_sample import PaddingMode
from .table import operator
from .values import check_constant, number, numbers, run


@operator("Identity")
def identity(x: Any) -> Any:
    return x


@operator("Dropout")
def dropout(
    x: Any, rate: Any = None, training_mode: Any = None, *, opset: int, ratio: float = 0.5, seed: int = 0
) -> Any:
    if training_mode is not None and number(training_mode) and (rate is None or number(rate)):
        raise ValueError("training mode is not supported")
    return x, np.broadcast_to(np.ones((), bool if opset >= 10 else x.dtype), x.shape)


@operator("Reshape")
def reshape(x: Any, shape: Any, *, allowzero: int = 0) -> Any:
    sizes = [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(numbers(shape))]
    if not x.size and -1 in sizes and 0 in sizes:  # the other axes decide, as in ONNX Runtime
        sizes[sizes.index(-1)] = math.prod(filter(None, x.shape)) // -math.prod(filter(None, sizes))
    return x.reshape(sizes)


@operator("Flatten")
def flatten(x: Any, *, axis: int = 1) -> Any:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Any, axes: Any = None) -> Any:
    return x.squeeze(None if axes is None else tuple(numbers(axes)) or None)


@operator("Unsqueeze")
def unsqueeze(x: Any, axes: Any) -> Any:
    return x.reshape(np.expand_dims(shape_only(x), numbers(axes)).shape)


@operator("Transpose")
def transpose(x: Any, *, perm: list[int] | None = None) -> Any:
    return x.transpose(perm)


@operator("Concat")
def concat(*parts: Any, axis: int) -> Any:
    return parts[0] if len(parts) == 1 else run(ops.concat, list(parts), axis)


@operator("Split")
def split(x: Any, split: Any = None, *, output_count: int, axis: int = 0, num_outputs: int | None = None) -> Any:
    length, each = x.shape[axis], ceil_div(x.shape[axis], output_count)
    sizes = [] if split is None else numbers(split)
    if sizes and (sum(sizes) != length or min(sizes) < 0):
        raise ValueError(f"the parts {sizes} must add up to {length}")
    ends = np.cumsum([0, *(sizes or [each] * output_count)]).tolist()
    return [x[(slice(None),) * (axis % x.ndim) + (slice(*ends[part : part + 2]),)] for part in range(len(ends) - 1)]


@operator("Slice")
def slice_(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    firsts, key = numbers(starts), [slice(None)] * x.ndim
    along, by = (
        range(len(firsts)) if axes is None else numbers(axes),
        [1] * len(firsts) if steps is None else numbers(steps),
    )
    for axis, start, end, step in zip(along, firsts, numbers(ends), by, strict=True):
        # Going backwards, ONNX moves a start before the axis to its first element, where Python gives nothing.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]


@operator("Pad")
def pad(
    x: Any, pads: Any, constant_value: Any = None, axes: Any = None, *, mode: PadMode = "constant", value: float = 0
) -> Any:
    amounts, pairs = numbers(pads), [(0, 0)] * x.ndim
    for place, axis in enumerate(range(x.ndim) if axes is None else numbers(axes)):
        pairs[axis] = (amounts[place], amounts[place + len(amounts) // 2])
    for axis, (size, (before, after)) in enumerate(zip(x.shape, pairs, strict=True)):
        if mode == "constant" and size + min(before, 0) + min(after, 0) < 0:  # it crops into its own border
            pairs[axis] = (-size, size + before + after)
    if not any(map(any, pairs)):
        return x
    return run(
        ops.pad,
        x,
        pairs,
        mode,
        value if constant_value is None or not constant_value.size else number(constant_value) + 0,
    )


@operator("Expand")
def expand(x: Any, shape: Any) -> Any:
    return broadcast(x, np.broadcast_shapes(x.shape, tuple(numbers(shape))))


@operator("Tile")
def tile(x: Any, repeats: Any) -> Any:
    pairs = list(zip(numbers(repeats), x.shape, strict=True))
    shape = [count * size for count, size in pairs]
    if isinstance(x, np.ndarray):
        check_constant(shape, x.itemsize)
    spread = x.reshape([each for _, size in pairs for each in (1, size)])
    return broadcast(spread, tuple(each for pair in pairs for each in pair)).reshape(shape)


@operator("Gather")
def gather(x: Any, indices: Any, *, axis: int = 0) -> Any:
    if isinstance(indices, np.ndarray) and not indices.shape:
        return x[(slice(None),) * range(x.ndim)[axis] + (indices.item(), ...)]
    return run(ops.gather, x, indices, axis)


@operator("GatherElements")
def gather_elements(x: Any, indices: Any, *, axis: int = 0) -> Any:
    return run(ops.gather_elements, x, indices, axis)


@operator("GatherND")
def gather_nd(x: Any, indices: Any, *, batch_dims: int = 0) -> Any:
    return run(ops.gather_nd, x, indices, batch_dims)


@operator("ScatterElements", "Scatter")
def scatter_elements(x: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: ScatterReduction = "none") -> Any:
    return run(ops.scatter_elements, x, indices, updates, axis, reduction)


@operator("ScatterND")
def scatter_nd(x: Any, indices: Any, updates: Any, *, reduction: ScatterReduction = "none") -> Any:
    return run(ops.scatter_nd, x, indices, updates, reduction)


@operator("GridSample")
def grid_sample(
    x: Any,
    grid: Any,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: PaddingMode = "zeros",
) -> Any:
    return run(ops.grid_sample, x, grid, mode.removeprefix("bi"), padding_mode, bool(align_corners))


@operator("DepthToSpace")
def depth_to_space(x: Any, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Any:
    (images, channels, height, width), block = x.shape, (blocksize, blocksize)
    depth = channels // blocksize**2
    sizes, order = ((*block, depth), (0, 3, 4, 1, 5, 2)) if mode == "DCR" else ((depth, *block), (0, 1, 4, 2, 5, 3))
    return (
        x.reshape(images, *sizes, height, width)
        .transpose(order)
        .reshape(images, depth, height * blocksize, width * blocksize)
    )


@operator("SpaceToDepth")
def space_to_depth(x: Any, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Any:
    images, channels, height, width = x.shape[:2] + tuple(size // blocksize for size in x.shape[2:])
    blocks = x.reshape(images, channels, height, blocksize, width, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(order).reshape(images, channels * blocksize**2, height, width)
