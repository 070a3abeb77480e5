"""`attention` in one launch, for networks whose time goes to launches."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import kernel_selector as ks
from kernel_selector.primitives import AttentionParams

from ...common import clamp, floor_pow2
from .common import BYTES_PER_CYCLE, WORTH_TUNING, network_cycles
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
from .matmul import matmul_cycles

_ROWS = (1, 2, 4, 8, 16, 32, 64)
_KEYS_MULTIPLE = 16
"""Sequences of nearly the same length share a program."""
_LARGEST_TEAM = 16

# Instructions of a work-item for a vector, roughly.
_SOFTMAX_ISSUES = 90
_KEY_CYCLES = 3.75
"""For a vector of terms of a vector of keys, whose loads are scattered."""


@dataclass(frozen=True)
class _Division:
    """How work-groups share the queries. The other sizes count in vectors."""

    params: AttentionParams
    rows: int
    lanes: int
    device: ks.DeviceInfo

    @property
    def keys(self) -> int:
        return ks.ceil_div(self.params.keys, _KEYS_MULTIPLE) * _KEYS_MULTIPLE // VECTOR

    @property
    def bands(self) -> int:
        return ks.ceil_div(self.params.query.shape[-2], self.rows)

    @functools.cached_property
    def groups(self) -> int:
        return math.prod(self.params.output.shape[:-2]) * self.bands

    @property
    def team(self) -> int:
        return clamp(self.lanes // self.rows, 1, min(_LARGEST_TEAM, floor_pow2(self.keys)))

    @property
    def _room(self) -> int:
        """Less the teams' peaks and totals."""
        return local_room(self.device) - 2 * ks.ceil_div(self.rows * self.team, VECTOR)

    @functools.cached_property
    def products(self) -> tuple[LocalProduct, LocalProduct]:
        depth, width = (each.shape[-1] // VECTOR for each in (self.params.query, self.params.value))
        rest = (self.lanes, self.params.key.itemsize)
        scores = fastest(LocalProduct(self.rows, depth, self.keys), *rest, self._room // 2, self.device.is_cpu)
        room = self._room - scores.result_vectors
        return scores, fastest(LocalProduct(self.rows, self.keys, width), *rest, room, self.device.is_cpu)

    @functools.cached_property
    def local_vectors(self) -> dict[str, int]:
        scores, values = self.products
        shares = values.result_vectors * (values.slices > 1)
        return {"OPERAND_VECTORS": max(scores.operand_vectors, shares), "SCORE_VECTORS": scores.result_vectors}

    @property
    def fits(self) -> bool:
        return sum(self.local_vectors.values()) <= self._room

    @functools.cached_property
    def cycles(self) -> float:
        scores, lanes = self.products[0], self.lanes
        busy = issue_cycles(self.rows * self.team, lanes, ks.ceil_div(self.keys, self.team) * _SOFTMAX_ISSUES)
        busy += ks.ceil_div(self.rows, scores.own_rows) * self.keys * scores.depth * _KEY_CYCLES
        waits: float = 2 * LOAD_LATENCY + 3 * BARRIER_CYCLES
        for product in self.products:
            product_busy, product_waits = product.cycles(lanes, self.params.key.itemsize)
            busy, waits = busy + product_busy, waits + product_waits
        return launch_cycles(self.groups, lanes, sum(self.local_vectors.values()), busy, waits, self.device)


@ks.register
class AttentionGpu(ks.Kernel[AttentionParams]):
    """Both products and the softmax for a few queries, whose scores stay in local memory."""

    name = "attention_gpu"
    layouts = ("bfyx", "byxf", "yxfb", "strided")
    padding = placement = True
    rows = ks.Tunable(0, *_ROWS)
    """The queries of a work-group. With 0, a cost estimate chooses."""

    def unsupported(self, params: AttentionParams, device: ks.DeviceInfo) -> Iterator[str]:
        depth, width = params.query.shape[-1], params.value.shape[-1]
        if depth % VECTOR or width % VECTOR or not all(desc.size for desc in params.tensors().values()):
            yield f"it needs values, and multiples of {VECTOR} for the depth and width, got {depth} and {width}"
        elif not any(self._divisions(params, device)):
            yield f"the scores of {self.rows or 1} queries and {params.keys} keys do not fit local memory"

    def priority(self, params: AttentionParams, device: ks.DeviceInfo) -> ks.Priority:
        """Where its layers are faster apart, the reference kernel runs them so."""
        if device.is_cpu:
            return ks.Priority.LAST_RESORT
        dtype = params.query.dtype
        moved = 2 * math.prod(params.scores_shape) * params.query.itemsize / BYTES_PER_CYCLE / device.compute_units
        apart = [moved] * (1 + params.nan_to_zero) + [matmul_cycles(each, device) for each in params.products(dtype)]
        pays = network_cycles(self.division(params, device).cycles) < sum(map(network_cycles, apart))
        return ks.Priority.SPECIALIZED if pays else ks.Priority.LAST_RESORT

    def worth_tuning(self, params: AttentionParams, device: ks.DeviceInfo) -> bool:
        return self.division(params, device).cycles <= WORTH_TUNING * type(self)().division(params, device).cycles

    def division(self, params: AttentionParams, device: ks.DeviceInfo) -> _Division:
        return min(self._divisions(params, device), key=lambda division: division.cycles)

    def _divisions(self, params: AttentionParams, device: ks.DeviceInfo) -> Iterator[_Division]:
        for rows, lanes in itertools.product([self.rows] if self.rows else _ROWS, group_sizes(device)):
            if (division := _Division(params, rows, lanes, device)).fits:
                yield division

    def stages(self, params: AttentionParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        division = self.division(params, device)
        scores, values = division.products
        args = ks.StageArgs(
            constants={
                "ROWS": division.rows,
                "TEAM": division.team,
                "DEPTH": scores.depth,
                "KEYS": division.keys,
                "SCORES_PRODUCT": scores,
                "VALUES_PRODUCT": values,
                "TRANSPOSED_KEY": params.transposed_key,
                "NAN_TO_ZERO": params.nan_to_zero,
                **division.local_vectors,
            },
            scalars={
                "queries": params.query.shape[-2],
                "keys": params.keys,
                "bands": division.bands,
                "scale": params.factor,
            },
        )
        yield args.stage("attention/gpu.cl.j2", groups=division.groups, group_size=division.lanes)
