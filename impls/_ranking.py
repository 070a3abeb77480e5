"""Stages that put keys in order: a team's ranking of the best few, and a sort with the whole device."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import kernel_selector as ks
from kernel_selector import ceil_div

from ._common import scratch

Engine: TypeAlias = Literal["ref", "cpu", "gpu"]

LOCAL_BYTES_PER_LANE = 44
"""What a team needs for a ranking and the work around it."""
_COUNTING_UP_TO = 8192
_COUNTING_COMPARISONS = 2**27
_MOST_COUNTED_PER_LANE = 255
_FAN_IN = 32


@dataclass(slots=True)
class Inputs:
    """Constants, scalars and scratch that several stages share."""

    constants: dict[str, Any] = field(default_factory=dict)
    scalars: dict[str, Any] = field(default_factory=dict)
    scratch: dict[str, ks.TensorDesc] = field(default_factory=dict)

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(self.constants | other.constants, self.scalars | other.scalars, self.scratch | other.scratch)

    def stage(
        self, template: str, teams: int | tuple[int, ...], lanes: int, aliases: Mapping[str, str] | None = None
    ) -> ks.Stage:
        constants = {**self.constants, "LANES": lanes}
        return ks.Stage(
            template,
            teams * lanes if isinstance(teams, int) else (teams[0] * lanes, *teams[1:]),
            lanes,
            constants=constants,
            scalars=self.scalars,
            scratch=self.scratch,
            aliases=aliases or {},
        )


def ranking_stage(
    template: str, inputs: Inputs, engine: Engine, teams: int, lanes: int, candidates: int, batch: int = 0
) -> ks.Stage:
    """A stage whose template includes `ranking/ranking.cl.j2`, to rank up to `candidates` keys per problem."""
    inputs |= Inputs({"ENGINE": engine, "BATCH": batch or lanes})
    if engine != "cpu":
        return inputs.stage(template, teams, lanes)
    name = f"key_lists_{teams}_{candidates}"
    inputs |= Inputs(scratch={name: scratch("u64", teams, 2, candidates + 1)})
    return inputs.stage(template, teams, lanes, {"key_lists": name})


def sort_stages(
    hooks: str, inputs: Inputs, problems: int, candidates: int, device: ks.DeviceInfo
) -> Iterator[ks.Stage]:
    """Sort every problem's keys; see `sort/common.cl.j2`."""
    inputs |= Inputs({"SORT_HOOKS": hooks, "LAST": True}, {"candidates": candidates})
    lanes, owned = device.lanes(256, 20), 16
    most = min(_COUNTING_UP_TO, _MOST_COUNTED_PER_LANE * lanes)
    if candidates <= most and problems * candidates**2 <= _COUNTING_COMPARISONS:
        counting = inputs | Inputs({"OWNED": owned})
        yield counting.stage("sort/count.cl.j2", problems * ceil_div(candidates, owned), lanes)
        return

    run = lanes = device.lanes(1024, 20)
    runs, lists = ceil_div(candidates, run), ["runs_a", "runs_b"]

    def writing(last: bool) -> tuple[Inputs, dict[str, str]]:
        buffer = {} if last else {lists[0]: scratch("u64", problems * candidates)}
        return inputs | Inputs({"LAST": last}, scratch=buffer), {} if last else {"runs_out": lists[0]}

    shared, aliases = writing(runs == 1)
    yield (shared | Inputs({"RUN": run})).stage("sort/runs.cl.j2", problems * runs, lanes, aliases)
    lanes = device.lanes(128)
    while runs > 1:
        # Every key searches every run of its group, so two small merges beat a wide one when there is much work.
        fan_in = _FAN_IN if runs <= _FAN_IN and problems * candidates <= 2**17 else 8
        lists.reverse()
        shared, aliases = writing(runs <= fan_in)
        shared |= Inputs(scalars={"run": run, "fan_in": fan_in})
        yield shared.stage(
            "sort/merge.cl.j2",
            ceil_div(problems * candidates, lanes),
            lanes,
            {**aliases, "runs_in": lists[1]},
        )
        run, runs = run * fan_in, ceil_div(runs, fan_in)
