"""CPU kernels for `convolution` and `deconvolution` that form every product."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import kernel_selector as ks
from kernel_selector import ceil_div
from kernel_selector.primitives import ConvolutionParams, DeconvolutionParams, ReorderParams
from kernel_selector.primitives.dense.filters import FilterParams

from ..common import FLOAT_BYTES, floor_pow2, on_cpu, private_vectors, specialized_if
from .common import ChannelsLast, F, has_adjacent_channels, window_geometry
from .cpu_costs import (
    spread,
    vector_width,
    workers_for,
)
from .cpu_panels import Matrices, Panels, Product

MOST_UNROLLED_PRODUCTS = 64
"""In a row of a depthwise window."""
_MOST_UNROLLED_WINDOW = 9
"""The rows of a window with more products stay a loop."""
_STREAMED_BYTES = 2_000_000
"""A smaller output may well be in the cores' own caches."""


class CpuFilters(ChannelsLast[F]):
    """A kernel that reads packed weights."""

    def unsupported(self, params: F, device: ks.DeviceInfo) -> Iterator[str]:
        if not (params.x.size and params.filters):
            yield f"it needs values and filters, got x {params.x.shape} and weight {params.weight.shape}"

    def priority(self, params: F, device: ks.DeviceInfo) -> ks.Priority:
        return on_cpu(device)

    def stages(self, params: F, device: ks.DeviceInfo) -> Iterator[ks.Stage | ks.Step]:
        if not params.weight.dense:
            yield ks.Step(ReorderParams(input=params.weight), {"input": "weight", "output": "dense_weight"}, once=True)
        yield from super().stages(params, device)


def filter_matrices(params: FilterParams) -> Matrices:
    """The weights as a matrix for each group, with a column for each filter."""
    taps, channels, filters = math.prod(params.window), params.group_channels, params.group_filters
    pitches = (filters * taps, taps) if isinstance(params, DeconvolutionParams) else (taps, channels * taps)
    tensor = "weight" if params.weight.dense else "dense_weight"
    return Matrices(tensor, channels, *pitches, taps, [(params.groups, channels * filters * taps)])


def _is_flat(params: FilterParams) -> bool:
    """Whether each pixel reads only its own place, and one pitch leads from pixel to pixel in every tensor."""
    if (params.window, params.stride, params.pads) != ((1, 1), (1, 1), ((0, 0), (0, 0))):
        return False
    batch, _, height, width = params.output.shape

    def has_one_pitch(desc: ks.TensorDesc) -> bool:
        pitches = [0] * (4 - desc.rank) + [pitch * (n > 1) for n, pitch in zip(desc.shape, desc.pitches, strict=True)]
        steps = (height, pitches[2], width), (batch, pitches[0], height * width)
        return all(size == 1 or pitch == pixels * pitches[3] for size, pitch, pixels in steps)

    same_size = params.x.shape[2:] == (height, width)
    return same_size and all(map(has_one_pitch, (params.x, params.output, *params.post_inputs)))


def _streams(params: FilterParams, product: Product) -> tuple[str, ...]:
    """What to fetch ahead: the panels or, if those stay in the cache, what the next tile's stores will touch."""
    if not (_is_flat(params) and product.is_one_slab):
        return ("panels",)
    output = params.output
    stored = {name: desc for name, desc in params.tensors().items() if name not in params.own_inputs()}
    large = stored if output.size * output.itemsize > _STREAMED_BYTES else {}
    return tuple(
        name
        for name, desc in large.items()
        if desc.shape == output.shape and desc.pitches[1] == 1 and desc.pitches[3] == params.filters
    )


def _cell(params: FilterParams) -> tuple[int, int]:
    """The height and width of the output pixels that one row of the product stands for."""
    return params.stride if isinstance(params, DeconvolutionParams) else (1, 1)


def _grid(params: FilterParams) -> list[int]:
    return [*map(ceil_div, params.output_size, _cell(params))]


def direct_product(params: FilterParams, device: ks.DeviceInfo, vectors: int = 0) -> Product:
    depth, rows = params.group_channels * math.prod(params.window), params.x.shape[0] * math.prod(_grid(params))
    panels = Panels.fastest(params.group_filters, depth, device, vectors)
    row_bytes = min(ceil_div(params.x.size, rows), depth * params.groups) * FLOAT_BYTES
    return Product(panels, rows, depth, row_bytes, groups=params.groups)


class _Direct(CpuFilters[F]):
    input_type = "f32"
    vectors = ks.Tunable(0, 2, 3, 4)
    """Of a tile; 0 leaves it to the cost estimate."""

    def channels_last_stages(self, params: F, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        product, (height, width), cell = direct_product(params, device, self.vectors), _grid(params), _cell(params)
        yield dataclasses.replace(filter_matrices(params), zeros=params.group_channels).pack(product.panels, device)
        phases = {"TRANSPOSED": isinstance(params, DeconvolutionParams), "PHASES": math.prod(cell)}
        phases |= {"STRIDE_Y": cell[0], "STRIDE_X": cell[1]}
        sizes = {"depth": params.group_channels, "grid_height": height, "grid_width": width}
        args = ks.StageArgs(
            constants={"FLAT": _is_flat(params), "STREAMS": _streams(params, product), **phases},
            scalars=window_geometry(params) | sizes,
        )
        yield product.stage("convolution/cpu_direct.cl.j2", args, device)


@ks.register
class ConvolutionCpuDirect(_Direct[ConvolutionParams]):
    """A matrix product of pixels and packed filters, for any window."""

    name = "convolution_cpu_direct"


@ks.register
class DeconvolutionCpuDirect(_Direct[DeconvolutionParams]):
    """A matrix product of pixels and packed filters for each phase of the stride."""

    name = "deconvolution_cpu_direct"


@ks.register
class ConvolutionCpuFewChannels(CpuFilters[ConvolutionParams]):
    """For a network's first layer: it reads planes or interleaved pixels in place."""

    name = "convolution_cpu_few_channels"
    _MOST_CHANNELS = 8
    _PATCH_VECTORS = 256
    _MOST_TILES = 16

    def unsupported(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Iterator[str]:
        yield from super().unsupported(params, device)
        if params.groups > 1 or params.group_channels > self._MOST_CHANNELS:
            yield f"it needs one group of up to {self._MOST_CHANNELS} channels, got {params.groups} in {params.x.shape}"
        elif params.x.size and params.filters and not self._strip(params, device):
            yield f"a window that reaches over {params.reach} with stride {params.stride} is too large for its patch"

    def priority(self, params: ConvolutionParams, device: ks.DeviceInfo) -> ks.Priority:
        """With so few channels, finding each tap's pixel would cost the direct kernel as much as its products."""
        fills_tiles = params.output_size[1] >= 8
        return on_cpu(device, specialized_if(fills_tiles and (params.window != (1, 1) or self._is_planar(params.x))))

    def preferred_layouts(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Mapping[str, ks.Layout]:
        return {"output": "byxf"}

    def reads_in_place(self, params: ConvolutionParams, device: ks.DeviceInfo) -> bool:
        x = params.x
        return self._is_planar(x) or (has_adjacent_channels(x) and x.pitches[3] == x.shape[1])

    @staticmethod
    def _is_planar(x: ks.TensorDesc) -> bool:
        return x.pitches[3] == 1

    def _strip(self, params: ConvolutionParams, device: ks.DeviceInfo) -> int:
        """The most pixels, in whole tiles, whose patch fits."""
        panels = direct_product(params, device).panels
        line = private_vectors(device, self._PATCH_VECTORS) * 16 // (params.window[0] * params.group_channels)
        pixels = (line - params.reach[1]) // params.stride[1] + 1
        return min(max(pixels, 0) // panels.rows, self._MOST_TILES) * panels.rows

    def channels_last_stages(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        product, strip = direct_product(params, device), self._strip(params, device)
        yield filter_matrices(params).pack(product.panels, device)
        geometry = window_geometry(params)
        fixed = {name.upper(): geometry[name] for name in ("window_y", "window_x", "stride_x", "dilation_x")}
        patch = {"CHANNELS": params.group_channels, "INTERLEAVED": not self._is_planar(params.x), "STRIP": strip}
        args = product.panels.tile_args | ks.StageArgs(constants=fixed | patch, scalars=geometry)
        batch, _, height, width = params.output.shape
        workers = workers_for(device, batch * height * ceil_div(width, strip), product.cycles)
        yield args.stage("convolution/cpu_few_channels.cl.j2", groups=spread(workers, product.cycles), group_size=1)


def depthwise_row_args(params: FilterParams, pixels: int, pixel_pitch: int) -> ks.StageArgs:
    """What `convolution/cpu_depthwise_row.cl.j2` needs."""
    stride, gap, (_, (pad, end_pad)) = params.stride[1], params.dilation[1], params.pads
    transposed = isinstance(params, DeconvolutionParams)
    pixels = ceil_div(pixels, stride) * stride if transposed else min(pixels, params.output_size[1])
    # For each input column, counted from that of the first pixel, the pixels and the taps that read it.
    meetings = defaultdict(list)
    for pixel, tap in itertools.product(range(pixels), range(params.window[1])):
        if not transposed:
            meetings[pixel * stride + tap * gap - pad].append((pixel, tap))
        elif (uncut := pixel + pad - tap * gap) % stride == 0:
            meetings[uncut // stride].append((pixel, tap))
    shift, last, rows = min(meetings), max(meetings), params.window[0]
    is_short = rows * params.window[1] * params.group_channels <= _MOST_UNROLLED_WINDOW
    constants = {
        "TRANSPOSED": transposed,
        "PIXELS": pixels,
        "PIXEL_PITCH": pixel_pitch,
        "MEETINGS": tuple(
            (column - shift, transposed or not 0 <= column <= last - end_pad, tuple(uses))
            for column, uses in sorted(meetings.items())
        ),
        "WINDOW_Y": rows,
        "UNROLLED_ROWS": rows if is_short else 1,
        "GROUP_CHANNELS": params.group_channels,
        "WINDOW_X": params.window[1],
        "STRIDE_X": stride,
    }
    return ks.StageArgs(constants=constants, scalars=window_geometry(params) | {"shift": shift})


class _Depthwise(CpuFilters[F]):
    pixels = ks.Tunable(8, 4, 14)
    """The sums that a work-item keeps in registers."""
    _MOST_CHANNELS = 8

    def unsupported(self, params: F, device: ks.DeviceInfo) -> Iterator[str]:
        yield from super().unsupported(params, device)
        most = 1 if isinstance(params, DeconvolutionParams) else self._MOST_CHANNELS
        if params.groups == 1 or params.group_channels > most:
            yield f"it needs groups of up to {most} channels, got {params.groups} of {params.group_channels}"
        elif max(params.window[1] * params.group_channels, params.stride[1]) > MOST_UNROLLED_PRODUCTS:
            yield f"a window of {params.window} with stride {params.stride} is too wide to unroll"

    def priority(self, params: F, device: ks.DeviceInfo) -> ks.Priority:
        """The direct kernel would leave most lanes idle. That beats loading the lanes one by one, though."""
        width = self._width(params, device)
        fills_lanes = self._loaded(params, width) and params.group_filters < vector_width(device)
        return on_cpu(device, specialized_if(bool(fills_lanes) or params.group_filters == params.group_channels == 1))

    @staticmethod
    def _width(params: F, device: ks.DeviceInfo) -> int:
        return min(vector_width(device), floor_pow2(params.filters))

    @staticmethod
    def _loaded(params: F, width: int) -> int:
        """The width of the one load that has all the channels for a vector of filters; 0 if there is none."""
        groups, rest = divmod(width, max(params.group_filters, 1))
        channels = groups * params.group_channels
        return channels if not rest and channels in (1, 2, 4, 8, 16) else 0

    def channels_last_stages(self, params: F, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        width = self._width(params, device)
        panels = Panels(params.filters, width, vectors=1, rows=1)
        yield dataclasses.replace(filter_matrices(params), batch=[(1, 0)]).pack(panels, device)

        loaded = ks.StageArgs(constants={"LOADED": self._loaded(params, width), "GROUP_FILTERS": params.group_filters})
        args = panels.args | depthwise_row_args(params, self.pixels, params.x.pitches[3]) | loaded
        batch, _, height, _ = params.output.shape
        workers = workers_for(device, batch * height, params.work() / width)
        yield args.stage(
            "convolution/cpu_depthwise.cl.j2", groups=spread(workers, 2 * params.work() / width), group_size=1
        )


@ks.register
class ConvolutionCpuDepthwise(_Depthwise[ConvolutionParams]):
    """Vectors along the channels, for depthwise layers and other narrow groups."""

    name = "convolution_cpu_depthwise"


@ks.register
class DeconvolutionCpuDepthwise(_Depthwise[DeconvolutionParams]):
    """Vectors along the channels, for groups of one channel."""

    name = "deconvolution_cpu_depthwise"
