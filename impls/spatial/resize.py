"""Kernels for `resize`."""

import math
from collections.abc import Iterator

import numpy as np

import kernel_selector as ks
from kernel_selector.primitives import ResizeParams

from ..common import FLOAT_BYTES, VECTOR_LANES, Reference, divisors, floor_pow2, full_load, on_gpu, specialized_if
from .tiles import Pitched, Tiled, Tiles, vector_width

_MOST_BLENDED_AXES = 3
_MOST_LOCAL_FLOATS = 4096


def _require_simple_blends(params: ResizeParams) -> Iterator[str]:
    if params.mode == "linear" and params.input.dtype == "f64":
        yield "it blends in f32, got f64"
    if params.mode == "linear" and params.input.size and len(params.axis_maps) > _MOST_BLENDED_AXES:
        yield f"it blends along up to {_MOST_BLENDED_AXES} axes, got {len(params.axis_maps)}"


def _sampling(params: ResizeParams) -> ks.StageArgs:
    """What `resize/coordinates.cl.j2` needs, and how cells are read."""
    maps, outside = params.axis_maps, params.outside_value
    scalars = {
        f"{name}{axis}": np.float32(value)
        for axis, each in maps.items()
        for name, value in {**each._asdict(), "reciprocal": 1 / np.float32(each.divisor)}.items()
    }
    return ks.StageArgs(
        constants={"AXES": tuple(maps), "LINEAR": params.mode == "linear", "CROPS": params.crops},
        scalars={
            **scalars,
            "rounds_up_above": params.rounds_up_above,
            "outside_value": np.uint8(outside) if params.input.dtype == "bool" else outside,
        },
    )


@ks.register
class ResizeRef(Reference[ResizeParams]):
    """A work-item per result."""

    name = "resize_ref"
    placement = post_ops = True

    def stages(self, params: ResizeParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        args = _sampling(params)
        yield ks.Stage(
            "resize/ref.cl.j2", params.outputs()["output"].size, constants=args.constants, scalars=args.scalars
        )


@ks.register
class ResizeTiles(Tiled[ResizeParams]):
    """Vectors of results, a few at a time that share their coordinates."""

    name = "resize_tiles"
    depth = ks.Tunable(4, 2)

    def unsupported(self, params: ResizeParams, device: ks.DeviceInfo) -> Iterator[str]:
        return _require_simple_blends(params)

    def tile_stages(self, params: ResizeParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        tiles, maps = Tiles.of(params, device), params.axis_maps
        step = float(each.stretch / each.divisor) if (each := maps.get(tiles.along)) else None
        inner, outer = (tiles.order[max(len(tiles.order) - outward, 0)] for outward in (2, 3))
        # A tile takes rows of a channels-last map. Of planes, a CPU's takes rows and a GPU's takes planes.
        if not step:
            tiles = tiles.stacked(outer, self.depth // 2 if device.is_cpu else self.depth, device)
        elif device.is_cpu:
            tiles = tiles.stacked(inner, 2 * self.depth, device)
        else:
            # A work-item's lanes should span about one cell, so that its neighbours read the neighbouring ones.
            cells = 1 if params.mode == "linear" else 2
            tiles = tiles._replace(width=min(tiles.width, floor_pow2(round(cells / abs(step)))))
            tiles = tiles.stacked(outer, 2 * self.depth, device)
        yield tiles.stage("resize/tiles.cl.j2", _sampling(params), device, step)


def _local_floats(device: ks.DeviceInfo) -> int:
    """Those of a work-group's blended lines: at most half of local memory."""
    return min(_MOST_LOCAL_FLOATS, device.local_memory // 2 // FLOAT_BYTES)


@ks.register
class ResizeGpuLines(Pitched[ResizeParams]):
    """Linear enlargement of planes: blends whole lines of the input into local memory, and then stretches them."""

    name = "resize_gpu_lines"
    lanes = ks.Tunable(128, 256, 64)
    _WIDEST_STORE = 4
    """Wider stores would have neighbouring work-items read the same banks of local memory."""
    _FEWEST_EACH = 8
    """Results for a work-item. With fewer, sharing their cells does not pay for the barrier."""

    def unsupported(self, params: ResizeParams, device: ks.DeviceInfo) -> Iterator[str]:
        yield from _require_simple_blends(params)
        source, most = params.input, _local_floats(device)
        if params.mode != "linear" or params.crops or source.rank < 2 or not params.outputs()["output"].size:
            yield "it needs mode linear without cropping, two axes or more, and a result that is not empty"
        elif source.rank - 1 not in params.axis_maps or source.shape[-1] > most:
            yield f"it resamples a last axis of up to {most} cells, got {source.shape} and size {params.size}"

    def priority(self, params: ResizeParams, device: ks.DeviceInfo) -> ks.Priority:
        source, result = params.input, params.placed_outputs()["output"]
        enlarges_planes = source.pitches[-1] == result.pitches[-1] == 1 and source.shape[-1] <= result.shape[-1]
        return on_gpu(device, specialized_if(enlarges_planes and result.size >= self._FEWEST_EACH * full_load(device)))

    def stages(self, params: ResizeParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        source, result, args = params.input, params.placed_outputs()["output"], _sampling(params)
        (*leading, length), cells, along = result.shape, source.shape[-1], source.rank - 1
        group_size, lines = device.lanes(self.lanes), math.prod(leading)
        width, store_width = (
            math.gcd(size, vector_width(device, size, desc), most)
            for size, desc, most in ((cells, source, VECTOR_LANES // 2), (length, result, self._WIDEST_STORE))
        )
        group_lines = min(_local_floats(device) // cells, ks.ceil_div(lines * group_size, full_load(device)))
        items_per_line = min(length // store_width, group_size)
        args |= ks.StageArgs(
            constants={
                "AXES": tuple(params.axis_maps)[:-1],
                "ALONG": along,
                "WIDTH": width,
                "REACH": 0,
                "STORE_WIDTH": store_width,
                "LOCAL_FLOATS": _local_floats(device),
            },
            scalars={"lines": lines, "group_lines": group_lines, "lines_at_once": group_size // items_per_line}
            | divisors(vectors=cells // width, items_per_line=items_per_line)
            | divisors(**{f"size{axis}": size for axis, size in enumerate(leading)}),
        )
        yield args.stage("resize/gpu_lines.cl.j2", groups=ks.ceil_div(lines, group_lines), group_size=group_size)
