"""JIT constants: Python values as exact, typed OpenCL C literals."""

import functools
from typing import Any, TypeAlias

import numpy as np

from ..core.dtypes import C_TYPES, dtype_name
from ..core.errors import CompileError

Constant: TypeAlias = "bool | int | float | str | np.generic | np.dtype[Any] | tuple[Constant, ...]"

_INTEGER_SUFFIXES = {"u32": "u", "i64": "L", "u64": "UL"}


def typed(value: Any) -> np.generic:
    """A number as the NumPy scalar that a kernel gets: `int` is 32 bits if it fits, and `float` is 32 bits."""
    if isinstance(value, np.generic):
        return np.float32(value) if value.dtype == np.float16 else value
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return np.int32(value) if -(2**31) <= value < 2**31 else np.array(value)[()]  # type: ignore[return-value]
    if isinstance(value, float):
        if abs(value) < 1e38:
            return np.float32(value)
        with np.errstate(over="ignore"):
            return np.float32(value)
    raise CompileError(f"{value!r} has no OpenCL type; use a bool, a 64-bit int, a float or a NumPy scalar")


def literal(value: Constant) -> str:
    """OpenCL C for a value. A dtype gives a type's name, a tuple an initialiser, and text a string."""
    if isinstance(value, int) and 0 <= value < 2**31:
        return str(int(value))
    if isinstance(value, np.dtype):
        return C_TYPES[dtype_name(value)]
    if isinstance(value, tuple):
        return _initialiser(value, repr(value))
    if isinstance(value, str):
        return _string_literal(value)
    number = typed(value)
    text = _float_literal(number) if isinstance(number, np.floating) else _integer_literal(number)
    return f"({text})" if text.startswith("-") else text


@functools.lru_cache(maxsize=1024)
def _initialiser(values: tuple[Constant, ...], _shown: str) -> str:
    """The cache also goes by how they are shown, which tells 1 from 1.0 and 0 from -0."""
    return "{" + ", ".join(map(literal, values)) + "}"


@functools.lru_cache(maxsize=256)
def _string_literal(text: str) -> str:
    safe = (chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(safe)}"'


def _float_literal(number: np.floating[Any]) -> str:
    single = number.dtype == np.float32
    if np.isfinite(number):
        return np.format_float_scientific(number, trim="0") + ("f" if single else "")
    name = "NAN" if np.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    return name if single else f"((double){name})"


def _integer_literal(number: np.generic) -> str:
    suffix, value = _INTEGER_SUFFIXES.get(dtype_name(number.dtype), ""), int(number.item())
    # C reads -2147483648 as the negation of a number that does not fit the type.
    if value in (-(2**31), -(2**63)):
        return f"{value + 1}{suffix} - 1"
    return f"{value}{suffix}"
