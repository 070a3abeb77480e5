"""`Network`: a function written in `ks.ops`, traced and compiled for each set of input shapes."""

import collections
import dataclasses
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, TypeAlias, get_args

from ..core.device_info import DeviceInfo
from ..core.errors import InputError
from ..core.tensor import TensorDesc
from ..execution.binding import Binding, copy_params
from ..execution.dispatch import selection_state
from ..execution.limits import within_limits
from ..execution.plan import compile
from ..execution.signature import Argument, common_device, signatures
from ..execution.symbolic import Symbolic
from ..execution.workloads import note_use
from ..runtime.device import Device, DeviceLike, device_info, get_device
from .arena import Arena
from .kernel_choice import KernelChooser
from .passes.choose_layouts import choose_layouts
from .passes.fold_batch_norms import fold_batch_norms
from .passes.fold_factors import fold_factors
from .passes.fold_offsets import fold_offsets
from .passes.fuse_elementwise import fuse_elementwise
from .passes.fuse_post_ops import fuse_post_ops
from .passes.join_chains import join_chains
from .passes.lift_past_views import lift_past_views
from .passes.lower_precision import lower_precision, pin_last_products, unpin_converting_products
from .passes.merge_duplicates import merge_duplicates
from .passes.merge_siblings import merge_siblings
from .passes.merge_split_parts import merge_split_parts
from .passes.name_activations import name_activations
from .passes.nest_concats import nest_concats
from .passes.remove_dead_layers import remove_dead_layers
from .plan import NetworkPlan
from .schedule import Schedule
from .tracing import Structure, trace

Precision: TypeAlias = Literal["f32", "f16"]

MOST_PLANS = 16
"""A network keeps the plans of this many sets of input shapes: those used last."""
_MOST_BINDINGS = 64


@dataclasses.dataclass
class _Bound:
    """A plan, bound to one kind of arguments."""

    key: Hashable
    plan: NetworkPlan
    binding: Binding
    copies: list[tuple[int, Callable[[Any], Any]]]
    """For each device array that is not dense, the plan that makes it so."""

    def dense(self, arrays: list[Any]) -> list[Any]:
        for place, copy in self.copies:
            arrays[place] = copy(arrays[place])
        return arrays


class Network:
    """Call it as you would the function. Host arrays give NumPy arrays; device arrays give device arrays, at once.

    The function runs once for each set of input shapes and types, on symbolic tensors, and the arrays that it closes
    over are copied then. Threads may share a network. It pickles if its function does.

    `optimize=False` leaves the passes out. `limits`, a record or the name of one, plans as for that device.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        precision: Precision = "f32",
        device: DeviceLike = None,
        *,
        optimize: bool = True,
        limits: DeviceInfo | str | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"a network is made from a function, got {function!r}")
        if precision not in get_args(Precision):
            raise InputError(f"precision must be 'f32' or 'f16', got {precision!r}")
        self.function, self.precision, self.optimize = function, precision, optimize
        self._device, self.limits = device, device_info(limits) if limits else None
        self._plans: collections.OrderedDict[Hashable, NetworkPlan] = collections.OrderedDict()
        self._bound: dict[Hashable, _Bound] = {}
        self._arenas: collections.defaultdict[Device, Arena] = collections.defaultdict(Arena)
        self._lock = threading.RLock()

    def __call__(self, *inputs: Any) -> Any:
        if any(isinstance(each, Symbolic) for each in inputs):  # as a part of another network
            return self.function(*inputs)
        arrays = list(inputs)
        bound = self._bind(arrays)
        return bound.plan.structure.filled(iter(bound.binding.results(bound.dense(arrays))))

    def profile(self, *inputs: Any) -> list[float]:
        """Run once, and return the seconds on the device of each of the plan's `layers`."""
        arrays = list(inputs)
        bound = self._bind(arrays)
        seconds = [each.end - each.start for each in bound.binding.profile(bound.dense(arrays))]
        return [sum(seconds[launches]) for _, launches in bound.plan.launches_by_layer()]

    def plan(self, *inputs: Any) -> NetworkPlan:
        """The plan for inputs like these."""
        return self._bind(list(inputs)).plan

    def schedule(self, inputs: Sequence[TensorDesc], device: DeviceInfo) -> tuple[Schedule, Structure]:
        """Trace the function and run the passes. That needs no driver."""
        topology, structure = trace(self.function, inputs, device)
        chooser = KernelChooser(device)
        remove_dead_layers(topology)
        if self.optimize:
            merge_duplicates(topology)
        if self.precision == "f16":
            pin_last_products(topology)
        if self.optimize:
            nest_concats(topology)
            merge_split_parts(topology)
            remove_dead_layers(topology)
            fold_batch_norms(topology)
            unpin_converting_products(topology)
            fuse_elementwise(topology)
            fold_offsets(topology, chooser)
            fold_factors(topology, chooser)
            lift_past_views(topology)
            fuse_elementwise(topology)
            name_activations(topology)
            fuse_post_ops(topology, chooser)
            merge_siblings(topology, chooser)
        if self.precision == "f16":
            lower_precision(topology, chooser)
            if self.optimize:
                fuse_elementwise(topology)  # takes the casts in
        if self.optimize:
            join_chains(topology, chooser)
        return choose_layouts(topology, chooser, self.optimize), structure

    def _bind(self, arrays: list[Any]) -> _Bound:
        names = [f"input{place}" for place in range(len(arrays))]
        found, state = signatures(arrays, names), selection_state()
        with self._lock:
            if not (bound := self._bound.get(key := (state, *found))):
                if len(self._bound) >= _MOST_BINDINGS:
                    self._bound.clear()
                arguments = [Argument.read(None, *pair) for pair in zip(names, found, strict=True)]
                bound = self._bound[key] = self._bind_arguments(arguments, state)
            self._plans.move_to_end(bound.key)
        return bound

    def _bind_arguments(self, arguments: list[Argument], state: Hashable) -> _Bound:
        device = common_device(arguments, None if self._device is None else get_device(self._device)) or get_device()
        info = self.limits.as_run_on(device.info) if self.limits else device.info
        descs = tuple(_as_taken(each, info) for each in arguments)
        if (key := (state, device, descs)) not in self._plans:
            if len(self._plans) >= MOST_PLANS:
                oldest, _ = self._plans.popitem(last=False)
                self._bound = {found: each for found, each in self._bound.items() if each.key != oldest}
            arena = self._arenas[device]
            self._plans[key] = within_limits(
                info, lambda limits: NetworkPlan(*self.schedule(descs, limits), limits, device, arena)
            )
            for task in self._plans[key].layers:
                note_use(task.params)
        copies: list[tuple[int, Callable[[Any], Any]]] = [
            (place, compile(copy_params(each.desc, desc), device))
            for place, (each, desc) in enumerate(zip(arguments, descs, strict=True))
            if each.device and each.desc != desc
        ]
        dense = [dataclasses.replace(each, desc=desc) for each, desc in zip(arguments, descs, strict=True)]
        return _Bound(key, self._plans[key], self._plans[key].bind(dense), copies)

    def __reduce__(self) -> tuple[Any, ...]:
        """A device travels only if it was given by name or number."""
        device = self._device if isinstance(self._device, str | int) else None
        return type(self), (self.function, self.precision, device), {"optimize": self.optimize, "limits": self.limits}


def _as_taken(argument: Argument, device: DeviceInfo) -> TensorDesc:
    """Dense; and f32 for f64, where the device has nothing better."""
    narrows = argument.desc.dtype == "f64" and not device.has_fp64
    return TensorDesc(shape=argument.desc.shape, dtype="f32" if narrows else argument.desc.dtype)
