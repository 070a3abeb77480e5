"""`DeviceInfo`: all that selection and rendering know about a device."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt


class DeviceInfo(BaseModel):
    """A device's identity, limits and abilities. Record one as JSON to select for a device that is absent.

    Every fact has a default that is safe on any device. Kernels and templates go by the facts, never by the names.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: str
    """As the driver gives it. Tuning results go by this, the platform and the driver's version."""
    kind: Literal["gpu", "cpu", "other"]
    """`gpu`, `cpu` or `other`."""
    vendor: str = ""
    platform: str = ""
    driver: str = ""
    compute_units: PositiveInt = 8
    """A CPU's cores, or a GPU's multiprocessors. On Intel's GPUs, every 8 execution units count as one."""
    max_work_group_size: PositiveInt = 256
    """Work-items in the largest work-group."""
    local_memory: PositiveInt = 32 * 1024
    """Bytes for a work-group."""
    global_memory: PositiveInt = 2**31
    """Bytes."""
    max_allocation: PositiveInt = 2**29
    """Bytes in the largest buffer."""
    extensions: tuple[str, ...] = ()
    """The names of its OpenCL extensions."""

    sub_group_size: PositiveInt = 1
    """Work-items that run in lockstep; 1 if unknown."""
    vector_width: PositiveInt = 4
    """Floats in a CPU's vector register."""
    vector_registers: PositiveInt = 16
    """How many of those registers a CPU core has."""
    alignment: PositiveInt = 128
    """Bytes of which the address of every buffer is a multiple."""
    unified_memory: bool = False
    """Whether it shares its memory with the host."""
    exact_division: bool = False
    """Whether f32 division and square root are correctly rounded."""
    denormals: bool = False
    """Whether f32 arithmetic keeps subnormal numbers, rather than flushing them to zero."""
    inline_ptx: bool = False
    """Whether its compiler takes NVIDIA's assembly language in `asm` statements."""
    matrix_unit: Literal["mma"] | None = None
    """`mma`: PTX's `mma.sync` on f16, with `ldmatrix` and `cp.async`."""
    builtin_prefetch: bool = False
    """Whether its compiler has `__builtin_prefetch`."""
    fast_any: bool = False
    """Whether `any` of a vector is one instruction."""
    simulated: bool = False
    """Whether it is the Oclgrind simulator, which cannot follow some valid code."""

    @property
    def is_cpu(self) -> bool:
        """Whether its kind is `cpu`."""
        return self.kind == "cpu"

    @property
    def has_fp64(self) -> bool:
        """Whether it computes in f64."""
        return "cl_khr_fp64" in self.extensions

    def lanes(self, wanted: int, local_bytes_each: int = 0) -> int:
        """A work-group size: the largest power of two up to `wanted` that fits the device and its local memory."""
        most = min(wanted, self.max_work_group_size, self.local_memory // max(local_bytes_each, 1))
        return 1 << (max(most, 1).bit_length() - 1)

    def as_run_on(self, real: "DeviceInfo") -> "DeviceInfo":
        """This device's kind and limits, without the abilities that another, which is to run its kernels, lacks."""
        abilities = ("exact_division", "denormals", "inline_ptx", "matrix_unit", "builtin_prefetch")
        lacking = {name: getattr(real, name) for name in abilities if not getattr(real, name)}
        extensions = tuple(each for each in self.extensions if each in real.extensions)
        return self.model_copy(update=lacking | {"extensions": extensions, "simulated": real.simulated})

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, {self.platform})" if self.platform else f"{self.name} ({self.kind})"
