"""Stages that write a function of the inputs at each place, as `elementwise` and `reorder` do.

The stage's FUNCTION is a template that defines RESULT_TYPE and `APPLY(N, ...)`, which takes a vector of each input.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import kernel_selector as ks
from kernel_selector import ceil_pow2

from ..common import CACHE_LINE_ITEMS, FLOAT_BYTES, transposes_in_registers, workers
from .rows import CPU_WIDTH, cpu_rows, cpu_width, gpu_rows, gpu_width, is_worth_specializing, runs_stage
from .walk import View, Walk, compiled_in

_PREFETCH_FROM = 64
"""A CPU that transposes into rows this long touches more streams of memory than it can follow by itself."""
_MOST_STAGED = 2
"""Inputs that pass through a GPU's local memory. More would shrink its work-groups."""
_WIDEST_IN_TILES = 8
"""Lanes of a vector in a GPU's tile, which must be at least one vector wide each way."""
_LEAST_FILLED = 0.4
"""If a GPU's tiles would be emptier, the planes that they cover are so small that the cache does their job."""


class Strip(NamedTuple):
    """How `walk/cpu_strips.cl.j2` reads an input."""

    name: str
    window: tuple[int, ...] = ()
    """Where the vectors start that cover a strip, if its steps are so small that they are compiled in."""
    long_step: int = 0
    short_step: int = 0

    @classmethod
    def of(cls, name: str, view: View, short_step: int, short: int) -> Self:
        if not _skips(view) or abs(short_step) >= CPU_WIDTH:
            return cls(name)
        corners = [
            along + across
            for along in (0, (CPU_WIDTH - 1) * view.steps[-1])
            for across in (0, (short - 1) * short_step)
        ]
        last = max(corners) + 1 - CPU_WIDTH
        return cls(name, (*range(min(corners), last, CPU_WIDTH), last), view.steps[-1], short_step)


@dataclass(frozen=True)
class Mapping:
    """A walk over a primitive's tensors, and the function that it applies."""

    walk: Walk
    tensors: dict[str, ks.TensorDesc]
    args: ks.StageArgs

    @classmethod
    def of(cls, params: ks.Params, function: str, args: ks.StageArgs | None = None) -> Self:
        tensors = params.tensors()
        output = tensors["output"]
        views = {name: View.broadcast(desc, output.rank) for name, desc in tensors.items()}
        hooks = ks.StageArgs(constants={"HOOKS": "walk/mapping.cl.j2", "FUNCTION": function, "SKIPPING": ()})
        return cls(Walk.of(output.shape, views), tensors, hooks | args if args else hooks)

    @property
    def inputs(self) -> dict[str, View]:
        return {name: view for name, view in self.walk.views.items() if name != "output"}

    def innermost(self, name: str) -> int:
        """The axis along which a tensor's elements are closest; the last, unless another is better."""
        view, last = self.walk.views[name], self.walk.last
        moving = [axis for axis in range(last, -1, -1) if view.distance(axis)]
        return min(moving, key=view.distance) if view.distance(last) else last

    @property
    def crossing(self) -> int | None:
        """The innermost axis of the largest input that is transposed against the output."""
        transposed = [name for name in self.inputs if self.innermost(name) != self.walk.last]
        return self.innermost(max(transposed, key=lambda name: self.tensors[name].size)) if transposed else None

    def cpu_stage(self, device: ks.DeviceInfo, side_a: int = 256, side_b: int = 16) -> ks.Stage:
        walk, crossing = self.walk, self.crossing
        if is_worth_specializing(walk) and walk.spacing("output") == "next" and not walk.is_blocked:
            *_, rows, length = walk.extents
            if length < CPU_WIDTH and rows >= CPU_WIDTH and walk.views["output"].steps[-2] == length:
                return self._cpu_strips(device, walk.last)
            if length >= CPU_WIDTH and crossing is not None and walk.extents[crossing] < CPU_WIDTH:
                return self._cpu_strips(device, crossing)
            if length >= CPU_WIDTH and crossing is None and any(_skips(view) for view in self.inputs.values()):
                return self._cpu_strips(device, None)
        if walk.is_blocked or (crossing is not None and min(walk.extents[crossing], walk.extents[-1]) >= CPU_WIDTH):
            return self._cpu_tiles(device, side_a, side_b)
        width, length = cpu_width(walk), walk.extents[-1]
        skipping = [name for name in self._moving_inputs if self.inputs[name].steps[-2] not in (0, length)]
        args = self.args | ks.StageArgs(constants={"SKIPPING": tuple(skipping) if width == CPU_WIDTH else ()})
        return cpu_rows(walk, args, device, width, self._itemsize)

    def gpu_stage(self, device: ks.DeviceInfo, each: int = 8) -> ks.Stage:
        walk = self.walk
        if (walk.is_blocked or self.crossing is not None) and (stage := self._gpu_tiles(device, each)):
            return stage
        return gpu_rows(walk, self.args, device, gpu_width(walk, self._itemsize), self._itemsize)

    @property
    def _itemsize(self) -> int:
        return max(self.tensors[name].itemsize for name in ("output", *self._moving_inputs))

    @property
    def _moving_inputs(self) -> list[str]:
        return [name for name in self.inputs if self.walk.spacing(name) != "same"]

    def _cpu_strips(self, device: ks.DeviceInfo, short: int | None) -> ks.Stage:
        """Strips of 16 by the whole of a `short` axis, or by 1."""
        walk = self.walk if short is None else self.walk.without(short)
        steps = {name: 0 if short is None else view.steps[short] for name, view in self.walk.views.items()}
        length = 1 if short is None else self.walk.extents[short]
        args = self.args | ks.StageArgs(
            constants={
                "SHORT": length,
                "INTERLEAVES": short == self.walk.last,
                "STRIPS": tuple(Strip.of(name, walk.views[name], steps[name], length) for name in self.inputs),
                "WIDTHS": (CPU_WIDTH,),
            },
            scalars={f"{name}_short_step": step for name, step in steps.items()},
        )
        args = compiled_in(args, *(f"{name}_short_step" for name, step in steps.items() if step in (0, 1)))
        return runs_stage("walk/cpu_strips.cl.j2", walk, args, device, self._itemsize, depth=length)

    @property
    def _tile_axes(self) -> tuple[int, int]:
        """A, along which the inputs are read, and B: the output's innermost or, if that is A too, its next."""
        crossing, last = self.crossing, self.walk.last
        return (last, last - 1) if crossing is None else (crossing, last)

    def _tile_args(self, side_a: int, side_b: int, transposed: list[str], width: int = 1) -> ks.StageArgs:
        (a, b), walk = self._tile_axes, self.walk
        args = walk.args(width) | walk.numbering({a: side_a, b: side_b}) | self.args
        args.constants |= {"A": a, "B": b, "TILE_A": side_a, "TILE_B": side_b, "TRANSPOSED": tuple(transposed)}
        return compiled_in(args, *(f"{name}_step{a}" for name in transposed if walk.views[name].steps[a] == 1))

    def _cpu_tiles(self, device: ks.DeviceInfo, side_a: int, side_b: int) -> ks.Stage:
        (a, b), walk, long_side = self._tile_axes, self.walk, 4 * side_a
        args = self._tile_args(
            long_side if walk.extents[b] < CPU_WIDTH else side_a,
            long_side if walk.extents[a] < CPU_WIDTH else side_b,
            [name for name, view in self.inputs.items() if view.spacing(a) == "next" and walk.spacing(name) == "apart"],
        )
        vectors = walk.spacing("output") == "next" and "broken" not in map(walk.spacing, self.inputs)
        vectors &= transposes_in_registers(device)
        prefetches = b == walk.last and walk.extents[b] >= _PREFETCH_FROM and not self.tensors["output"].blocked
        args.constants |= {"VECTORS": vectors, "PREFETCHES": prefetches, "WIDTHS": (1, CPU_WIDTH) if vectors else (1,)}
        groups = workers(device, args.scalars["pieces"], walk.size)
        return args.stage("walk/cpu_tiles.cl.j2", groups=groups, group_size=1)

    def _gpu_tiles(self, device: ks.DeviceInfo, each: int) -> ks.Stage | None:
        (a, b), walk = self._tile_axes, self.walk
        staged = [name for name in self.inputs if self.innermost(name) == a != walk.last][:_MOST_STAGED]
        width = min(self._tile_width(staged), device.lanes(_WIDEST_IN_TILES))
        each *= ks.ceil_div(width, 2)
        group_size = device.lanes(256, sum(2 * each * max(self.tensors[name].itemsize, 4) + 1 for name in staged))
        area = group_size * each
        side_b = min(ceil_pow2(walk.extents[b]), CACHE_LINE_ITEMS * min(width, 2), area // width)
        side_a = min(area // side_b, ceil_pow2(walk.extents[a]))
        args = self._tile_args(side_a, area // side_a, staged, width)
        tiles = args.scalars["pieces"]
        if walk.size < _LEAST_FILLED * tiles * area and not walk.is_blocked:
            return None
        args.constants |= {"WIDTH": width, "WIDTHS": (width,)}
        return args.stage("walk/gpu_tiles.cl.j2", groups=tiles, group_size=group_size)

    def _tile_width(self, staged: list[str]) -> int:
        """The lanes of vectors that are aligned along A in the `staged` inputs, and along B in the output.

        Elements of four bytes are as fast one by one.
        """
        (a, _), walk = self._tile_axes, self.walk
        views = [walk.views[name] for name in staged]
        if self._itemsize >= FLOAT_BYTES or walk.is_blocked or {view.spacing(a) for view in views} != {"next"}:
            return 1
        others = [axis for axis in range(walk.last + 1) if axis != a]
        starts = [view.along([*others, a]).alignment for view in views]
        return gpu_width(walk, self._itemsize, math.gcd(walk.extents[a], *starts))


def _skips(view: View) -> bool:
    """Whether it runs backwards or leaves gaps, but so small that whole vectors are worth loading."""
    return view.steps[-1] not in (0, 1) and abs(view.steps[-1]) < CPU_WIDTH
