"""Kernels for `top_k` on GPUs, for any k."""

import math
from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector import ceil_pow2
from kernel_selector.primitives import TopKParams

from ...common import (
    LARGEST_GROUP,
    clamp,
    on_gpu,
    specialized_if,
)
from ...ranking import key_scratch, merge_stage, merges_at_once, ranking_group_size, ranking_stage, sort_stages
from .lines import line_args

_SORT_HOOKS = "top_k/sort_hooks.cl.j2"


@ks.register
class TopKGpuSelect(ks.Kernel[TopKParams]):
    """Histogram selection by a work-group per line, or per part of a long line."""

    name = "top_k_gpu_select"
    elements_per_lane = ks.Tunable(16, 8, 32)
    parts_per_unit = ks.Tunable(1, 2)
    _WHOLE_UP_TO = 32_768
    """Splitting a shorter line among work-groups saves less than the second launch costs."""
    _EACH_IF_IDLE = 4
    """Elements per work-item while compute units are idle, when larger work-groups cost nothing."""
    _SMALLEST_GROUP = 32
    _BATCH_PER_ITEM = 2
    _MOST_MERGED = 8
    """The runs that a merge searches side by side."""

    def priority(self, params: TopKParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_gpu(device)

    def stages(self, params: TopKParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        lines, k = params.lines, params.k
        most = self.parts_per_unit * device.compute_units // lines.total if lines.length > self._WHOLE_UP_TO else 1
        parts = clamp(math.isqrt(lines.length // k), 1, most)
        # A work-group is slow to sort more keys than it has work-items. The whole device merges a few parts faster.
        merges = parts > 1 and k > LARGEST_GROUP and merges_at_once(parts, lines.total * parts * k)
        parts = min(parts, self._MOST_MERGED) if merges else parts
        inputs = line_args(params) | ks.StageArgs(scalars={"parts": parts})

        def stage(groups: int, candidates: int, first: bool, last: bool) -> ks.Stage:
            each = self.elements_per_lane if groups >= device.compute_units else self._EACH_IF_IDLE
            for_one_batch = 4 * k // (3 * self._BATCH_PER_ITEM)  # a batch aims to be three quarters full
            wanted = clamp(ceil_pow2(max(candidates // each, for_one_batch)), self._SMALLEST_GROUP, LARGEST_GROUP)
            group_size = ranking_group_size(inputs, device, wanted, self._BATCH_PER_ITEM)
            phase = inputs | ks.StageArgs(constants={"FIRST": first, "LAST": last})
            return ranking_stage(
                "top_k/select.cl.j2", phase, "gpu", groups, group_size, candidates, self._BATCH_PER_ITEM * group_size
            )

        if parts > 1:
            inputs |= ks.StageArgs(scratch={"finalists": key_scratch(inputs, lines.total, parts, k)})
            yield stage(lines.total * parts, lines.length // parts, True, False)
        if merges:
            inputs |= ks.StageArgs(
                constants={"SORT_HOOKS": _SORT_HOOKS, "LAST": True}, scalars={"candidates": parts * k}
            )
            yield merge_stage(inputs, lines.total * parts * k, k, parts, device, {"runs_in": "finalists"})
        else:
            yield stage(lines.total, parts * k if parts > 1 else lines.length, parts == 1, True)


@ks.register
class TopKGpuSort(ks.Kernel[TopKParams]):
    """A full sort with the whole device, for large k."""

    name = "top_k_gpu_sort"
    _MOST_SELECTED = 3000
    """Selection reads a line again for every batch of results. For a larger k, sorting it all is faster."""

    def priority(self, params: TopKParams, device: ks.DeviceInfo) -> ks.Priority:
        return on_gpu(device, specialized_if(params.k > self._MOST_SELECTED))

    def stages(self, params: TopKParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        return sort_stages(_SORT_HOOKS, line_args(params), params.lines.total, params.lines.length, device)
