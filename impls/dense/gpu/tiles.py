"""The shapes in which work-groups can share a matrix product, and what each would cost."""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import kernel_selector as ks

from ...common import FLOAT_BYTES

_REGISTERS, RESIDENT_LOCAL_BYTES = 65_536, 228 * 1024
"""What the work-groups that are resident on a compute unit share."""
_REGISTERS_PER_SUM = 1.5
_STARTING_CYCLES, _SINGLE_BUFFER_WAIT, _MEMORY_LATENCY = 400, 450, 1300
_MOST_PREFETCHED_BYTES = 2**24
"""Of packed weights. More would push each other out of the cache that all compute units share."""
LOCAL_ALIGNMENT = 128
"""A row of banks, which a cache line should be copied into whole."""
_SUMS_GAP = 8
"""Floats after each row of sums in local memory, so that rows start in different banks."""
_MEMORY_FOR_SUMS = 12 * 1024
"""Local memory that the sums may take if the operands' buffers are smaller."""


class Product(NamedTuple):
    """So many products of `rows` by `depth` and `depth` by `columns`."""

    parts: int
    rows: int
    columns: int
    depth: int
    run: int
    """The terms that are neighbours in the left operand's memory."""

    def is_prefetched(self, itemsize: int) -> bool:
        """Whether a packed right operand is small enough to be fetched into the cache at the start."""
        return self.parts * self.depth * self.columns * itemsize <= _MOST_PREFETCHED_BYTES


class Costs(NamedTuple):
    """Cycles of a compute unit, fitted to the times of several hundred layers on an H100 and an H200."""

    product: float
    """For a multiply-add."""
    operand: float
    """For an element that its owners read from local memory."""
    left: float
    """For copying an element of the left operand."""
    right: float
    piece: float
    """More for each element of the left operand, for each further load that a chunk takes."""
    item: float
    """For a work-item's upkeep in each step."""
    share: float
    """For a slice's share of a sum."""
    store: float
    latency: float
    """The wait in each step."""
    alone: float
    """The work-items that a unit needs to hide its own latencies."""
    registers: float
    """Those of a work-item, besides the ones that grow with its sums."""


@dataclass(frozen=True)
class Tile:
    """The constants of `gpu_product/tiles.cl.j2`, with the portable core."""

    rows: int
    columns: int
    depth: int
    own_rows: int
    own_columns: int
    slices: int = 1
    buffers: int = 2

    core: ClassVar[str] = "gpu_product/fma.cl.j2"
    owners: ClassVar[int] = 1
    """The work-items that together have `own_rows` by `own_columns` sums."""
    band_rows: ClassVar[int] = 4
    """How many of their rows are neighbours."""
    chunk: ClassVar[int] = 4
    element_bytes: ClassVar[int] = FLOAT_BYTES
    costs: ClassVar[Costs] = Costs(
        product=1 / 128, operand=0, left=0.093, right=0.057, piece=0.03, item=0.26, share=0.13, store=0.18,
        latency=380, alone=74, registers=65,
    )  # fmt: skip

    @property
    def name(self) -> str:
        return f"{self.rows}x{self.columns}x{self.depth}"

    @functools.cached_property
    def group_size(self) -> int:
        return self.rows // self.own_rows * self.columns // self.own_columns * self.owners * self.slices

    @property
    def bands(self) -> int:
        return self.own_rows // self.band_rows

    @property
    def gap(self) -> int:
        """Elements after each chunk's worth of terms in a block."""
        return 8 if self.depth <= 16 else 4

    def block(self, size: int) -> int:
        """The elements that a block of so many rows or columns takes."""
        return size * self.depth + self.depth // self.chunk * self.gap

    @functools.cached_property
    def rounds(self) -> int:
        """In how many turns the sums pass through local memory."""
        needed = ks.ceil_div(self._sums_bytes, max(self._buffer_bytes, _MEMORY_FOR_SUMS))
        return next((rounds for rounds in range(needed, self.bands) if self.bands % rounds == 0), self.bands)

    @functools.cached_property
    def local_bytes(self) -> int:
        return max(self._buffer_bytes, self._sums_bytes // self.rounds)

    @property
    def _buffer_bytes(self) -> int:
        return self.buffers * (self.block(self.rows) + self.block(self.columns)) * self.element_bytes

    @property
    def _sums_bytes(self) -> int:
        return self.slices * self.rows * (self.columns + _SUMS_GAP) * FLOAT_BYTES

    def fits(self, device: ks.DeviceInfo) -> bool:
        """A driver may keep the first bytes of local memory for itself."""
        has_room = LOCAL_ALIGNMENT + self.local_bytes <= device.local_memory
        return has_room and self.group_size <= device.max_work_group_size

    def constants(self) -> dict[str, int | str]:
        return {
            "CORE": self.core,
            "ROWS": self.rows,
            "COLUMNS": self.columns,
            "DEPTH": self.depth,
            "OWN_ROWS": self.own_rows,
            "OWN_COLUMNS": self.own_columns,
            "SLICES": self.slices,
            "BUFFERS": self.buffers,
            "BANDS": self.bands,
            "ROUNDS": self.rounds,
            "CHUNK": self.chunk,
            "GAP": self.gap,
            "A_BLOCK_SIZE": self.block(self.rows),
            "B_BLOCK_SIZE": self.block(self.columns),
            "SUMS_PITCH": self.columns + _SUMS_GAP,
            "LOCAL_FLOATS": self.local_bytes // FLOAT_BYTES,
            "LOCAL_ALIGNMENT": LOCAL_ALIGNMENT,
            "COPIES_DIRECTLY": self.element_bytes < FLOAT_BYTES,
        }

    def groups(self, product: Product) -> int:
        return product.parts * ks.ceil_div(product.rows, self.rows) * ks.ceil_div(product.columns, self.columns)

    def cycles(self, product: Product, device: ks.DeviceInfo) -> float:
        """Of the busiest compute unit. Its work-groups are bound by their work together, or each by its own waits."""
        costs, sums, pieces = self.costs, self.rows * self.columns, self.chunk // math.gcd(product.run, self.chunk)
        term = sums * (costs.product + costs.operand * (1 / self.own_rows + 1 / self.own_columns))
        term += self.rows * (costs.left + costs.piece * (pieces - 1)) + self.columns * costs.right
        steps = ks.ceil_div(product.depth, self.depth)
        work = steps * (self.depth * term + self.group_size * costs.item) + sums * (
            self.slices * costs.share + costs.store
        )
        waits = _STARTING_CYCLES + steps * self.step_wait(product)

        groups = ks.ceil_div(self.groups(product), device.compute_units)
        alone = ks.ceil_div(groups, self._resident) * (work * costs.alone / self.group_size + waits)
        return math.cbrt((groups * work) ** 3 + alone**3)

    def step_wait(self, product: Product) -> float:
        return self.costs.latency if self.buffers > 1 else _SINGLE_BUFFER_WAIT

    @functools.cached_property
    def _resident(self) -> int:
        """The work-groups that a compute unit runs at once."""
        registers = self.costs.registers + _REGISTERS_PER_SUM * self.own_rows * self.own_columns / self.owners
        return max(min(int(_REGISTERS / registers / self.group_size), RESIDENT_LOCAL_BYTES // self.local_bytes), 1)


class MatrixUnitTile(Tile):
    """With the core for matrix units, where a warp owns the sums. It needs two buffers or more."""

    core = "gpu_product/mma.cl.j2"
    owners = 32
    band_rows = 16
    chunk = 8
    element_bytes = 2
    costs = Costs(
        product=0.00038, operand=0.006, left=0.025, right=0.0165, piece=0.032, item=0.45, share=0.14,
        store=0.042, latency=44, alone=90, registers=50,
    )  # fmt: skip

    @property
    def gap(self) -> int:
        return 0

    def step_wait(self, product: Product) -> float:
        """A right operand that is too large to be prefetched comes from memory, as fast as copies are under way."""
        return self.costs.latency if product.is_prefetched(self.element_bytes) else _MEMORY_LATENCY / (self.buffers - 1)


PORTABLE_TILES = (
    Tile(128, 64, 16, 8, 8),
    Tile(64, 128, 16, 8, 8, buffers=1),
    Tile(64, 64, 16, 8, 4),
    Tile(64, 64, 32, 8, 8, slices=2),
    Tile(128, 32, 16, 8, 4, buffers=1),
    Tile(128, 16, 16, 4, 4, buffers=1),
    Tile(32, 32, 16, 4, 4),
    Tile(32, 32, 32, 4, 4, slices=2),
    Tile(32, 32, 64, 8, 4, slices=4),
    Tile(24, 32, 64, 12, 4, slices=8),
    Tile(16, 32, 128, 8, 4, slices=16, buffers=1),
    Tile(16, 16, 64, 4, 4, slices=8),
    Tile(16, 16, 256, 4, 4, slices=16, buffers=1),
    Tile(8, 8, 256, 4, 4, slices=64),
)
MATRIX_UNIT_TILES = (
    MatrixUnitTile(128, 128, 32, 64, 64),
    MatrixUnitTile(112, 128, 32, 112, 32, buffers=3),
    MatrixUnitTile(96, 128, 32, 48, 64, buffers=3),
    MatrixUnitTile(64, 128, 32, 64, 32, buffers=3),
    MatrixUnitTile(128, 64, 32, 64, 32, buffers=3),
    MatrixUnitTile(96, 64, 32, 48, 32, buffers=4),
    MatrixUnitTile(48, 64, 64, 48, 32, slices=2, buffers=3),
    MatrixUnitTile(128, 32, 32, 32, 32, buffers=3),
    MatrixUnitTile(64, 32, 64, 32, 32, slices=2, buffers=3),
    MatrixUnitTile(48, 32, 64, 48, 32, slices=4, buffers=4),
    MatrixUnitTile(32, 32, 64, 32, 32, slices=4, buffers=5),
    MatrixUnitTile(16, 32, 128, 16, 32, slices=4, buffers=3),
    MatrixUnitTile(128, 16, 32, 32, 16, buffers=3),
    MatrixUnitTile(16, 16, 128, 16, 16, slices=4, buffers=5),
)
