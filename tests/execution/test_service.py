"""Threads, processes, long runs and failures."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import psutil
import pyopencl as cl
import pytest
from support import ROWS, assert_same, variant

import kernel_selector as ks

X = np.random.default_rng(0).standard_normal((64, 100), np.float32)


@pytest.mark.slow
def test_eight_threads_share_ops_and_plans_from_the_first_compile_on():
    ks.release_memory()
    plan = pickle.loads(pickle.dumps(ks.compile(ROWS.replace(op="max"))))

    def work(seed):
        rng = np.random.default_rng(seed)
        for turn in range(150):
            x = rng.standard_normal((64, 100), np.float32)
            place, rows = (ks.to_device if turn % 2 else np.asarray), rng.integers(1, 9)
            assert_same(ks.ops.top_k(place(x[:rows]), 3)[1], np.argsort(-x[:rows])[:, :3])
            assert_same(ks.ops.reduce(place(x.reshape(8, 8, 100)), "min", (0, 2)), x.reshape(8, 8, 100).min((0, 2)))
            assert_same(plan(place(x)), x.max(1))
        return True

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_a_forked_child_gets_an_error_instead_of_hanging(python):
    code = """
import os, signal, numpy as np, kernel_selector as ks
x = np.ones(9, np.float32)
def child():
    if not os.fork():
        signal.alarm(60)
        try:
            print(ks.ops.reduce(x, "sum"), flush=True)
        except ks.DeviceError as error:
            print("spawn" in str(error), flush=True)
        os._exit(0)
    os.wait()
child()
ks.ops.reduce(x, "sum")
child()
"""
    assert python("-W", "ignore", "-c", code).split() == ["9.0", "True"]


def test_plans_and_errors_travel_to_spawned_workers():
    plan = ks.compile(ROWS)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(plan, X).result(), plan(X))
        with pytest.raises(ks.InputError, match="compiled for"):
            pool.submit(plan, X[1:]).result()


@pytest.mark.slow
def test_memory_levels_off_over_100000_calls():
    rng, data = np.random.default_rng(0), np.ones(2**16, np.float32)
    device, process = ks.get_device(), psutil.Process()

    def run(calls):
        for _ in range(calls // 10):
            x = data[: rng.integers(17, data.size)]
            on_device = ks.to_device(x)
            assert ks.ops.argmax(x) == 0
            for _ in range(9):
                ks.ops.argmax(on_device)
        ks.synchronize()
        return process.memory_info().rss, device.memory.pool.managed_bytes

    early, late = run(40_000), run(60_000)
    assert late[0] - early[0] < 16e6 and late[1] - early[1] < 4e6
    ks.release_memory()
    assert device.memory.pool.held_blocks == 0


def test_idle_device_memory_is_bounded(monkeypatch):
    device = ks.get_device()
    monkeypatch.setattr(device.memory, "_max_idle_bytes", 2**20)
    for size in range(100_000, 400_000, 9_000):
        ks.ops.reorder(ks.to_device(np.ones(size, np.float32)))
    assert device.memory.pool.managed_bytes - device.memory.pool.active_bytes < 8e6


def test_an_unwritable_home_and_cache_stop_nothing(python, tmp_path):
    (blocked := tmp_path / "a file").touch()  # unlike a folder's mode, this stops root as well
    code = "import kernel_selector as ks; print(ks.ops.argmax([1.0, 3.0, 2.0]), len(ks.devices()))"
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "KERNEL_SELECTOR_CACHE_DIR"), blocked / "home")
    assert python("-c", code, **variables).split() == ["1", str(len(ks.devices()))]


def test_a_damaged_binary_or_template_is_compiled_again(python, tmp_path):
    code = "import kernel_selector as ks; print(ks.ops.argmax([1.0, 3.0, 2.0]))"
    python("-c", code, KERNEL_SELECTOR_CACHE_DIR=tmp_path)
    for binary in [*tmp_path.glob("programs/*"), *tmp_path.glob("templates/*")]:
        binary.write_bytes(binary.read_bytes()[:-99])
    assert python("-c", code, KERNEL_SELECTOR_CACHE_DIR=tmp_path).split() == ["1"]


def test_the_next_call_works_after_a_failed_compile_or_allocation(monkeypatch):
    x = ks.to_device(X)
    with pytest.raises(ks.CompileError):
        ks.ops.reduce(x, "sum", 1, kernel=variant("broken", "sum = 0", "sum = "))

    def refused(*_):
        return cl.Buffer(x.context, cl.mem_flags.READ_WRITE, 0)  # a size that every driver refuses at once

    with monkeypatch.context() as patch, pytest.raises(ks.DeviceError, match="failed on"):
        patch.setattr(type(ks.compile(ROWS).runner), "allocate", refused)
        ks.ops.reduce(x, "sum", 1)
    assert_same(ks.ops.reduce(x, "sum", 1), X.sum(1), tolerance=1e-5)


def test_without_any_device_the_error_says_what_to_install(python):
    code = """
import pyopencl, kernel_selector as ks
pyopencl.get_platforms = list
print(ks.ops.argmax([1.0, 3.0], device="host"))
ks.ops.argmax([1.0, 3.0])
"""
    text = python("-c", code, status=1)
    assert text.startswith("1\n") and "DeviceError" in text and "`cpu` extra" in text


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")
@pytest.mark.parametrize("modules", ["openvino, kernel_selector", "kernel_selector, openvino"])
def test_openvino_hides_no_device(python, modules):
    code = f"""
import sys
sys.modules["openvino_telemetry"] = None  # or importing OpenVINO sends a usage event
import {modules}
print(len(kernel_selector.devices()), kernel_selector.ops.argmax([1.0, 3.0]))
print("CPU" in openvino.Core().available_devices)
"""
    assert python("-c", code).split() == [str(len(ks.devices())), "1", "True"]
