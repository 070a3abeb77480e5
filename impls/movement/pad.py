"""Kernels for `pad`."""

import math
from collections.abc import Iterator
from typing import Any

import kernel_selector as ks
from kernel_selector.primitives import PadParams

from ..common import Reference
from ..walks.moving import Move
from ..walks.rows import CpuWalk, GpuWalk
from ..walks.walk import View, Walk


def _mode(params: PadParams) -> dict[str, Any]:
    """What `pad/source.cl.j2` needs."""
    is_wide = any(
        max(pair) > 0 and max(pair) >= len(kept) - 1 for pair, kept in zip(params.pads, params.kept, strict=True)
    )
    return {"MODE": params.mode, "REPEATS": is_wide and params.mode in ("reflect", "wrap")}


@ks.register
class PadRef(Reference[PadParams]):
    """A work-item per element."""

    name = "pad_ref"
    placement = True

    def stages(self, params: PadParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        scalars: dict[str, Any] = {"filler": params.filler[()]}
        for axis, (kept, (before, _)) in enumerate(zip(params.kept, params.pads, strict=True)):
            scalars |= {f"added{axis}": max(before, 0), f"cropped{axis}": kept.start, f"kept{axis}": len(kept)}
        yield ks.Stage("pad/ref.cl.j2", params.outputs()["output"].size, constants=_mode(params), scalars=scalars)


def _move(params: PadParams) -> Move:
    source, output, kept = View.of(params.input), params.placed_outputs()["output"], params.kept
    cropped = sum(each.start * step for each, step in zip(kept, source.steps, strict=True))
    views = {"input": source._replace(first=source.first + cropped), "output": View.of(output)}
    padded = [axis for axis, pair in enumerate(params.pads) if max(pair) > 0]
    # These modes give the same result if an axis takes in those that follow it.
    scales = params.mode in ("constant", "wrap")
    walk = Walk.of(output.shape, views, scalable=padded, pinned=() if scales else padded)
    axes, sizes = tuple(map(walk.origins.index, padded)), dict[str, int]()
    for axis, own in zip(padded, axes, strict=True):
        scale = walk.extents[own] // output.shape[axis]
        sizes |= {f"added{own}": max(params.pads[axis][0], 0) * scale, f"kept{own}": len(kept[axis]) * scale}
    borders = (f"added{walk.last}", f"kept{walk.last}") if walk.last in axes else ()
    in_order = walk.spacing("input") == "next" and (scales or not borders)
    filler = params.filler.view(f"u{output.itemsize}")[()]
    return Move(
        walk=walk,
        template="pad/segments.cl.j2",
        args=ks.StageArgs(constants={**_mode(params), "PADDED": axes}, scalars={**sizes, "filler": filler}),
        itemsize=output.itemsize,
        grain=math.gcd(*(sizes[name] for name in borders)) if in_order else 1,
        borders=borders,
    )


@ks.register
class PadCpu(CpuWalk[PadParams]):
    """Writes the output in order: for each row a border, the input's row in vectors, and a border."""

    name = "pad_cpu"

    def stages(self, params: PadParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        yield _move(params).cpu_stage(device)


@ks.register
class PadGpu(GpuWalk[PadParams]):
    """Writes the output in order, in vectors. It reads whole vectors too, if none can straddle a border."""

    name = "pad_gpu"

    def stages(self, params: PadParams, device: ks.DeviceInfo) -> Iterator[ks.Stage]:
        yield _move(params).gpu_stage(device)
