"""Checking and timing one layer."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import BaseModel

import kernel_selector as ks
from kernel_selector import HostArray

from ..measure import Timer
from .layer import Layer
from .peers import time_peers
from .timing import Replay

_TOLERANCES = {"f32": 1e-4, "f16": 1e-2}
"""Of any value, relative to the largest. A peer's Winograd, or its sums in f16, may take much of that."""
_COMPARED_VALUES = 100_000
_TURNS = 3
"""A shared CPU's speed drifts within a second. So the sides take turns, and the turn with the median ratio counts."""


class Row(BaseModel):
    """One layer's results. Times are in microseconds."""

    layer: Layer
    networks: list[str]
    kernel: str
    launches: int
    planned: float
    peers: dict[str, float]
    on_numpy: float | None = None
    """A plain op call, which packs the weights and converts the layouts each time."""
    configurations: dict[str, float] = {}

    @property
    def peer(self) -> tuple[str, float] | None:
        return min(self.peers.items(), key=lambda item: item[1], default=None)

    @property
    def ratio(self) -> float | None:
        return self.peer[1] / self.planned if self.peer else None


def preferred_params(layer: Layer, device: ks.DeviceInfo, kernel: Any = None) -> ks.Params:
    """The layer's params in the layouts that its kernel prefers."""
    params = layer.params()
    layouts = ks.select(params, device, kernel=kernel).best.kernel.preferred_layouts(params, device)
    tensors = {name: params.tensors()[name].model_copy(update={"layout": each}) for name, each in layouts.items()}
    return params.replace_inputs(tensors, placement=tensors.get("output"))


class Bench:
    """A layer's inputs and its right result."""

    def __init__(self, layer: Layer, inputs: list[HostArray], expected: HostArray) -> None:
        self.layer, self.inputs, self.expected = layer, inputs, _sample(expected)
        self._uploaded: dict[tuple[str, ks.TensorDesc], Any] = {}

    def checked(self, kernel: Any = None) -> tuple[ks.Plan, Replay]:
        params = preferred_params(self.layer, ks.get_device().info, kernel)
        values = dict(zip(params.inputs(), self.inputs, strict=True))
        plan = ks.compile(params, constants={name: values.pop(name) for name in params.constant_inputs}, kernel=kernel)
        arrays = [self._upload(name, params.inputs()[name], array) for name, array in values.items()]
        error = np.abs(_sample(plan(*arrays).get()) - self.expected).max() / np.abs(self.expected).max()
        if not error <= _TOLERANCES[self.layer.dtype]:
            raise ArithmeticError(f"{plan.kernel} is wrong for {self.layer}, by {error:.1e} of the largest value")
        return plan, Replay(plan, arrays)

    def _upload(self, name: str, desc: ks.TensorDesc, array: HostArray) -> Any:
        if (name, desc) not in self._uploaded:
            if desc.layout == "strided":
                stored = ks.to_device(array.transpose(desc.axis_order).copy())
                self._uploaded[name, desc] = stored.transpose(tuple(np.argsort(desc.axis_order)))
            else:
                self._uploaded[name, desc] = ks.ops.reorder(array, desc.layout)
        return self._uploaded[name, desc]


def _sample(result: HostArray) -> HostArray:
    step = math.ceil(result.size / _COMPARED_VALUES) | 1
    return np.asarray(result.flat[::step], np.float32)


def configurations_of(layer: Layer, device: ks.DeviceInfo) -> Iterator[Any]:
    """Each kernel that is made for the device, with all the options that might win."""
    for candidate in ks.select(layer.params(), device).candidates:
        for kernel in candidate.kernel.configurations() if candidate.priority > ks.Priority.REFERENCE else ():
            with contextlib.suppress(ks.NoKernelError):
                if kernel.worth_tuning(preferred_params(layer, device, kernel), device):
                    yield kernel


def measure(layer: Layer, networks: list[str], timer: Timer, peers: bool, numpy: bool, configurations: bool) -> Row:
    inputs = layer.inputs()
    rivals = time_peers(layer, inputs, timer.gpu, timer.seconds) if peers else []
    bench = Bench(layer, inputs, rivals[0].result if rivals else layer.params().run_reference(inputs)[0])
    plan, replay = bench.checked()
    turns = [(replay.microseconds(timer), rivals)]
    while rivals and not timer.gpu and len(turns) < _TURNS:
        turns.append((replay.microseconds(timer), time_peers(layer, inputs, timer.gpu, timer.seconds)))
    turns.sort(key=lambda turn: min((each.microseconds for each in turn[1]), default=0) / turn[0])
    planned, rivals = turns[len(turns) // 2]
    row = Row(
        layer=layer,
        networks=networks,
        kernel=plan.kernel.name if plan.kernel else "",
        launches=len(replay.launches),
        planned=planned,
        peers={each.name: each.microseconds for each in rivals},
    )
    if numpy:
        row.on_numpy = timer(lambda: getattr(ks.ops, layer.op)(*inputs, **layer.attributes))
    for kernel in configurations_of(layer, plan.device.info) if configurations else ():
        row.configurations[str(kernel)] = bench.checked(kernel)[1].microseconds(timer)
    return row
