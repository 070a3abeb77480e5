"""`InferenceSession`: a stand-in for ONNX Runtime's."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.device_info import DeviceInfo
from ..core.errors import InputError
from ..core.tensor import TensorDesc
from ..execution.symbolic import NoValuesError
from ..network.network import Network, Precision
from ..network.plan import NetworkPlan
from ..network.schedule import Schedule
from ..network.tracing import Tensor
from ..runtime.arrays import DeviceArray, download, is_on_device, to_device
from ..runtime.device import Device, DeviceLike
from .graph import Node
from .interpreter import run_node, run_nodes, weights_of
from .model import Model, ModelMetadata, NodeArg
from .reading import ModelSource

PROVIDER = "KernelSelectorExecutionProvider"
_MOST_NETWORKS = 8
_FEWEST_KEPT_ON_DEVICE = 1024
"""A later node's constant of this many elements is a weight rather than a shape or a list of axes."""


@dataclass(frozen=True, eq=False)
class _Rest:
    """What is left to do after the network: the nodes that wait for a count or other values, and their constants."""

    nodes: list[Node]
    constants: dict[str, Any]


class InferenceSession:
    """All that does not depend on a count runs as a network, and the rest as op calls on device arrays.

    Threads may share a session, and it pickles. `sess_options`, `providers` and `provider_options` are ignored.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource | Model,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        precision: Precision = "f32",
        device: DeviceLike = None,
        optimize: bool = True,
        limits: DeviceInfo | str | None = None,
    ) -> None:
        self.model = path_or_bytes if isinstance(path_or_bytes, Model) else Model(path_or_bytes)
        self._options: dict[str, Any] = {
            "precision": precision,
            "device": device,
            "optimize": optimize,
            "limits": limits,
        }
        self._networks: dict[tuple[tuple[str, ...], tuple[str, ...]], Network] = {}
        self._uploaded: dict[tuple[str, Device], DeviceArray] = {}
        self.network()  # checks the options

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """The named outputs, or all. With any device array among the inputs they are device arrays."""
        if not isinstance(input_feed, Mapping):
            raise InputError(f"input_feed must be a dictionary of arrays by name, got {type(input_feed).__name__}")
        feed = self.model.accepted(input_feed)
        wanted = self._output_names(output_names)
        network, arrays = self.network(tuple(feed), wanted), list(feed.values())
        on_device = any(map(is_on_device, arrays))
        if not on_device and (plan := network.plan(*arrays)).structure.skeleton[1].nodes:
            arrays = [to_device(each, plan.device) for each in arrays]  # so that the results stay there
        values, rest = network(*arrays)
        if not (rest.nodes or rest.constants):
            return [values[name] for name in wanted]
        plan = network.plan(*arrays)
        values |= {name: self._for_op_calls(name, array, plan.device) for name, array in rest.constants.items()}
        results = run_nodes(rest.nodes, values, wanted)
        if on_device:
            return [each.copy() if is_on_device(each) else to_device(each, plan.device) for each in results]
        return [download(each) if is_on_device(each) else np.array(each) for each in results]

    def plan(self, input_feed: Mapping[str, Any]) -> NetworkPlan:
        """The plan of the network that runs for inputs like these."""
        feed = self.model.accepted(input_feed)
        return self.network(tuple(feed)).plan(*feed.values())

    def schedule(self, input_feed: Mapping[str, Any], device: DeviceInfo) -> Schedule:
        """The layers and their kernels for a device that may be absent. Nothing is compiled."""
        feed = self.model.accepted(input_feed)
        descs = [TensorDesc.create(shape=each.shape, dtype=each.dtype) for each in feed.values()]
        return self.network(tuple(feed)).schedule(descs, device)[0]

    def network(self, inputs: tuple[str, ...] | None = None, outputs: tuple[str, ...] | None = None) -> Network:
        """The network for some of the model's inputs and outputs; by default, all."""
        names = tuple(each.name for each in self.model.inputs) if inputs is None else inputs
        key = (names, outputs or self.model.graph.outputs)
        if not (network := self._networks.get(key)):
            if len(self._networks) >= _MOST_NETWORKS:
                self._networks.clear()
            network = self._networks.setdefault(
                key, Network(functools.partial(_trace, self.model, *key), **self._options)
            )
        return network

    def get_inputs(self) -> list[NodeArg]:
        return list(self.model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self.model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self.model.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self.model.metadata

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def _output_names(self, names: Sequence[str] | None) -> tuple[str, ...]:
        known = self.model.graph.outputs
        if isinstance(names, str) or not set(names or ()) <= set(known):
            raise InputError(f"output_names must be None or a list of some of {list(known)}, got {names!r}")
        return tuple(names or known)

    def _for_op_calls(self, name: str, array: Any, device: Device) -> Any:
        """A weight is uploaded once."""
        weight = self.model.graph.weights.get(name)
        if not weight or array is not weight.values or array.size < _FEWEST_KEPT_ON_DEVICE:
            return array
        if (name, device) not in self._uploaded:
            self._uploaded[name, device] = to_device(array, device)
        return self._uploaded[name, device]

    def __reduce__(self) -> tuple[Any, ...]:
        device = self._options["device"]
        options: dict[str, Any] = self._options | {"device": device if isinstance(device, str | int) else None}
        return functools.partial(InferenceSession, **options), (self.model,)


def _trace(
    model: Model, inputs: Sequence[str], outputs: Sequence[str], *tensors: Tensor
) -> tuple[dict[str, Tensor], _Rest]:
    """Run the nodes that need no values. Returns the tensors that the outputs and the other nodes need."""
    values = weights_of(model.graph) | dict(zip(inputs, tensors, strict=True))
    waiting = []
    for node in model.graph.nodes:
        try:
            if not node.needs <= values.keys():
                raise NoValuesError
            run_node(node, values)
        except NoValuesError:
            waiting.append(node)
    needed, rest = set(outputs), []
    for node in reversed(waiting):
        if needed.intersection(node.outputs):
            needed |= node.needs
            rest.append(node)
    known = {name: value for name, value in values.items() if name in needed}
    constants = {name: known.pop(name) for name in list(known) if not isinstance(known[name], Tensor)}
    return known, _Rest(rest[::-1], constants)
