"""A kernel for `group_norm` of channels-last maps in one launch of a GPU."""

import math
from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import GroupNormParams

from ..common import divisors, floor_pow2, on_gpu, specialized_if
from ..spatial.channels import IN_FLIGHT, common_pitch, require_even_pixels
from ..spatial.tiles import Pitched, is_channels_last, vector_width
from .norm_sets import first_axes

_MOST_CHANNELS = 64
"""Of a slab."""
_WIDEST_VECTOR = 4
_LOCAL_BYTES_PER_ITEM = 60
"""The moments of a vector, and a margin for what the whole work-group shares."""
_SECTOR_BYTES = 32
"""The least that a GPU fetches."""
_AS_FAST_AS_TWO_LAUNCHES = 2**16
"""Elements of a slab."""


def _width(source: ks.TensorDesc, device: ks.DeviceInfo) -> int:
    return math.gcd(vector_width(device, source.shape[1], source), source.shape[1], _WIDEST_VECTOR)


def _slab(params: GroupNormParams, device: ks.DeviceInfo) -> int:
    """Its channels: whole sets and whole vectors, or 0 if those are too many.

    It takes two sectors of each pixel if that leaves enough slabs to fill the device, and otherwise one.
    """
    source, (batch, channels) = params.input, params.input.shape[:2]
    least = math.lcm(channels // params.groups, _width(source, device))
    sizes = [size for size in range(least, _MOST_CHANNELS + 1, least) if channels % size == 0]
    sectors = 2 if batch * channels * source.itemsize >= 2 * _SECTOR_BYTES * device.compute_units else 1
    return next((size for size in sizes if size * source.itemsize >= sectors * _SECTOR_BYTES), max(sizes, default=0))


def _unfit(params: GroupNormParams, device: ks.DeviceInfo) -> Iterator[str]:
    source = params.input
    yield from require_even_pixels(source)
    if source.rank != 4 or not source.size or not is_channels_last(source):
        yield f"it needs a map with neighbouring channels, got {source}"
    elif not 0 < _slab(params, device) <= device.max_work_group_size:
        yield f"its sets must fill whole vectors within {_MOST_CHANNELS} channels, got {params.groups} of {source}"


def suits_slabs(params: GroupNormParams, device: ks.DeviceInfo) -> bool:
    """Whether they are small, or many enough to occupy a GPU."""
    if device.is_cpu or any(_unfit(params, device)):
        return False
    elements = _slab(params, device) * math.prod(params.input.shape[2:])
    return elements <= _AS_FAST_AS_TWO_LAUNCHES or params.input.size >= elements * device.compute_units


@ks.register
class GroupNormGpuSlabs(Pitched[GroupNormParams]):
    """A work-group reads all the pixels of a few sets twice, the second time from the cache."""

    name = "group_norm_gpu_slabs"
    dtypes = ("f32", "f16")
    lanes = ks.Tunable(512, 256)

    def unsupported(self, params: GroupNormParams, device: ks.DeviceInfo) -> Iterator[str]:
        return _unfit(params, device)

    def priority(self, params: GroupNormParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_gpu(device, specialized_if(suits_slabs(params, device)))

    def stages(self, params: GroupNormParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        source, width, slab = params.input, _width(params.input, device), _slab(params, device)
        (batch, channels, *sides), across = source.shape, slab // width
        most = device.lanes(self.lanes, _LOCAL_BYTES_PER_ITEM)
        slices = floor_pow2(most // across)
        args = first_axes(params) | ks.StageArgs(
            constants={
                "WIDTH": width,
                "ACROSS": across,
                "IN_FLIGHT": 1 if device.is_cpu else IN_FLIGHT,
                "CONTIGUOUS": False,
            },
            scalars={
                "pixels": math.prod(sides),
                "pixel_pitch": common_pitch(source.shape[2:], source.pitches[2:]) or 0,
                "ahead": 0,
                "set_channels": channels // params.groups,
                "epsilon": params.epsilon,
                **divisors(width=sides[1]),
            },
        )
        yield args.stage("norm/gpu_slabs.cl.j2", groups=batch * channels // slab, group_size=across * slices)
