"""`excitation`: the factors of a squeeze-and-excite block."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from kernel_selector import Activation, Draw, HostArray, Params, TensorDesc, ceil_div

from ..elementwise import ElementwiseParams
from ..reduction import ReduceParams
from ..spatial import PoolingParams
from .convolution import ConvolutionParams
from .stacked import StackedConvolutions


class ExcitationParams(StackedConvolutions):
    """The mean of each channel, through two 1x1 convolutions, and repeated for every pixel of `x`.

    With the post-ops `["sigmoid", ("mul", x)]` it is a squeeze-and-excite block. It takes f32 and f16, and computes
    in f32 throughout. A network joins such layers where that is faster.
    """

    primitive = "excitation"
    inner_activations = ("squeeze_activation",)

    x: TensorDesc
    """`(batch, channels, height, width)`."""
    squeeze_weight: TensorDesc
    """`(inner channels, channels, 1, 1)`."""
    squeeze_bias: TensorDesc | None = None
    """A value for each inner channel."""
    excite_weight: TensorDesc
    """`(channels, inner channels, 1, 1)`."""
    excite_bias: TensorDesc | None = None
    """A value for each channel."""
    squeeze_activation: Activation | None = None
    """Applied between the convolutions."""

    @property
    def parts(self) -> dict[str, ConvolutionParams]:
        means = TensorDesc(shape=(*self.x.shape[:2], 1, 1), dtype=self.x.dtype)
        squeeze = ConvolutionParams(
            x=means, weight=self.squeeze_weight, bias=self.squeeze_bias, activation=self.squeeze_activation
        )
        excite = ConvolutionParams(x=squeeze.output, weight=self.excite_weight, bias=self.excite_bias)
        return {"squeeze_": squeeze, "excite_": excite}

    def check(self) -> None:
        super().check()
        self.expect_shape("squeeze_weight", "inner channels", self.x.shape[1], 1, 1)
        self.expect_shape("excite_weight", self.x.shape[1], self.squeeze_weight.shape[0], 1, 1)
        for name, weight in (("squeeze_bias", self.squeeze_weight), ("excite_bias", self.excite_weight)):
            if getattr(self, name):
                self.expect_shape(name, weight.shape[0])
        if 0 in self.x.shape[2:]:
            raise ValueError(f"x must have a height and a width, got shape {self.x.shape}")

    def outputs(self) -> dict[str, TensorDesc]:
        return self.result(*self.x.shape)

    @classmethod
    def joining(cls, chain: Sequence[Params]) -> Self | None:
        match chain:
            case [
                first,
                ConvolutionParams(is_pointwise=True, post_ops=()) as squeeze,
                ConvolutionParams(is_pointwise=True, post_inputs=()) as excite,
                ElementwiseParams() as scaling,
            ] if x := _averaged_map(first):
                types = {each.dtype for each in scaling.operands}
                result = scaling.outputs()["output"]
                if result.shape == x.shape and types <= {"f32", "f16"}:
                    return cls.create(
                        x=x,
                        squeeze_weight=squeeze.weight,
                        squeeze_bias=squeeze.bias,
                        excite_weight=excite.weight,
                        excite_bias=excite.bias,
                        squeeze_activation=squeeze.activation,
                        post_ops=excite.followed_by(scaling.expression),
                        post_inputs=scaling.operands[1:],
                        dtype=result.dtype,
                    )
        return None

    def work(self) -> int:
        return self.x.size + super().work()

    def reference(self, x: HostArray, *weights: HostArray | None) -> HostArray:
        means = x.mean((2, 3), np.float64, keepdims=True).astype(np.float32)
        return np.broadcast_to(super().reference(means, *weights), x.shape)

    @classmethod
    def samples(cls) -> dict[str, Self]:
        x = "2x24x5x7:f32:byxf"
        weights = {"squeeze_weight": "6x24x1x1", "squeeze_bias": "6", "excite_weight": "24x6x1x1", "excite_bias": "24"}
        scaling = {"post_ops": (("sigmoid", "x0"), ("mul", "t0", "x1")), "post_inputs": (x,)}
        factors = cls.create(x=x, **weights, squeeze_activation="relu")
        return {"factors": factors, "squeeze_and_excite": factors.replace(**scaling, placement=x)}

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        side, multiple = max(int(draw.budget**0.5), 16), draw.choice(1, 4, 4)
        channels, inner = ceil_div(draw.size(side, 1), multiple) * multiple, draw.size(side // 2, 1)
        batch, dtype = draw.choice(1, 1, 2, 3), draw.dtype("f32", "f32", "f16")
        pixels = max(draw.budget // (channels * batch), 9)
        width = draw.size(2 * int(pixels**0.5), 1)
        shape = (batch, channels, draw.size(pixels // width, 1), width)
        fields: dict[str, Any] = {}
        for prefix, sizes in (("squeeze_", (inner, channels)), ("excite_", (channels, inner))):
            fields[f"{prefix}weight"] = draw.tensor((*sizes, 1, 1), dtype)
            fields[f"{prefix}bias"] = draw.tensor(sizes[:1]) if draw.flag(0.7) else None
        return cls.create(
            x=draw.tensor(shape, dtype),
            **fields,
            squeeze_activation=draw.choice(None, "relu", "hard_swish", "silu"),
            activation=draw.activation(),
            placement=draw.tensor(shape, dtype),
        )


def _averaged_map(layer: Params) -> TensorDesc | None:
    """The layer's input, if it only takes the mean of each channel."""
    match layer:
        case PoolingParams(mode="avg", is_global=True, fused=None):
            return layer.input
        case ReduceParams(op="mean", axes=(2, 3), keepdims=True, fused=None):
            return layer.input
    return None
