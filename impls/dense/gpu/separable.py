"""`separable_convolution` in one launch, for networks whose time goes to launches."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import kernel_selector as ks
from kernel_selector.primitives import ConvolutionParams, SeparableConvolutionParams

from ...common import on_gpu
from ..common import inner_activations, window_geometry
from .common import BYTES_PER_CYCLE, WORTH_TUNING, divisors, network_cycles
from .direct import ConvolutionGpuDirect, pack_by_taps
from .implicit import implicit_cycles
from .local_product import (
    BARRIER_CYCLES,
    LOAD_LATENCY,
    VECTOR,
    LocalProduct,
    best_product,
    group_sizes,
    issue_cycles,
    launch_cycles,
    local_room,
)

_TILES = {f"{y}x{x}": (y, x) for y, x in ((1, 1), (1, 2), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16))}
"""The most output pixels of a work-group."""
_PROJECTED_PIECES = (1, 2, 4, 8)
_FILTERED_VECTORS = (2, 4, 8, 16)
"""In a piece, where there is no projection."""
_WIDEST_WINDOW = 31
_MOST_UNROLLED_TAPS = 25

# Instructions of a work-item, fitted to times on an H100.
_COPY_ISSUES, _TAP_ISSUES, _STORE_ISSUES = 25, 16, 40


@dataclass(frozen=True)
class _Division:
    """How work-groups share the output. Channels count in vectors."""

    depthwise: ConvolutionParams
    channels: int
    """Before the expansion, or 0."""
    filters: int
    """After the projection, or 0."""
    tile: tuple[int, int]
    pieces: int
    lanes: int
    device: ks.DeviceInfo

    @property
    def vectors(self) -> int:
        """Of the output."""
        return self.filters or self.depthwise.filters // VECTOR

    @property
    def piece(self) -> int:
        return ks.ceil_div(self.vectors, self.pieces)

    @property
    def inner(self) -> int:
        return self.depthwise.filters // VECTOR if self.filters else self.piece

    @functools.cached_property
    def tiles(self) -> list[int]:
        return list(map(ks.ceil_div, self.depthwise.output_size, self.tile))

    @functools.cached_property
    def region(self) -> list[int]:
        """The input pixels that a tile needs, along y and x."""
        axes = zip(self.tile, self.depthwise.stride, self.depthwise.reach, self.depthwise.x.shape[2:], strict=True)
        return [min((pixels - 1) * stride + reach, size) for pixels, stride, reach, size in axes]

    @property
    def groups(self) -> int:
        return self.depthwise.x.shape[0] * math.prod(self.tiles) * self.pieces

    @functools.cached_property
    def products(self) -> dict[str, LocalProduct]:
        shapes = {
            "EXPAND": (math.prod(self.region), self.channels, self.inner),
            "PROJECT": (math.prod(self.tile), self.inner, self.filters and self.piece),
        }
        shapes = {name: shape for name, shape in shapes.items() if all(shape)}
        room = local_room(self.device) - max(LocalProduct(*shape).operand_vectors for shape in shapes.values())
        rest = (self.lanes, self.depthwise.weight.itemsize, room, self.device.is_cpu)
        return {name: best_product(*shape, *rest) for name, shape in shapes.items()}

    @functools.cached_property
    def local_vectors(self) -> dict[str, int]:
        results = (each.result_vectors * (each.slices > 1 or name == "EXPAND") for name, each in self.products.items())
        operands = (each.operand_vectors for each in self.products.values())
        return {"OPERAND_VECTORS": max(operands), "RESULT_VECTORS": max(1, *results)}

    @property
    def fits(self) -> bool:
        return sum(self.local_vectors.values()) <= local_room(self.device)

    @functools.cached_property
    def cycles(self) -> float:
        depthwise, lanes, pixels = self.depthwise, self.lanes, math.prod(self.tile)
        copied, filtered = math.prod(self.region) * self.channels, pixels * self.inner
        busy = issue_cycles(copied, lanes, _COPY_ISSUES) + issue_cycles(pixels * self.piece, lanes, _STORE_ISSUES)
        busy += issue_cycles(filtered, lanes, math.prod(depthwise.window) * _TAP_ISSUES)
        waits: float = (bool(copied) + ks.ceil_div(filtered, lanes) + 1) * LOAD_LATENCY + BARRIER_CYCLES
        for product in self.products.values():
            product_busy, product_waits = product.cycles(lanes, depthwise.weight.itemsize)
            busy, waits = busy + product_busy, waits + product_waits
        return launch_cycles(self.groups, lanes, sum(self.local_vectors.values()), busy, waits, self.device)


@ks.register
class SeparableConvolutionGpu(ks.Kernel[SeparableConvolutionParams]):
    """All the convolutions for a tile of pixels, in local memory. It repeats some work to save launches."""

    name = "separable_convolution_gpu"
    layouts = {"x": ("byxf",), "output": ("byxf",), "post_inputs": ks.ALL_LAYOUTS}
    padding = ("x", "output", "post_inputs")
    placement = post_ops = True
    tile = ks.Tunable("auto", *_TILES)

    def unsupported(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> Iterator[str]:
        channels, inner = params.x.shape[1], params.weight.shape[0]
        if channels % VECTOR or inner % VECTOR or not all(desc.size for desc in params.tensors().values()):
            yield f"it needs values, and input and inner channels in multiples of {VECTOR}, got {channels} and {inner}"
        elif params.weight.shape[3] > _WIDEST_WINDOW:
            yield f"it takes windows up to {_WIDEST_WINDOW} wide, got {params.weight.shape[3]}"
        elif not any(self._divisions(params.parts, device)):
            yield f"tile={self.tile} needs more local memory than the device has"

    def priority(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> ks.Priority:
        pays = not device.is_cpu and self._joined(params.parts, device) < self._apart(params.parts, device)
        return on_gpu(device, ks.Priority.SPECIALIZED if pays else ks.Priority.LAST_RESORT)

    def worth_tuning(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> bool:
        own, best = (each.division(params.parts, device).cycles for each in (self, type(self)()))
        return own <= WORTH_TUNING * best

    def division(self, parts: dict[str, ConvolutionParams], device: ks.DeviceInfo) -> _Division:
        return min(self._divisions(parts, device), key=lambda division: division.cycles)

    def _divisions(self, parts: dict[str, ConvolutionParams], device: ks.DeviceInfo) -> Iterator[_Division]:
        """Those that fit. Tiles and pieces are evened out."""
        depthwise, expand, project = (parts.get(prefix) for prefix in ("", "expand_", "project_"))
        assert depthwise
        channels, filters = (
            expand.x.shape[1] // VECTOR if expand else 0,
            ks.ceil_div(project.filters, VECTOR) if project else 0,
        )
        vectors = filters or depthwise.filters // VECTOR
        pieces = [ks.ceil_div(vectors, each) for each in _PROJECTED_PIECES] if filters else _FILTERED_VECTORS
        tiles = (
            tuple(
                ks.ceil_div(size, ks.ceil_div(size, most))
                for size, most in zip(depthwise.output_size, tile, strict=True)
            )
            for name, tile in _TILES.items()
            if self.tile in ("auto", name)
        )
        counts = dict.fromkeys(ks.ceil_div(vectors, piece) for piece in pieces)
        for (y, x), count, lanes in itertools.product(dict.fromkeys(tiles), counts, group_sizes(device)):
            if (division := _Division(depthwise, channels, filters, (y, x), count, lanes, device)).fits:
                yield division

    def _joined(self, parts: dict[str, ConvolutionParams], device: ks.DeviceInfo) -> float:
        first, *_, last = parts.values()
        memory = (first.x.nbytes + last.output.nbytes) / BYTES_PER_CYCLE / device.compute_units
        cycles = min((each.cycles for each in self._divisions(parts, device)), default=math.inf)
        return network_cycles(math.hypot(cycles, memory))

    def _apart(self, parts: dict[str, ConvolutionParams], device: ks.DeviceInfo) -> float:
        """A network would next try to join the first two."""
        *first, last = (
            network_cycles(implicit_cycles(part, device) if prefix else ConvolutionGpuDirect().cycles(part, device))
            for prefix, part in parts.items()
        )
        pair = self._joined(dict([*parts.items()][:2]), device) if len(first) == 2 else math.inf
        return min(sum(first), pair) + last

    def stages(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        parts = params.parts
        division, depthwise = self.division(parts, device), parts[""]
        for prefix, part in parts.items():
            yield pack_by_taps(part.weight, ks.ceil_div(part.filters, VECTOR) * VECTOR, device, prefix)
        pairs = {"TILE": division.tile, "REGION": division.region, "WINDOW": depthwise.window}
        args = inner_activations(parts) | ks.StageArgs(
            constants={
                "WIDTH": VECTOR,
                "CHANNELS": division.channels,
                "INNER": division.inner,
                "ALL_INNER": depthwise.filters,
                "VECTORS": division.vectors,
                "PIECE": division.piece,
                "PIECES": division.pieces,
                "LAST_FILTERS": [*parts.values()][-1].filters % VECTOR,
                "UNROLLED_ROWS": depthwise.window[0] if math.prod(depthwise.window) <= _MOST_UNROLLED_TAPS else 1,
                **{f"{name}_{axis}": n for name, pair in pairs.items() for axis, n in zip("YX", pair, strict=True)},
                **{f"{name}_PRODUCT": product for name, product in division.products.items()},
                **division.local_vectors,
            },
            scalars=window_geometry(depthwise) | divisors(tiles_y=division.tiles[0], tiles_x=division.tiles[1]),
        )
        yield args.stage("convolution/gpu_separable.cl.j2", groups=division.groups, group_size=division.lanes)
