"""Replaces a chain of layers by one primitive that does the work of them all, if its kernel ranks as high as theirs."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator

from ...codegen.kernel import Priority
from ...core.errors import InputError, NoKernelError
from ...core.expression import renamed
from ...core.params import Params
from ...selection.registry import current_registry
from ..kernel_choice import KernelChooser
from ..topology import Layer, Topology, Value, elementwise_params
from .fuse_elementwise import operand_names

_LONGEST = 4


def join_chains(topology: Topology, chooser: KernelChooser) -> None:
    """The joint layer runs where the last of the chain did, since all its inputs are ready by then."""
    private, replaced = topology.private_values(), dict[Layer, Layer | None]()
    joiners = [each for each in current_registry().primitives().values() if "joining" in vars(each)]
    for layer in topology.layers:
        chain = [] if layer in replaced else _chain_from(layer, private)
        ordered = [*chain[:1], *(_reading_first(each, before.outputs[0]) for before, each in itertools.pairwise(chain))]
        for length in range(len(chain), 1, -1):
            if joint := next(_joint_layers(ordered[:length], joiners, chooser), None):
                replaced |= dict.fromkeys(chain[:length]) | {chain[length - 1]: joint}
                break
    topology.layers = [new for layer in topology.layers if (new := replaced.get(layer, layer))]


def _chain_from(first: Layer, private: dict[Value, Layer]) -> list[Layer]:
    """Each layer is the only reader of the one before. Unless elementwise, it has that only as its first input."""
    chain: list[Layer] = []
    layer: Layer | None = first
    while layer and isinstance(layer.op, Params) and not layer.kernel and len(chain) < _LONGEST:
        chain.append(layer)
        result, *others = layer.outputs
        layer = None if others else private.get(result)
        if layer and result in layer.inputs[1:] and not layer.has_role("elementwise"):
            break
    return chain


def _reading_first(layer: Layer, value: Value) -> Layer:
    """An equal layer whose first input is `value`."""
    if not layer.has_role("elementwise"):
        return layer
    operands = list(dict.fromkeys([value, *layer.inputs]))
    expression = renamed(layer.params.expression, operand_names(layer, operands), 0)
    return dataclasses.replace(
        layer, op=elementwise_params(operands, expression, layer.outputs[0].desc), inputs=operands
    )


def _joint_layers(chain: list[Layer], joiners: list[type[Params]], chooser: KernelChooser) -> Iterator[Layer]:
    def priority(params: Params) -> int:
        choice = chooser.best(params, None)
        return choice.kernel.priority(choice.params, chooser.device)

    counted = [(layer.inputs, len(layer.params.own_inputs())) for layer in chain]
    inputs = [chain[0].inputs[0], *(value for values, own in counted for value in values[1:own])]
    inputs += [value for values, own in counted for value in values[own:]]
    results = [value.desc.plain() for value in chain[-1].outputs]
    for joiner in joiners:
        with contextlib.suppress(InputError, NoKernelError):
            params = joiner.joining([layer.params for layer in chain])
            if params and [each.plain() for each in params.outputs().values()] == results:
                constants = tuple(name for name, value in zip(params.inputs(), inputs, strict=True) if value.constant)
                own = priority(params := params.replace(constant_inputs=constants))
                if own > Priority.REFERENCE and all(own >= priority(layer.params) for layer in chain):
                    fused = [each for layer in chain for each in layer.fused]
                    yield Layer(params, inputs, chain[-1].outputs, chain[0].name, fused=fused)
