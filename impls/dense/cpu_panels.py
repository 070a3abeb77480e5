"""How the CPU kernels pack a matrix into panels, and share a product with them among the cores."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import kernel_selector as ks
from kernel_selector import ceil_div

from ..common import FLOAT_BYTES, clamp, floor_pow2, scratch, transposes_in_registers
from .cpu_costs import (
    CACHE_BYTES,
    CACHE_BYTES_PER_CYCLE,
    SHARED_BYTES_PER_CYCLE,
    fetch_cycles,
    overlapped,
    spread,
    vector_width,
    workers_for,
)

_FMA_LATENCY = 4
_STEPS_TO_FINISH = 4
"""Starting and storing a tile's sums takes as long as so many steps."""
_TALLEST_TILE = {1: 8, 2: 12, 3: 8, 4: 6}
"""By its vectors. Each row's address takes a general register, and a tile of one vector waits for its loads anyway."""
_CHUNK_BYTES = 300_000
_LEAST_CHUNK_TILES = 16
"""With fewer, a panel is fetched for too little work."""
_SLAB_BYTES = 32_000
"""Of several slabs. The first is not fetched ahead, so they are small."""


@dataclass(frozen=True)
class Panels:
    """A matrix's columns as `panels/columns.cl.j2` cuts them, and the rows of the tile that goes with them."""

    columns: int
    width: int
    vectors: int
    rows: int

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def fastest(columns: int, depth: int, device: ks.DeviceInfo, vectors: int = 0) -> "Panels":
        """The tile that takes the fewest cycles for a row, unless `vectors` is given."""
        width, registers = vector_width(device), device.vector_registers
        most, choices = min(ceil_div(columns, width), 4 if registers >= 32 else 2), []
        for count in [min(vectors, most)] if vectors else range(most, 0, -1):
            rows = (registers - count - 2) // count  # the rest hold a row of the panel and two broadcast values
            choices.append(Panels(columns, width, count, clamp(rows, 1, _TALLEST_TILE[count])))
        return min(choices, key=lambda each: round(each.cycles_per_row(depth), 3))

    @property
    def piece(self) -> int:
        return min(self.width, floor_pow2(self.columns))

    @property
    def count(self) -> int:
        return ceil_div(self.columns, self.panel_width)

    @property
    def panel_width(self) -> int:
        return self.vectors * self.width

    @property
    def last_vectors(self) -> int:
        return ceil_div(self.columns, self.width) - (self.count - 1) * self.vectors

    def cycles_per_row(self, depth: int) -> float:
        """Through all the panels."""
        is_cached = depth * self.panel_width * FLOAT_BYTES <= 1.5 * CACHE_BYTES
        rate = CACHE_BYTES_PER_CYCLE if is_cached else SHARED_BYTES_PER_CYCLE

        def step(vectors: int) -> float:
            loads, arithmetic = self.rows + vectors, self.rows * vectors * 0.5
            return max(arithmetic, loads / 2, _FMA_LATENCY, vectors * self.width * FLOAT_BYTES / rate) + loads / 16

        steps = depth + _STEPS_TO_FINISH
        return steps * ((self.count - 1) * step(self.vectors) + step(self.last_vectors)) / self.rows

    @property
    def args(self) -> ks.StageArgs:
        """What `panels/columns.cl.j2` needs."""
        constants = {"WIDTH": self.width, "PIECE": self.piece, "VECTORS": self.vectors}
        return ks.StageArgs(constants=constants, scalars={"columns": self.columns})

    @property
    def tile_args(self) -> ks.StageArgs:
        """The same, with the shapes of the tiles."""
        return self.args | ks.StageArgs(constants={"ROWS": self.rows, "LAST_VECTORS": self.last_vectors})


@dataclass(frozen=True)
class Matrices:
    """Where the matrices to pack lie in a tensor. A step of depth has `taps` neighbouring values."""

    tensor: str
    depth: int
    depth_pitch: int
    column_pitch: int
    taps: int = 1
    batch: Sequence[tuple[int, int]] = ()
    """The size and pitch of each axis that numbers the matrices."""
    origin: int = 0
    zeros: int = 0
    """So many follow the panels, for the padding's pixels to point at."""

    @property
    def count(self) -> int:
        return math.prod(size for size, _ in self.batch)

    def pack(self, panels: Panels, device: ks.DeviceInfo, name: str = "packed") -> ks.Stage:
        """The stage that writes the panels into the scratch of this name."""
        steps = self.depth * self.taps
        size = self.count * panels.count * steps * panels.panel_width
        transposes = self.depth_pitch == self.taps and transposes_in_registers(device)
        along = "columns" if self.column_pitch == 1 else "depth" if transposes else "neither"
        scalars = {name: getattr(self, name) for name in ("depth", "depth_pitch", "column_pitch", "taps", "origin")}
        for axis, (count, pitch) in enumerate(self.batch):
            scalars |= {f"matrix_size{axis}": count, f"matrix_pitch{axis}": pitch}
        return ks.Stage(
            "panels/pack.cl.j2",
            workers_for(device, size, size / 2),
            1,
            constants=panels.args.constants | {"ALONG": along, "MATRIX_AXES": len(self.batch)},
            scalars=panels.args.scalars | scalars | {"matrices": self.count, "zeros": self.zeros},
            scratch={name: scratch("f32", size + self.zeros)},
            aliases={"source": self.tensor, "packed": name},
            once=True,
        )


class Product(NamedTuple):
    """The work of `panels/product.cl.j2`: each of some matrices of rows times the panels of each group."""

    panels: Panels
    rows: int
    depth: int
    row_bytes: int
    """What a row adds to the input that has to be read."""
    matrices: int = 1
    groups: int = 1

    @property
    def _panel_bytes(self) -> int:
        return self.depth * self.panels.panel_width * FLOAT_BYTES

    @property
    def is_one_slab(self) -> bool:
        """Whether all the panels stay in the cache, while many more rows stream past them."""
        fits = self.groups * self.panels.count * self._panel_bytes <= 1.25 * CACHE_BYTES
        return fits and self.rows >= 4 * self.panels.columns

    @property
    def _cycles_per_row(self) -> float:
        return self.groups * self.panels.cycles_per_row(self.depth)

    @property
    def cycles(self) -> float:
        """Of all the workers together."""
        fetching = fetch_cycles(self.groups * self.panels.count * self._panel_bytes)
        return self.matrices * overlapped(self.rows * self._cycles_per_row, fetching)

    def workers(self, device: ks.DeviceInfo) -> int:
        tasks = self.matrices * self.groups * self.panels.count * ceil_div(self.rows, self.panels.rows)
        return workers_for(device, tasks, self.cycles)

    def row_parts(self, workers: int) -> int:
        """How many teams the workers form. Each reads its own rows and all the panels."""

        def cycles(parts: int) -> float:
            """A team's rows are likely to be in its own cache, and the next layer's to stay there."""
            tiles, members = ceil_div(self.rows, self.panels.rows), workers // parts
            products = ceil_div(tiles, parts) * self.panels.rows * self._cycles_per_row / members
            row_bytes = self.row_bytes + self.groups * self.panels.columns * FLOAT_BYTES
            exchanged = self.rows / parts * row_bytes * (members - 1) / members
            fetching = fetch_cycles(max(self.groups * self.panels.count / members, 1) * self._panel_bytes)
            return overlapped(products, fetching) + exchanged / SHARED_BYTES_PER_CYCLE / 2

        most = 1 if self.matrices >= workers else workers
        return min((parts for parts in range(1, most + 1) if workers % parts == 0), key=cycles)

    def stage(self, template: str, args: ks.StageArgs, device: ks.DeviceInfo) -> ks.Stage:
        panels, count, workers = self.panels, self.groups * self.panels.count, self.workers(device)
        parts, tiles = self.row_parts(workers), ceil_div(self.rows, panels.rows)
        members, slab_panels = workers // parts, count
        if not self.is_one_slab:
            slab_panels = max(_SLAB_BYTES // self._panel_bytes, 1)
            parts *= ceil_div(tiles, parts * max(_CHUNK_BYTES // (self.row_bytes * panels.rows), _LEAST_CHUNK_TILES))
        elif self.matrices == 1:
            parts *= spread(workers, self.cycles) // workers
        if self.matrices >= workers:
            members = spread(workers, self.cycles)
        chunks = min(parts, tiles)
        sizes = {"all_rows": self.rows, "all_panels": count, "panel_size": self.depth * panels.panel_width}
        shapes = {"GROUPED": self.groups > 1, "SHORT_ROWS": ceil_div(panels.rows, 3)}
        own = ks.StageArgs(
            constants={"STREAMS": ("panels",), "PHASES": 1, **shapes},
            scalars={"matrices": self.matrices, "chunks": chunks, "slab_panels": slab_panels, **sizes},
        )
        return (panels.tile_args | own | args).stage(template, groups=chunks * members, group_size=1)
