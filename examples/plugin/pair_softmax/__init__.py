"""A kernel that kernel-selector finds through this package's entry point."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector.primitives import SoftmaxParams


@ks.register
class SoftmaxPairs(ks.Kernel[SoftmaxParams]):
    """A work-item per pair of values."""

    name = "softmax_pairs"
    dtypes = ("f32", "f16")

    def unsupported(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[str]:
        _, length, inner = params.lines
        if (length, inner) != (2, 1):
            yield f"it needs contiguous pairs, got {length} elements {inner} apart"

    def priority(self, params: SoftmaxParams, device: ks.DeviceInfo) -> ks.Priority:
        return ks.Priority.PREFERRED

    def stages(self, params: SoftmaxParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        yield ks.Stage("pairs.cl.j2", params.lines.outer)
