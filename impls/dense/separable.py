"""`separable_convolution` for CPUs."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import kernel_selector as ks
from kernel_selector import ceil_div
from kernel_selector.primitives import ConvolutionParams, SeparableConvolutionParams

from ..common import FLOAT_BYTES, on_cpu, scratch
from .common import separable_activations
from .cpu_costs import (
    CACHE_BYTES,
    LAUNCH_CYCLES,
    SHARED_BYTES_PER_CYCLE,
    fetch_cycles,
    overlapped,
    vector_width,
    workers_for,
)
from .cpu_filters import MOST_UNROLLED_PRODUCTS, depthwise_row_args, direct_product, filter_matrices
from .cpu_panels import Panels

_DEPTHWISE_CYCLES = 1.2
"""For a multiply-add of vectors: it waits for its loads."""
_DEPTHWISE_PIXELS = 8


class _Bands(NamedTuple):
    """How work-groups share the output's rows."""

    parts: dict[str, ConvolutionParams]
    device: ks.DeviceInfo
    cache_bytes: int

    @property
    def depthwise(self) -> ConvolutionParams:
        return self.parts[""]

    @property
    def inner_pitch(self) -> int:
        """Between pixels: an odd number of vectors, so that neighbours fall into different sets of the cache."""
        width = vector_width(self.device)
        return (ceil_div(self.depthwise.filters, width) | 1) * width

    def _cycles_alone(self, prefix: str) -> float:
        """Of the products, on one core."""
        part = self.parts[prefix]
        if not prefix:
            return part.work() / vector_width(self.device) * _DEPTHWISE_CYCLES
        product = direct_product(part, self.device)
        return product.rows * product.panels.cycles_per_row(product.depth)

    @property
    def all_rows(self) -> int:
        return self.depthwise.x.shape[0] * self.depthwise.output_size[0]

    @property
    def workers(self) -> int:
        return workers_for(self.device, self.all_rows, sum(map(self._cycles_alone, self.parts)))

    def ring_rows(self, band: int) -> int:
        depthwise = self.depthwise
        return min((band - 1) * depthwise.stride[0] + depthwise.reach[0], depthwise.x.shape[2]) * (
            "expand_" in self.parts
        )

    def floats(self, band: int) -> int:
        """Of a work-group's ring and its filtered rows."""
        filtered = band * self.depthwise.output_size[1] * ("project_" in self.parts)
        return (self.ring_rows(band) * self.depthwise.x.shape[3] + filtered) * self.inner_pitch

    @property
    def band(self) -> int:
        """As many rows as fit the cache, in bands of one height."""
        rows = min(ceil_div(self.all_rows, self.workers), self.depthwise.output_size[0])
        most = next((band for band in range(rows, 1, -1) if self.floats(band) * FLOAT_BYTES <= self.cache_bytes), 1)
        return ceil_div(rows, ceil_div(rows, most))

    @property
    def pays(self) -> bool:
        """It saves launches and trips to the shared cache. But neighbouring work-groups both expand the rows between
        them, and each needs all the weights."""
        depthwise, workers, alone = (
            self.depthwise,
            self.workers,
            {each: self._cycles_alone(each) for each in self.parts},
        )
        rows, weight_bytes = ceil_div(self.all_rows, workers), sum(each.weight.nbytes for each in self.parts.values())
        cuts = workers - math.gcd(workers, depthwise.x.shape[0])  # that lie within an image
        repeated = max(depthwise.reach[0] / depthwise.stride[0] - 1, 0) * cuts / workers
        products = (sum(alone.values()) * rows + alone.get("expand_", 0) * repeated) / self.all_rows
        refetched = weight_bytes * (ceil_div(rows, self.band) - 1) * (weight_bytes > CACHE_BYTES)
        joined = overlapped(products, fetch_cycles(weight_bytes) + refetched / SHARED_BYTES_PER_CYCLE)

        apart: float = (len(self.parts) - 1) * LAUNCH_CYCLES
        for place, (prefix, part) in enumerate(self.parts.items()):
            passed = part.x.size * FLOAT_BYTES / SHARED_BYTES_PER_CYCLE if place else 0
            cores = workers_for(self.device, part.output.size, alone[prefix])
            apart += (overlapped(alone[prefix], fetch_cycles(part.weight.nbytes)) + passed) / cores
        return joined < apart


@ks.register
class SeparableConvolutionCpu(ks.Kernel[SeparableConvolutionParams]):
    """All the convolutions for a band of rows at a time, which stays in a core's own cache."""

    name = "separable_convolution_cpu"
    dtypes = ("f32",)
    layouts = {"x": ("byxf",), "output": ("byxf",), "post_inputs": ks.ALL_LAYOUTS}
    padding = ("x", "output", "post_inputs")
    placement = post_ops = True
    cache_bytes = ks.Tunable(CACHE_BYTES, 25_000, 100_000)
    """For a band's rows."""

    def unsupported(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> Iterator[str]:
        x, parts = params.x, params.parts
        if not x.size or min(part.filters for part in parts.values()) < vector_width(device):
            yield f"it needs values, and {vector_width(device)} or more filters in each convolution"
        if x.pitches[2] != x.shape[3] * x.pitches[3]:
            yield "it needs an x without padding between its rows"
        if max(parts[""].window[1], params.stride[1]) > MOST_UNROLLED_PRODUCTS:
            yield f"a window of {parts[''].window} with stride {params.stride} is too wide to unroll"

    def priority(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> ks.Priority:
        pays = _Bands(params.parts, device, self.cache_bytes).pays
        return on_cpu(device, ks.Priority.SPECIALIZED if pays else ks.Priority.LAST_RESORT)

    def stages(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        bands, width = _Bands(params.parts, device, self.cache_bytes), vector_width(device)
        pixel_pitch = bands.inner_pitch if params.expand_weight else params.x.pitches[3]
        args = depthwise_row_args(bands.depthwise, _DEPTHWISE_PIXELS, pixel_pitch)
        for prefix, part in bands.parts.items():
            matrices = dataclasses.replace(filter_matrices(part), tensor=f"{prefix}weight")
            if prefix:
                panels = direct_product(part, device).panels
                args.constants[f"{prefix.upper()}TILE"] = (panels.rows, panels.vectors, panels.last_vectors)
            else:
                matrices, panels = dataclasses.replace(matrices, batch=[(1, 0)]), Panels(part.filters, width, 1, 1)
            yield matrices.pack(panels, device, f"{prefix}packed")
        args |= separable_activations(bands.parts)
        band, workers = bands.band, bands.workers
        inner = {"INNER": bands.depthwise.filters, "INNER_PITCH": bands.inner_pitch}
        args |= ks.StageArgs(
            constants={"WIDTH": width, "PIECE": width, **inner},
            scalars={"band": band, "ring_rows": bands.ring_rows(band), "work_pitch": bands.floats(band)},
            scratch={"work": scratch("f32", workers * bands.floats(band))},
        )
        yield args.stage("convolution/cpu_separable.cl.j2", groups=workers, group_size=1)
