"""Convolution for filters that read too few channels to make a good matrix product."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import kernel_selector as ks
from kernel_selector.primitives import ConvolutionParams

from ...common import LARGEST_GROUP, WIDEST_LOAD_BYTES, divisors, scratch, specialized_if
from ..common import window_geometry
from .common import BYTES_PER_CYCLE, WORTH_TUNING, FilterKernel, packed_type, plain_group_size, vector_width
from .implicit import implicit_cycles

_MOST_CHANNELS = 16
WIDEST_WINDOW = 31
_MOST_UNROLLED = 512
"""Multiply-adds in a row, beyond which a loop compiles more slowly and runs no faster."""
_SHARES = {
    f"{pixels}x{filters}": (pixels, filters) for pixels, filters in ((1, 4), (2, 2), (2, 4), (4, 2), (4, 4), (4, 8))
}
"""The pixels and filters that a work-item may take."""
_BY_ROWS, _SLICE_LANES = "rows", 32
"""The share of 4 pixels, 4 filters and one row of the window, and the work-items of a group that take the same row."""
_FEWEST_SLICES = 4
"""A window with fewer rows gains nothing from a work-item for each."""

# A compute unit's cycles for a work-group, fitted to the times of a hundred layers on an H100.
_GROUP_SIZE = 128
_LOAD_CYCLES, _BYTE_CYCLES, _CONVERSION_CYCLES, _PRODUCT_CYCLES, _STARTING_CYCLES = 4.8, 0.56, 0.9, 0.72, 53
_SHARING_CYCLES, _GROUPS_TO_HIDE_LATENCY = 40, 3.2


class _Share(NamedTuple):
    """What a work-item computes."""

    params: ConvolutionParams
    pixels: int
    filters: int
    slices: int = 1
    """The work-items that share the window's rows: one, or one for each."""

    @property
    def is_depthwise(self) -> bool:
        return self.params.group_channels == self.params.group_filters == 1

    @property
    def width(self) -> int:
        """As many of the filters as its vectors can hold."""
        params = self.params
        if self.is_depthwise:
            return vector_width(params.x, 1, params.filters, self.filters)
        return math.gcd(params.group_filters, self.filters)

    @property
    def loaded(self) -> int:
        """The channels in a load."""
        return self.width if self.is_depthwise else vector_width(self.params.x, 1, self.params.group_channels, 4)

    @property
    def runs(self) -> int:
        """Work-items along a row."""
        return ks.ceil_div(self.params.output_size[1], self.pixels)

    @property
    def items(self) -> int:
        params = self.params
        return params.x.shape[0] * params.output_size[0] * self.runs * params.filters // self.width

    def cycles(self, device: ks.DeviceInfo) -> float:
        params, width, loaded = self.params, self.width, self.loaded
        rows, taps, itemsize = params.window[0] // self.slices, params.window[1], params.x.itemsize
        met = min(self.pixels * taps, (self.pixels - 1) * params.stride[1] + params.reach[1])
        weights, pixels = rows * taps * params.group_channels, rows * met * ks.ceil_div(params.group_channels, loaded)
        value_cycles = itemsize * _BYTE_CYCLES + _CONVERSION_CYCLES * (params.x.dtype == "f16")
        work = _STARTING_CYCLES + (weights + pixels) * _LOAD_CYCLES + (weights * width + pixels * loaded) * value_cycles
        work += weights * width * self.pixels * _PRODUCT_CYCLES
        work += _SHARING_CYCLES * (self.slices > 1)
        groups = ks.ceil_div(self.items * self.slices, _GROUP_SIZE * device.compute_units)
        memory = (params.x.size + params.output.size) * itemsize / BYTES_PER_CYCLE / device.compute_units
        return math.hypot(work * groups, work * _GROUPS_TO_HIDE_LATENCY, memory)


def pack_by_taps(weight: ks.TensorDesc, pitch: int, device: ks.DeviceInfo, prefix: str = "") -> ks.Stage:
    """From the tensor `weight` into `packed`, both with a prefix to their names."""
    packed = scratch(packed_type(weight), math.prod(weight.shape[1:]) * pitch)
    return ks.Stage(
        "convolution/gpu_pack.cl.j2",
        packed.size,
        plain_group_size(device),
        scalars={"pitch": pitch},
        scratch={f"{prefix}packed": packed},
        aliases={name: prefix + name for name in ("weight", "packed")},
        once=True,
    )


@ks.register
class ConvolutionGpuDirect(FilterKernel[ConvolutionParams]):
    """Depthwise filters, small groups and a network's first layer: a few filters and pixels for each work-item."""

    name = "convolution_gpu_direct"
    share = ks.Tunable("auto", *_SHARES, _BY_ROWS)

    def unsupported(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Iterator[str]:
        if not params.x.size:
            yield "x is empty"
        if params.group_channels > _MOST_CHANNELS or params.window[1] > WIDEST_WINDOW:
            yield (
                f"it takes filters of up to {_MOST_CHANNELS} channels and a width of {WIDEST_WINDOW}, "
                f"got {params.weight.shape[1:]}"
            )

    def priority(self, params: ConvolutionParams, device: ks.DeviceInfo) -> ks.Priority:
        if device.is_cpu:
            return ks.Priority.LAST_RESORT
        return specialized_if(self.cycles(params, device) < implicit_cycles(params, device))

    def worth_tuning(self, params: ConvolutionParams, device: ks.DeviceInfo) -> bool:
        return self.cycles(params, device) <= WORTH_TUNING * type(self)().cycles(params, device)

    def cycles(self, params: ConvolutionParams, device: ks.DeviceInfo) -> float:
        return self._best_share(params, device).cycles(device)

    def _best_share(self, params: ConvolutionParams, device: ks.DeviceInfo) -> _Share:
        if not self.reads_in_place(params, device):
            params = params.replace(x=ks.TensorDesc(shape=params.x.shape, dtype=params.x.dtype, layout="byxf"))
        widest = WIDEST_LOAD_BYTES // params.x.itemsize
        shares = {name: _Share(params, pixels, min(n, widest)) for name, (pixels, n) in _SHARES.items()}
        lanes, whole = _SLICE_LANES * params.window[0], shares["4x4"]
        fits = lanes <= device.lanes(LARGEST_GROUP, whole.pixels * WIDEST_LOAD_BYTES)
        suits = self.share == _BY_ROWS or (whole.is_depthwise and params.window[0] >= _FEWEST_SLICES)
        shares[_BY_ROWS] = whole._replace(slices=params.window[0]) if fits and suits else whole
        return min(
            (share for name, share in shares.items() if self.share in ("auto", name)),
            key=lambda share: share.cycles(device),
        )

    def channels_last_stages(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        share, channels = self._best_share(params, device), params.group_channels
        row_work = share.pixels * share.width * params.window[1] * channels
        yield pack_by_taps(params.weight, params.filters, device)
        args = ks.StageArgs(
            constants={
                "DEPTHWISE": share.is_depthwise,
                "WIDTH": share.width,
                "PIXELS": share.pixels,
                "SLICES": share.slices,
                "CHANNELS": channels,
                "LOADED": share.loaded,
                "WINDOW_Y": params.window[0],
                "WINDOW_X": params.window[1],
                "STRIDE_X": params.stride[1],
                "DILATION_X": params.dilation[1],
                "UNROLLED_ROWS": params.window[0] if row_work * params.window[0] <= _MOST_UNROLLED else 1,
                "UNROLLED_CHANNELS": channels if row_work <= _MOST_UNROLLED else 1,
            },
            scalars={"items": share.items}
            | window_geometry(params)
            | divisors(
                vectors=params.filters // share.width,
                runs=share.runs,
                height=params.output_size[0],
                group_filters=params.group_filters,
            ),
        )
        lanes = _SLICE_LANES if share.slices > 1 else plain_group_size(device)
        groups = ks.ceil_div(share.items, lanes)
        yield args.stage("convolution/gpu_direct.cl.j2", groups=groups, group_size=lanes * share.slices)
