"""`convolution`: 2-D filters over a batch of images."""

import math
from typing import Self

import numpy as np

from kernel_selector import Draw, HostArray, TensorDesc

from .filters import FilterPadding, FilterParams


class ConvolutionParams(FilterParams):
    """Cross-correlation, as torch's `conv2d` and ONNX's `Conv` compute it."""

    primitive = "convolution"
    channel_weights = ("weight", "bias")

    weight: TensorDesc
    """`(filters, channels / groups, window height, window width)`, of any float type."""
    padding: FilterPadding = 0  # type: ignore[assignment]
    """Zeros around the image: a number, `(y, x)`, `((top, bottom), (left, right))`, `valid` for none, or `same` for
    an output of the image's size over the stride, rounded up. An odd pixel of `same` goes at the end."""

    @property
    def filters(self) -> int:
        return self.weight.shape[0]

    @property
    def output_size(self) -> tuple[int, ...]:
        axes = zip(self.x.shape[2:], self.pads, self.reach, self.stride, strict=True)
        return tuple((size + sum(pads) - reach) // step + 1 for size, pads, reach, step in axes)

    def same_padding(self, axis: int) -> int:
        return max(self.reach[axis] - 1 - (self.x.shape[2 + axis] - 1) % self.stride[axis], 0)

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel of the result comes from all the channels of the same pixel."""
        return (self.window, self.stride, self.pads, self.groups) == ((1, 1), (1, 1), ((0, 0), (0, 0)), 1)

    def check(self) -> None:
        super().check()
        if self.weight.shape[1] != self.group_channels:
            raise ValueError(
                f"weight {self.weight.shape} with groups={self.groups} needs an x of "
                f"{self.weight.shape[1] * self.groups} channels, got {self.x.shape}"
            )

    def feature_axes(self) -> dict[str, int]:
        return {"output": 1, "weight": 0, "bias": 0} if self.groups == 1 else {}

    def work(self) -> int:
        return self.output.size * max(math.prod(self.weight.shape[1:]), 1)

    def reference(self, x: HostArray, weight: HostArray, bias: HostArray | None) -> HostArray:
        batch, pixels = len(x), math.prod(self.output_size)
        padded = np.pad(x.astype(np.float64), ((0, 0), (0, 0), *self.pads))
        sums = np.zeros((batch, self.groups, self.group_filters, pixels))
        for tap, met in self.taps(self.output_size):
            matrices = weight[tap].astype(np.float64).reshape(self.groups, self.group_filters, self.group_channels)
            sums += matrices @ padded[met].reshape(batch, self.groups, self.group_channels, pixels)
        return sums.reshape(batch, self.filters, pixels) + (0 if bias is None else bias[:, None])

    @classmethod
    def samples(cls) -> dict[str, Self]:
        return {
            "three_by_three": cls.create(x="1x24x9x10", weight="40x24x3x3", bias="40", padding=1),
            "pointwise_f16": cls.create(x="2x20x5x7:f16:byxf", weight="35x20x1x1:f16", activation="relu"),
            "first_layer": cls.create(x="1x3x17x21", weight="16x3x3x3", bias="16", stride=2, padding=1),
            "depthwise": cls.create(x="1x24x9x11:f32:byxf", weight="24x1x3x3", bias="24", padding=1, groups=24),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        return cls(**cls.draw_fields(draw, transposed=False))
