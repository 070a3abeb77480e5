"""`Graph`: a model's nodes, checked against the supported operators and put in order."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import onnx

from ..execution.constants import Constant
from .idioms import with_idioms_joined
from .operators import OPERATORS
from .operators.table import Operator
from .reading import TYPES, ModelError, read_tensor, type_name

FIRST_OPSET = 9
STANDARD_DOMAINS = ("", "ai.onnx")


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    operator: Operator
    inputs: tuple[str, ...]
    """`""` stands for one that is left out."""
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    needs: frozenset[str]
    """The inputs, and the values that its branches take from outside."""

    def __str__(self) -> str:
        return f"{self.operator.name} {self.name!r}"


class Graph:
    """`unsupported` collects all that cannot be run, here and in branches, so that it can be reported at once."""

    def __init__(self, proto: Any, opset: int, unsupported: collections.Counter[str]) -> None:
        self._opset, self._unsupported = opset, unsupported
        self.weights: dict[str, Constant] = {}
        """Held as constants, so that every trace shares their memory and their packed forms."""
        for tensor in (*proto.initializer, *proto.sparse_initializer):
            if (values := self._tensor(tensor)) is not None:
                self.weights[getattr(tensor, "values", tensor).name] = Constant.of(values)
        self.outputs = tuple(each.name for each in proto.output)
        nodes = [node for each in proto.node if (node := self._node(each))]
        overridable = {each.name for each in proto.input}
        fixed = {name: constant.values for name, constant in self.weights.items() if name not in overridable}
        self.nodes = _in_order(with_idioms_joined(nodes, fixed), self.outputs)
        own = {*self.weights, *(name for each in proto.node for name in each.output)}
        self.needs = frozenset(self.outputs).union(*(node.needs for node in self.nodes)) - own
        """The names that it uses and does not define: its inputs, or for a branch the values around it."""

    def _tensor(self, tensor: Any) -> Any:
        if (number := getattr(tensor, "values", tensor).data_type) in TYPES:
            return read_tensor(tensor)
        self._unsupported[f"tensors of type {type_name(number)}"] += 1
        return None

    def _node(self, proto: Any) -> Node | None:
        standard = proto.domain in STANDARD_DOMAINS
        operator = OPERATORS.get(proto.op_type) if standard else None
        attributes = {each.name: self._attribute(each) for each in proto.attribute}
        if not operator:
            self._unsupported[repr(proto.op_type if standard else f"{proto.domain}.{proto.op_type}")[1:-1]] += 1
            return None
        if self._opset < FIRST_OPSET and _version(operator.name, self._opset) != _version(operator.name, FIRST_OPSET):
            self._unsupported[f"{operator.name} of opset {self._opset} (it takes opsets from {FIRST_OPSET} on)"] += 1
        outputs = tuple(proto.output)
        self._unsupported.update(f"{operator.name} with {each}" for each in operator.unsupported(attributes, outputs))
        branches = (name for each in attributes.values() if isinstance(each, Graph) for name in each.needs)
        needs = frozenset([*proto.input, *branches]) - {""}
        context = {"opset": self._opset, "output_count": len(outputs)}
        attributes |= {name: value for name, value in context.items() if name in operator.keywords}
        return Node(proto.name or next(iter(outputs), ""), operator, tuple(proto.input), outputs, attributes, needs)

    def _attribute(self, attribute: Any) -> Any:
        try:
            value = onnx.helper.get_attribute_value(attribute)
        except ValueError as error:
            raise ModelError(f"the attribute {attribute.name!r} is damaged: {error!r}") from None
        if isinstance(value, onnx.GraphProto):
            return Graph(value, self._opset, self._unsupported)
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return self._tensor(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _version(operator: str, opset: int) -> int:
    """The opset in which the operator last changed, or minus the given one if it does not exist yet."""
    try:
        return int(onnx.defs.get_schema(operator, opset).since_version)
    except onnx.defs.SchemaError:
        return -opset


def _in_order(nodes: list[Node], outputs: Iterable[str]) -> list[Node]:
    """The nodes that the outputs need, each after those that it reads from, and otherwise in the file's order."""
    producers = {name: node for node in nodes for name in node.outputs}
    place = {node: number for number, node in enumerate(nodes)}
    needed, pending = set(), [producers[name] for name in outputs if name in producers]
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += [producers[name] for name in node.needs if name in producers]

    done: dict[Node, None] = {}
    started, pending = set(), sorted(needed, key=place.__getitem__, reverse=True)
    while pending:
        node = pending[-1]
        missing = {producers[name] for name in node.needs if name in producers and producers[name] not in done}
        if missing and node in started:
            raise ModelError(f"the model is damaged: {node} depends on its own result")
        started.add(node)
        pending += sorted(missing, key=place.__getitem__, reverse=True)
        if not missing:
            done[pending.pop()] = None
    return list(done)
