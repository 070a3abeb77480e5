"""All that is known about particular vendors and drivers. Other code sees only the facts that come from here."""

import functools
import os
import platform
from typing import Literal, NamedTuple

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

from ..core.device_info import DeviceInfo

_POCL = "PoCL"
_FIRST_WITH_MMA = 8
"""The compute capability from which NVIDIA's GPUs have `cp.async` and the m16n8k16 `mma.sync`."""
_EXECUTION_UNITS_PER_SUB_SLICE = 8
"""At least. On Intel's GPUs a work-group runs on one sub-slice."""


class Driver(NamedTuple):
    """What the runtime must know about a device's driver, and kernels need not."""

    unfit: str
    """Why it is used only when named, if so."""
    is_slow: bool
    """Whether other runtimes for the same CPU are faster."""
    host_arrays: Literal["pointers", "buffers", "copies"]
    """How kernels reach host memory: by plain pointers, through buffers that wrap it, or not at all."""
    keeps_binaries: bool
    """Whether storing compiled programs for it is pointless."""
    needs_flush: bool
    """Whether enqueued work may wait until the queue is flushed."""
    reports_kernel_limit: bool
    """Whether a built kernel's largest work-group is true. NVIDIA says 256 for kernels that run with 1,024."""


def users_build_options() -> str:
    """What pyopencl adds to every build."""
    return os.environ.get("PYOPENCL_BUILD_OPTIONS", "")


def _platform(device: cl.Device) -> str:
    return _POCL if device.platform.name == "Portable Computing Language" else device.platform.name


def _is_nvidias(device: cl.Device) -> bool:
    """By the driver, not the chip: Mesa and PoCL also run NVIDIA's GPUs."""
    return _platform(device) == "NVIDIA CUDA"


def _compute_units(device: cl.Device) -> int:
    """Intel's driver counts a GPU's execution units, of which a work-group takes many."""
    is_intels_gpu = _platform(device).startswith("Intel") and device.type & cl.device_type.GPU
    return max(device.max_compute_units // (_EXECUTION_UNITS_PER_SUB_SLICE if is_intels_gpu else 1), 1)


def _sub_group_size(device: cl.Device, extensions: list[str]) -> int:
    if "cl_nv_device_attribute_query" in extensions:
        return device.warp_size_nv
    if "cl_amd_device_attribute_query" in extensions and device.type & cl.device_type.GPU:
        return device.wavefront_width_amd
    return 1


@functools.cache
def describe(device: cl.Device) -> DeviceInfo:
    kinds: dict[int, Literal["gpu", "cpu"]] = {cl.device_type.GPU: "gpu", cl.device_type.CPU: "cpu"}
    kind = kinds.get(device.type & ~cl.device_type.DEFAULT)
    name, extensions, floats = _platform(device), device.extensions.split(), device.single_fp_config
    width = max(device.native_vector_width_float, 4)
    return DeviceInfo(
        name=device.name.strip(),
        kind=kind or "other",
        vendor=device.vendor.strip(),
        platform=name,
        driver=device.driver_version,
        compute_units=_compute_units(device),
        max_work_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        local_memory=device.local_mem_size,
        global_memory=device.global_mem_size,
        max_allocation=device.max_mem_alloc_size,
        extensions=tuple(extensions),
        sub_group_size=_sub_group_size(device, extensions),
        vector_width=width,
        vector_registers=32 if width == 16 or platform.machine().lower() in ("aarch64", "arm64") else 16,
        alignment=device.mem_base_addr_align // 8,
        unified_memory=bool(device.host_unified_memory),
        exact_division=bool(floats & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        denormals=bool(floats & cl.device_fp_config.DENORM) and "-cl-denorms-are-zero" not in users_build_options(),
        inline_ptx=_is_nvidias(device),
        matrix_unit="mma" if _is_nvidias(device) and device.compute_capability_major_nv >= _FIRST_WITH_MMA else None,
        builtin_prefetch=kind == "cpu" and name.startswith(("Intel", _POCL)),
        fast_any=name.startswith("Intel"),
        simulated=name == "Oclgrind",
    )


def _unfit(device: cl.Device) -> str:
    language = device.opencl_c_version.removeprefix("OpenCL C ")[:3]
    if language < "1.2":
        return f"it has OpenCL C {language}, but kernels need 1.2"
    if not (device.available and device.compiler_available):
        return "it is not available, or has no compiler"
    if _platform(device) == _POCL and device.driver_version.startswith("3.0-rc"):
        return "PyPI's PoCL miscompiles on CPUs newer than its LLVM"
    return ""


@functools.cache
def driver_of(device: cl.Device) -> Driver:
    info = describe(device)
    is_intels_cpu = info.is_cpu and info.platform.startswith("Intel")
    is_pocls_cpu = info.is_cpu and info.platform == _POCL
    return Driver(
        unfit=_unfit(device),
        is_slow=info.is_cpu and not is_intels_cpu,
        host_arrays="pointers" if is_intels_cpu else "buffers" if is_pocls_cpu else "copies",
        keeps_binaries=bool(has_src_build_cache(device)) or info.simulated,
        needs_flush=not (is_intels_cpu or _is_nvidias(device)),
        reports_kernel_limit=not _is_nvidias(device),
    )
