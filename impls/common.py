"""Rules of thumb that the built-in kernels share."""

import functools
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

import kernel_selector as ks
from kernel_selector.primitives.reduction.axes import Lines

P = TypeVar("P", bound=ks.Params)

FLOAT_BYTES = 4
LARGEST_GROUP = 1024
"""No kernel asks for a larger work-group: it is the limit of most GPUs."""
WIDEST_LOAD_BYTES = 16
"""What a GPU's work-item loads in one instruction."""
CACHE_LINE_ITEMS = 32
"""The neighbouring work-items that read a whole cache line of a GPU, with a float each."""
VECTOR_LANES = 16
"""The lanes of OpenCL's widest vector, in which the CPU kernels work."""
BAKE_LENGTH_FROM_ROWS = 4096
"""With this many short rows, compiling their length in is worth a program of its own."""
_TASKS_PER_CORE = 4
"""More even out the cores' loads, but each has a cost."""
_ELEMENTS_PER_WORKER = 32_768
_ELEMENTS_FOR_ONE_WORKER = 131_072
"""Up to this, waking other cores costs more than they save."""
_ITEMS_PER_UNIT = 2048
"""The work-items that a large GPU's compute unit keeps resident."""
_PRIVATE_VECTORS_ON_A_GPU = 32
_FLOATS_IN_AVX2 = 128
"""16 registers of 8 floats. NEON's 32 of 4 hold as many."""


class Reference(ks.Kernel[P]):
    """A plain kernel for any layout and padding."""

    layouts = ks.ALL_LAYOUTS
    padding = True

    def priority(self, params: P, device: ks.DeviceInfo) -> ks.Priority:
        return ks.Priority.REFERENCE


def on_cpu(device: ks.DeviceInfo, level: ks.Priority = ks.Priority.OPTIMIZED) -> ks.Priority:
    """The priority of a kernel made for CPUs."""
    return level if device.is_cpu else ks.Priority.LAST_RESORT


def on_gpu(device: ks.DeviceInfo, level: ks.Priority = ks.Priority.OPTIMIZED) -> ks.Priority:
    """The priority of a kernel made for GPUs."""
    return ks.Priority.LAST_RESORT if device.is_cpu else level


def specialized_if(suits: bool) -> ks.Priority:
    return ks.Priority.SPECIALIZED if suits else ks.Priority.GENERAL


def require_contiguous_rows(lines: Lines) -> Iterator[str]:
    """Why vectors of 16 cannot run along each line, if they cannot."""
    if lines.inner > 1 or lines.length < 16:
        yield f"it needs contiguous rows of 16 or more, got {lines.length} elements {lines.inner} apart"


def require_interleaved_lines(lines: Lines) -> Iterator[str]:
    """Why the lines do not suit a kernel that puts several rows of them in a vector of 16, if they do not."""
    if not 1 < lines.inner < 16:
        yield f"it needs 2 to 15 lines side by side, got {lines.inner}"


def workers(device: ks.DeviceInfo, tasks: int, elements: int) -> int:
    """How many work-items, each a work-group of its own, should share a CPU's tasks that touch so many elements."""
    most = 1 if elements <= _ELEMENTS_FOR_ONE_WORKER else elements // _ELEMENTS_PER_WORKER
    return min(tasks, _TASKS_PER_CORE * device.compute_units, most)


def private_vectors(device: ks.DeviceInfo, wanted: int) -> int:
    """How long a private array may be. A GPU reserves one for each work-item that it could run: gigabytes."""
    return min(wanted, _PRIVATE_VECTORS_ON_A_GPU) if device.kind == "gpu" else wanted


def transposes_in_registers(device: ks.DeviceInfo) -> bool:
    """With less room than AVX2 or NEON have, a 16 by 16 square only spills. llvmpipe needs a minute to compile one."""
    return not device.is_cpu or device.simulated or device.vector_width * device.vector_registers >= _FLOATS_IN_AVX2


def formula_args(formula: ks.Formula) -> ks.StageArgs:
    """What `include/formula.cl.j2` needs."""
    return ks.StageArgs(
        constants={"INPUT_TYPES": formula.input_types, "TERMS": formula.terms, "NUMBERS": len(formula.numbers)},
        scalars={f"number{place}": number for place, number in enumerate(formula.numbers)},
    )


def divisors(**values: int) -> dict[str, int | np.uint32]:
    """The scalars for `include/quotient.cl.j2`: each value, and its magic number."""
    magic = {f"{name}_magic": np.uint32((ks.ceil_pow2(n) - n << 32) // n + 1) for name, n in values.items()}
    return {**values, **magic}


def full_load(device: ks.DeviceInfo) -> int:
    """The work-items that keep a GPU busy."""
    return device.compute_units * _ITEMS_PER_UNIT


def clamp(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))


def floor_pow2(n: int) -> int:
    return 1 << (max(n, 1).bit_length() - 1)


@functools.lru_cache(maxsize=1024)
def scratch(dtype: Any, *shape: int) -> ks.TensorDesc:
    return ks.TensorDesc(shape=shape, dtype=dtype)
