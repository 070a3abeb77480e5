"""Matrix products of operands with any strides."""

import dataclasses
import math
from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import MatmulParams, ReorderParams

from ...common import divisors
from .common import MOST_SCATTERED, vector_width
from .product import OnMatrixUnits, Operands, TiledProduct, suits_matrix_units
from .tiles import Product


def _leading_steps(params: MatmulParams, desc: ks.TensorDesc) -> list[int]:
    """An operand's pitches along the batch's axes: 0 where it broadcasts."""
    own = [pitch if size > 1 else 0 for size, pitch in zip(desc.shape[:-2], desc.pitches, strict=False)]
    return [0] * (len(params.batch_shape) - len(own)) + own


class Matmul(TiledProduct[MatmulParams]):
    layouts = ("bfyx", "byxf", "yxfb", "strided")
    padding = True
    placement = post_ops = True

    def product(self, params: MatmulParams) -> Product:
        """Matrices of `a` that meet the same one of `b` count as further rows."""
        batch, steps = list(params.batch_shape), _leading_steps(params, params.b)
        rows = params.rows
        while steps and not steps.pop():
            rows *= batch.pop()
        return Product(math.prod(batch), rows, params.columns, params.depth, params.depth)

    def unsupported(self, params: MatmulParams, device: ks.DeviceInfo) -> Iterator[str]:
        yield from super().unsupported(params, device)
        if params.b.dtype == "f64":
            yield "b is f64, but it takes f32, f16"

    def stages(self, params: MatmulParams, device: ks.DeviceInfo) -> Iterator[ks.Stage | ks.Step]:
        a, aliases = params.a, {}
        if a.pitches[-1] != 1 and params.depth > 1 and a.size > MOST_SCATTERED and not a.overlaps_itself:
            aliases["a"] = "a_by_rows"
            yield ks.Step(ReorderParams(input=a), {"input": "a", "output": "a_by_rows"})
            params = params.replace(a=a.plain())
        for stage in self.product_stages(params, device, self._operands(params)):
            yield dataclasses.replace(stage, aliases=aliases)

    def _operands(self, params: MatmulParams) -> Operands:
        a, b, output, chunk = params.a, params.b, params.output, self.tiles[0].chunk
        sizes, term_axis = (*params.batch_shape, *a.shape[-2:-1]), max(b.rank - 2, 0)
        a_steps, b_steps = [*_leading_steps(params, a), *a.pitches[-2:-1]], [*_leading_steps(params, b), 0]
        shared = ks.StageArgs(
            constants={"OPERANDS": "gpu_product/matrices.cl.j2", "LEADING": len(sizes)},
            scalars={
                "depth": params.depth,
                "b_first": b.origin,
                "b_term_step": b.pitches[term_axis],
                "b_column_step": b.pitches[-1],
                **{f"b_step{axis}": step for axis, step in enumerate(b_steps)},
                **divisors(**{f"size{axis}": size for axis, size in enumerate(sizes)}),
            },
        )
        along_depth = b.rank == 1 or abs(b.pitches[term_axis]) < abs(b.pitches[-1])
        b_axis = term_axis if along_depth else -1
        own = ks.StageArgs(
            constants={
                "A_TENSOR": "a",
                "A_WIDTH": vector_width(a, -1, params.depth, chunk),
                "B_WIDTH": vector_width(b, b_axis, b.shape[b_axis], chunk),
                "B_ALONG_DEPTH": along_depth,
                "STORE_WIDTH": vector_width(output, -1, params.columns) if b.rank > 1 else 1,
                "PARTS_INTERLEAVE": False,
            },
            scalars={
                "a_first": a.origin,
                "a_term_step": a.pitches[-1],
                **{f"a_step{axis}": step for axis, step in enumerate(a_steps)},
            },
        )
        packs = "b" in params.constant_inputs and self.product(params).parts <= math.prod(b.shape[:-2])
        return Operands(shared, own, b if packs else None)


@ks.register
class MatmulGpuTiles(Matmul):
    """Tiles that suit the shape, down to a few rows whose sums a whole work-group shares."""

    name = "matmul_gpu_tiles"


@ks.register
class MatmulGpuMma(OnMatrixUnits[MatmulParams], Matmul):
    """Tiles on matrix units."""

    name = "matmul_gpu_mma"


def matmul_cycles(params: MatmulParams, device: ks.DeviceInfo) -> float:
    """What another design must beat."""
    return (MatmulGpuMma() if suits_matrix_units(params, device) else MatmulGpuTiles()).cycles(params, device)
