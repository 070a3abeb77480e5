"""What all kernels that run `gpu_product/tiles.cl.j2` do alike: choose a tile, pack the weights and launch."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, TypeVar

import kernel_selector as ks

from ...common import divisors, on_gpu, scratch
from .common import WORTH_TUNING, packed_type, plain_group_size
from .tiles import MATRIX_UNIT_TILES, PORTABLE_TILES, Product, Tile

P = TypeVar("P", bound=ks.Params)


def _factors(params: ks.Params) -> dict[str, ks.TensorDesc]:
    """The two inputs that are multiplied."""
    return {name: getattr(params, name) for name in params.input_names[:2]}


def suits_matrix_units(params: ks.Params, device: ks.DeviceInfo) -> bool:
    return bool(device.matrix_unit) and all(desc.dtype == "f16" for desc in _factors(params).values())


class Operands(NamedTuple):
    """A primitive as matrix products."""

    shared: ks.StageArgs
    """What its template needs to find an element of B."""
    own: ks.StageArgs
    """What it needs besides, to multiply."""
    packed: ks.TensorDesc | None
    """The tensor that is packed into panels, unless B is read where it lies."""


class TiledProduct(ks.Kernel[P]):
    """Multiplies in tiles that pass through local memory."""

    dtypes: ClassVar[Sequence[ks.DType] | None] = ("f32", "f16")
    tiles: ClassVar[Sequence[Tile]] = PORTABLE_TILES
    tile = ks.Tunable("auto", *(each.name for each in PORTABLE_TILES))

    @abstractmethod
    def product(self, params: P) -> Product: ...

    def unsupported(self, params: P, device: ks.DeviceInfo) -> Iterator[str]:
        if not self.product(params).depth:
            yield "its sums need at least one term"
        if not any(self._candidates(device)):
            yield f"tile={self.tile} needs more work-items or local memory than the device has"

    def priority(self, params: P, device: ks.DeviceInfo) -> ks.Priority:
        return on_gpu(device, ks.Priority.GENERAL if suits_matrix_units(params, device) else ks.Priority.OPTIMIZED)

    def worth_tuning(self, params: P, device: ks.DeviceInfo) -> bool:
        return self.cycles(params, device) <= WORTH_TUNING * type(self)().cycles(params, device)

    def cycles(self, params: P, device: ks.DeviceInfo) -> float:
        product = self.product(params)
        return min((tile.cycles(product, device) for tile in self._candidates(device)), default=math.inf)

    def best_tile(self, product: Product, device: ks.DeviceInfo) -> Tile:
        return min(self._candidates(device), key=lambda tile: tile.cycles(product, device))

    def _candidates(self, device: ks.DeviceInfo) -> Iterator[Tile]:
        return (tile for tile in self.tiles if self.tile in ("auto", tile.name) and tile.fits(device))

    def product_stages(self, params: P, device: ks.DeviceInfo, operands: Operands) -> Iterator[ks.Stage]:
        product = self.product(params)
        tile = self.best_tile(product, device)
        row_tiles, column_tiles = ks.ceil_div(product.rows, tile.rows), ks.ceil_div(product.columns, tile.columns)
        panel_depth = ks.ceil_div(product.depth, tile.depth) * tile.depth
        shared = operands.shared | ks.StageArgs(
            scalars={"rows": product.rows, "columns": product.columns, "panel_depth": panel_depth}
            | divisors(parts=product.parts, row_tiles=row_tiles, column_tiles=column_tiles)
        )
        own = operands.own | ks.StageArgs(
            constants={"PACKS": False, "PACKED": bool(operands.packed), **tile.constants()}
        )
        if operands.packed:
            panels = scratch(packed_type(operands.packed), product.parts * column_tiles * panel_depth * tile.columns)
            packing = shared | ks.StageArgs(
                constants={"PACKS": True}, scalars={"panel_width": tile.columns}, scratch={"panels": panels}
            )
            size = plain_group_size(device)
            stage = packing.stage("gpu_product/pack.cl.j2", groups=ks.ceil_div(panels.size, size), group_size=size)
            yield dataclasses.replace(stage, once=True)
            own |= ks.StageArgs(
                constants={"B_WIDTH": tile.chunk, "B_ALONG_DEPTH": False},
                scalars={"prefetched": panel_depth * tile.columns * product.is_prefetched(panels.itemsize)},
            )
        yield (shared | own).stage("gpu_product/tiles.cl.j2", groups=tile.groups(product), group_size=tile.group_size)


class OnMatrixUnits(TiledProduct[P]):
    """The same for f16, with a core that uses matrix units."""

    dtypes: ClassVar[Sequence[ks.DType] | None] = ("f16",)
    tiles = MATRIX_UNIT_TILES
    tile = ks.Tunable("auto", *(each.name for each in MATRIX_UNIT_TILES))

    def unsupported(self, params: P, device: ks.DeviceInfo) -> Iterator[str]:
        yield from super().unsupported(params, device)
        _, (name, right) = _factors(params).items()
        if right.dtype != "f16":
            yield f"{name} is {right.dtype}, but it takes f16"

    def priority(self, params: P, device: ks.DeviceInfo) -> ks.Priority:
        return ks.Priority.OPTIMIZED if device.matrix_unit == "mma" else ks.Priority.LAST_RESORT
