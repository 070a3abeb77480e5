"""Stages that put keys in order: a work-group's ranking of the best few, and a sort with the whole device."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import kernel_selector as ks
from kernel_selector import ceil_div

from .common import scratch

Engine: TypeAlias = Literal["ref", "cpu", "gpu"]

_LOCAL_BYTES_PER_ITEM = 44
"""The local memory of a ranking and the work around it, for each work-item, with keys of one word."""
_WORD_BYTES = 8
_COUNTING_UP_TO = 10_000
_COUNTING_COMPARISONS = 2**27
"""Counting takes one launch but quadratic work. Past these keys, or comparisons in all, merging is faster."""
_MOST_COUNTED_PER_ITEM = 255
"""A work-item counts in bytes."""
_WIDE_FAN_IN, _NARROW_FAN_IN = 32, 8
_MOST_KEYS_IN_A_WIDE_MERGE = 2**17
"""Every key searches each run that it is merged with, so with more keys two narrow merges beat a wide one."""


def key_words(args: ks.StageArgs) -> int:
    """The 64-bit words in a key; see `ranking/keys.cl.j2`."""
    return 2 if args.constants.get("WIDE_KEYS") else 1


def key_scratch(args: ks.StageArgs, *shape: int) -> ks.TensorDesc:
    return scratch("u64", *shape[:-1], shape[-1] * key_words(args))


def ranking_group_size(args: ks.StageArgs, device: ks.DeviceInfo, wanted: int, batch_per_item: int = 1) -> int:
    """The largest work-group up to `wanted` whose ranking fits local memory, where it keeps two lists of keys."""
    return device.lanes(wanted, _LOCAL_BYTES_PER_ITEM + 2 * batch_per_item * _WORD_BYTES * (key_words(args) - 1))


def ranking_stage(
    template: str, inputs: ks.StageArgs, engine: Engine, groups: int, group_size: int, candidates: int, batch: int = 0
) -> ks.Stage:
    """A stage whose template includes `ranking/ranking.cl.j2`, to rank up to `candidates` keys per problem."""
    inputs |= ks.StageArgs(constants={"ENGINE": engine, "BATCH": batch or group_size})
    if engine != "cpu":
        return inputs.stage(template, groups=groups, group_size=group_size)
    name = f"key_lists_{groups}_{candidates}"
    inputs |= ks.StageArgs(scratch={name: key_scratch(inputs, groups, 2, candidates + 1)})
    return inputs.stage(template, groups=groups, group_size=group_size, aliases={"key_lists": name})


def sort_stages(
    hooks: str, inputs: ks.StageArgs, problems: int, candidates: int, device: ks.DeviceInfo
) -> Iterator[ks.Stage]:
    """Sort every problem's keys; see `sort/common.cl.j2`."""
    inputs |= ks.StageArgs(constants={"SORT_HOOKS": hooks, "LAST": True}, scalars={"candidates": candidates})
    group_size, owned = device.lanes(256, 20), 16
    most = min(_COUNTING_UP_TO, _MOST_COUNTED_PER_ITEM * group_size)
    if candidates <= most and problems * candidates**2 <= _COUNTING_COMPARISONS:
        counting = inputs | ks.StageArgs(constants={"OWNED": owned})
        yield counting.stage("sort/count.cl.j2", groups=problems * ceil_div(candidates, owned), group_size=group_size)
        return

    run = group_size = device.lanes(1024, 2 * _WORD_BYTES * key_words(inputs) + 4)
    runs, lists = ceil_div(candidates, run), ["runs_a", "runs_b"]

    def writing(last: bool) -> tuple[ks.StageArgs, dict[str, str]]:
        buffer = {} if last else {lists[0]: key_scratch(inputs, problems * candidates)}
        return inputs | ks.StageArgs(constants={"LAST": last}, scratch=buffer), {} if last else {"runs_out": lists[0]}

    shared, aliases = writing(runs == 1)
    yield (shared | ks.StageArgs(constants={"RUN": run})).stage(
        "sort/runs.cl.j2", groups=problems * runs, group_size=group_size, aliases=aliases
    )
    while runs > 1:
        fan_in = _WIDE_FAN_IN if merges_at_once(runs, problems * candidates) else _NARROW_FAN_IN
        lists.reverse()
        shared, aliases = writing(runs <= fan_in)
        yield merge_stage(shared, problems * candidates, run, fan_in, device, {**aliases, "runs_in": lists[1]})
        run, runs = run * fan_in, ceil_div(runs, fan_in)


def merges_at_once(runs: int, keys: int) -> bool:
    """Whether one launch should merge so many runs of each problem."""
    return runs <= _WIDE_FAN_IN and keys <= _MOST_KEYS_IN_A_WIDE_MERGE


def merge_stage(
    inputs: ks.StageArgs, keys: int, run: int, fan_in: int, device: ks.DeviceInfo, aliases: dict[str, str]
) -> ks.Stage:
    """A stage of `sort/merge.cl.j2`, for so many keys in all."""
    group_size, own = device.lanes(128), ks.StageArgs(scalars={"run": run, "fan_in": fan_in})
    groups = ceil_div(keys, group_size)
    return (inputs | own).stage("sort/merge.cl.j2", groups=groups, group_size=group_size, aliases=aliases)
