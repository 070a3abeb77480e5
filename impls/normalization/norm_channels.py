"""A kernel for `group_norm` with vectors along the channels."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import GroupNormParams

from ..common import CACHE_LINE_ITEMS, clamp, scratch, specialized_if
from ..spatial.channels import ChannelWalk, require_even_pixels
from ..spatial.tiles import Tiled, Tiles, is_channels_last
from .norm_sets import first_axes
from .norm_slabs import suits_slabs


@ks.register
class GroupNormChannels(Tiled[GroupNormParams]):
    """Three launches: the moments of each channel, those of each group, and the results."""

    name = "group_norm_channels"
    dtypes = ("f32", "f16")
    rows = ks.Tunable(4, 1, 8)
    _STATE_VECTORS = 3
    _LARGEST_MERGE = 256
    _GATHERED_PER_UNIT = 4096
    """A compute unit gathers this many elements one by one in the time of two more launches."""

    def unsupported(self, params: GroupNormParams, device: ks.DeviceInfo) -> Iterator[str]:
        if not is_channels_last(params.input):
            yield f"it needs neighbouring channels, got the pitches {params.input.pitches}"
        yield from require_even_pixels(params.input)

    def priority(self, params: GroupNormParams, device: ks.DeviceInfo) -> ks.Priority:
        busiest_unit = max(params.set_size, params.input.size // device.compute_units)
        return specialized_if(busiest_unit > self._GATHERED_PER_UNIT and not suits_slabs(params, device))

    def tile_stages(self, params: GroupNormParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        batch, channels = params.input.shape[:2]
        walk = ChannelWalk.of(params.input, device, self._STATE_VECTORS, segmented=True)
        partial = scratch("f32", batch, walk.segments, channels)
        yield walk.stage(
            "norm/channel_moments.cl.j2", ks.StageArgs(scratch={"means": partial, "spreads": partial}), device
        )

        merged = ks.ceil_pow2(walk.segments * channels // params.groups)
        group_size = 1 if device.is_cpu else device.lanes(clamp(merged, CACHE_LINE_ITEMS, self._LARGEST_MERGE))
        yield ks.StageArgs(
            scalars={"groups": params.groups, "span": walk.span, "pixels": walk.pixels, "epsilon": params.epsilon},
            scratch={"centers": scratch("f32", 3, batch, channels)},
        ).stage("norm/group_moments.cl.j2", groups=batch * params.groups, group_size=group_size)

        tiles = Tiles.of(params, device)
        if params.input.rank > 2 and not device.is_cpu:
            tiles = tiles.stacked(2, self.rows, device)
        yield tiles.stage("norm/channel_tiles.cl.j2", first_axes(params), device)
