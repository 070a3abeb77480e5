"""Records of some GPUs, to select and check kernels for hardware that is absent.

The limits are those that the makers publish for the chips and their drivers. Only NVIDIA's was read from a device.
"""

from .device_info import DeviceInfo

_KIB, _GIB = 2**10, 2**30


def _gpu(**facts: object) -> DeviceInfo:
    return DeviceInfo.model_construct(None, kind="gpu", **facts)


NAMED_DEVICES: dict[str, DeviceInfo] = {
    "intel-xe": _gpu(
        name="Intel Iris Xe Graphics (96 EU)",
        vendor="Intel",
        compute_units=12,
        max_work_group_size=512,
        local_memory=64 * _KIB,
        global_memory=8 * _GIB,
        max_allocation=2 * _GIB,
        extensions=("cl_khr_fp16",),
        unified_memory=True,
        denormals=True,
    ),
    "amd-rdna": _gpu(
        name="AMD Radeon RX 7900 XTX",
        vendor="AMD",
        compute_units=48,
        max_work_group_size=256,
        local_memory=64 * _KIB,
        global_memory=24 * _GIB,
        max_allocation=20 * _GIB,
        extensions=("cl_khr_fp16", "cl_khr_fp64"),
        sub_group_size=32,
        alignment=256,
        exact_division=True,
        denormals=True,
    ),
    "arm-mali": _gpu(
        name="Arm Mali-G610 MP4",
        vendor="Arm",
        compute_units=4,
        max_work_group_size=1024,
        local_memory=32 * _KIB,
        global_memory=4 * _GIB,
        max_allocation=_GIB,
        extensions=("cl_khr_fp16",),
        unified_memory=True,
        denormals=True,
    ),
    "nvidia-h100": _gpu(
        name="NVIDIA H100 80GB HBM3",
        vendor="NVIDIA",
        compute_units=132,
        max_work_group_size=1024,
        local_memory=48 * _KIB,
        global_memory=79 * _GIB,
        max_allocation=19 * _GIB,
        extensions=("cl_khr_fp64",),
        sub_group_size=32,
        alignment=512,
        exact_division=True,
        denormals=True,
        inline_ptx=True,
        matrix_unit="mma",
    ),
}
