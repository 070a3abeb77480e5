"""Select, compile and run OpenCL kernels for detection post-processing and reductions."""

from .activation import Activation
from .device_info import DeviceInfo
from .dispatch import call, release_memory
from .errors import (
    CompileError,
    DeviceError,
    InputError,
    KernelSelectorError,
    KernelSelectorWarning,
    NoKernelError,
    RegistrationError,
    TuningFileError,
    UnknownKernelError,
)
from .generate import Draw, Values
from .kernel import Kernel, Priority, Tunable
from .params import FusedParams, Params
from .plan import Plan, compile, select
from .registry import Registry, current_registry, register
from .runtime.arrays import DeviceArray, DeviceTensor, to_device
from .runtime.device import Device, devices, get_device, synchronize
from .runtime.programs import programs_compiled
from .selector import Selection
from .stage import Stage, ceil_div, ceil_pow2
from .tensor import ALL_LAYOUTS, TensorDesc
from .tuning.result import TuningResult
from .tuning.store import export_tuning, merge_tuning
from .tuning.tuner import tune, tune_all
from .tuning.workloads import load_workloads, record_workloads

# isort: split
# The built-in kernels use the names above, as any others do.
from . import impls, ops, primitives, testing

__all__ = [
    "ALL_LAYOUTS",
    "Activation",
    "CompileError",
    "Device",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "DeviceTensor",
    "Draw",
    "FusedParams",
    "InputError",
    "Kernel",
    "KernelSelectorError",
    "KernelSelectorWarning",
    "NoKernelError",
    "Params",
    "Plan",
    "Priority",
    "RegistrationError",
    "Registry",
    "Selection",
    "Stage",
    "TensorDesc",
    "Tunable",
    "TuningFileError",
    "TuningResult",
    "UnknownKernelError",
    "Values",
    "call",
    "ceil_div",
    "ceil_pow2",
    "compile",
    "current_registry",
    "devices",
    "export_tuning",
    "get_device",
    "impls",
    "load_workloads",
    "merge_tuning",
    "ops",
    "primitives",
    "programs_compiled",
    "record_workloads",
    "register",
    "release_memory",
    "select",
    "synchronize",
    "testing",
    "to_device",
    "tune",
    "tune_all",
]
