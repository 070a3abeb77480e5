"""`Model`: an ONNX model as a plain function, written in `ks.ops`."""

import collections
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ..core.errors import InputError
from ..execution.symbolic import Symbolic
from ..ops.arrays.arithmetic import is_array
from ..runtime.arrays import DeviceArray, as_host_array, download, is_on_device, to_device
from .graph import STANDARD_DOMAINS, Graph
from .interpreter import run_nodes, weights_of
from .reading import TYPES, ModelError, ModelSource, read_model, type_name


@dataclass(frozen=True)
class NodeArg:
    """A model's input or output, described as ONNX Runtime does."""

    name: str
    type: str
    """Such as `tensor(float)`."""
    shape: list[int | str | None]
    """A dynamic axis has its name, or `None`."""
    dtype: np.dtype[Any] | None
    has_shape: bool

    @classmethod
    def of(cls, info: Any) -> "NodeArg":
        tensor = info.type.tensor_type
        sizes = [each.dim_value if each.HasField("dim_value") else each.dim_param for each in tensor.shape.dim]
        shape = [None if each in ("", -1) else each for each in sizes]
        name = f"tensor({type_name(tensor.elem_type)})"
        return cls(info.name, name, shape, TYPES.get(tensor.elem_type), tensor.HasField("shape"))

    def accepted(self, given: Any) -> Any:
        """The array for this input, checked. A list takes the input's type."""
        if type(given) in (np.ndarray, DeviceArray) and (given.dtype, [*given.shape]) == (self.dtype, self.shape):
            return given
        array = given if is_array(given) else as_host_array(given, repr(self.name))
        if isinstance(given, list | tuple) and np.can_cast(array.dtype, np.dtype(self.dtype), "same_kind"):
            array = array.astype(self.dtype)
        if isinstance(array, Symbolic) and array.dtype.kind == "f" and np.dtype(self.dtype).kind == "f":
            array = array.astype(self.dtype)  # type: ignore[attr-defined]
        if array.dtype.newbyteorder("=") != self.dtype:
            raise InputError(f"the input {self.name!r} must be of type {self.dtype}, got {array.dtype}")
        sizes = zip(self.shape, array.shape, strict=False)
        fits = len(array.shape) == len(self.shape) and all(n == size for n, size in sizes if isinstance(n, int))
        if self.has_shape and not fits:
            raise InputError(f"the input {self.name!r} must have the shape {self.shape}, got {list(array.shape)}")
        return array


class Model:
    """Call it with the inputs, in order or by name. It returns its output, or a tuple of several.

    Within a `ks.Network` it adds its layers. On arrays it runs op by op, which an `InferenceSession` does much faster.
    """

    def __init__(self, source: ModelSource) -> None:
        proto, unsupported = read_model(source), collections.Counter[str]()
        opset = max((each.version for each in proto.opset_import if each.domain in STANDARD_DOMAINS), default=0)
        if opset > (newest := onnx.defs.onnx_opset_version()):
            unsupported[f"opset {opset} (the installed onnx package knows up to {newest})"] += 1
        self.graph = Graph(proto.graph, opset, unsupported)
        declared, self.outputs = [*map(NodeArg.of, proto.graph.input)], [*map(NodeArg.of, proto.graph.output)]
        self.inputs = [each for each in declared if each.name not in self.graph.weights]
        self.overridable = [each for each in declared if each.name in self.graph.weights]
        """Inputs for which the model has a default."""
        for info in (*proto.graph.input, *proto.graph.output):
            kind, number = info.type.WhichOneof("value"), info.type.tensor_type.elem_type
            is_optional = not number and info in proto.graph.output
            if kind not in ("tensor_type", None) or not (number in TYPES or is_optional):
                unsupported[f"inputs or outputs of type {type_name(number) if number else kind}"] += 1
        if unsupported:
            listed = (f"{what} ({count} times)" if count > 1 else what for what, count in sorted(unsupported.items()))
            raise ModelError("\n  ".join(["the model needs what is not supported:", *listed]))
        if undefined := self.graph.needs - {each.name for each in declared}:
            raise ModelError(f"the model is damaged: nothing defines {sorted(undefined)}")
        self.metadata = ModelMetadata(
            proto.producer_name,
            proto.graph.name,
            proto.domain,
            proto.doc_string,
            proto.graph.doc_string,
            proto.model_version,
            {each.key: each.value for each in proto.metadata_props},
        )

    def accepted(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs, checked, in the model's order."""
        needed = [each.name for each in self.inputs]
        if [*feed] == needed:
            return {each.name: each.accepted(feed[each.name]) for each in self.inputs}
        known = {each.name: each for each in (*self.inputs, *self.overridable)}
        if unknown := [name for name in feed if name not in known]:
            raise InputError(f"the model has no input {unknown[0]!r}; its inputs are {needed}")
        if missing := [name for name in needed if name not in feed]:
            raise InputError(f"the inputs {missing} are missing; the model's are {needed}")
        return {name: each.accepted(feed[name]) for name, each in known.items() if name in feed}

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        if len(inputs) > len(self.inputs):
            raise InputError(f"the model takes the inputs {[each.name for each in self.inputs]}, got {len(inputs)}")
        feed = self.accepted({each.name: array for each, array in zip(self.inputs, inputs, strict=False)} | named)
        on_host = not any(map(is_array, feed.values()))
        if on_host:
            feed = {name: to_device(array) for name, array in feed.items()}
        results = run_nodes(self.graph.nodes, weights_of(self.graph) | feed, self.graph.outputs)
        if on_host:
            results = [download(each) if is_on_device(each) else np.array(each) for each in results]
        return results[0] if len(results) == 1 else tuple(results)


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def load(source: ModelSource) -> Model:
    """Read a model from a path, from bytes or from an `onnx.ModelProto`. All that is unsupported is listed at once."""
    return Model(source)
