"""`layer_norm` and `group_norm`: sets of elements brought to mean 0 and variance 1, then scaled and shifted."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from kernel_selector import FLOAT_TYPES, Draw, FusedParams, HostArray, TensorDesc, Values
from kernel_selector.core.fields import NonNegativeFloat32, PositiveCount

from ..reduction.axes import resolve_axis


class NormParams(FusedParams):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, over sets that are runs of the flattened input."""

    input: TensorDesc
    """Of floats."""
    scale: TensorDesc | None = None
    """Of floats; `None` for ones."""
    bias: TensorDesc | None = None
    """Of floats; `None` for zeros."""
    epsilon: NonNegativeFloat32 = 1e-5
    """Added to the variance."""

    def check(self) -> None:
        for name in self.own_inputs():
            self.expect_type(name, FLOAT_TYPES)

    @property
    @abstractmethod
    def set_size(self) -> int:
        """The number of elements that share a mean."""

    @abstractmethod
    def first_axis(self, factor: TensorDesc) -> int:
        """The axis of the input at which the axes of `scale` or `bias` start."""

    def broadcast_shape(self, factor: TensorDesc) -> tuple[int, ...]:
        """The shape of `scale` or `bias`, in the input's rank."""
        return ((1,) * self.first_axis(factor) + factor.shape + (1,) * self.input.rank)[: self.input.rank]

    @property
    def factors(self) -> dict[str, TensorDesc]:
        """`scale` and `bias`, if they are given."""
        return {name: desc for name, desc in self.own_inputs().items() if name != "input"}

    def outputs(self) -> dict[str, TensorDesc]:
        return {"output": self.input.plain()}

    def reference(self, x: HostArray, scale: HostArray | None, bias: HostArray | None) -> Any:
        if not x.size:
            return x
        sets = x.reshape(-1, self.set_size).astype(np.float64)
        sets -= sets.mean(1, keepdims=True)
        sets /= np.sqrt(np.square(sets).mean(1, keepdims=True) + np.float32(self.epsilon))
        result = sets.reshape(x.shape)
        if self.scale and scale is not None:
            result *= scale.reshape(self.broadcast_shape(self.scale))
        if self.bias and bias is not None:
            result += bias.reshape(self.broadcast_shape(self.bias))
        return result

    def make_inputs(self, values: Values) -> list[HostArray]:
        x, *factors = super().make_inputs(values)
        return [x + 1000 if values.flavour == "ties" else x, *factors]  # where a difference of squares fails


class LayerNormParams(NormParams):
    """ONNX's LayerNormalization. `scale` and `bias` broadcast to the input's shape."""

    primitive = "layer_norm"

    axis: int = -1
    """The first of the axes that are normalised together."""

    def check(self) -> None:
        super().check()
        resolve_axis(self.axis, self.input)
        for name, desc in self.factors.items():
            sizes = zip(self.broadcast_shape(desc), self.input.shape, strict=False)
            if desc.rank > self.input.rank or any(own not in (1, wanted) for own, wanted in sizes):
                raise ValueError(f"{name} must broadcast to input {self.input.shape}, got {desc.shape}")

    @property
    def set_size(self) -> int:
        return math.prod(self.input.shape[self.axis :])

    def first_axis(self, factor: TensorDesc) -> int:
        return self.input.rank - factor.rank

    @classmethod
    def samples(cls) -> dict[str, Self]:
        return {
            "tokens": cls.create(input="2x5x256", scale="256", bias="256"),
            "ragged_f16": cls.create(input="3x7x143:f16", scale="7x143:f16", axis=1),
            "long": cls.create(input="2x70003"),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        shape, dtype = draw.shape(draw.integer(1, 4)), draw.dtype("f32", "f32", *FLOAT_TYPES)
        axis = draw.choice(-1, draw.integer(0, len(shape) - 1))
        factor = shape[axis:] if draw.flag(0.7) else [draw.choice(size, 1) for size in shape[draw.integer(0, 2) :]]
        scale, bias = (draw.tensor(factor, draw.choice(dtype, "f32")) if draw.flag(0.8) else None for _ in range(2))
        return cls(input=draw.tensor(shape, dtype), scale=scale, bias=bias, axis=axis, epsilon=draw.choice(1e-5, 0.1))


class GroupNormParams(NormParams):
    """ONNX's GroupNormalization of `(N, C, ...)`. `scale` and `bias` are `(C,)`."""

    primitive = "group_norm"
    channel_weights = ("scale", "bias")

    groups: PositiveCount
    """How many sets the channels of each image form."""

    def check(self) -> None:
        super().check()
        if self.input.rank < 2:
            raise ValueError(f"input must have the shape (N, C, ...), got {self.input.shape}")
        if self.input.shape[1] % self.groups:
            raise ValueError(f"groups must divide the {self.input.shape[1]} channels of input, got {self.groups}")
        for name in self.factors:
            self.expect_shape(name, self.input.shape[1])

    @property
    def set_size(self) -> int:
        return math.prod(self.input.shape[1:]) // self.groups

    def first_axis(self, factor: TensorDesc) -> int:
        return 1

    @classmethod
    def samples(cls) -> dict[str, Self]:
        return {
            "planes": cls.create(input="2x6x5x9", scale="6", bias="6", groups=2),
            "channels_last_f16": cls.create(input="2x48x9x7:f16:byxf", scale="48:f16", bias="48:f16", groups=4),
            "instances": cls.create(input="1x3x20011", groups=3),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        shape, dtype = draw.shape(draw.choice(2, 3, 4, 4, 4, 5)), draw.dtype("f32", "f32", *FLOAT_TYPES)
        groups = draw.choice(1, *(n for n in range(2, shape[1] + 1) if shape[1] % n == 0))
        scale, bias = (draw.tensor(shape[1:2], draw.choice(dtype, "f32")) if draw.flag(0.8) else None for _ in range(2))
        return cls(input=draw.tensor(shape, dtype), scale=scale, bias=bias, groups=groups)
