"""`Binding`: a plan's kernel together with the copies that one kind of arguments needs."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from ..codegen.recipe import Recipe
from ..codegen.stage import Step
from ..core.device_info import DeviceInfo
from ..core.dtypes import HostArray
from ..core.params import Params
from ..core.tensor import TensorDesc
from ..runtime import process
from ..runtime.arrays import DeviceTensor
from ..runtime.device import Device, open_devices
from ..runtime.failures import DRIVER_ERRORS, as_device_error
from ..runtime.launcher import LaunchTime
from ..selection.registry import primitive_with
from ..selection.selector import recipe_for_step
from .constants import Constant
from .host_runner import HostRunner
from .limits import within_limits
from .packing import Packer, host_packer
from .runner import Runner
from .signature import Argument

_FEWEST_FOR_A_COPY_KERNEL = 2**15
"""NumPy transposes fewer elements than this in the time that a launch takes."""


class Binding:
    """Host arrays in, host arrays out; with any device array in, device arrays out and no waiting.

    A call takes the arrays of `arguments`, then those of `targets`: device arrays to write the results into.
    """

    def __init__(
        self,
        runner: Runner,
        params: Params | None,
        constants: Mapping[str, Constant],
        arguments: Sequence[Argument],
        targets: Sequence[Argument] = (),
        overlapping: bool = False,
    ) -> None:
        recipe, device = runner.recipe, runner.device
        given = {each.name: _as_passed(each, recipe.inputs[each.name]) for each in arguments}
        given |= {each.name: each.desc for each in targets}
        copied = {name for name, desc in given.items() if desc != recipe.tensors[name]}
        copied |= {each.name for each in targets if overlapping}
        if copied:
            runner = within_limits(
                device.info, lambda limits: Runner.of(_with_copies(recipe, given, copied, limits), device, constants)
            )
        self.runner, self._targets = runner, len(targets)
        self._packers = [_checked(host_packer(given[each.name]), each.name, params) for each in arguments]
        self._uploaded_bytes = sum(given[each.name].nbytes for each in arguments if not each.device)
        fetches = not ((params and params.results_on_device) or any(each.laid_out for each in runner.results))
        on_host = not (targets or any(each.device for each in arguments))
        self._host_runner = HostRunner(runner, fetches) if on_host else None
        self._scalar_results = [place for place, each in enumerate(runner.results) if fetches and not each.shape]

    def __call__(self, arrays: list[Any]) -> Any:
        results = self.results(arrays)
        return results[0] if len(results) == 1 else tuple(results)

    def results(self, arrays: list[Any]) -> list[Any]:
        process.enter()
        runner = self.runner
        try:
            if self._host_runner:
                results = self._host_runner([*map(operator.call, self._packers, arrays)])
                for place in self._scalar_results:
                    results[place] = results[place][()]
            else:
                device = runner.device
                with device.lock:
                    buffers, pending, foreign = device_buffers(arrays, self._packers, device)
                    own = runner.allocate(self._targets)
                    done = runner.launcher.enqueue(device.queue, buffers + own, pending)[-1:]
                    if foreign or self._uploaded_bytes or device.needs_flush:
                        after_enqueueing(device, done, foreign, self._uploaded_bytes)
                results = _written(arrays[-self._targets :], done) if self._targets else runner.wrap(own, done)
        except DRIVER_ERRORS as error:
            raise as_device_error(error, runner.recipe.name, runner.device) from error
        return results

    def profile(self, arrays: list[Any]) -> list[LaunchTime]:
        with self.runner.device.lock:
            buffers, pending, _ = device_buffers(arrays, self._packers, self.runner.device)
            for event in pending or ():
                event.wait()
            return self.runner.launcher.profile(buffers + self.runner.allocate())


def copy_params(source: TensorDesc, target: TensorDesc) -> Params:
    """The params that copy a tensor into another arrangement or type."""
    return primitive_with("copy").create(input=source, dtype=target.dtype, placement=target)


def device_buffers(
    arrays: list[Any], packers: Sequence[Packer], device: Device
) -> tuple[list[Any], list[cl.Event] | None, list[Any]]:
    """Each array's buffer, the events to wait for, and the arrays that another queue or pool has a hand in."""
    buffers: list[Any] = []
    pending, foreign, pool = None, [], device.memory.pool
    for place, array in enumerate(arrays):
        if type(array) is np.ndarray:
            buffers.append(device.memory.upload(packers[place](array)))
            continue
        if type(array) is DeviceTensor:
            array = array.storage
        if array.allocator is not pool or array.queue is not device.queue:
            foreign.append(array)
        if array.events:
            pending = array.events + pending if pending else array.events
        buffers.append(array.base_data)
    if pending and (foreign or device.needs_flush):
        device.flush_others(pending)
    return buffers, pending, foreign


def after_enqueueing(device: Device, done: list[cl.Event], foreign: list[Any], uploaded_bytes: int) -> None:
    """Start the work, and keep an array's own queue, and that of its pool, from reusing it while it is read."""
    others = {array.queue for array in foreign}
    for each in open_devices() if foreign else ():
        others |= {each.queue for array in foreign if array.allocator is each.memory.pool}
    others -= {device.queue, None}
    marker = [cl.enqueue_marker(device.queue)] if others else []
    if others or device.needs_flush:
        device.queue.flush()
    for other in others:
        cl.enqueue_barrier(other, wait_for=marker)
    for event in done:
        device.memory.limit_uploads(uploaded_bytes, event)


def _written(targets: list[Any], done: list[cl.Event]) -> list[Any]:
    for array in targets if done else ():
        # The launch waited for all the earlier events. Views share this list, so they wait for the launch too.
        (array.storage if type(array) is DeviceTensor else array).events[:] = done
    return targets


def _as_passed(argument: Argument, wanted: TensorDesc) -> TensorDesc:
    """How an array reaches the device. A small host array is put in order on the way."""
    is_small = argument.desc.size < _FEWEST_FOR_A_COPY_KERNEL
    return wanted if is_small and not argument.device else argument.desc


def _with_copies(recipe: Recipe, given: Mapping[str, TensorDesc], copied: set[str], device: DeviceInfo) -> Recipe:
    """The recipe for tensors that lie as given, with some of them copied before it or after it."""
    inputs, outputs = (
        {name: given.get(name, desc) for name, desc in each.items()} for each in (recipe.inputs, recipe.outputs)
    )
    whole = Recipe(recipe.name, inputs, outputs, device, recipe.constants & inputs.keys())
    copies = {name: f"copy_of_{name}" for name in copied}
    for name in sorted(copied & inputs.keys()):
        step = Step(copy_params(given[name], recipe.inputs[name]), {"input": name, "output": copies[name]})
        whole.add_step(step, recipe_for_step)
    whole.include(recipe, copies)
    for name in sorted(copied & outputs.keys()):
        step = Step(copy_params(recipe.outputs[name], given[name]), {"input": copies[name], "output": name})
        whole.add_step(step, recipe_for_step)
    return whole


def _checked(pack: Packer, name: str, params: Params | None) -> Packer:
    """Put the primitive's check of a host array's values, if it has one, before the packing."""
    if params is None or type(params).check_host_input is Params.check_host_input:
        return pack

    def check_and_pack(array: HostArray) -> HostArray:
        params.check_host_input(name, array)
        return pack(array)

    return check_and_pack
