"""What the framework itself costs: warm calls, selection, first calls, import and scratch memory."""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import kernel_selector as ks

from . import suites
from .measure import Timer, params_of
from .report import markdown

_IMPORT = "import time; start = time.perf_counter(); import kernel_selector; print(time.perf_counter() - start)"
_FIRST_CALL = """
import sys, time
import kernel_selector as ks
from benchmarks import suites
workload = suites.standard()[int(sys.argv[1])]
inputs = workload.inputs()
start = time.perf_counter()
getattr(ks.ops, workload.op)(*inputs, **workload.attributes)
print(time.perf_counter() - start)
"""


def _in_new_process(code: str, *arguments: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        empty = {"KERNEL_SELECTOR_CACHE_DIR": cache, "POCL_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache}
        return float(subprocess.check_output([sys.executable, "-c", code, *arguments], env={**os.environ, **empty}))


def overheads() -> None:
    """Measure the framework's own costs, for one standard workload of each op."""
    device = ks.get_device()
    timer, queue = Timer(0.2, gpu=True), device.queue
    rows = []
    for op, group in itertools.groupby(enumerate(suites.standard()), lambda item: item[1].op):
        number, workload = next(group)
        arrays = [ks.to_device(array) for array in workload.inputs()]
        params = params_of(workload, arrays)
        plan, function = ks.compile(params), getattr(ks.ops, op)
        attributes = {**workload.attributes, **({"padded": True} if op.endswith("nms") else {})}
        buffers = [array.base_data for array in arrays] + plan.launcher.allocate()

        # Only the time until the call returns, with the queue idle before it.
        samples = np.empty((100, 2))
        for sample in samples:
            queue.finish()
            start = time.perf_counter()
            function(*arrays, **attributes)
            sample[0] = time.perf_counter() - start
            queue.finish()
            start = time.perf_counter()
            plan.launcher.enqueue(queue, buffers)
            sample[1] = time.perf_counter() - start
        whole, bare = np.median(samples, 0) * 1e6
        selecting = timer(functools.partial(ks.select, params))
        first = _in_new_process(_FIRST_CALL, str(number))
        rows.append((op, f"{whole - bare:.1f}", f"{selecting:.0f}", f"{first:.2f}", f"{plan.scratch_bytes / 1e6:.2f}"))
    print(
        markdown(
            ("Op", "Warm call above its launches, µs", "`ks.select`, µs", "First call, s", "Scratch, MB"),
            rows,
        )
    )
    print(f"\n`import kernel_selector` takes {min(_in_new_process(_IMPORT) for _ in range(3)):.2f} s.")
