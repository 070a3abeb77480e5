"""Host memory for results, and lending host arrays to a CPU device."""

import types
import weakref
from typing import Any

import numpy as np
import pyopencl as cl

from ..dtypes import HostArray

_POOLED_FROM_BYTES = 2**20
"""Fresh memory costs a page fault per page, which for a large result takes longer than the kernel."""
_MAX_IDLE_BYTES = 2**29
_CACHE_LINE = 64
# With READ_ONLY, Intel's runtime copies an array that is not aligned to 128 bytes.
_IN_PLACE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR

# No lock guards this: blocks come back from the garbage collector, at any moment. Each step is atomic.
_idle: dict[int, HostArray] = {}


def empty(shape: tuple[int, ...], dtype: np.dtype[np.generic], size: int) -> HostArray:
    """An uninitialised array. A large one's memory is reused once it and all its views are gone."""
    nbytes = size * dtype.itemsize
    if nbytes < _POOLED_FROM_BYTES:
        return np.empty(shape, dtype)
    block = _take(nbytes + _CACHE_LINE)
    # NumPy makes `lease` the base of every view of it, because its own base is not an array.
    lease = np.frombuffer(block.data, np.uint8, nbytes, -block.ctypes.data % _CACHE_LINE)
    weakref.finalize(lease, _give_back, block).atexit = False
    return lease.view(dtype).reshape(shape)


def _take(nbytes: int) -> HostArray:
    for key, block in reversed(_idle.copy().items()):
        if nbytes <= block.size <= 2 * nbytes and _idle.pop(key, None) is block:
            return block
    return np.empty(nbytes, np.uint8)


def _give_back(block: HostArray) -> None:
    _idle[id(block)] = block
    held = 0
    for key, each in reversed(_idle.copy().items()):
        held += each.size
        if held > _MAX_IDLE_BYTES:
            _idle.pop(key, None)


def clear() -> None:
    _idle.clear()


def lend(context: cl.Context, array: HostArray) -> Any:
    """A buffer that is the contiguous array's own memory, or `None` for an empty array."""
    if not array.size:
        return None
    if not array.flags.writeable:
        # pyopencl insists on a writable array, though kernels take their inputs as const.
        interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        array = np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=array))
    return cl.Buffer(context, _IN_PLACE, 0, array)
