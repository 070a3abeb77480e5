"""`excitation` in one launch or two, for networks whose time goes to launches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import kernel_selector as ks
from kernel_selector.primitives import ExcitationParams

from ...common import FLOAT_BYTES, WIDEST_LOAD_BYTES, clamp, divisors, scratch
from ...spatial.channels import IN_FLIGHT
from ..common import inner_activation
from .common import BYTES_PER_CYCLE, network_cycles
from .direct import pack_by_taps
from .local_product import LOAD_LATENCY, VECTOR, LocalProduct, fastest, group_sizes, local_room

_LEAST_PIECE = 8
"""Vectors of channels, which fill half a cache line or all of one."""
_MOST_SEGMENTS = 64
_BYTES_PER_CYCLE_ALONE = 25
"""What a lone work-group reads and adds up."""


class _Division(NamedTuple):
    """A work-group takes a piece of an image's channels, at a run of its pixels. Channels count in vectors."""

    params: ExcitationParams
    device: ks.DeviceInfo

    @property
    def lanes(self) -> int:
        return group_sizes(self.device)[-1]

    @property
    def vectors(self) -> int:
        return self.params.x.shape[1] // VECTOR

    @property
    def inner_vectors(self) -> int:
        return ks.ceil_div(self.params.squeeze_weight.shape[0], VECTOR)

    @property
    def pixels(self) -> int:
        return math.prod(self.params.x.shape[2:])

    @property
    def groups_per_image(self) -> int:
        return max(self.device.compute_units // self.params.x.shape[0], 1)

    @property
    def piece(self) -> int:
        return clamp(ks.ceil_div(self.vectors, self.groups_per_image), min(_LEAST_PIECE, self.vectors), self.vectors)

    @property
    def pieces(self) -> int:
        return ks.ceil_div(self.vectors, self.piece)

    @property
    def runs(self) -> int:
        return clamp(self.pixels * self.piece // (self.lanes * 2), 1, max(self.groups_per_image // self.pieces, 1))

    @property
    def sum_width(self) -> int:
        """The channels in a load."""
        return math.gcd(self.params.x.shape[1], WIDEST_LOAD_BYTES // self.params.x.itemsize)

    @property
    def sum_slices(self) -> int:
        """The work-items that share the pixels of those."""
        return max(self.lanes * self.sum_width // self.params.x.shape[1], 1)

    @property
    def operand_vectors(self) -> int:
        """The local memory of the means, the inner values and the factors."""
        return self.vectors + self.inner_vectors + self.piece

    @property
    def products(self) -> dict[str, LocalProduct]:
        shapes = {"SQUEEZE": (self.vectors, self.inner_vectors), "EXCITE": (self.inner_vectors, self.piece)}
        room, itemsize = local_room(self.device) - self.operand_vectors, self.params.squeeze_weight.itemsize
        return {
            name: fastest(LocalProduct(1, *shape), self.lanes, itemsize, room, self.device.is_cpu)
            for name, shape in shapes.items()
        }

    @property
    def share_vectors(self) -> int:
        return max(self.sum_slices * self.vectors, *(each.result_vectors for each in self.products.values()))

    def _reading_cycles(self, nbytes: float) -> float:
        return LOAD_LATENCY + nbytes / _BYTES_PER_CYCLE_ALONE

    def cycles(self, segments: int) -> float:
        """In a network. With several `segments` of pixels, a launch of its own sums each."""
        x, itemsize = self.params.x, self.params.squeeze_weight.itemsize
        image_bytes, memory = x.nbytes / x.shape[0], x.nbytes / BYTES_PER_CYCLE / self.device.compute_units
        summing = self._reading_cycles(image_bytes / segments)
        rest = sum(sum(each.cycles(self.lanes, itemsize)) for each in self.products.values())
        rest += self._reading_cycles(2 * image_bytes / (self.pieces * self.runs))
        turns = ks.ceil_div(x.shape[0], self.device.compute_units)
        if segments == 1:
            return network_cycles(math.hypot(turns * (summing + rest), 2 * memory))
        rest += self._reading_cycles(segments * x.shape[1] * FLOAT_BYTES)
        return sum(network_cycles(math.hypot(turns * own, memory * n)) for own, n in ((summing, 1), (rest, 2)))

    @property
    def segments(self) -> int:
        most = clamp(self.pixels // (self.sum_slices * IN_FLIGHT), 1, min(self.groups_per_image, _MOST_SEGMENTS))
        return min((1, most), key=self.cycles)


@ks.register
class ExcitationGpu(ks.Kernel[ExcitationParams]):
    """Each work-group works out the factors that it needs, so all of them repeat the first convolution."""

    name = "excitation_gpu"
    layouts = {"x": ("byxf",), "output": ("byxf",), "post_inputs": ks.ALL_LAYOUTS}
    padding = ("output", "post_inputs")
    placement = post_ops = True

    def unsupported(self, params: ExcitationParams, device: ks.DeviceInfo) -> Iterator[str]:
        channels, division = params.x.shape[1], _Division(params, device)
        if channels % VECTOR or not all(desc.size for desc in params.tensors().values()):
            yield f"it needs values, and channels in multiples of {VECTOR}, got x {params.x.shape}"
        elif division.operand_vectors + division.share_vectors > local_room(device):
            yield f"{channels} channels need more local memory than the device has"

    def priority(self, params: ExcitationParams, device: ks.DeviceInfo) -> ks.Priority:
        division, memory = _Division(params, device), params.x.nbytes / BYTES_PER_CYCLE / device.compute_units
        apart = sum(network_cycles(passes * memory) for passes in (1, 0, 0, 2))  # means, convolutions, scaling
        pays = not device.is_cpu and division.cycles(division.segments) < apart
        return ks.Priority.SPECIALIZED if pays else ks.Priority.LAST_RESORT

    def stages(self, params: ExcitationParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        division, (images, channels, _, width) = _Division(params, device), params.x.shape
        for prefix, part in params.parts.items():
            yield pack_by_taps(part.weight, ks.ceil_div(part.filters, VECTOR) * VECTOR, device, prefix)
        segments = division.segments
        shared = ks.StageArgs(
            constants={
                "VECTORS": division.vectors,
                "SUM_WIDTH": division.sum_width,
                "SUM_SLICES": division.sum_slices,
                "IN_FLIGHT": 1 if device.is_cpu else IN_FLIGHT,
            },
            scalars={"pixels": division.pixels, "segments": segments, **divisors(width=width)},
        )
        if segments > 1:
            own = ks.StageArgs(scratch={"segment_sums": scratch("f32", images, segments, channels)})
            yield (shared | own).stage(
                "excitation/gpu_segments.cl.j2", groups=images * segments, group_size=division.lanes
            )
        own = inner_activation("squeeze", params.parts["squeeze_"]) | ks.StageArgs(
            constants={
                "WIDTH": 1,
                "SEGMENTED": segments > 1,
                "INNER": params.squeeze_weight.shape[0],
                "PIECE": division.piece,
                "SHARE_VECTORS": division.share_vectors,
                **{f"{name}_PRODUCT": product for name, product in division.products.items()},
            },
            scalars={"runs": division.runs},
        )
        groups = images * division.pieces * division.runs
        yield (shared | own).stage("excitation/gpu.cl.j2", groups=groups, group_size=division.lanes)
