"""Kernels for `reduce`.

A tuned kernel sees the tensor in memory order, as runs of kept and reduced axes, and reduces one run per pass.
A pass may cut its run into segments, for parallelism and for accuracy, and leave those to the next pass.
Kernels differ in their first pass, which does nearly all the work.
"""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import kernel_selector as ks
from kernel_selector import ceil_div, ceil_pow2
from kernel_selector.primitives import ReduceParams
from kernel_selector.primitives._axes import Lines

from ._common import (
    Reference,
    best_if,
    clamp,
    floor_pow2,
    full_load,
    on_cpu,
    on_gpu,
    private_vectors,
    scratch,
    unless_interleaved,
    unless_rows,
    workers,
)

_ARITHMETIC = ("sum", "mean", "sum_square", "prod")
_LONGEST_CHAIN = 64
"""The most steps that one accumulator takes in a pass, which bounds the rounding error of a sum."""
_SMALL_JOB = 2**17
"""Up to this many elements, a second launch costs a GPU more than idle compute units do."""
_STEPS_PER_LAUNCH = 12
"""A work-item waits for memory about this often in the time that a launch takes."""
_FEW_ROWS = 64
"""A CPU's prefetcher follows up to this many rows from one narrow tile to the next."""
_BAKE_LENGTH_FROM_ROWS = 4096


def _operator(params: ReduceParams, device: ks.DeviceInfo) -> dict[str, Any]:
    """The constants that define the operator."""
    given, op = params.input.numpy_dtype, params.op
    adds = op in _ARITHMETIC
    accumulator: np.dtype[Any]
    if given.kind == "f":
        accumulator = np.promote_types(given, np.float32)
    elif op == "mean" and given.itemsize == 8:  # the exact sum might not fit
        accumulator = np.dtype(np.float64 if device.has_fp64 else np.float32)
    else:
        accumulator = np.dtype(np.uint64) if adds else np.promote_types(given, "u4" if given.kind == "u" else "i4")
    low, high = (-np.inf, np.inf) if accumulator.kind == "f" else (np.iinfo(accumulator).min, np.iinfo(accumulator).max)
    identity = int(op == "prod") if adds else low if op in ("max", "argmax") else high
    return {
        "OP": op,
        "ACCUMULATOR": accumulator,
        "IDENTITY": accumulator.type(identity),
        "HAS_PLACE": params.finds_place or (op == "prod" and given.kind == "f"),
        "SUM_OUTGROWS_FLOAT": op == "mean" and accumulator.kind == "u" and params.count << 8 * given.itemsize > 2**24,
        "WRAPS_SIGNED": adds and accumulator.kind == "u" and given.kind == "i",
    }


@ks.register
class ReduceRef(Reference[ReduceParams]):
    """A work-item per result."""

    name = "reduce_ref"

    def serial_steps(self, params: ReduceParams) -> int:
        return params.count

    def stages(self, params: ReduceParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        constants = {
            **_operator(params, device),
            "WIDTHS": (1,),
            "AXES": params.axes,
            "FIRST": True,
            "LAST": True,
        }
        yield ks.Stage(
            "reduce/ref.cl.j2",
            params.outputs()["output"].size,
            constants=constants,
            scalars={"count": params.count},
        )


class _Pass(NamedTuple):
    """How a kernel runs one pass. It reduces each `span` elements of the axis to one."""

    template: str
    span: int
    items: int
    lanes: int
    constants: dict[str, Any]
    scalars: dict[str, int]


def _runs(params: ReduceParams) -> list[tuple[int, bool]]:
    """The size of each run of axes in memory, and whether it is reduced."""
    shape, axes = params.input.shape, params.axes
    groups = itertools.groupby((axis for axis in params.input.axis_order if shape[axis] > 1), axes.__contains__)
    runs = [(math.prod(shape[axis] for axis in group), reduced) for reduced, group in groups]
    return runs if any(reduced for _, reduced in runs) else [(1, True), *runs]


def _longest(runs: list[tuple[int, bool]]) -> tuple[int, Lines]:
    """The place of the longest reduced run, and the tensor as lines along it."""
    _, at = max((size, at) for at, (size, reduced) in enumerate(runs) if reduced)
    sizes = [size for size, _ in runs]
    return at, Lines(math.prod(sizes[:at]), sizes[at], math.prod(sizes[at + 1 :]))


class _InPasses(ks.Kernel[ReduceParams]):
    layouts = ("bfyx", "byxf", "yxfb", "strided")

    @abstractmethod
    def plan(self, lines: Lines, itemsize: int, device: ks.DeviceInfo) -> _Pass: ...

    @abstractmethod
    def successor(self, lines: Lines) -> "_InPasses":
        """The kernel whose design suits a later pass."""

    def unfit(self, lines: Lines) -> Iterator[str]:
        return iter(())

    def unsupported(self, params: ReduceParams, device: ks.DeviceInfo) -> Iterator[str]:
        desc, axes = params.input, params.axes
        if not desc.size:
            yield "input is empty"
            return
        in_memory = [axis for axis in desc.axis_order if desc.shape[axis] > 1]
        ordered = [[axis for axis in in_memory if axis not in axes]]
        ordered += [[axis for axis in in_memory if axis in axes]] if params.finds_place else []
        if desc.layout != "bfyx" and not (desc.packed and all(each == sorted(each) for each in ordered)):
            yield f"input has pitches {desc.pitches}, but it needs no gaps and the result's axes in order"
        yield from self.unfit(self.first_lines(params))

    def first_lines(self, params: ReduceParams) -> Lines:
        return _longest(_runs(params))[1]

    def stages(self, params: ReduceParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        operator, runs = _operator(params, device), _runs(params)
        accumulator = operator["ACCUMULATOR"]
        reads: dict[str, str] = {}
        for number in itertools.count():
            at, lines = _longest(runs)
            kernel = self.successor(lines) if number else self
            step = kernel.plan(lines, accumulator.itemsize if number else params.input.itemsize, device)
            segments = ceil_div(lines.length, step.span)
            runs[at] = (segments, True)
            last = all(size == 1 for size, reduced in runs if reduced)

            types = {"": accumulator} | ({"_places": f"i{8 * accumulator.itemsize}"} if operator["HAS_PLACE"] else {})
            writes = {} if last else {suffix: f"states{number}{suffix}" for suffix in types}
            yield ks.Stage(
                step.template,
                step.items,
                step.lanes,
                constants={
                    **operator,
                    **step.constants,
                    "LANES": step.lanes,
                    "FIRST": not number,
                    "LAST": last,
                },
                scalars={
                    **lines._asdict(),
                    **step.scalars,
                    "span": step.span,
                    "segments": segments,
                    "count": params.count,
                },
                scratch={name: scratch(types[suffix], lines.total * segments) for suffix, name in writes.items()},
                aliases={f"input{s}": name for s, name in reads.items()}
                | {f"output{s}": name for s, name in writes.items()},
            )
            if last:
                return
            reads = writes


def _widths(widest: int) -> tuple[int, ...]:
    return tuple(1 << power for power in range(widest.bit_length()))


def _even_span(length: int, longest: int, multiple: int = 1) -> int:
    """The span that cuts a length into equal segments of about `longest` at most."""
    return ceil_div(ceil_div(length, ceil_div(length, longest)), multiple) * multiple


class _Cpu(_InPasses):
    def successor(self, lines: Lines) -> _InPasses:
        return ReduceCpuRows() if lines.inner == 1 and lines.length >= 16 else ReduceCpuColumns()


@ks.register
class ReduceCpuRows(_Cpu):
    """Vectors along contiguous rows."""

    name = "reduce_cpu_rows"

    def unfit(self, lines: Lines) -> Iterator[str]:
        return unless_rows(lines)

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device)

    def plan(self, lines: Lines, itemsize: int, device: ks.DeviceInfo) -> _Pass:
        span = _even_span(lines.length, 1024 * _LONGEST_CHAIN, 64)
        items = workers(device, lines.outer * ceil_div(lines.length, span), math.prod(lines))
        constants = {"WIDTHS": _widths(16), "MANY_SHORT": lines.length <= 1024 and lines.outer >= 64}
        return _Pass("reduce/cpu_rows.cl.j2", span, items, 1, constants, {})


@ks.register
class ReduceCpuShortRows(_Cpu):
    """A vector lane for each of 16 short rows."""

    name = "reduce_cpu_short_rows"
    longest = 24

    def unfit(self, lines: Lines) -> Iterator[str]:
        if lines.inner > 1 or lines.length > self.longest or lines.outer < 16:
            yield (
                f"it needs 16 or more contiguous rows of up to {self.longest}, "
                f"got {lines.total} of {lines.length} elements {lines.inner} apart"
            )

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device, best_if(params.op not in _ARITHMETIC or self.first_lines(params).length < 16))

    def plan(self, lines: Lines, itemsize: int, device: ks.DeviceInfo) -> _Pass:
        constants = {
            "WIDTHS": (1, 16),
            "LENGTH": lines.length if lines.outer >= _BAKE_LENGTH_FROM_ROWS else 0,
        }
        items = workers(device, lines.outer // 16, math.prod(lines))
        return _Pass("reduce/cpu_short_rows.cl.j2", lines.length, items, 1, constants, {})


@ks.register
class ReduceCpuInterleaved(_Cpu):
    """Vectors along memory, for a strided axis with few lines side by side, such as an image's channels."""

    name = "reduce_cpu_interleaved"
    _SHORTEST = 64
    """In shorter lines, merging the lanes costs more than narrow vectors would."""

    def unfit(self, lines: Lines) -> Iterator[str]:
        return unless_interleaved(lines)

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device, best_if(self.first_lines(params).length >= self._SHORTEST))

    def plan(self, lines: Lines, itemsize: int, device: ks.DeviceInfo) -> _Pass:
        span = _even_span(lines.length, 4 * _LONGEST_CHAIN * (16 // lines.inner))
        items = workers(device, lines.outer * ceil_div(lines.length, span), math.prod(lines))
        return _Pass("reduce/cpu_interleaved.cl.j2", span, items, 1, {"WIDTHS": (1, 16)}, {})


@ks.register
class ReduceCpuColumns(_Cpu):
    """Vectors across the lines of a strided axis."""

    name = "reduce_cpu_columns"
    tile = ks.Tunable(512, 128, 32)

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device, ks.Priority.OPTIMIZED if self.first_lines(params).inner > 1 else ks.Priority.GENERAL)

    def plan(self, lines: Lines, itemsize: int, device: ks.DeviceInfo) -> _Pass:
        width, span = min(floor_pow2(lines.inner), 16), _even_span(lines.length, 4 * _LONGEST_CHAIN)
        parts, vectors = lines.outer * ceil_div(lines.length, span), ceil_div(lines.inner, width)
        items = workers(device, parts * max(vectors // 8, 1), math.prod(lines))
        widest = private_vectors(device, self.tile)
        tile = widest if lines.length > _FEW_ROWS else min(widest, 32)
        tiles = max(ceil_div(vectors, tile), ceil_div(items, parts))
        constants = {"WIDTHS": (1, width) if width > 1 else (1,), "WIDTH": width, "TILE": widest}
        constants["JUMPS"] = lines.inner * itemsize >= 256
        return _Pass("reduce/cpu_columns.cl.j2", span, items, 1, constants, {"tiles": tiles})


class _Gpu(_InPasses):
    lanes = ks.Tunable(256, 128, 512)
    _SHORTEST_ROW = 24

    def successor(self, lines: Lines) -> _InPasses:
        return ReduceGpuRows() if lines.inner == 1 and lines.length >= self._SHORTEST_ROW else ReduceGpuColumns()

    def priority(self, params: ReduceParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_gpu(device, best_if(isinstance(self, type(self.successor(self.first_lines(params))))))

    def team_lanes(self, teams: int, local_bytes_each: int, device: ks.DeviceInfo) -> int:
        """A few work-groups had better be large, which often spares a second pass."""
        return device.lanes(max(self.lanes, 512) if teams <= 4 * device.compute_units else self.lanes, local_bytes_each)

    def span(self, lines: Lines, items: int, elements_per_step: int, device: ks.DeviceInfo) -> int:
        """Cut lines that `items` work-items would leave the device idle on, or that are too long to add up."""
        steps = ceil_div(lines.length, elements_per_step)
        wanted = (
            1
            if math.prod(lines) <= _SMALL_JOB or steps <= _STEPS_PER_LAUNCH
            else min(full_load(device) // items, steps // 2)
        )
        return ceil_div(steps, max(wanted, ceil_div(steps, _LONGEST_CHAIN), 1)) * elements_per_step


@ks.register
class ReduceGpuRows(_Gpu):
    """Part of a work-group, or a whole one, for each contiguous row."""

    name = "reduce_gpu_rows"
    loads_per_lane = ks.Tunable(8, 4, 16)

    def unfit(self, lines: Lines) -> Iterator[str]:
        if lines.inner > 1:
            yield f"it needs contiguous rows, got elements {lines.inner} apart"

    def plan(self, lines: Lines, itemsize: int, device: ks.DeviceInfo) -> _Pass:
        lanes, width = self.team_lanes(lines.outer, 16, device), min(16 // itemsize, 8)
        loads = ceil_div(lines.length, width)
        wanted = max(loads // self.loads_per_lane, min(loads, full_load(device) // lines.outer), min(loads // 2, 4))
        slices = min(floor_pow2(wanted), lanes)
        span = self.span(lines, lines.outer * slices, 4 * slices * width, device)
        items = lines.outer * ceil_div(lines.length, span) * slices
        return _Pass(
            "reduce/gpu_rows.cl.j2",
            span,
            items,
            lanes,
            {"WIDTHS": _widths(width), "WIDTH": width},
            {"slices": slices},
        )


@ks.register
class ReduceGpuColumns(_Gpu):
    """A work-item for each vector of neighbouring lines, or for each very short row."""

    name = "reduce_gpu_columns"
    in_flight = ks.Tunable(8, 4)

    def plan(self, lines: Lines, itemsize: int, device: ks.DeviceInfo) -> _Pass:
        lanes, width = (
            self.team_lanes(ceil_div(lines.total, 32), 32, device),
            math.gcd(lines.inner, min(16 // itemsize, 4)),
        )
        aligned = width * itemsize >= 8 or lines.inner < 64
        if not aligned:  # several loads per vector, but fewer work-items that each work out their place
            width = min(8 // itemsize, 4)
        vectors = lines.outer * ceil_div(lines.inner, width)
        across = min(ceil_pow2(lines.inner // width), 32 // width)  # enough neighbours to fill a cache line
        wanted = min(ceil_div(full_load(device), vectors), lines.length // self.in_flight)
        slices = clamp(floor_pow2(wanted), 1, lanes // across)
        span = self.span(lines, vectors * slices, self.in_flight * slices, device)
        constants = {
            "WIDTHS": _widths(width),
            "WIDTH": width,
            "IN_FLIGHT": 4 if lines.length <= 4 else self.in_flight,
            "SLICED": slices > 1,
        }
        constants["ALIGNED"] = aligned
        items = vectors * ceil_div(lines.length, span) * slices
        return _Pass("reduce/gpu_columns.cl.j2", span, items, lanes, constants, {"slices": slices})
