"""`separable_convolution` in one launch, for networks whose time goes to launches."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import kernel_selector as ks
from kernel_selector.primitives import ConvolutionParams, SeparableConvolutionParams

from ...common import divisors
from ..common import separable_activations, window_geometry
from .common import BYTES_PER_CYCLE, WORTH_TUNING, network_cycles
from .direct import WIDEST_WINDOW, ConvolutionGpuDirect, pack_by_taps
from .implicit import implicit_cycles
from .local_product import (
    BARRIER_CYCLES,
    LOAD_LATENCY,
    VECTOR,
    LocalProduct,
    fastest,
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
_MOST_UNROLLED_TAPS = 25

# Instructions of a work-item, roughly.
_COPY_ISSUES, _TAP_ISSUES, _STORE_ISSUES = 25, 16, 40


class _Chain(NamedTuple):
    """The sizes of the convolutions. Channels count in vectors, and pairs are along y and x."""

    channels: int
    """Before the expansion, or 0."""
    inner: int
    filters: int
    """After the projection, or 0."""
    batch: int
    input_size: tuple[int, ...]
    output_size: tuple[int, ...]
    stride: tuple[int, int]
    reach: tuple[int, int]
    taps: int
    itemsize: int
    """Of the weights."""

    @classmethod
    def of(cls, parts: dict[str, ConvolutionParams]) -> Self:
        depthwise, expand, project = parts[""], parts.get("expand_"), parts.get("project_")
        return cls(
            channels=expand.x.shape[1] // VECTOR if expand else 0,
            inner=depthwise.filters // VECTOR,
            filters=ks.ceil_div(project.filters, VECTOR) if project else 0,
            batch=depthwise.x.shape[0],
            input_size=depthwise.x.shape[2:],
            output_size=depthwise.output_size,
            stride=depthwise.stride,
            reach=depthwise.reach,
            taps=math.prod(depthwise.window),
            itemsize=depthwise.weight.itemsize,
        )

    @property
    def vectors(self) -> int:
        """Of the output."""
        return self.filters or self.inner


@dataclass(frozen=True)
class _Division:
    """How work-groups of `lanes` share the output: each takes a tile of its pixels and a piece of its channels."""

    chain: _Chain
    tile: tuple[int, ...]
    pieces: int
    lanes: int
    device: ks.DeviceInfo

    @property
    def piece(self) -> int:
        return ks.ceil_div(self.chain.vectors, self.pieces)

    @property
    def inner(self) -> int:
        """The vectors that a work-group filters."""
        return self.chain.inner if self.chain.filters else self.piece

    @property
    def tiles(self) -> list[int]:
        return list(map(ks.ceil_div, self.chain.output_size, self.tile))

    @property
    def region(self) -> list[int]:
        """The input pixels that a tile needs."""
        axes = zip(self.tile, self.chain.stride, self.chain.reach, self.chain.input_size, strict=True)
        return [min((pixels - 1) * stride + reach, size) for pixels, stride, reach, size in axes]

    @property
    def groups(self) -> int:
        return self.chain.batch * math.prod(self.tiles) * self.pieces

    @functools.cached_property
    def products(self) -> dict[str, LocalProduct]:
        shapes = {}
        if self.chain.channels:
            shapes["EXPAND"] = LocalProduct(math.prod(self.region), self.chain.channels, self.inner)
        if self.chain.filters:
            shapes["PROJECT"] = LocalProduct(math.prod(self.tile), self.inner, self.piece)
        room = local_room(self.device) - max(each.operand_vectors for each in shapes.values())
        return {
            name: fastest(shape, self.lanes, self.chain.itemsize, room, self.device.is_cpu)
            for name, shape in shapes.items()
        }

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
        chain, lanes, pixels = self.chain, self.lanes, math.prod(self.tile)
        copied, filtered = math.prod(self.region) * chain.channels, pixels * self.inner
        busy = issue_cycles(copied, lanes, _COPY_ISSUES) + issue_cycles(pixels * self.piece, lanes, _STORE_ISSUES)
        busy += issue_cycles(filtered, lanes, chain.taps * _TAP_ISSUES)
        waits: float = (bool(copied) + ks.ceil_div(filtered, lanes) + 1) * LOAD_LATENCY + BARRIER_CYCLES
        for product in self.products.values():
            product_busy, product_waits = product.cycles(lanes, chain.itemsize)
            busy, waits = busy + product_busy, waits + product_waits
        return launch_cycles(self.groups, lanes, sum(self.local_vectors.values()), busy, waits, self.device)


def _evened(size: int, most: int) -> int:
    """The smallest part that cuts a size into as few parts as `most` does."""
    return ks.ceil_div(size, ks.ceil_div(size, most))


def _divisions(chain: _Chain, device: ks.DeviceInfo, tile: str) -> Iterator[_Division]:
    """Those that fit local memory."""
    tiles = [tuple(map(_evened, chain.output_size, most)) for name, most in _TILES.items() if tile in ("auto", name)]
    pieces = [ks.ceil_div(chain.filters, count) for count in _PROJECTED_PIECES] if chain.filters else _FILTERED_VECTORS
    counts = [ks.ceil_div(chain.vectors, piece) for piece in pieces]
    for choice in dict.fromkeys(itertools.product(tiles, counts, group_sizes(device))):
        if (division := _Division(chain, *choice, device)).fits:
            yield division


@functools.lru_cache(maxsize=1024)
def _best_division(chain: _Chain, device: ks.DeviceInfo, tile: str) -> _Division | None:
    return min(_divisions(chain, device, tile), key=lambda division: division.cycles, default=None)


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
        elif params.weight.shape[3] > WIDEST_WINDOW:
            yield f"it takes windows up to {WIDEST_WINDOW} wide, got {params.weight.shape[3]}"
        elif not any(_divisions(_Chain.of(params.parts), device, self.tile)):
            yield f"tile={self.tile} needs more local memory than the device has"

    def priority(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> ks.Priority:
        pays = not device.is_cpu and self._joined(params.parts, device) < self._apart(params.parts, device)
        return ks.Priority.SPECIALIZED if pays else ks.Priority.LAST_RESORT

    def worth_tuning(self, params: SeparableConvolutionParams, device: ks.DeviceInfo) -> bool:
        own, best = (each.division(params.parts, device).cycles for each in (self, type(self)()))
        return own <= WORTH_TUNING * best

    def division(self, parts: dict[str, ConvolutionParams], device: ks.DeviceInfo) -> _Division:
        best = _best_division(_Chain.of(parts), device, self.tile)
        assert best
        return best

    def _joined(self, parts: dict[str, ConvolutionParams], device: ks.DeviceInfo) -> float:
        first, *_, last = parts.values()
        memory = (first.x.nbytes + last.output.nbytes) / BYTES_PER_CYCLE / device.compute_units
        best = _best_division(_Chain.of(parts), device, self.tile)
        return network_cycles(math.hypot(best.cycles, memory)) if best else math.inf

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
        args = separable_activations(parts) | ks.StageArgs(
            constants={
                "WIDTH": VECTOR,
                "CHANNELS": division.chain.channels,
                "INNER": division.inner,
                "ALL_INNER": depthwise.filters,
                "VECTORS": division.chain.vectors,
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
