"""Kernels for `nonzero`."""

from collections.abc import Iterator

import kernel_selector as ks
from kernel_selector import ceil_div
from kernel_selector.primitives import NonzeroParams

from ..common import VECTOR_LANES, WIDEST_LOAD_BYTES, Reference, full_load, scratch, workers


@ks.register
class NonzeroRef(Reference[NonzeroParams]):
    """One work-item."""

    name = "nonzero_ref"

    def serial_steps(self, params: NonzeroParams) -> int:
        return params.input.size

    def stages(self, params: NonzeroParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        yield ks.Stage("nonzero/ref.cl.j2", 1, 1)


@ks.register
class NonzeroBlocks(ks.Kernel[NonzeroParams]):
    """Counts each block's elements, and then lists them. A small input is one block, and needs no count."""

    name = "nonzero_blocks"
    _GROUP_SIZE = 256
    _ROUNDS_PER_LAUNCH = 4
    """A GPU's work-group lists this many rounds in the time of a launch."""

    def stages(self, params: NonzeroParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        source = params.input
        if device.is_cpu:
            width, group_size = VECTOR_LANES, 1
            blocks = workers(device, source.size, source.size * (1 + source.rank))
        else:
            width, group_size = max(WIDEST_LOAD_BYTES // source.itemsize, 8), device.lanes(self._GROUP_SIZE)
            is_small = source.size <= self._ROUNDS_PER_LAUNCH * width * group_size
            blocks = 1 if is_small else full_load(device) // group_size
        span = max(ceil_div(source.size, max(blocks, 1) * width * group_size), 1) * width * group_size
        blocks = max(ceil_div(source.size, span), 1)
        aligned = not device.is_cpu and source.offset % width == 0
        counted = {"counts": scratch("i32", blocks), "kept_flags": scratch("u16", blocks * span // width)}
        args = ks.StageArgs(
            constants={"WIDTH": width, "ALIGNED": aligned, "COUNTED": blocks > 1},
            scalars={"span": span},
            scratch=counted if blocks > 1 else {},
        )
        for launch in ("count", "list") if blocks > 1 else ("list",):
            yield args.stage(f"nonzero/{launch}.cl.j2", groups=blocks, group_size=group_size)
