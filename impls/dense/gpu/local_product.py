"""How a work-group shares a product of `gpu_product/local.cl.j2`, and what that costs."""

import functools
import math
from typing import NamedTuple

import kernel_selector as ks

VECTOR = 4
"""The floats in which the template counts."""
_VECTOR_BYTES = 16
_RESERVED_BYTES = 128
"""A driver may keep the first bytes of local memory for itself."""
_OWN_ROWS = (1, 2, 4, 8)
_STEPS_AT_ONCE = 4
"""Unrolled, so that their loads are under way together."""

# A compute unit's cycles, fitted to times on an H100.
WARP_SIZE, ISSUES_PER_CYCLE = 32, 4
LOAD_LATENCY, BARRIER_CYCLES = 350, 100
CACHED_BYTES_PER_CYCLE = 40
"""From the cache that all compute units share."""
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
    def operand_vectors(self) -> int:
        """The local memory of its rows."""
        return self.rows * (self.depth | 1)

    @property
    def result_vectors(self) -> int:
        """The local memory of its shares, or of its result."""
        return self.slices * self.rows * (self.vectors | 1)

    def cycles(self, lanes: int, itemsize: int) -> tuple[float, float]:
        """Those in which a work-group keeps its compute unit busy, and those in which it waits."""
        tasks = ks.ceil_div(self.rows, self.own_rows) * self.vectors * self.slices
        steps, shares = ks.ceil_div(self.depth, self.slices), self.result_vectors * (self.slices > 1)
        issues = steps * (self.own_rows * _ROW_ISSUES + _STEP_ISSUES)
        busy = issue_cycles(tasks, lanes, issues) + issue_cycles(shares, lanes, _SHARE_ISSUES)
        fetched = self.depth * self.vectors * VECTOR**2 * itemsize / CACHED_BYTES_PER_CYCLE
        waits = ks.ceil_div(tasks, lanes) * ks.ceil_div(steps, _STEPS_AT_ONCE) * LOAD_LATENCY
        return math.hypot(busy, fetched), waits + BARRIER_CYCLES * (1 + bool(shares))


def local_room(device: ks.DeviceInfo) -> int:
    """The vectors that fit local memory."""
    return (device.local_memory - _RESERVED_BYTES) // _VECTOR_BYTES


def group_sizes(device: ks.DeviceInfo) -> set[int]:
    return {device.lanes(256), device.lanes(512)}


def issue_cycles(tasks: int, lanes: int, instructions: float) -> float:
    """For a work-group's tasks of so many instructions each. Few warps cannot use all of a compute unit."""
    return max(ks.ceil_div(tasks, WARP_SIZE * ISSUES_PER_CYCLE), ks.ceil_div(tasks, lanes)) * instructions


@functools.lru_cache(maxsize=4096)
def best_product(
    rows: int, depth: int, vectors: int, lanes: int, itemsize: int, room: int, is_cpu: bool
) -> LocalProduct:
    """Its shares take at most `room` vectors of local memory. A CPU's compiler is spared the unrolling."""
    products = []
    for own_rows in (each for each in _OWN_ROWS if each < 2 * rows):
        unsliced = LocalProduct(rows, depth, vectors, own_rows, 1, 1 if is_cpu else _STEPS_AT_ONCE)
        most = min(lanes // (ks.ceil_div(rows, own_rows) * vectors), room // unsliced.result_vectors, depth)
        products += [unsliced, unsliced._replace(slices=ks.ceil_div(depth, ks.ceil_div(depth, max(most, 1))))]
    return min(products, key=lambda product: sum(product.cycles(lanes, itemsize)))


def launch_cycles(
    groups: int, lanes: int, local_vectors: int, busy: float, waits: float, device: ks.DeviceInfo
) -> float:
    """Of the busiest compute unit, where the waits of work-groups that are resident together overlap."""
    each = ks.ceil_div(groups, device.compute_units)
    resident = max(min(1024 // lanes, 228 * 1024 // (local_vectors * _VECTOR_BYTES)), 1)
    return each * busy + ks.ceil_div(each, resident) * waits
