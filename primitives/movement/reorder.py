"""`reorder`: the same values in another layout, padding or type."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeAlias, get_args

import numpy as np
from pydantic import BeforeValidator, ValidationError

from kernel_selector import (
    ALL_TYPES,
    FLOAT_TYPES,
    Draw,
    DType,
    FusedParams,
    HostArray,
    Padding,
    TensorDesc,
    Values,
    dtype_name,
)

NamedLayout: TypeAlias = Literal["bfyx", "byxf", "yxfb", "b_fs_yx_fsv16"]


class ReorderParams(FusedParams):
    """Copies `input` to a device array. Integer results are rounded to even and saturate; NaN gives 0."""

    primitive = "reorder"
    role = "copy"
    results_on_device = True

    input: TensorDesc
    """Of any rank, type and layout."""
    layout: NamedLayout = "bfyx"
    """The result's order in memory: `bfyx`, `byxf`, `yxfb` or `b_fs_yx_fsv16`. Only 4-D tensors have a choice."""
    dtype: Annotated[DType, BeforeValidator(dtype_name)] | None = None
    """The result's type; `None` keeps the input's. f64 becomes f16 by way of f32."""
    padding: Padding | None = None
    """A `(before, after)` pair for each dimension of the result."""

    def check(self) -> None:
        try:
            _ = self.output
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ValueError(f"the result has the shape of input: {cause}") from None
        if self.output.dtype == "bool" and (self.input.dtype != "bool" or self.activation):
            raise ValueError(f"dtype bool needs a bool input and no activation, got {self.input.dtype}")
        wide_integers = self.input.numpy_dtype.kind in "iu" and self.input.itemsize > 2
        if self.activation and wide_integers and self.output.dtype not in FLOAT_TYPES:
            raise ValueError(f"activation works in f32, which cannot hold all of {self.input.dtype}; set a float dtype")

    @property
    def output(self) -> TensorDesc:
        return self.placed_outputs()["output"]

    def outputs(self) -> dict[str, TensorDesc]:
        dtype = self.dtype or self.input.dtype
        return {"output": TensorDesc(shape=self.input.shape, dtype=dtype, layout=self.layout, padding=self.padding)}

    def reference(self, x: HostArray) -> HostArray:
        return x.astype(np.float64 if self.output.dtype == "f64" else np.float32) if self.fused else x

    def make_inputs(self, values: Values) -> list[HostArray]:
        x = values.tensor(self.input)
        scale = 100 if values.flavour == "plain" else 0.5  # past the range of 8 bits; on halves
        return [x * scale if x.dtype.kind == "f" else x]

    def tolerance(self, output: TensorDesc, inputs: Sequence[HostArray]) -> tuple[float, float | HostArray]:
        rounds_twice = output.dtype == "f16" and self.input.dtype == "f64"
        return super().tolerance(output, inputs) if self.fused or rounds_twice else (0.0, 0.0)

    @classmethod
    def samples(cls) -> dict[str, Self]:
        padding = ((0, 0), (0, 0), (1, 1), (2, 1))
        return {
            "to_channels_last": cls.create(input="1x35x4x5", layout="byxf"),
            "to_channels_last_f16": cls.create(input="2x40x9x12:f16", layout="byxf"),
            "to_blocked_f16": cls.create(input="2x40x9x11", layout="b_fs_yx_fsv16", dtype="f16"),
            "from_blocked": cls.create(input="2x40x9x11:f16:b_fs_yx_fsv16"),
            "image_to_planes": cls.create(input="1x3x37x41:u8:byxf", dtype="f32", activation=("linear", 0.25, -1)),
            "planes_to_image_f16": cls.create(input="2x3x5x7:f16", layout="byxf"),
            "batch_last": cls.create(input="17x3x4x5", layout="yxfb"),
            "pad": cls.create(input="1x2x5x37", padding=padding),
            "to_i8": cls.create(input="333", dtype="i8"),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        rank = draw.choice(1, 2, 3, 4, 4, 4, 4)
        padding = tuple((draw.integer(0, 2), draw.integer(0, 2)) for _ in range(rank))
        return cls(
            input=draw.tensor(draw.shape(rank), draw.dtype("f32", "f32", "f32", "f16", *ALL_TYPES)),
            layout=draw.choice(*get_args(NamedLayout)),
            dtype=draw.choice(*ALL_TYPES) if draw.flag() else None,
            padding=padding if draw.flag(0.3) else None,
            activation=draw.activation(),
        )
