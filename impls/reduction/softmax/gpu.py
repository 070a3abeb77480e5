"""Kernels for `softmax` on GPUs."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector import arithmetic_type, ceil_div, ceil_pow2
from kernel_selector.primitives import SoftmaxParams

from ...common import (
    CACHE_LINE_ITEMS,
    FLOAT_BYTES,
    LARGEST_GROUP,
    WIDEST_LOAD_BYTES,
    clamp,
    full_load,
    on_gpu,
    scratch,
    specialized_if,
)

_LOCAL_BYTES_PER_ITEM = 16
"""A peak and a sum, in f64."""


class _Gpu(ks.Kernel[SoftmaxParams]):
    """Holds the values in registers, a segment of each line per work-group."""

    lanes = ks.Tunable(256, 128, 512)
    _MOST_BYTES_EACH = 128
    """What a work-item holds. More would need more registers than the largest work-group leaves it."""
    _SHORTEST_RAGGED, _SHORTEST_RAGGED_IN_HALF_LOADS = 256, 64
    """In a shorter line whose length is no multiple of a vector, the loose ends cost more than vectors save."""

    def across(self, params: SoftmaxParams) -> int:
        """How many lines a work-group must take side by side to read whole cache lines."""
        return min(ceil_pow2(params.lines.inner), CACHE_LINE_ITEMS)

    def width(self, params: SoftmaxParams) -> int:
        """Contiguous lines are read as vectors, unless loose ends would be much of them."""
        lines, itemsize = params.lines, params.input.itemsize
        shortest_ragged = {WIDEST_LOAD_BYTES // itemsize: self._SHORTEST_RAGGED}
        if params.input.dtype == "f16":
            shortest_ragged[WIDEST_LOAD_BYTES // itemsize // 2] = self._SHORTEST_RAGGED_IN_HALF_LOADS
        suited = (n for n, shortest in shortest_ragged.items() if lines.length % n == 0 or lines.length >= shortest)
        return next(suited, 1) if lines.inner == 1 else 1

    def most_each(self, params: SoftmaxParams) -> int:
        return self._MOST_BYTES_EACH // max(params.input.itemsize, FLOAT_BYTES)

    def scaled(self, params: SoftmaxParams, each: int) -> int:
        """As many elements as take the bytes of `each` floats, so that as many are in flight."""
        return min(FLOAT_BYTES * each // params.input.itemsize, self.most_each(params))

    def longest_whole(self, params: SoftmaxParams, device: ks.DeviceInfo) -> int:
        return max(device.lanes(LARGEST_GROUP, _LOCAL_BYTES_PER_ITEM) // self.across(params), 1) * self.most_each(
            params
        )

    def slices(self, params: SoftmaxParams, group_size: int, each: int) -> int:
        """All of a work-group's work-items that the lines have elements for."""
        return clamp(group_size // self.across(params), 1, ceil_pow2(ceil_div(params.lines.length, each)))

    def segments(self, params: SoftmaxParams, slices: int, each: int) -> int:
        return ceil_div(params.lines.length, slices * each)

    def stage(
        self, params: SoftmaxParams, phase: str, group_size: int, slices: int, each: int, parts: int = 1
    ) -> ks.Stage:
        """`each` counts a work-item's elements."""
        lines, width = params.lines, self.width(params)
        ragged = lines.length % width > 0
        if each % width or (ragged and slices < 2 * width):
            width, ragged = 1, False
        partial = scratch(arithmetic_type(params.input.dtype), lines.total * parts)
        return ks.Stage(
            "softmax/gpu.cl.j2",
            ceil_div(lines.total, group_size // slices) * parts * group_size,
            group_size,
            constants={
                "PHASE": phase,
                "LANES": group_size,
                "WIDTH": width,
                "EACH": each // width,
                "CONTIGUOUS": lines.inner == 1,
                "RAGGED": ragged,
                "SLICED": slices > 1,
            },
            scalars={
                **lines._asdict(),
                "slices": slices,
                "segments": self.segments(params, slices, each),
                "parts": parts,
            },
            scratch={} if phase in ("whole", "stream") else {"peaks": partial, "sums": partial},
        )


@ks.register
class SoftmaxGpu(_Gpu):
    """One launch and one read, for lines that fit a work-group's registers."""

    name = "softmax_gpu"
    each = ks.Tunable(16, 8, 32)
    _MOST_SCATTERED = 6
    """More stores than this by one work-item, each to part of a cache line, cost more than merging with others."""
    _FEWEST_EACH = 4
    """Spreading a line more thinly than this over an idle device adds more merging than it saves loading."""
    _FEW_EACH = 8
    """A work-item's elements are rounded up to 2 until here, and then to 4: few programs, and little waste."""

    def unsupported(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[str]:
        if params.lines.length > (longest := self.longest_whole(params, device)):
            yield f"it holds lines of up to {longest}, got {params.lines.length}"

    def priority(self, params: SoftmaxParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_gpu(device)

    def stages(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        lines, across, largest_group = (
            params.lines,
            self.across(params),
            device.lanes(LARGEST_GROUP, _LOCAL_BYTES_PER_ITEM),
        )
        width = self.width(params)
        needed = ceil_div(lines.length, self.scaled(params, self.each))
        # The work-items along a line that fill a cache line with one store each.
        along = CACHE_LINE_ITEMS * FLOAT_BYTES // (WIDEST_LOAD_BYTES if width > 1 else FLOAT_BYTES)
        neighbours = along if lines.inner == 1 else 1
        coalescing = min(ceil_div(lines.length, max(width, self._MOST_SCATTERED)), neighbours)
        filling = min(
            ceil_div(lines.length, max(width, self._FEWEST_EACH)),
            full_load(device) // lines.total,
            self.lanes // across,
        )
        slices = clamp(ceil_pow2(max(needed, coalescing, filling)), 1, max(largest_group // across, 1))
        group_size = clamp(self.lanes, min(slices * across, largest_group), largest_group)
        held = ceil_div(lines.length, slices)
        multiple = max(width, 2 if held <= self._FEW_EACH else 4)
        yield self.stage(params, "whole", group_size, slices, ceil_div(held, multiple) * multiple)


@ks.register
class SoftmaxGpuStream(_Gpu):
    """One launch that reads twice, with a few work-groups for each line or set of neighbouring lines."""

    name = "softmax_gpu_stream"
    lanes = ks.Tunable(1024, 512)
    each = ks.Tunable(16, 8, 32)
    _MOST_PARTS = 4
    """More work-groups for a line use more of the device, but each reads all of it."""
    _AS_FAST_AS_A_LAUNCH = 60_000
    """Elements that one work-group gets through in the time that a second launch costs."""
    _AS_FAST_IN_VECTORS = 160_000
    """The same for a contiguous line, which is read in vectors."""

    def priority(self, params: SoftmaxParams, device: ks.DeviceInfo) -> ks.Priority:
        lines, across = params.lines, self.across(params)
        longest = self._AS_FAST_IN_VECTORS if lines.inner == 1 else self._AS_FAST_AS_A_LAUNCH // across
        suits = lines.length <= longest or lines.total >= across * device.compute_units
        is_long = lines.length > self.longest_whole(params, device)
        return on_gpu(device, specialized_if(suits and is_long))

    def stages(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        group_size, each = device.lanes(self.lanes, _LOCAL_BYTES_PER_ITEM), self.scaled(params, self.each)
        slices = self.slices(params, group_size, each)
        idle = device.compute_units // ceil_div(params.lines.total, group_size // slices)
        parts = clamp(idle, 1, min(self.segments(params, slices, each), self._MOST_PARTS))
        yield self.stage(params, "stream", group_size, slices, each, parts)


@ks.register
class SoftmaxGpuSplit(_Gpu):
    """Two launches, which share long lines among many work-groups."""

    name = "softmax_gpu_split"
    lanes = ks.Tunable(512, 256)
    each = ks.Tunable(16, 8)
    _MOST_PARTS_PER_SLICE = 16
    """More parts use more of the device, but every work-group merges all of its lines' parts."""
    _WAVES = 2
    """The device is filled this many times over, so that work-groups that end early leave no gap."""

    def priority(self, params: SoftmaxParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_gpu(device, ks.Priority.GENERAL)

    def stages(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        group_size = device.lanes(self.lanes, _LOCAL_BYTES_PER_ITEM)
        lines, slices = params.lines, self.slices(params, group_size, self.each)
        segments = self.segments(params, slices, self.each)
        parts = ceil_div(segments, ceil_div(segments, ceil_div(self._WAVES * full_load(device), lines.total * slices)))
        parts = min(parts, self._MOST_PARTS_PER_SLICE * slices)
        for phase in ("totals", "finish"):
            yield self.stage(params, phase, group_size, slices, self.each, parts)
