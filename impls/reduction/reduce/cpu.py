"""Kernels for `reduce` on CPUs."""

import math
from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector import ceil_div
from kernel_selector.primitives import ReduceParams
from kernel_selector.primitives.reduction.axes import Lines

from ...common import (
    BAKE_LENGTH_FROM_ROWS,
    floor_pow2,
    on_cpu,
    private_vectors,
    require_contiguous_rows,
    require_interleaved_lines,
    specialized_if,
    workers,
)
from .passes import ARITHMETIC, LONGEST_CHAIN, InPasses, Pass, even_span, widths

_FEW_ROWS = 64
"""A CPU's prefetcher follows up to this many rows from one narrow tile to the next."""


class _Cpu(InPasses):
    def successor(self, lines: Lines) -> InPasses:
        return ReduceCpuRows() if lines.inner == 1 and lines.length >= 16 else ReduceCpuColumns()


@ks.register
class ReduceCpuRows(_Cpu):
    """Vectors along contiguous rows."""

    name = "reduce_cpu_rows"

    def unfit(self, lines: Lines) -> Iterator[str]:
        return require_contiguous_rows(lines)

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device)

    def plan(self, lines: Lines, itemsize: int, has_place: bool, device: ks.DeviceInfo) -> Pass:
        span = even_span(lines.length, 1024 * LONGEST_CHAIN, 64)
        items = workers(device, lines.outer * ceil_div(lines.length, span), math.prod(lines))
        constants = {"WIDTHS": widths(16), "MANY_SHORT": lines.length <= 1024 and lines.outer >= 64}
        return Pass("reduce/cpu_rows.cl.j2", span, items, 1, constants, {})


@ks.register
class ReduceCpuShortRows(_Cpu):
    """A vector lane for each of 16 short rows, or short lines of which only a few lie side by side."""

    name = "reduce_cpu_short_rows"
    longest = 24
    most_side_by_side = 7

    def unfit(self, lines: Lines) -> Iterator[str]:
        if lines.inner > self.most_side_by_side or lines.length > self.longest or lines.outer < 16:
            yield (
                f"it needs 16 or more blocks of up to {self.longest}x{self.most_side_by_side} elements, "
                f"got {lines.outer} of {lines.length}x{lines.inner}"
            )

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device, ks.Priority.SPECIALIZED)

    def plan(self, lines: Lines, itemsize: int, has_place: bool, device: ks.DeviceInfo) -> Pass:
        bakes = lines.outer >= BAKE_LENGTH_FROM_ROWS and lines.length * lines.inner <= self.longest
        constants = {"WIDTHS": (1, 16), "INNER": lines.inner, "LENGTH": lines.length if bakes else 0}
        items = workers(device, lines.outer // 16, math.prod(lines))
        return Pass("reduce/cpu_short_rows.cl.j2", lines.length, items, 1, constants, {})


@ks.register
class ReduceCpuInterleaved(_Cpu):
    """Vectors along memory, for a strided axis with few lines side by side, such as an image's channels."""

    name = "reduce_cpu_interleaved"
    _SHORTEST_SUM = ReduceCpuShortRows.longest + 1
    _SHORTEST = 64
    """In shorter lines, merging the lanes costs more than narrow vectors would."""

    def unfit(self, lines: Lines) -> Iterator[str]:
        return require_interleaved_lines(lines)

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        shortest = self._SHORTEST_SUM if params.op in ARITHMETIC else self._SHORTEST
        return on_cpu(device, specialized_if(self.first_lines(params).length >= shortest))

    def plan(self, lines: Lines, itemsize: int, has_place: bool, device: ks.DeviceInfo) -> Pass:
        span = even_span(lines.length, 4 * LONGEST_CHAIN * (16 // lines.inner))
        items = workers(device, lines.outer * ceil_div(lines.length, span), math.prod(lines))
        return Pass("reduce/cpu_interleaved.cl.j2", span, items, 1, {"WIDTHS": (1, 16)}, {})


@ks.register
class ReduceCpuColumns(_Cpu):
    """Vectors across the lines of a strided axis."""

    name = "reduce_cpu_columns"
    tile = ks.Tunable(512, 128, 32)

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device, ks.Priority.OPTIMIZED if self.first_lines(params).inner > 1 else ks.Priority.GENERAL)

    def plan(self, lines: Lines, itemsize: int, has_place: bool, device: ks.DeviceInfo) -> Pass:
        width, span = min(floor_pow2(lines.inner), 16), even_span(lines.length, 4 * LONGEST_CHAIN)
        parts, vectors = lines.outer * ceil_div(lines.length, span), ceil_div(lines.inner, width)
        items = workers(device, parts * max(vectors // 8, 1), math.prod(lines))
        widest = private_vectors(device, self.tile)
        tile = widest if lines.length > _FEW_ROWS else min(widest, 32)
        tiles = max(ceil_div(vectors, tile), ceil_div(items, parts))
        constants = {"WIDTHS": (1, width) if width > 1 else (1,), "WIDTH": width, "TILE": widest}
        constants["JUMPS"] = lines.inner * itemsize >= 256
        return Pass("reduce/cpu_columns.cl.j2", span, items, 1, constants, {"tiles": tiles})
