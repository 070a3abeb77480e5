"""Kernels for `grid_sample`."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import GridSampleParams, ReorderParams
from kernel_selector.primitives.spatial.grid_sample import CUBIC_SHARPNESS, FARTHEST_CELL

from ..common import VECTOR_LANES, Reference, full_load
from .tiles import Tiled, Tiles, is_channels_last

_FEWEST_TO_TRANSPOSE = 2**15
"""For fewer results, two more launches cost more than they save."""
_MOST_UNREAD = 3
"""An input of so many times the results is still worth transposing."""


def _taps(params: GridSampleParams) -> ks.StageArgs:
    """What `grid_sample/taps.cl.j2` needs."""
    return ks.StageArgs(
        constants={
            "TAPS": {"nearest": 1, "linear": 2, "cubic": 4}[params.mode],
            "PADDING_MODE": params.padding_mode,
            "ALIGN_CORNERS": params.align_corners,
            "FARTHEST_CELL": FARTHEST_CELL,
            "SHARPNESS": CUBIC_SHARPNESS,
        }
    )


@ks.register
class GridSampleRef(Reference[GridSampleParams]):
    """A work-item per result."""

    name = "grid_sample_ref"
    placement = post_ops = True

    def stages(self, params: GridSampleParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        yield ks.Stage("grid_sample/ref.cl.j2", params.outputs()["output"].size, constants=_taps(params).constants)


@ks.register
class GridSampleTiles(Tiled[GridSampleParams]):
    """Vectors of channels at one point, or a few planes at a vector of points."""

    name = "grid_sample_tiles"
    dtypes = ("f32", "f16")
    planes = ks.Tunable(8, 4)
    _ROWS_IN_FLIGHT, _MORE_PLANES = 2, 4

    def stages(self, params: GridSampleParams, device: ks.DeviceInfo) -> Iterator[ks.Stage | ks.Step]:
        """A CPU gathers from planes more slowly than it transposes them, there and back."""
        source, result = params.input, params.placed_outputs()["output"]
        transposes = device.is_cpu and result.shape[1] >= VECTOR_LANES and source.size <= _MOST_UNREAD * result.size
        if not transposes or is_channels_last(result) or result.size < _FEWEST_TO_TRANSPOSE or params.fused:
            yield from super().stages(params, device)
            return
        names = {"output": "sampled"}
        if not is_channels_last(source):
            yield ks.Step(reorder := ReorderParams(input=source, layout="byxf"), {"output": "transposed"})
            source, names["input"] = reorder.output, "transposed"
        sampled = ks.TensorDesc(shape=result.shape, dtype=result.dtype, layout="byxf")
        yield ks.Step(params.replace(input=source, placement=sampled), names)
        yield ks.Step(ReorderParams(input=sampled, placement=result), {"input": "sampled"})

    def _planes(self, result: ks.TensorDesc, device: ks.DeviceInfo) -> int:
        """On a GPU that stays full, more of them share the work on a point's coordinates."""
        most = self._MORE_PLANES * self.planes
        is_plenty = not device.is_cpu and result.size >= most * full_load(device) and result.shape[1] % most == 0
        return most if is_plenty else self.planes

    def tile_stages(self, params: GridSampleParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        taps = _taps(params)
        tiles = Tiles.of(params, device)._replace(reads=taps.constants["TAPS"] ** 2)
        if tiles.along == 3:
            tiles = tiles if device.is_cpu else tiles._replace(width=1)
            tiles = tiles.stacked(1, 2 if params.mode == "cubic" else self._planes(tiles.result, device), device)
        elif params.mode != "cubic" and not device.is_cpu:
            tiles = tiles.stacked(2, self._ROWS_IN_FLIGHT, device)
        yield tiles.stage("grid_sample/tiles.cl.j2", taps, device)
