"""`DeviceInfo`: all that selection and rendering know about a device."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt


class DeviceInfo(BaseModel):
    """A device's identity and limits. Record one as JSON to select for a device that is absent."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: str
    kind: Literal["gpu", "cpu", "other"]
    vendor: str = ""
    platform: str = ""
    driver: str = ""
    compute_units: PositiveInt = 8
    max_work_group_size: PositiveInt = 256
    local_memory: PositiveInt = 32 * 1024
    global_memory: PositiveInt = 2**31
    max_allocation: PositiveInt = 2**29
    extensions: tuple[str, ...] = ()

    @property
    def is_cpu(self) -> bool:
        return self.kind == "cpu"

    @property
    def has_fp64(self) -> bool:
        return "cl_khr_fp64" in self.extensions

    def lanes(self, wanted: int, local_bytes_each: int = 0) -> int:
        """The largest power of two up to `wanted` that fits a work-group and its local memory."""
        most = min(wanted, self.max_work_group_size, self.local_memory // max(local_bytes_each, 1))
        return 1 << (max(most, 1).bit_length() - 1)

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}, {self.platform})" if self.platform else f"{self.name} ({self.kind})"
