"""Kernels for `reduce` on GPUs.

The thresholds here are empirical, for the GPU of docs/performance.md; its sweep tests them.
"""

import math
from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector import ceil_div, ceil_pow2
from kernel_selector.primitives import ReduceParams
from kernel_selector.primitives.reduction.axes import Lines

from ...common import CACHE_LINE_ITEMS, WIDEST_LOAD_BYTES, clamp, floor_pow2, full_load, on_gpu, specialized_if
from .passes import LONGEST_CHAIN, InPasses, Pass, at_once, axis_runs, even_span, widths

_SMALL_JOB = 2**17
"""Up to this many elements, a second launch costs a GPU more than idle compute units do."""
_STEPS_PER_LAUNCH = 12
"""A work-item waits for memory about this often in the time that a launch takes."""
_FEWEST_SEGMENTS, _FEWEST_STEPS_PER_SEGMENT = 3, 2
"""Cutting a line into fewer or shorter segments does not win back the second launch."""
_STATE_BYTES = 16
"""The local memory for one value and its place, at most."""


class _Gpu(InPasses):
    lanes = ks.Tunable(256, 128, 512)
    _SHORTEST_ROW = 24
    """A shorter row is faster with one work-item, which wastes parts of cache lines but merges nothing."""
    _FEW_GROUPS_PER_UNIT, _LARGE_GROUP = 4, 512
    """Up to so many work-groups are made large, which often spares a second pass. More balance better when small."""

    def successor(self, lines: Lines) -> InPasses:
        return ReduceGpuRows() if lines.inner == 1 and lines.length >= self._SHORTEST_ROW else ReduceGpuColumns()

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        suits = isinstance(self, type(self.successor(self.first_lines(params))))
        return on_gpu(device, ks.Priority.OPTIMIZED if suits else ks.Priority.GENERAL)

    def group_size(self, groups: int, local_bytes_each: int, device: ks.DeviceInfo) -> int:
        are_few = groups <= self._FEW_GROUPS_PER_UNIT * device.compute_units
        return device.lanes(max(self.lanes, self._LARGE_GROUP) if are_few else self.lanes, local_bytes_each)

    def span(self, lines: Lines, items: int, elements_per_step: int, device: ks.DeviceInfo) -> int:
        """A segment's length. Lines are cut if `items` work-items leave the device idle, or to keep sums accurate."""
        steps = ceil_div(lines.length, elements_per_step)
        idle = full_load(device) // items
        is_worth_a_launch = math.prod(lines) > _SMALL_JOB and steps > _STEPS_PER_LAUNCH and idle >= _FEWEST_SEGMENTS
        wanted = min(idle, steps // _FEWEST_STEPS_PER_SEGMENT) if is_worth_a_launch else 1
        return ceil_div(steps, max(wanted, ceil_div(steps, LONGEST_CHAIN), 1)) * elements_per_step


@ks.register
class ReduceGpuRows(_Gpu):
    """Part of a work-group, or a whole one, for each contiguous row."""

    name = "reduce_gpu_rows"
    loads_per_lane = ks.Tunable(8, 4, 16)
    _WIDEST_VECTOR = 8
    """Each lane has an accumulator, so wider vectors of bytes would cost too many registers."""
    _FEWEST_SLICES = 4
    """Work-items that share a row, if each gets two loads. Fewer would use only a part of each cache line."""
    _IN_FLIGHT = 4
    """The vectors that the template loads in a step."""

    def unfit(self, lines: Lines) -> Iterator[str]:
        if lines.inner > 1:
            yield f"it needs contiguous rows, got elements {lines.inner} apart"

    def plan(self, lines: Lines, itemsize: int, has_place: bool, device: ks.DeviceInfo) -> Pass:
        group_size, width = (
            self.group_size(lines.outer, _STATE_BYTES, device),
            min(WIDEST_LOAD_BYTES // itemsize, self._WIDEST_VECTOR),
        )
        loads = ceil_div(lines.length, width)
        wanted = max(
            loads // self.loads_per_lane,
            min(loads, full_load(device) // lines.outer),
            min(loads // 2, self._FEWEST_SLICES),
        )
        slices = min(floor_pow2(wanted), group_size)
        span = self.span(lines, lines.outer * slices, self._IN_FLIGHT * slices * width, device)
        items = lines.outer * ceil_div(lines.length, span) * slices
        return Pass(
            "reduce/gpu_rows.cl.j2",
            span,
            items,
            group_size,
            {"WIDTHS": widths(width), "WIDTH": width},
            {"slices": slices},
        )


@ks.register
class ReduceGpuColumns(_Gpu):
    """A work-item for each vector of neighbouring lines, or for each very short row."""

    name = "reduce_gpu_columns"
    in_flight = ks.Tunable(8, 4, 16)
    _WIDEST_VECTOR = 4
    """Each lane has an accumulator for each load in flight, so wider vectors would cost too many registers."""
    _LONG_COLUMN = 256
    """Columns of f16 this long take vectors twice as wide, to keep enough bytes in flight. An argmax does not."""
    _NARROWEST_LOAD_BYTES, _FEWEST_UNALIGNED_COLUMNS = 8, 64
    """If aligned vectors would be narrower, wide rows take unaligned ones of this size: several loads each, but
    fewer work-items that each work out their place."""
    _SECTOR_FLOATS = 8
    """Memory is fetched in aligned sectors of this many floats."""
    _LARGE_JOB, _UNALIGNED_COLUMNS = 2**24, 128
    """If rows start within a sector, a work-group wastes one at each end. A job that is bound by memory takes more
    columns side by side to dilute that, at the price of fewer work-items along each line."""

    def plan(self, lines: Lines, itemsize: int, has_place: bool, device: ks.DeviceInfo) -> Pass:
        widest = self._WIDEST_VECTOR * (
            2 if itemsize == 2 and lines.length >= self._LONG_COLUMN and not has_place else 1
        )
        group_size = self.group_size(ceil_div(lines.total, CACHE_LINE_ITEMS), widest // 2 * _STATE_BYTES, device)
        width = math.gcd(lines.inner, min(WIDEST_LOAD_BYTES // itemsize, widest))
        aligned = width * itemsize >= self._NARROWEST_LOAD_BYTES or lines.inner < self._FEWEST_UNALIGNED_COLUMNS
        if not aligned:
            width = min(self._NARROWEST_LOAD_BYTES // itemsize, self._WIDEST_VECTOR)
        vectors = lines.outer * ceil_div(lines.inner, width)
        wastes_sectors = lines.inner % self._SECTOR_FLOATS and math.prod(lines) > self._LARGE_JOB
        side_by_side = self._UNALIGNED_COLUMNS if wastes_sectors else CACHE_LINE_ITEMS
        across = min(ceil_pow2(lines.inner // width), side_by_side // width, group_size)
        wanted = min(ceil_div(full_load(device), vectors), lines.length // self.in_flight)
        slices = clamp(floor_pow2(wanted), 1, group_size // across)
        span = self.span(lines, vectors * slices, self.in_flight * slices, device)
        is_whole = slices == 1 and span >= lines.length
        constants = {
            "WIDTHS": widths(width),
            "WIDTH": width,
            "IN_FLIGHT": even_span(lines.length, self.in_flight) if is_whole else self.in_flight,
            "ALIGNED": aligned,
            "SLICED": slices > 1,
            "CONTIGUOUS": lines.inner == 1,
        }
        items = vectors * ceil_div(lines.length, span) * slices
        return Pass("reduce/gpu_columns.cl.j2", span, items, group_size, constants, {"slices": slices})


@ks.register
class ReduceGpuSmall(ks.Kernel[ReduceParams]):
    """One launch for a small tensor whose axes or layout would take several."""

    name = "reduce_gpu_small"
    layouts = ks.ALL_LAYOUTS
    padding = True
    most_elements = 2**19
    """Past this, its divisions for each element cost more than the launches that it saves."""
    _GROUP_SIZE = 512
    _MOST_PER_ITEM = 16
    """One work-group takes a whole result, so longer ones would leave the device idle."""
    _IN_FLIGHT = 4
    """The elements that the template loads in a step."""

    def unsupported(self, params: ReduceParams, device: ks.DeviceInfo) -> Iterator[str]:
        most = self._MOST_PER_ITEM * device.lanes(self._GROUP_SIZE, _STATE_BYTES)
        if params.input.size > self.most_elements or params.count > most:
            yield (
                f"it takes up to {self.most_elements} elements, {most} for a result, "
                f"got {params.input.size} and {params.count}"
            )

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_gpu(device, specialized_if(sum(reduced for _, reduced in axis_runs(params)) > 1))

    def stages(self, params: ReduceParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        results, group_size = params.outputs()["output"].size, device.lanes(self._GROUP_SIZE, _STATE_BYTES)
        slices = min(ceil_pow2(ceil_div(params.count, self._IN_FLIGHT)), group_size)
        constants, scalars = {**at_once(params, device), "LANES": group_size}, {"count": params.count, "slices": slices}
        yield ks.Stage("reduce/gpu_small.cl.j2", results * slices, group_size, constants=constants, scalars=scalars)
