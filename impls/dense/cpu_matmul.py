"""CPU kernels for `matmul`."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import kernel_selector as ks
from kernel_selector import ceil_div
from kernel_selector.primitives import MatmulParams, ReorderParams

from ..common import FLOAT_BYTES, floor_pow2, on_cpu, private_vectors, specialized_if
from .cpu_costs import (
    fetch_cycles,
    vector_width,
    workers_for,
)
from .cpu_panels import Matrices, Panels, Product


class _Axes(NamedTuple):
    """The result's axes, as `matmul/cpu_axes.cl.j2` sorts them."""

    matrices: Matrices
    """Those of `b`."""
    rows: int
    args: ks.StageArgs

    @classmethod
    def of(cls, params: MatmulParams, a: ks.TensorDesc) -> "_Axes":
        b, shape, batch_rank = params.b, params.output.shape, len(params.batch_shape)

        def steps(desc: ks.TensorDesc) -> list[int]:
            """An operand's pitch along each leading axis of the result: 0 where it broadcasts."""
            own = [pitch * (size > 1) for size, pitch in zip(desc.shape[:-2], desc.pitches, strict=False)]
            return [0] * (batch_rank - len(own)) + own

        a_steps, b_steps = steps(a) + list(a.pitches[-2:-1]), steps(b)
        matrix_axes = tuple(axis for axis, step in enumerate(b_steps) if step)
        row_axes = tuple(
            axis for axis in range(len(a_steps)) if axis not in matrix_axes and (shape[axis] > 1 or axis == batch_rank)
        )
        pitches = b.pitches[-2:] if b.rank > 1 else (b.pitches[0], 1)
        batch = [(shape[axis], b_steps[axis]) for axis in matrix_axes]
        matrices = Matrices("b", params.depth, pitches[0], pitches[1], batch=batch, origin=b.origin)
        rows = math.prod(shape[axis] for axis in row_axes)
        scalars = {"matrices": matrices.count, "all_rows": rows, "depth": params.depth, "columns": params.columns}
        scalars |= {"a_depth_pitch": a.pitches[-1], "depth_pitch": pitches[0], "column_pitch": pitches[1]}
        for name, own in (("a", a_steps), ("b", b_steps)):
            scalars |= {f"{name}_step{axis}": step for axis, step in enumerate(own)}
        constants = {"MATRIX_AXES": matrix_axes, "ROW_AXES": row_axes}
        return cls(matrices, rows, ks.StageArgs(constants=constants, scalars=scalars))


class _CpuMatmul(ks.Kernel[MatmulParams]):
    dtypes = ("f32", "f16")
    layouts = ("bfyx", "byxf", "yxfb", "strided")
    padding = True
    placement = post_ops = True

    def unsupported(self, params: MatmulParams, device: ks.DeviceInfo) -> Iterator[str]:
        if not (params.a.size and params.b.size):
            yield f"it needs operands with values, got {params.a.shape} and {params.b.shape}"


@ks.register
class MatmulCpu(_CpuMatmul):
    """Tiles of sums in registers, with `b` packed into panels."""

    name = "matmul_cpu"
    vectors = ks.Tunable(0, 2, 3, 4)
    """Of a tile; 0 leaves it to the cost estimate."""

    def priority(self, params: MatmulParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device)

    def stages(self, params: MatmulParams, device: ks.DeviceInfo) -> Iterator[ks.Stage | ks.Step]:
        a, depth, aliases = params.a, params.depth, {}
        if a.dtype != "f32" or (a.pitches[-1] != 1 and depth > 1):
            reorder = ReorderParams(input=a, dtype="f32")
            yield ks.Step(reorder, {"input": "a", "output": "a_rows"})
            a, aliases = reorder.output, {"a": "a_rows"}
        axes, panels = _Axes.of(params, a), Panels.fastest(params.columns, depth, device, self.vectors)
        yield axes.matrices.pack(panels, device)
        product = Product(panels, axes.rows, depth, depth * FLOAT_BYTES, axes.matrices.count)
        yield dataclasses.replace(product.stage("matmul/cpu.cl.j2", axes.args, device), aliases=aliases)


class _InPlace(_CpuMatmul):
    """A kernel that reads `b` where it lies."""

    _ROWS_THAT_REPAY_PACKING = 24

    def saves_packing(self, params: MatmulParams) -> bool:
        """Constants are packed for free, but as f32: twice the bytes of f16, which a row or two must wait for."""
        rows = _Axes.of(params, params.a).rows
        if "b" in params.constant_inputs:
            return rows <= 2 and params.b.dtype == "f16"
        return rows < self._ROWS_THAT_REPAY_PACKING

    @staticmethod
    def workers(params: MatmulParams, device: ks.DeviceInfo, tasks: int) -> int:
        fetching = fetch_cycles((params.a.size + params.b.size) * params.a.itemsize)
        return workers_for(device, tasks, max(params.work() / vector_width(device) / 2, fetching))


@ks.register
class MatmulCpuRows(_InPlace):
    """For a few rows: it adds multiples of the rows of `b`."""

    name = "matmul_cpu_rows"
    _SUM_VECTORS = 256

    def unsupported(self, params: MatmulParams, device: ks.DeviceInfo) -> Iterator[str]:
        yield from super().unsupported(params, device)
        if params.columns > 1 and params.b.pitches[-1] != 1:
            yield f"it needs contiguous rows in b, got the pitches {params.b.pitches}"

    def priority(self, params: MatmulParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device, specialized_if(self.saves_packing(params)))

    def stages(self, params: MatmulParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        axes, width = _Axes.of(params, params.a), min(vector_width(device), floor_pow2(params.columns))
        values = device.vector_registers // 2  # of `a`, which stay in registers
        rows = min(ks.ceil_pow2(axes.rows), max(values // 4, 1))
        span, pieces = private_vectors(device, self._SUM_VECTORS) // rows, ceil_div(params.columns, width)
        workers = self.workers(params, device, axes.matrices.count * pieces)
        sharers = ceil_div(workers, axes.matrices.count)
        own = ks.StageArgs(
            constants={"ROWS": rows, "STEPS": max(min(values // rows, 8), 1), "SPAN": span},
            scalars={"spans": min(ceil_div(pieces, span * sharers) * sharers, pieces)},
        )
        args = Panels(params.columns, width, vectors=1, rows=rows).args | axes.args | own
        yield args.stage("matmul/cpu_rows.cl.j2", groups=workers, group_size=1)


@ks.register
class MatmulCpuDots(_InPlace):
    """For a few rows and a transposed `b`, or for a few columns: vectors run along the depth."""

    name = "matmul_cpu_dots"

    def unsupported(self, params: MatmulParams, device: ks.DeviceInfo) -> Iterator[str]:
        yield from super().unsupported(params, device)
        pitches = params.a.pitches[-1], params.b.pitches[-min(params.b.rank, 2)]
        if pitches != (1, 1) or params.depth < 4:
            yield f"it needs a contiguous depth of 4 or more in a and b, got {params.depth} with the pitches {pitches}"

    def priority(self, params: MatmulParams, device: ks.DeviceInfo) -> ks.Priority:
        leaves_lanes_idle = 2 * params.columns <= min(vector_width(device), params.depth // 8)
        return on_cpu(device, specialized_if(self.saves_packing(params) or leaves_lanes_idle))

    def stages(self, params: MatmulParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        axes, sums = _Axes.of(params, params.a), max(device.vector_registers // 2, 4)
        columns = min(ks.ceil_pow2(params.columns), 4)
        rows = min(ks.ceil_pow2(axes.rows), sums // columns, 8)
        tasks = axes.matrices.count * ceil_div(axes.rows, rows) * ceil_div(params.columns, columns)
        tile = {"ROWS": rows, "COLUMNS": columns, "WIDTH": max(min(vector_width(device), floor_pow2(params.depth)), 4)}
        args = axes.args | ks.StageArgs(constants=tile)
        yield args.stage("matmul/cpu_dots.cl.j2", groups=self.workers(params, device, tasks), group_size=1)
