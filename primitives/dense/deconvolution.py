"""`deconvolution`: the transpose of a convolution."""

import math
from typing import Self

import numpy as np

from kernel_selector import Draw, HostArray, TensorDesc

from .filters import CountPair, FilterPadding, FilterParams


class DeconvolutionParams(FilterParams):
    """Each pixel adds a scaled filter to the result, as in torch's `conv_transpose2d` and ONNX's `ConvTranspose`."""

    primitive = "deconvolution"

    weight: TensorDesc
    """`(channels, filters / groups, window height, window width)`, of any float type."""
    padding: FilterPadding = 0  # type: ignore[assignment]
    """Pixels cut off the result: a number, `(y, x)`, `((top, bottom), (left, right))`, `valid` for none, or `same` for
    an output of the image's size times the stride. An odd pixel of `same` goes at the end."""
    output_padding: CountPair = 0  # type: ignore[assignment]
    """Further rows and columns at the result's end: a number, or `(y, x)`."""

    @property
    def filters(self) -> int:
        return self.weight.shape[1] * self.groups

    @property
    def output_size(self) -> tuple[int, ...]:
        return tuple(self._uncut_size(axis) - sum(pads) for axis, pads in enumerate(self.pads))

    def _uncut_size(self, axis: int) -> int:
        return (self.x.shape[2 + axis] - 1) * self.stride[axis] + self.reach[axis] + self.output_padding[axis]

    def same_padding(self, axis: int) -> int:
        return self._uncut_size(axis) - self.x.shape[2 + axis] * self.stride[axis]

    def check(self) -> None:
        super().check()
        if self.weight.shape[0] != self.x.shape[1]:
            raise ValueError(
                f"weight {self.weight.shape} needs an x of {self.weight.shape[0]} channels, got {self.x.shape}"
            )

    def work(self) -> int:
        return max(self.x.size * math.prod(self.weight.shape[1:]), self.output.size)

    def reference(self, x: HostArray, weight: HostArray, bias: HostArray | None) -> HostArray:
        batch, size, ((top, _), (left, _)) = len(x), x.shape[2:], self.pads
        images = x.astype(np.float64).reshape(batch, self.groups, self.group_channels, math.prod(size))
        sums = np.zeros((batch, self.filters, *(self._uncut_size(axis) + self.stride[axis] for axis in (0, 1))))
        for tap, met in self.taps(size):
            matrices = weight[tap].astype(np.float64).reshape(self.groups, self.group_channels, self.group_filters)
            sums[met] += (matrices.swapaxes(1, 2) @ images).reshape(batch, self.filters, *size)
        height, width = self.output_size
        return sums[..., top : top + height, left : left + width] + (0 if bias is None else bias[:, None, None])

    @classmethod
    def samples(cls) -> dict[str, Self]:
        return {
            "depthwise": cls.create(x="1x24x5x9:f32:byxf", weight="24x1x4x4", stride=2, padding=1, groups=24),
            "doubling": cls.create(x="1x20x5x6", weight="20x24x2x2", bias="24", stride=2),
            "overlapping_f16": cls.create(x="2x8x4x9:f16:byxf", weight="8x17x4x4:f16", stride=2, padding=1),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        output_padding = draw.choice((0, 0), (0, 0), (1, 1), (draw.integer(0, 4), draw.integer(0, 4)))
        return cls(**cls.draw_fields(draw, transposed=True), output_padding=output_padding)
