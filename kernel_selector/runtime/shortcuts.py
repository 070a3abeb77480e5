"""Every use of a private name of pyopencl or of Python. Each saves time on a path that is often taken.

`pyproject.toml` bounds pyopencl's version for their sake.
"""

import ctypes
import functools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl
from pyopencl import invoker
from pyopencl.array import Array

A = TypeVar("A", bound=Array)


def _read(queue: Any, buffer: Any, array: Any, start: int = 0) -> Any:
    return cl.enqueue_copy(queue, array, buffer, src_offset=start)


# `enqueue_copy` takes 3 us to choose between these.
read_buffer: Callable[..., cl.Event] = getattr(cl._cl, "_enqueue_read_buffer", _read)
write_buffer: Callable[..., cl.Event] = getattr(cl._cl, "_enqueue_write_buffer", cl.enqueue_copy)

# Without its disk cache, pyopencl compiles the same Python for each kernel object: a fifth of a network's planning.
if generate := getattr(invoker, name := "_generate_enqueue_and_set_args_module", None):
    setattr(invoker, name, functools.lru_cache(maxsize=1024)(generate))


def new_array(
    array_type: type[A],
    device: Any,
    buffer: Any,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    strides: tuple[int, ...],
    size: int,
    events: list[cl.Event],
) -> A:
    """An array on a `Device`. The last four arguments select the constructor that checks nothing, and saves 10 us."""
    return array_type(
        None, shape, dtype, "C", device.memory.pool, buffer, 0, strides, events, None,
        True, size, device.context, device.queue,
    )  # fmt: skip


def new_view(array: A, shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> A:
    """Another view of an array's buffer, with strides and offset in bytes."""
    return type(array)(
        None, shape, array.dtype, "C", array.allocator, array.base_data, offset, strides, array.events, None,
        True, math.prod(shape), array.context, array.queue,
    )  # fmt: skip


def launch_loop(
    queue: cl.CommandQueue, launches: Sequence[tuple[cl.Kernel, tuple[int, ...], tuple[int, ...]]]
) -> Callable[[], None]:
    """A function that enqueues kernels with their global and local sizes.

    pyopencl asks for an event with each launch, which doubles a GPU's pause between two. So where the OpenCL library
    can be reached through pyopencl's own, it is called directly. A launch that it refuses goes to pyopencl, to raise.
    """
    enqueue = getattr(ctypes.CDLL(cl._cl.__file__), "clEnqueueNDRangeKernel", lambda *_: -1)
    calls = []
    for launch in launches:
        # These are arguments that ctypes has no need to convert again.
        sizes = [ctypes.byref((ctypes.c_size_t * len(size))(*size)) for size in launch[1:]]
        handles = [ctypes.c_void_p.from_param(each.int_ptr) for each in (queue, launch[0])]
        calls.append((launch, (*handles, len(launch[1]), None, *sizes, 0, None, None)))

    def loop() -> None:
        for launch, arguments in calls:
            if enqueue(*arguments):
                cl.enqueue_nd_range_kernel(queue, *launch)

    return loop


def variable_reader(names: Sequence[str]) -> Callable[[], Iterable[Any]]:
    """Reads environment variables. `os.environ.get` takes about 1 us for an unset name; its dictionary, 20 ns."""
    raw = getattr(os.environ, "_data", None)
    if raw is None:
        return functools.partial(map, os.environ.get, names)
    return functools.partial(map, raw.get, [os.environ.encodekey(name) for name in names])
