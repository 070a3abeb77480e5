"""What the dense kernels for every kind of device share."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, TypeVar

import kernel_selector as ks
from kernel_selector.primitives import ReorderParams
from kernel_selector.primitives.dense.filters import FilterParams

F = TypeVar("F", bound=FilterParams)


def window_geometry(params: FilterParams) -> dict[str, int]:
    """The window and its steps, under the names that templates use."""
    (top, _), (left, _) = params.pads
    pairs = {"window": params.window, "stride": params.stride, "dilation": params.dilation, "pad": (top, left)}
    return {f"{name}_{axis}": value for name, pair in pairs.items() for axis, value in zip("yx", pair, strict=True)}


def inner_activation(name: str, part: FilterParams | None) -> ks.StageArgs:
    """What `inner_finish.cl.j2` needs to apply the activation between a convolution and the next."""
    terms, numbers = (formula.terms, formula.numbers) if part and (formula := part.fused) else ((), ())
    return ks.StageArgs(
        constants={f"{name.upper()}_TERMS": terms, f"{name.upper()}_NUMBERS": len(numbers)},
        scalars={f"{name}_number{place}": number for place, number in enumerate(numbers)},
    )


def separable_activations(parts: Mapping[str, FilterParams]) -> ks.StageArgs:
    return inner_activation("expand", parts.get("expand_")) | inner_activation("depthwise", parts[""])


def has_adjacent_channels(desc: ks.TensorDesc) -> bool:
    """Whether a pixel's channels are neighbours in memory, whatever the layout is called."""
    return not desc.blocked and (desc.pitches[1] == 1 or desc.shape[1] == 1)


class ChannelsLast(ks.Kernel[F]):
    """A kernel whose own stages work on channels-last tensors. It takes any layout, by reordering before and after."""

    dtypes: ClassVar[Sequence[ks.DType] | None] = ("f32", "f16")
    layouts = ks.ALL_LAYOUTS
    padding = True
    placement = post_ops = True
    input_type: ClassVar[ks.DType | None] = None
    """The type that its stages need `x` in, if they need one."""

    @abstractmethod
    def channels_last_stages(self, params: F, device: ks.DeviceInfo) -> Iterator[ks.Stage | ks.Step]:
        """The stages, for params whose `x` and `output` pass `reads_in_place` and `writes_in_place`."""

    def reads_in_place(self, params: F, device: ks.DeviceInfo) -> bool:
        return has_adjacent_channels(params.x)

    def writes_in_place(self, params: F, device: ks.DeviceInfo) -> bool:
        return has_adjacent_channels(params.output)

    def preferred_layouts(self, params: F, device: ks.DeviceInfo) -> Mapping[str, ks.Layout]:
        """A strided view whose channels are neighbours is read as fast as a channels-last copy of it."""
        needs_no_copy = params.x.layout == "strided" and has_adjacent_channels(params.x)
        return {"output": "byxf"} if needs_no_copy else {"x": "byxf", "output": "byxf"}

    def stages(self, params: F, device: ks.DeviceInfo) -> Iterator[ks.Stage | ks.Step]:
        inner, names, scratch = params, {}, {}
        input_type = self.input_type or params.x.dtype
        if params.x.size and not (input_type == params.x.dtype and self.reads_in_place(params, device)):
            reorder = ReorderParams(input=params.x, layout="byxf", dtype=input_type)
            yield ks.Step(reorder, {"input": "x", "output": "x_channels_last"})
            inner = inner.replace(x=ks.TensorDesc(shape=params.x.shape, dtype=params.x.dtype, layout="byxf"))
            names["x"] = "x_channels_last"
        if not (in_place := self.writes_in_place(params, device)):
            # Post-ops come after the reorder, and must see the sums before they are rounded to f16.
            dtype = "f32" if params.fused else params.output.dtype
            sums = scratch["sums"] = ks.TensorDesc(shape=params.output.shape, dtype=dtype, layout="byxf")
            placement = ks.TensorDesc(shape=sums.shape, dtype=params.output.dtype, layout="byxf")
            inner = inner.replace(placement=placement, post_ops=(), post_inputs=(), activation=None)
            names["output"] = "sums"
        for stage in self.channels_last_stages(inner, device):
            if isinstance(stage, ks.Step):  # it works on scratch alone
                yield stage
                continue
            aliases = names | {name: names.get(actual, actual) for name, actual in stage.aliases.items()}
            yield dataclasses.replace(stage, aliases=aliases, scratch={**stage.scratch, **scratch})
        if not in_place:
            fused = {name: getattr(params, name) for name in ("post_ops", "post_inputs", "activation")}
            yield ks.Step(
                ReorderParams(input=sums, dtype=params.output.dtype, placement=params.output, **fused),
                {"input": "sums"},
            )
