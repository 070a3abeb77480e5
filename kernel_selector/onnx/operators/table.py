"""The table of operators. A function's signature says what it supports.

Its positional parameters are the inputs, and its keywords the attributes. A `Literal`, or an `Only` annotation, limits
their values. It also gets `opset` and `output_count` if it has such keywords.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args, get_origin

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Only:
    """Limits an attribute to the values that pass a test."""

    test: Callable[[Any], bool]
    show: Callable[[Any], str] = repr


class Operator:
    def __init__(self, name: str, function: Callable[..., Any], most_outputs: int | None = None) -> None:
        self.name, self.function, self._most_outputs = name, function, most_outputs
        self.keywords = {key: each.annotation for key, each in inspect.signature(function).parameters.items()}

    def unsupported(self, attributes: Mapping[str, Any], outputs: Sequence[str]) -> Iterator[str]:
        for name, value in attributes.items():
            annotation = self.keywords.get(name)
            if not annotation or name in ("opset", "output_count"):
                yield f"the attribute {name!r}"
            elif get_origin(annotation) is Literal and value not in get_args(annotation):
                yield f"{name}={value!r}"
            for only in getattr(annotation, "__metadata__", ()):
                if not only.test(value):
                    yield f"{name}={only.show(value)}"
        if self._most_outputs and any(outputs[self._most_outputs :]):
            yield f"{len(outputs)} outputs"

    def __reduce__(self) -> tuple[Any, ...]:
        return (_named, (self.name,)) if self.name in OPERATORS else (Operator, (self.name, self.function))


OPERATORS: dict[str, Operator] = {}


def operator(*names: str, most_outputs: int | None = None) -> Callable[[F], F]:
    def register(function: F) -> F:
        OPERATORS.update({name: Operator(name, function, most_outputs) for name in names})
        return function

    return register


def _named(name: str) -> Operator:
    return OPERATORS[name]
