"""How a work-group shares a product of `gpu_product/local.cl.j2`, and what that costs."""

import functools
import math
from typing import NamedTuple

import kernel_selector as ks

from ...common import WIDEST_LOAD_BYTES
from .tiles import LOCAL_ALIGNMENT, RESIDENT_LOCAL_BYTES

VECTOR = 4
"""The floats in which the template counts."""
_GROUP_SIZES = (256, 512)
_OWN_ROWS = (1, 2, 4, 8)
_STEPS_AT_ONCE = 4
"""Unrolled, so that their loads are under way together."""

# A compute unit's cycles, estimated from the instructions. An H100 takes a quarter longer on average, and the choice
# that they lead to is within a tenth of the best.
WARP_SIZE, ISSUES_PER_CYCLE = 32, 4
LOAD_LATENCY, BARRIER_CYCLES = 350, 100
CACHED_BYTES_PER_CYCLE = 40
"""From the cache that all compute units share."""
_RESIDENT_ITEMS = 1024
_ROW_ISSUES, _STEP_ISSUES, _SHARE_ISSUES = 20, 30, 8


class LocalProduct(NamedTuple):
    """`rows` by `depth` times `depth` by `vectors`, where the last two count in vectors."""

    rows: int
    depth: int
    vectors: int
    own_rows: int = 1
    slices: int = 1
    unrolled: int = 1

    @property
    def tasks(self) -> int:
        return ks.ceil_div(self.rows, self.own_rows) * self.vectors * self.slices

    @property
    def operand_vectors(self) -> int:
        """The local memory of its rows."""
        return self.rows * (self.depth | 1)

    @property
    def result_vectors(self) -> int:
        """The local memory of its shares, or of its result."""
        return self.slices * self.rows * (self.vectors | 1)

    def cycles(self, lanes: int, itemsize: int) -> tuple[float, float]:
        """Those in which a work-group keeps its compute unit busy, and those in which it waits."""
        steps, shares = ks.ceil_div(self.depth, self.slices), self.result_vectors * (self.slices > 1)
        issues = steps * (self.own_rows * _ROW_ISSUES + _STEP_ISSUES)
        busy = issue_cycles(self.tasks, lanes, issues) + issue_cycles(shares, lanes, _SHARE_ISSUES)
        fetched = self.depth * self.vectors * VECTOR**2 * itemsize / CACHED_BYTES_PER_CYCLE
        waits = ks.ceil_div(self.tasks, lanes) * ks.ceil_div(steps, _STEPS_AT_ONCE) * LOAD_LATENCY
        return math.hypot(busy, fetched), waits + BARRIER_CYCLES * (1 + bool(shares))


def local_room(device: ks.DeviceInfo) -> int:
    """The vectors that fit local memory. A driver may keep its first bytes for itself."""
    return (device.local_memory - LOCAL_ALIGNMENT) // WIDEST_LOAD_BYTES


def group_sizes(device: ks.DeviceInfo) -> list[int]:
    return sorted({device.lanes(size) for size in _GROUP_SIZES})


def issue_cycles(tasks: int, lanes: int, instructions: float) -> float:
    """For a work-group's tasks of so many instructions each. Few warps cannot use all of a compute unit."""
    return max(ks.ceil_div(tasks, WARP_SIZE * ISSUES_PER_CYCLE), ks.ceil_div(tasks, lanes)) * instructions


@functools.lru_cache(maxsize=4096)
def fastest(shape: LocalProduct, lanes: int, itemsize: int, room: int, is_cpu: bool) -> LocalProduct:
    """The best way to share a product, whose shares may take `room` vectors. A CPU's compiler is spared unrolling."""
    products = []
    for own_rows in (each for each in _OWN_ROWS if each < 2 * shape.rows):
        whole = shape._replace(own_rows=own_rows, unrolled=1 if is_cpu else _STEPS_AT_ONCE)
        most_slices = max(min(lanes // whole.tasks, room // whole.result_vectors), 1)
        steps = ks.ceil_div(shape.depth, most_slices)
        products += [whole, whole._replace(slices=ks.ceil_div(shape.depth, steps))]
    return min(products, key=lambda product: sum(product.cycles(lanes, itemsize)))


def launch_cycles(
    groups: int, lanes: int, local_vectors: int, busy: float, waits: float, device: ks.DeviceInfo
) -> float:
    """Of the busiest compute unit, where the waits of work-groups that are resident together overlap."""
    each = ks.ceil_div(groups, device.compute_units)
    resident = max(min(_RESIDENT_ITEMS // lanes, RESIDENT_LOCAL_BYTES // (local_vectors * WIDEST_LOAD_BYTES)), 1)
    return each * busy + ks.ceil_div(each, resident) * waits
