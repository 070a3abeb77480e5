"""Drivers that behave otherwise than this machine's, imitated."""

import shutil
import sys

import numpy as np
import pyopencl as cl
import pytest
from conftest import ROOT
from support import ROWS, assert_same, variant

import kernel_selector as ks
from kernel_selector.runtime import drivers, programs, vendors

X = np.random.default_rng(0).standard_normal((64, 100), np.float32)


class Disguised:
    """The default device, with some other answers."""

    def __init__(self, **answers):
        vars(self).update(answers, real=ks.get_device().cl_device)

    def __getattr__(self, name):
        return getattr(self.real, name)


@pytest.fixture
def kernel_limit_128(monkeypatch):
    """Every built kernel says that it allows work-groups of 128, as large ones do on Mali, and larger ones fail."""
    build, enqueue = programs.Program.__init__, cl.enqueue_nd_range_kernel

    def limited(program, *arguments):
        build(program, *arguments)
        program.largest_work_group = 128

    def checked(queue, kernel, global_size, local_size, *rest):
        assert np.prod(local_size) <= 128
        return enqueue(queue, kernel, global_size, local_size, *rest)

    monkeypatch.setattr(programs.Program, "__init__", limited)
    monkeypatch.setattr("kernel_selector.runtime.launcher._enqueue", checked)
    ks.release_memory()
    yield
    ks.release_memory()


def test_a_kernels_own_limit_makes_it_plan_again(kernel_limit_128, registry):
    boxes, scores = np.abs(X[:, :4]).cumsum(1), X[:, 4]
    assert_same(ks.ops.nms(boxes, scores, 0.5, kernel="nms_gpu"), ks.ops.nms(boxes, scores, 0.5, device="host"))
    ks.testing.check_kernel("softmax_gpu", case="classes")
    network = ks.Network(lambda x: ks.ops.reduce(x, "max", 1, kernel="reduce_gpu_rows"))
    assert_same(network(X), X.max(1))

    stubborn = registry.register(variant("stubborn", stages=lambda self, *_: [ks.Stage(self.template, 64, 256)]))
    assert ks.compile(ROWS).kernel.name != stubborn.name
    with pytest.raises(ks.CompileError, match=r"local_size \(256,\) is over the limit"):
        ks.compile(ROWS, kernel=stubborn)


def test_inline_ptx_goes_by_the_driver_not_the_chip():
    platform = Disguised(name="rusticl")
    info = vendors.describe(Disguised(vendor="NVIDIA", platform=platform, type=cl.device_type.GPU))
    assert not info.inline_ptx and not info.matrix_unit
    assert "asm" not in ks.select(ks.primitives.SoftmaxParams(input="9x900"), info).source


@pytest.mark.parametrize("fault", [{"opencl_c_version": "OpenCL C 1.1 "}, {"compiler_available": 0}])
def test_an_unfit_gpu_is_not_the_default(fault, monkeypatch):
    unfit, working = Disguised(type=cl.device_type.GPU, name="old", **fault), ks.get_device().cl_device
    monkeypatch.setattr(drivers, "all_devices", lambda: sorted([unfit, working], key=drivers._preference))
    assert drivers.find("") == working
    monkeypatch.setattr(drivers, "all_devices", lambda: [unfit])
    with pytest.raises(ks.DeviceError, match=r"old .* is not used: it"):
        drivers.find("")


def test_launches_are_flushed_where_the_driver_waits_for_that(monkeypatch):
    device = ks.get_device(cl.CommandQueue(ks.get_device().context))
    other, flushed, flush = cl.CommandQueue(device.context), [], cl.CommandQueue.flush
    device.needs_flush, x = True, ks.to_device(X, device)
    x.add_event(cl.enqueue_marker(other))
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda queue: (flushed.append(queue), flush(queue)))
    ks.ops.softmax(x)
    assert flushed == [other, device.queue]


def test_results_in_wrapped_host_memory_are_mapped_before_they_are_read(monkeypatch):
    """A remote device keeps such a buffer elsewhere, and copies it back only when it is mapped."""
    device, hosts = ks.get_device(cl.CommandQueue(ks.get_device().context)), {}
    device.inline_queue, device.in_place = None, ks.runtime.host_memory.InPlace(device.queue, by_pointer=False)
    map_buffer = cl.enqueue_map_buffer

    def remote(array):
        buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, 0, array)
        hosts[buffer.int_ptr] = array
        return buffer

    def copy_back(queue, buffer, *arguments, **options):
        cl.enqueue_copy(queue, hosts[buffer.int_ptr], buffer)
        return map_buffer(queue, buffer, *arguments, **options)

    monkeypatch.setattr(device.in_place, "wrap", remote)
    monkeypatch.setattr(cl, "enqueue_map_buffer", copy_back)
    assert_same(ks.ops.reduce(X, "max", 1, device=device), X.max(1))


@pytest.mark.slow
def test_a_binary_built_with_other_options_is_not_reused(python, tmp_path):
    code = "import kernel_selector as ks; print(ks.ops.argmax([1, float('nan'), 9]))"
    python("-c", code, KERNEL_SELECTOR_CACHE_DIR=tmp_path, PYOPENCL_BUILD_OPTIONS="-cl-fast-relaxed-math")
    assert python("-c", code, KERNEL_SELECTOR_CACHE_DIR=tmp_path).split() == ["1"]


def test_it_works_without_the_private_names_that_it_prefers(python):
    code = """
import collections, os, pyopencl
os.environ = collections.UserDict(os.environ)
pyopencl._cl = type(os)("renamed")
vars(pyopencl._cl).update((k, v) for k, v in vars(__import__("sys").modules["pyopencl._cl"]).items())
read, write = (vars(pyopencl._cl).pop(name) for name in ("_enqueue_read_buffer", "_enqueue_write_buffer"))
import kernel_selector as ks
vars(pyopencl._cl).update(_enqueue_read_buffer=read, _enqueue_write_buffer=write)
print(ks.ops.argmax(ks.to_device([1, 3, 2])).get())
"""
    assert python("-c", code).split() == ["1"]


def test_a_clone_without_links_imports(python, tmp_path):
    folders, clone = ("primitives", "impls", "cl_templates"), tmp_path / "clone"
    for folder in ("kernel_selector", *folders):
        shutil.copytree(ROOT / folder, clone / folder, symlinks=True)
    for link in (clone / "kernel_selector" / folder for folder in folders):
        link.unlink()
        link.write_text(f"../{link.name}")
    code = "import kernel_selector as ks; print(ks.ops.argmax([1, 3, 2]), 'clone' in ks.impls.__file__)"
    assert python("-c", f"import sys; sys.path.insert(0, 'clone'); {code}").split() == ["1", "True"]


def test_intels_runtime_without_its_tbb_beside_it_stops_no_import(monkeypatch, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libintelocl.so").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("OCL_ICD_FILENAMES", "")
    ks.runtime.bundled.prepare()
    assert ks.runtime.bundled.os.environ["OCL_ICD_FILENAMES"] == str(tmp_path / "lib/libintelocl.so")


@pytest.mark.parametrize(("platform", "units"), [("Intel(R) OpenCL Graphics", 12), ("rusticl", 96)])
def test_compute_units_are_what_runs_a_work_group(platform, units):
    device = Disguised(platform=Disguised(name=platform), type=cl.device_type.GPU, max_compute_units=96)
    assert vendors.describe(device).compute_units == units
