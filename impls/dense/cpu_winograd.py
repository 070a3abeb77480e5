"""Winograd's convolution on CPUs."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import kernel_selector as ks
from kernel_selector import ceil_div
from kernel_selector.primitives import ConvolutionParams

from ..common import FLOAT_BYTES, floor_pow2, on_cpu, scratch, specialized_if
from .common import window_geometry
from .cpu_costs import (
    CACHE_BYTES,
    fetch_cycles,
    overlapped,
    packing_cycles,
    workers_for,
)
from .cpu_filters import CpuFilters, direct_product, filter_matrices
from .cpu_panels import Panels
from .toom_cook import MOST_POINTS, Transforms, transforms

_LINE = 16
"""Floats in a cache line. Pitches are an odd number of lines, so that a patch's points fall into different sets."""
_CYCLES_PER_POINT = 7
"""To transform a vector to or from one point, with its trip through the cache."""
_CYCLES_PER_WEIGHT_POINT = 5
_SLICE_BYTES = 300_000
"""Of weights that are transformed on the fly."""


def _odd_lines(floats: int) -> int:
    return (ceil_div(floats, _LINE) | 1) * _LINE


class _Sizes(NamedTuple):
    """All that a design depends on. A network asks about the same layer in many layouts."""

    output_size: tuple[int, ...]
    window: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]
    groups: int
    group_channels: int
    group_filters: int
    batch: int
    has_constant_weight: bool

    @classmethod
    def of(cls, params: ConvolutionParams) -> "_Sizes":
        geometry = params.output_size, params.window, params.stride, params.dilation
        channels = params.groups, params.group_channels, params.group_filters
        return cls(*geometry, *channels, params.x.shape[0], "weight" in params.constant_inputs)


class _Design(NamedTuple):
    """The patches, where the transformed weights come from, and how work-groups share the work."""

    y: Transforms
    x: Transforms
    sizes: _Sizes
    panels: Panels
    on_the_fly: bool
    patch_parts: int = 1
    panel_parts: int = 1

    @property
    def points(self) -> int:
        return self.y.points * self.x.points

    @property
    def grid(self) -> list[int]:
        """The patches along y and x. Those of a dilated filter interleave."""
        axes = zip(self.sizes.output_size, (self.y.outputs, self.x.outputs), self.sizes.dilation, strict=True)
        return [size // (side * gap) * gap + min(size % (side * gap), gap) for size, side, gap in axes]

    @property
    def patches(self) -> int:
        return self.sizes.batch * math.prod(self.grid)

    @property
    def all_panels(self) -> int:
        return self.sizes.groups * self.panels.count

    @property
    def weight_bytes(self) -> int:
        """Once they are transformed."""
        return self.points * self.sizes.group_channels * self.all_panels * self.panels.panel_width * FLOAT_BYTES

    def block(self, tiles: int = 0) -> int:
        """The patches that are transformed together: more, if the weights have to be fetched again for each block."""
        most = tiles or (8 if self.weight_bytes > 2 * CACHE_BYTES * self.sizes.groups else 4)
        own_tiles = ceil_div(self.patches, self.patch_parts * self.panels.rows)
        return ceil_div(own_tiles, ceil_div(own_tiles, most)) * self.panels.rows

    def cycles(self, device: ks.DeviceInfo) -> float:
        """Of one call."""
        sizes, panels, depth = self.sizes, self.panels, self.sizes.group_channels
        patches = ceil_div(self.patches, self.patch_parts)
        share = ceil_div(self.all_panels, self.panel_parts) / self.all_panels
        products = patches * self.points * sizes.groups * share * panels.cycles_per_row(depth)
        vectors = ceil_div(depth, panels.width) * ceil_div(sizes.groups, self.panel_parts)
        vectors += math.ceil(sizes.groups * share * ceil_div(panels.columns, panels.piece))
        cycles: float = patches * self.points * vectors * _CYCLES_PER_POINT
        fetched = self.weight_bytes * share
        if self.on_the_fly:
            weight_vectors = fetched / (panels.width * FLOAT_BYTES)
            cycles += ceil_div(patches, self.block()) * weight_vectors * _CYCLES_PER_WEIGHT_POINT
            fetched *= math.prod(sizes.window) / self.points
        elif not sizes.has_constant_weight:
            cycles += packing_cycles(self.weight_bytes, device)
        return cycles + overlapped(products, fetch_cycles(fetched))


def _transforms(sizes: _Sizes, most_outputs: int) -> Iterator[Transforms]:
    for taps, stride in zip(sizes.window, sizes.stride, strict=True):
        outputs = min(most_outputs, MOST_POINTS + 1 - ceil_div(taps, stride))
        yield transforms(outputs if taps > 1 else 1, taps, stride)


@functools.lru_cache(maxsize=1024)
def _best_design(sizes: _Sizes, device: ks.DeviceInfo, most_outputs: int, weights: str) -> _Design:
    panels, designs = Panels.fastest(sizes.group_filters, sizes.group_channels, device), []
    for outputs in [most_outputs] if most_outputs else [4, 2]:
        y, x = _transforms(sizes, outputs)
        for on_the_fly in [False, True] if weights == "auto" else [weights == "on_the_fly"]:
            alone = _Design(y, x, sizes, panels, on_the_fly)
            workers = workers_for(device, alone.patches * alone.all_panels, alone.cycles(device))
            designs += [
                alone._replace(patch_parts=min(workers // parts, alone.patches), panel_parts=parts)
                for parts in range(1, min(workers, alone.all_panels) + 1)
                if parts == alone.all_panels or workers % parts == 0
            ]
    return min(designs, key=lambda design: design.cycles(device))


def _share_in_image(params: ConvolutionParams) -> float:
    """Of a dilated window's taps, roughly. The direct kernel skips the others."""
    share = 1.0
    for taps, gap, size in zip(params.window, params.dilation, params.x.shape[2:], strict=True):
        outside = sum(min(abs(tap - taps // 2) * gap, size) for tap in range(taps))
        share *= 1 - outside / (taps * size) if gap > 1 and params.pads != ((0, 0), (0, 0)) else 1
    return share


@ks.register
class ConvolutionCpuWinograd(CpuFilters[ConvolutionParams]):
    """Fewer multiplications, by Winograd's transforms: F(4x4, 3x3) and its kin for other windows and strides."""

    name = "convolution_cpu_winograd"
    outputs = ks.Tunable(0, 2, 4)
    """The most pixels along a patch's side; 0 leaves it to the cost estimate."""
    weights = ks.Tunable("auto", "stored", "on_the_fly")
    """When the weights are transformed."""
    tiles = ks.Tunable(0, 2, 16)
    """Tiles of patches in a block; 0 leaves it to the cache's size."""
    _LEAST_CHANNELS = 8
    """With fewer, the transforms' rounding errors are larger than those of the sums."""

    def unsupported(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Iterator[str]:
        yield from super().unsupported(params, device)
        axes = list(zip(params.window, params.stride, params.dilation, params.pads, params.reach, strict=True))
        if params.group_channels < self._LEAST_CHANNELS:
            yield f"it needs groups of {self._LEAST_CHANNELS} or more channels, got weight {params.weight.shape}"
        if params.window == (1, 1) or any(ceil_div(taps, step) >= MOST_POINTS or step > 2 for taps, step, *_ in axes):
            yield f"it needs 2 to 5 taps for each phase of a stride up to 2, got {params.window} and {params.stride}"
        if any(min(step, gap) > 1 or max(pads) > reach // 2 for _, step, gap, pads, reach in axes):
            yield "it needs padding of at most half the window, and no dilation with a stride"

    def priority(self, params: ConvolutionParams, device: ks.DeviceInfo) -> ks.Priority:
        direct, cycles = direct_product(params, device), self._design(params, device).cycles(device)
        return on_cpu(device, specialized_if(cycles < direct.cycles * _share_in_image(params) / direct.workers(device)))

    def _design(self, params: ConvolutionParams, device: ks.DeviceInfo) -> _Design:
        return _best_design(_Sizes.of(params), device, self.outputs, self.weights)

    def channels_last_stages(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        design = self._design(params, device)
        panels, depth, block = design.panels, params.group_channels, design.block(self.tiles)
        yield filter_matrices(params).pack(panels, device)

        slices = ceil_div(design.weight_bytes // design.all_panels, _SLICE_BYTES) if design.on_the_fly else 1
        channels = ceil_div(depth, slices)
        point_pitch = _odd_lines(channels * panels.panel_width)
        shared = ks.StageArgs(scalars={"all_panels": design.all_panels})
        for axis, taps, gap, own in zip("YX", params.window, params.dilation, (design.y, design.x), strict=True):
            fields = {"window": taps, "dilation": gap, **own._asdict()}
            shared.constants |= {f"{name.upper()}_{axis}": value for name, value in fields.items()}
        if not design.on_the_fly:
            yield ks.Stage(
                "convolution/cpu_winograd_weights.cl.j2",
                workers_for(device, design.all_panels, fetch_cycles(design.weight_bytes)),
                1,
                constants=shared.constants | {"WIDTH": panels.width},
                scalars=shared.scalars | {"matrix_vectors": depth * panels.vectors, "point_pitch": point_pitch},
                scratch={"transformed": scratch("f32", design.all_panels * design.points * point_pitch)},
                once=True,
            )

        depth_pitch, workers = ceil_div(depth, panels.width) * panels.width, design.patch_parts * design.panel_parts
        data_pitch, products_pitch = (_odd_lines(block * each) for each in (depth_pitch, panels.panel_width))
        work_pitch = design.points * (data_pitch + products_pitch + point_pitch * design.on_the_fly)
        streams = ("panels",) if design.on_the_fly else ("panels", "data") if design.weight_bytes > CACHE_BYTES else ()
        own_args = ks.StageArgs(
            constants={
                "DEPTH": depth,
                "DEPTH_PITCH": depth_pitch,
                "CHANNEL_PIECE": min(panels.width, floor_pow2(depth)),
                "ON_THE_FLY": design.on_the_fly,
                "SLICE": channels,
                "POINT_PITCH": point_pitch,
                "STREAMS": streams,
                "ROW_COUNTS": tuple(ceil_div(panels.rows * thirds, 3) for thirds in (1, 2, 3)),
            },
            scalars={
                **window_geometry(params),
                "patches": design.patches,
                "patches_y": design.grid[0],
                "patches_x": design.grid[1],
                "patch_parts": design.patch_parts,
                "block": block,
                "data_pitch": data_pitch,
                "products_pitch": products_pitch,
                "work_pitch": work_pitch,
            },
            scratch={"work": scratch("f32", workers * work_pitch)},
        )
        args = panels.tile_args | shared | own_args
        yield args.stage("convolution/cpu_winograd.cl.j2", groups=workers, group_size=1)
