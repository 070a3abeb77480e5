"""Finds ReLU, clamps, SiLU, GELU and hard swish in expressions, and puts the one operator in their place.

That is cheaper to compute, and a kernel that takes only activations can then fuse it.
"""

import math
from typing import Any

from ...core.expression import Expression, Operation
from ..topology import Topology

_X = "x"
_ERF_PLUS_ONE = [("add", ("erf", scaled), 1) for scaled in (("div", _X, math.sqrt(2)), ("mul", _X, math.sqrt(0.5)))]
_SIX_AT_MOST = ("clamp", ("add", _X, 3), 0, 6)
_SPELLINGS: list[tuple[str, Any]] = [
    ("relu", ("max", _X, 0)),
    ("silu", ("mul", _X, ("sigmoid", _X))),
    ("hard_swish", ("mul", _X, ("clamp", ("linear", _X, 1 / 6, 0.5), 0, 1))),
    ("hard_swish", ("mul", _X, ("div", _SIX_AT_MOST, 6))),
    ("hard_swish", ("div", ("mul", _X, _SIX_AT_MOST), 6)),
    *(("gelu", ("mul", ("mul", _X, each), 0.5)) for each in _ERF_PLUS_ONE),
    *(("gelu", ("mul", ("mul", _X, 0.5), each)) for each in _ERF_PLUS_ONE),
    *(("gelu", ("mul", _X, ("mul", each, 0.5))) for each in _ERF_PLUS_ONE),
]
_ROUNDING = 1e-7


def name_activations(topology: Topology) -> None:
    for layer in topology.layers:
        if layer.has_role("elementwise") and layer.outputs[0].desc.dtype in ("f16", "f32"):
            expression = layer.params.expression
            clamped = tuple(_as_clamp(operation, expression) for operation in expression)
            named = tuple(_named(clamped, place) for place in range(len(expression)))
            if named != expression and all(each.desc.dtype in ("f16", "f32") for each in layer.inputs):
                layer.op = layer.params.replace(expression=_without_unused(named))


def _as_clamp(operation: Operation, expression: Expression) -> Operation:
    match operation:
        case ("min", str(raised), int(high) | float(high)) if raised.startswith("t"):
            match expression[int(raised[1:])]:
                case ("max", str(value), int(low) | float(low)) if low <= high:
                    return ("clamp", value, low, high)
    return operation


def _named(expression: Expression, place: int) -> Operation:
    for name, spelling in _SPELLINGS:
        if len(found := _operands_for_x(spelling, f"t{place}", expression) or ()) == 1:
            return (name, *found)
    return expression[place]


def _operands_for_x(pattern: Any, operand: Any, expression: Expression) -> set[str] | None:
    """What stands where the pattern has x, if the operand has its form."""
    if pattern == _X:
        return {operand} if isinstance(operand, str) else None
    if not isinstance(pattern, tuple):
        return set() if not isinstance(operand, str) and math.isclose(pattern, operand, rel_tol=_ROUNDING) else None
    if not str(operand).startswith("t") or (operation := expression[int(operand[1:])])[0] != pattern[0]:
        return None
    for operands in (operation[1:], operation[:0:-1])[: 2 if pattern[0] in ("add", "mul", "max") else 1]:
        parts = [_operands_for_x(*pair, expression) for pair in zip(pattern[1:], operands, strict=True)]
        if None not in parts and len(found := set().union(*filter(None, parts))) <= 1:
            return found
    return None


def _without_unused(expression: Expression) -> Expression:
    needed: set[Any] = {f"t{len(expression) - 1}"}
    for place in reversed(range(len(expression))):
        if f"t{place}" in needed:
            needed.update(expression[place][1:])
    kept = [place for place in range(len(expression)) if f"t{place}" in needed]
    names: dict[Any, str] = {f"t{old}": f"t{new}" for new, old in enumerate(kept)}
    return tuple(tuple(names.get(each, each) for each in expression[place]) for place in kept)
