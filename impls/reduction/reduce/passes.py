"""What the kernels for `reduce` share: the operators, and the passes.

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
from kernel_selector import ceil_div
from kernel_selector.primitives import ReduceParams
from kernel_selector.primitives.reduction.axes import Lines

from ...common import scratch

ARITHMETIC = ("sum", "mean", "sum_square", "prod")
LONGEST_CHAIN = 64
"""The most steps that one accumulator takes in a pass, which bounds the rounding error of a sum."""


def _operator(params: ReduceParams, device: ks.DeviceInfo) -> dict[str, Any]:
    """The constants that define the operator."""
    given, op = params.input.numpy_dtype, params.op
    adds = op in ARITHMETIC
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


def at_once(params: ReduceParams, device: ks.DeviceInfo) -> dict[str, Any]:
    """The constants of `reduce/any_axes.cl.j2`."""
    return {**_operator(params, device), "WIDTHS": (1,), "AXES": params.axes, "FIRST": True, "LAST": True}


class Pass(NamedTuple):
    """How a kernel runs one pass. It reduces each `span` elements of the axis to one."""

    template: str
    span: int
    items: int
    group_size: int
    constants: dict[str, Any]
    scalars: dict[str, int]


def axis_runs(params: ReduceParams) -> list[tuple[int, bool]]:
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


class InPasses(ks.Kernel[ReduceParams]):
    layouts = ("bfyx", "byxf", "yxfb", "strided")

    @abstractmethod
    def plan(self, lines: Lines, itemsize: int, has_place: bool, device: ks.DeviceInfo) -> Pass: ...

    @abstractmethod
    def successor(self, lines: Lines) -> "InPasses":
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
        return _longest(axis_runs(params))[1]

    def stages(self, params: ReduceParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        operator, runs = _operator(params, device), axis_runs(params)
        accumulator = operator["ACCUMULATOR"]
        reads: dict[str, str] = {}
        for number in itertools.count():
            at, lines = _longest(runs)
            kernel = self.successor(lines) if number else self
            itemsize = accumulator.itemsize if number else params.input.itemsize
            step = kernel.plan(lines, itemsize, params.finds_place, device)
            segments = ceil_div(lines.length, step.span)
            runs[at] = (segments, True)
            last = all(size == 1 for size, reduced in runs if reduced)

            types = {"": accumulator} | ({"_places": f"i{8 * accumulator.itemsize}"} if operator["HAS_PLACE"] else {})
            writes = {} if last else {suffix: f"states{number}{suffix}" for suffix in types}
            yield ks.Stage(
                step.template,
                step.items,
                step.group_size,
                constants={
                    **operator,
                    **step.constants,
                    "LANES": step.group_size,
                    "SEGMENTED": segments > 1,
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


def widths(widest: int) -> tuple[int, ...]:
    return tuple(1 << power for power in range(widest.bit_length()))


def even_span(length: int, longest: int, multiple: int = 1) -> int:
    """The span that cuts a length into equal segments of about `longest` at most."""
    return ceil_div(ceil_div(length, ceil_div(length, longest)), multiple) * multiple
