"""`FilterParams`: what a convolution and its transpose have in common."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field

from kernel_selector import FLOAT_TYPES, Draw, HostArray, TensorDesc, Values, ceil_pow2
from kernel_selector.core.fields import Count, PositiveCount

from .products import ProductParams

Pair: TypeAlias = tuple[int, int]
Pads: TypeAlias = tuple[Pair, Pair]
PaddingLike: TypeAlias = int | Sequence[int] | Sequence[Sequence[int]] | Literal["valid", "same"]

_MOST_REACH = 2**24
"""Kernels work out coordinates in the padded image as `int`."""


def _as_pair(value: Any) -> Any:
    items = tuple(value) if isinstance(value, list | tuple) else (value,)
    return items * 2 if len(items) == 1 else items


def _as_pads(value: Any) -> Any:
    if isinstance(value, str) and value not in ("valid", "same"):
        raise ValueError(f"must be 'valid', 'same' or numbers, got {value!r}")
    return value if value == "same" else tuple(map(_as_pair, _as_pair(0 if value == "valid" else value)))


_NORMALIZED = Field(validate_default=True)
PositivePair: TypeAlias = Annotated[tuple[PositiveCount, PositiveCount], BeforeValidator(_as_pair), _NORMALIZED]
CountPair: TypeAlias = Annotated[tuple[Count, Count], BeforeValidator(_as_pair), _NORMALIZED]
FilterPadding: TypeAlias = Annotated[
    tuple[tuple[Count, Count], tuple[Count, Count]] | Literal["same"], BeforeValidator(_as_pads), _NORMALIZED
]


class FilterParams(ProductParams):
    """A bank of 2-D filters that slides over a batch of images."""

    x: TensorDesc
    """`(batch, channels, height, width)`, of floats."""
    weight: TensorDesc
    bias: TensorDesc | None = None
    """A value for each output channel, of any float type."""
    stride: PositivePair = 1  # type: ignore[assignment]
    """The filter's step: a number, or `(y, x)`."""
    padding: FilterPadding = 0  # type: ignore[assignment]
    dilation: PositivePair = 1  # type: ignore[assignment]
    """The distance between the filter's taps: a number, or `(y, x)`."""
    groups: PositiveCount = 1
    """The channels fall into this many groups, and each output channel reads only its own."""

    @property
    @abstractmethod
    def filters(self) -> int:
        """The output's channels."""

    @property
    @abstractmethod
    def output_size(self) -> tuple[int, ...]:
        """The output's height and width."""

    @abstractmethod
    def same_padding(self, axis: int) -> int:
        """What `same` stands for along y (0) or x (1), on both sides together."""

    @property
    def window(self) -> Pair:
        """The filter's taps along y and x."""
        return self.weight.shape[2], self.weight.shape[3]

    @property
    def reach(self) -> Pair:
        """The pixels from the filter's first tap to its last."""
        height, width = ((taps - 1) * gap + 1 for taps, gap in zip(self.window, self.dilation, strict=True))
        return height, width

    @property
    def pads(self) -> Pads:
        """The padding as `((top, bottom), (left, right))`."""
        if self.padding != "same":
            return self.padding
        rows, columns = ((max(total, 0) // 2, total - max(total, 0) // 2) for total in map(self.same_padding, (0, 1)))
        return rows, columns

    @property
    def group_channels(self) -> int:
        return self.x.shape[1] // self.groups

    @property
    def group_filters(self) -> int:
        return self.filters // self.groups

    @property
    def output(self) -> TensorDesc:
        """The result, as kernels must write it."""
        return self.placed_outputs()["output"]

    def outputs(self) -> dict[str, TensorDesc]:
        return self.result(self.x.shape[0], self.filters, *self.output_size)

    def check(self) -> None:
        self.expect_shape("x", "batch", "channels", "height", "width")
        if self.weight.rank != 4 or 0 in self.window:
            raise ValueError(f"weight must have 4 dimensions and a window of 1x1 or more, got {self.weight.shape}")
        for name in self.own_inputs():
            self.expect_type(name, FLOAT_TYPES)
        for what, count in (("x's channels", self.x.shape[1]), ("weight's first size", self.weight.shape[0])):
            if count % self.groups:
                raise ValueError(f"groups must divide {what}, {count}, got {self.groups}")
        if self.bias:
            self.expect_shape("bias", self.filters)
        if max(*self.reach, *self.stride, *self.dilation, *map(sum, self.pads)) > _MOST_REACH:
            raise ValueError(
                f"stride, dilation, padding and the window's reach must be at most {_MOST_REACH:,}, "
                f"got {self.stride}, {self.dilation}, {self.pads} and {self.reach}"
            )
        if min(self.output_size) < 1:
            raise ValueError(
                f"a window that reaches over {self.reach} with padding {self.pads} "
                f"leaves no result of an image of {self.x.shape[2:]}"
            )

    def taps(self, size: Sequence[int]) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """For each tap, its index in the weights, and that of the `size` pixels that it meets in the padded image."""
        for tap in itertools.product(*map(range, self.window)):
            axes = zip(tap, self.dilation, self.stride, size, strict=True)
            yield (..., *tap), (..., *(slice(i * gap, i * gap + n * step, step) for i, gap, step, n in axes))

    def tuning_key(self) -> str:
        batch, _, height, width = self.x.shape
        sizes = ceil_pow2(batch), ceil_pow2(height * width)
        layouts = self.x.dtype, self.x.layout, self.output.layout, "weight" in self.constant_inputs
        return str((sizes, layouts, self.weight.shape, self.stride, self.dilation, self.groups))

    def make_inputs(self, values: Values) -> list[HostArray]:
        """The weights are finite: whether padding times an infinite weight counts is left open."""
        arrays = list(super().make_inputs(values))
        arrays[1] = np.nan_to_num(arrays[1], posinf=0, neginf=0)
        return arrays

    @classmethod
    def host_type(cls, name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype(np.float32) if name in ("weight", "bias") and dtype.kind in "iu" else dtype

    @staticmethod
    def draw_fields(draw: Draw, transposed: bool) -> dict[str, Any]:
        """The shared fields of a generated case: most often a kind of layer that networks have."""
        side = max(2 * math.isqrt(draw.budget), 3)
        groups, channels, filters = draw.choice(
            (1, draw.size(min(side, 160)), draw.size(min(side, 160))),
            (1, draw.size(min(side, 80), 1), draw.size(min(side, 80), 1)),
            (1, draw.integer(1, 4), draw.size(min(side, 70), 1)),
            (draw.size(min(side, 100), 1), 1, draw.choice(1, 1, 1, 2, 3)),
            (draw.integer(2, 6), draw.choice(2, 3, 4, 8, 16), draw.choice(1, 4, 5, 8, 16, 24)),
        )
        window = draw.choice((1, 1), (3, 3), (3, 3), (draw.integer(1, 5), draw.integer(1, 7)))
        batch = draw.choice(1, 1, 1, 2, draw.size(3))
        pixels = max(draw.budget // max(groups * channels * batch, 1), 9)
        width = draw.size(2 * math.isqrt(pixels), 1)
        dtype = draw.dtype("f32", "f32", "f16", "f64")
        weight = (groups * channels, filters) if transposed else (groups * filters, channels)
        uneven = [(draw.integer(0, 3), draw.integer(0, 3)) for _ in window]
        return {
            "x": draw.tensor((batch, groups * channels, draw.size(pixels // width, 1), width), dtype),
            "weight": draw.tensor((*weight, *window), draw.choice(dtype, dtype, "f32")),
            "bias": draw.tensor([groups * filters], draw.choice(dtype, "f32")) if draw.flag(0.7) else None,
            "stride": draw.choice(1, 1, 2, (draw.integer(1, 3), draw.integer(1, 4))),
            "padding": draw.choice(0, "same", "same", uneven),
            "dilation": draw.choice(1, 1, 1, 2, (draw.integer(1, 3), draw.integer(1, 3))),
            "groups": groups,
            "activation": draw.activation(),
            "dtype": ProductParams.draw_dtype(draw, dtype),
        }
