"""What the dense kernels for GPUs share."""

import math
from collections.abc import Mapping
from typing import TypeVar

import kernel_selector as ks
from kernel_selector.primitives.dense.filters import FilterParams

from ...common import WIDEST_LOAD_BYTES
from ..common import ChannelsLast

F = TypeVar("F", bound=FilterParams)

MOST_SCATTERED = 2**17
"""Up to so many elements, reaching them one by one costs less than a launch that reorders them."""
BYTES_PER_CYCLE = 14
"""A compute unit's share of the memory's bandwidth, as measured on an H100."""
LAUNCH_CYCLES, PAUSE_CYCLES = 11_000, 3_700
"""What a launch takes on the host, and on the device between two kernels: 6.3 and 2.1 us on an H100."""
WORTH_TUNING = 1.6
"""An option is tried if its estimate is within this factor of the best."""
_FEW_CHANNELS = 4


def network_cycles(cycles: float) -> float:
    """What a launch of so many cycles adds to a network, whose host queues launches while the device works."""
    return max(LAUNCH_CYCLES, PAUSE_CYCLES + cycles)


def vector_width(desc: ks.TensorDesc, axis: int, length: int, most: int = 0) -> int:
    """The widest aligned vector along an axis that divides `length`: by default, up to what one load takes."""
    if desc.blocked or desc.pitches[axis] != 1:
        return 1
    return math.gcd(desc.alignment, length, most or WIDEST_LOAD_BYTES // desc.itemsize)


def plain_group_size(device: ks.DeviceInfo) -> int:
    """For work-items that share nothing. A CPU's compiler would spend seconds vectorizing across them."""
    return 1 if device.is_cpu else device.lanes(128)


def packed_type(weights: ks.TensorDesc) -> ks.DType:
    return "f16" if weights.dtype == "f16" else "f32"


class FilterKernel(ChannelsLast[F]):
    """It works with any pitches, so it reorders only where that pays."""

    def reads_in_place(self, params: F, device: ks.DeviceInfo) -> bool:
        x = params.x
        is_cheap = x.shape[1] <= _FEW_CHANNELS or x.size * math.prod(params.window) <= MOST_SCATTERED
        return super().reads_in_place(params, device) or (is_cheap and not x.blocked)

    def writes_in_place(self, params: F, device: ks.DeviceInfo) -> bool:
        return super().writes_in_place(params, device) or params.output.size <= MOST_SCATTERED

    def preferred_layouts(self, params: F, device: ks.DeviceInfo) -> Mapping[str, ks.Layout]:
        return {"output": "byxf"} if params.x.shape[1] <= _FEW_CHANNELS else super().preferred_layouts(params, device)
