"""`pooling`: the maximum or the mean of each window of a feature map."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field

from kernel_selector import FLOAT_TYPES, Draw, DType, FusedParams, HostArray, Params, TensorDesc, ceil_div

PoolingMode: TypeAlias = Literal["max", "avg"]

_LONGEST_STEP = 2**20
"""With this bound, a window's coordinates fit an `int`."""
_MOST_JOINED_CELLS = 25
"""A larger window is faster one axis at a time."""
_BOTH = BeforeValidator(lambda value: (value, value) if isinstance(value, int) else value)
_Step: TypeAlias = Annotated[int, Field(gt=0, le=_LONGEST_STEP)]
_Margin: TypeAlias = Annotated[int, Field(ge=0, le=_LONGEST_STEP)]
_Steps: TypeAlias = Annotated[tuple[_Step, _Step], _BOTH]
_Margins: TypeAlias = Annotated[tuple[_Margin, _Margin], _BOTH]


class Window(NamedTuple):
    """How windows slide along one axis."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def changes(self) -> bool:
        """Whether it does anything but pass each cell on."""
        return (self.size, self.stride, self.before, self.after) != (1, 1, 0, 0)

    def places(self, ceil_mode: bool) -> int:
        """How many windows there are. None starts in the padding after the map."""
        room = self.length + self.before + self.after - (self.size - 1) * self.dilation - 1
        if not ceil_mode:
            return room // self.stride + 1
        return min(ceil_div(room, self.stride) + 1, ceil_div(self.length + self.before, self.stride))


class PoolingParams(FusedParams):
    """ONNX's MaxPool and AveragePool, and their global forms. A window that holds NaN gives NaN.

    A window that holds only padding gives the type's lowest value, or a mean of 0.
    """

    primitive = "pooling"

    input: TensorDesc
    """`(N, C, H, W)`, of floats or, for `max`, of 8-bit integers."""
    mode: PoolingMode
    """`max` or `avg`."""
    kernel_size: _Steps | None
    """A number or `(h, w)`; `None` for the whole map."""
    stride: _Steps | None = None
    """A number or `(h, w)`; `None` for the kernel's size."""
    padding: Annotated[tuple[_Margins, _Margins], _BOTH] = Field(0, validate_default=True)
    """A number, `(h, w)` or `((top, bottom), (left, right))`."""
    dilation: _Steps = Field(1, validate_default=True)
    """The distance between a window's cells: a number or `(h, w)`."""
    ceil_mode: bool = False
    """Whether a last window that overhangs the padded map counts."""
    count_include_pad: bool = False
    """Whether padding counts as zeros in a mean. An overhang never does."""

    def check(self) -> None:
        self.expect_shape("input", "N", "C", "H", "W")
        self.expect_type("input", (*FLOAT_TYPES, "i8", "u8") if self.mode == "max" else FLOAT_TYPES)
        if self.activation and self.input.dtype not in FLOAT_TYPES:
            raise ValueError(f"an activation needs floats, but input is {self.input.dtype}")
        if self.kernel_size is None and (self.padding != ((0, 0), (0, 0)) or self.dilation != (1, 1)):
            raise ValueError(f"kernel_size None takes no padding or dilation, got {self.padding} and {self.dilation}")
        if 0 in self.input.shape[2:]:
            raise ValueError(f"input must have a height and a width, got shape {self.input.shape}")
        if min(window.places(self.ceil_mode) for window in self.windows) < 1:
            raise ValueError(
                f"kernel_size {self.kernel_size} with dilation {self.dilation} does not fit "
                f"input {self.input.shape} with padding {self.padding}"
            )

    @property
    def windows(self) -> list[Window]:
        """Down the map, and across it."""
        lengths = self.input.shape[2:]
        sizes = self.kernel_size or lengths
        axes = zip(lengths, sizes, self.stride or sizes, self.dilation, self.padding, strict=True)
        return [Window(length, size, stride, dilation, *margins) for length, size, stride, dilation, margins in axes]

    @property
    def is_global(self) -> bool:
        """Whether the only window is the whole map."""
        return all(w.size == w.length and w.dilation == 1 and not w.before + w.after for w in self.windows)

    def outputs(self) -> dict[str, TensorDesc]:
        places = (window.places(self.ceil_mode) for window in self.windows)
        return {"output": TensorDesc(shape=(*self.input.shape[:2], *places), dtype=self.input.dtype)}

    @classmethod
    def joining(cls, chain: Sequence[Params]) -> "PoolingParams | None":
        """A maximum along one axis and then along the other is that of a whole window."""
        match chain:
            case [PoolingParams(mode="max", fused=None) as first, PoolingParams(mode="max", post_ops=()) as last]:
                pairs = list(zip(first.windows, last.windows, strict=True))
                if any(one.changes and other.changes for one, other in pairs) or first.ceil_mode != last.ceil_mode:
                    return None
                down, across = windows = [one if one.changes else other for one, other in pairs]
                if down.size * across.size <= _MOST_JOINED_CELLS:
                    return last.replace(
                        input=first.input,
                        kernel_size=(down.size, across.size),
                        stride=(down.stride, across.stride),
                        dilation=(down.dilation, across.dilation),
                        padding=tuple((window.before, window.after) for window in windows),
                    )
        return None

    def work(self) -> int:
        down, across = self.windows
        return self.input.size + self.outputs()["output"].size * down.size * across.size

    def reference(self, x: HostArray) -> HostArray:
        if self.mode == "avg":
            x = x.astype(np.float64)
        for axis, window in enumerate(self.windows, 2):
            x = np.moveaxis(self._pool_last_axis(np.moveaxis(x, axis, -1), window), -1, axis)
        return x

    def _pool_last_axis(self, x: HostArray, window: Window) -> Any:
        starts = np.arange(window.places(self.ceil_mode)) * window.stride - window.before
        taps = np.arange(window.size)[:, None] * window.dilation + starts
        inside = (taps >= 0) & (taps < window.length)
        outside = 0 if self.mode == "avg" else -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        cells = (
            np.where(valid, x.take(tap, -1, mode="clip"), x.dtype.type(outside))
            for tap, valid in zip(taps, inside, strict=True)
        )
        if self.mode == "max":
            return functools.reduce(np.maximum, cells)
        counted = taps < window.length + window.after if self.count_include_pad else inside
        return sum(cells) / np.maximum(counted.sum(0), 1)

    @classmethod
    def samples(cls) -> dict[str, Self]:
        return {
            "stem": cls.create(input="1x32x13x18:f32:byxf", mode="max", kernel_size=3, stride=2, padding=1),
            "planes_f16": cls.create(input="2x3x9x41:f16", mode="avg", kernel_size=3, stride=2, ceil_mode=True),
            "squeeze": cls.create(input="2x40x9x7:f32:byxf", mode="avg", kernel_size=None),
            "small": cls.create(input="2x3x5x6", mode="max", kernel_size=2),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        mode: PoolingMode = draw.choice("max", "avg")
        integers: tuple[DType, ...] = ("i8", "u8") if mode == "max" else ()
        x = draw.tensor(draw.shape(4), draw.dtype("f32", "f32", "f16", *FLOAT_TYPES, *integers))
        if draw.flag(0.25):
            return cls.create(input=x, mode=mode, kernel_size=None)
        return cls.create(
            input=x,
            mode=mode,
            kernel_size=(draw.integer(1, 4), draw.choice(1, 2, 3, 3, 7)),
            stride=(draw.integer(1, 3), draw.integer(1, 3)) if draw.flag(0.8) else None,
            padding=[(draw.integer(0, 2), draw.integer(0, 2)) for _ in "hw"] if draw.flag() else 0,
            dilation=(draw.integer(1, 3), draw.integer(1, 3)) if draw.flag(0.25) else 1,
            ceil_mode=draw.flag(),
            count_include_pad=draw.flag(),
        )
