"""Winograd's convolution on GPUs."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

import kernel_selector as ks
from kernel_selector.primitives import ConvolutionParams, MatmulParams

from ...common import divisors, scratch, specialized_if
from ..common import window_geometry
from ..toom_cook import MOST_POINTS, Transforms, transforms
from .common import BYTES_PER_CYCLE, FilterKernel, plain_group_size
from .implicit import implicit_cycles
from .tiles import PORTABLE_TILES, Product

_LEAST_CHANNELS = 8
"""With fewer, the transforms' rounding errors are larger than those of the sums."""
_MOST_SCRATCH_FLOATS = 2**28
_SIDES = (4, 2)
_LAUNCH_CYCLES = 8_000
"""What a further launch costs a network, whose host must also keep up."""


class _Patches(NamedTuple):
    """A way to cut the output into patches."""

    transforms: list[Transforms]
    counts: list[int]
    """Of an image. Both are along y and x."""
    product: Product

    @classmethod
    def of(cls, params: ConvolutionParams, side: int) -> Self:
        axes = zip(params.window, params.stride, strict=True)
        chosen = [transforms(min(side, MOST_POINTS + 1 - ks.ceil_div(taps, step)), taps, step) for taps, step in axes]
        counts = [ks.ceil_div(size, each.outputs) for size, each in zip(params.output_size, chosen, strict=True)]
        points, (images, channels, *_) = math.prod(each.points for each in chosen), params.x.shape
        return cls(chosen, counts, Product(points, images * math.prod(counts), params.filters, channels, channels))

    @property
    def weight_floats(self) -> int:
        return self.product.parts * self.product.depth * self.product.columns

    @property
    def floats(self) -> int:
        """Of all that is transformed."""
        points, patches, filters, channels, _ = self.product
        return points * patches * (channels + filters) + self.weight_floats

    def cycles(self, params: ConvolutionParams, device: ks.DeviceInfo) -> float:
        moved = self.floats - self.weight_floats * ("weight" in params.constant_inputs)
        memory = (4 * moved + (params.x.size + params.output.size) * params.x.itemsize) / BYTES_PER_CYCLE
        fitting = (tile.cycles(self.product, device) for tile in PORTABLE_TILES if tile.fits(device))
        return min(fitting, default=math.inf) + memory / device.compute_units + 2 * _LAUNCH_CYCLES


@ks.register
class ConvolutionGpuWinograd(FilterKernel[ConvolutionParams]):
    """Fewer multiplications for three launches: F(4x4, 3x3) and its kin, around a batch of matrix products."""

    name = "convolution_gpu_winograd"
    outputs = ks.Tunable(0, *_SIDES)
    """The most pixels along a patch's side; 0 leaves it to the cost estimate."""

    def unsupported(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Iterator[str]:
        axes = list(zip(params.window, params.stride, params.dilation, params.pads, strict=True))
        if params.groups > 1 or params.group_channels < _LEAST_CHANNELS or not params.x.size:
            yield f"it needs one group of {_LEAST_CHANNELS} or more channels, got x {params.x.shape}"
        if not all(1 < taps < MOST_POINTS and step <= 2 and gap == 1 for taps, step, gap, _ in axes):
            yield f"it needs a window of 2 to {MOST_POINTS - 1} taps each way, strides up to 2 and no dilation"
        elif any(max(pads) > taps // 2 for taps, _, _, pads in axes):
            yield f"it needs padding of at most half the window, got {params.pads}"
        elif not self._fitting(params, device):
            yield "its transforms would take too much memory"

    def priority(self, params: ConvolutionParams, device: ks.DeviceInfo) -> ks.Priority:
        if device.is_cpu:
            return ks.Priority.LAST_RESORT
        return specialized_if(self._patches(params, device).cycles(params, device) < implicit_cycles(params, device))

    def _patches(self, params: ConvolutionParams, device: ks.DeviceInfo) -> _Patches:
        return min(self._fitting(params, device), key=lambda each: each.cycles(params, device))

    def _fitting(self, params: ConvolutionParams, device: ks.DeviceInfo) -> list[_Patches]:
        options = (_Patches.of(params, side) for side in ([self.outputs] if self.outputs else _SIDES))
        return [each for each in options if each.floats <= min(_MOST_SCRATCH_FLOATS, device.max_allocation // 4)]

    def channels_last_stages(self, params: ConvolutionParams, device: ks.DeviceInfo) -> Iterator[ks.Stage | ks.Step]:
        (y, x), (patches_y, patches_x), (points, patches, filters, channels, _) = self._patches(params, device)
        weights, data = scratch("f32", points, channels, filters), scratch("f32", points, patches, channels)

        def stage(what: Literal["weights", "data", "results"], outer: int, features: int) -> ks.Stage:
            constants = {"TRANSFORMS": what}
            for axis, each, taps in zip("YX", (y, x), params.window, strict=True):
                sizes = {"weights": (taps, each.points), "data": (each.inputs, each.points)}
                before, after = sizes.get(what, (each.points, each.outputs))
                own = {"ALONG": getattr(each, what), "FROM": before, "TO": after, "OUTPUTS": each.outputs}
                constants |= {f"{name}_{axis}": value for name, value in own.items()}
            scalars = divisors(features=features, patches_y=patches_y, patches_x=patches_x) | window_geometry(params)
            return ks.Stage(
                "convolution/gpu_winograd.cl.j2",
                outer * features,
                plain_group_size(device),
                constants=constants,
                scalars={"items": outer * features, **scalars},
            )

        def into(name: str, desc: ks.TensorDesc, stage: ks.Stage, once: bool = False) -> ks.Stage:
            return dataclasses.replace(stage, scratch={name: desc}, aliases={"points": name}, once=once)

        yield into("weight_points", weights, stage("weights", channels, filters), once=True)
        yield into("data_points", data, stage("data", patches, channels))
        yield ks.Step(MatmulParams(a=data, b=weights), {"a": "data_points", "b": "weight_points", "output": "products"})
        yield stage("results", patches, filters)
