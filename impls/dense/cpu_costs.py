"""What work costs a CPU, in cycles of a core that does two vector multiply-adds and two loads in each.

The constants were measured on a core with AVX-512 and 1 MiB of second-level cache.
"""

import kernel_selector as ks

from ..common import clamp, floor_pow2

CACHE_BYTES = 400_000
"""What stays in a core's second-level cache beside the data that streams through it."""
CACHE_BYTES_PER_CYCLE = 32
SHARED_BYTES_PER_CYCLE = 10
"""From the cache that the cores share."""
_MEMORY_BYTES_PER_CYCLE = 4
_CYCLES_PER_WORKER = 12_000
"""Waking a core for less does not pay."""
LAUNCH_CYCLES = 20_000
"""The pause between two kernels, and the share of a core that the host takes to enqueue one."""
_CYCLES_PER_GROUP = 100_000
_MOST_GROUPS_PER_WORKER = 8


def vector_width(device: ks.DeviceInfo) -> int:
    return clamp(floor_pow2(device.vector_width), 4, 16)


def fetch_cycles(weight_bytes: float) -> float:
    """A network's weights are too many for any cache, so each layer fetches its own from memory."""
    return weight_bytes / _MEMORY_BYTES_PER_CYCLE


def packing_cycles(packed_bytes: float, device: ks.DeviceInfo) -> float:
    """Of a launch that writes so many."""
    return _CYCLES_PER_WORKER + fetch_cycles(packed_bytes) / device.compute_units


def overlapped(computing: float, fetching: float) -> float:
    """The cycles for both together."""
    return max(computing, fetching) + min(computing, fetching) / 4


def workers_for(device: ks.DeviceInfo, tasks: int, cycles: float) -> int:
    """The cores that should share so much work."""
    return max(min(device.compute_units, tasks, int(cycles / _CYCLES_PER_WORKER)), 1)


def spread(workers: int, cycles: float) -> int:
    """Work-groups for so many workers. With several each, a core that starts late or runs slowly takes fewer."""
    return workers * clamp(int(cycles / workers / _CYCLES_PER_GROUP), 1, _MOST_GROUPS_PER_WORKER if workers > 1 else 1)
