"""`separable_convolution`: the blocks of mobile networks."""

from collections.abc import Sequence
from typing import Any, Self

from kernel_selector import Activation, Draw, Params, TensorDesc, ceil_div

from .convolution import ConvolutionParams
from .filters import FilterPadding, PositivePair
from .stacked import StackedConvolutions

_GEOMETRY = ("stride", "padding", "dilation")
_FUSED = ("post_ops", "post_inputs", "activation")


class SeparableConvolutionParams(StackedConvolutions):
    """A depthwise convolution with a 1x1 convolution before it, after it or both, as in MobileNet's blocks.

    It takes f32 and f16, and computes in f32 throughout. A network joins such layers where that is faster.
    """

    primitive = "separable_convolution"
    inner_activations = ("expand_activation", "depthwise_activation")

    x: TensorDesc
    """`(batch, channels, height, width)`."""
    expand_weight: TensorDesc | None = None
    """`(inner channels, channels, 1, 1)`, for the convolution before."""
    expand_bias: TensorDesc | None = None
    """A value for each inner channel."""
    weight: TensorDesc
    """`(inner channels, 1, window height, window width)`."""
    bias: TensorDesc | None = None
    """A value for each inner channel."""
    project_weight: TensorDesc | None = None
    """`(filters, inner channels, 1, 1)`, for the convolution after."""
    project_bias: TensorDesc | None = None
    """A value for each filter."""
    stride: PositivePair = 1  # type: ignore[assignment]
    """Of the depthwise convolution, as `convolution` takes it."""
    padding: FilterPadding = 0  # type: ignore[assignment]
    """The same."""
    dilation: PositivePair = 1  # type: ignore[assignment]
    """The same."""
    expand_activation: Activation | None = None
    """Applied before the depthwise convolution, if it is not the first."""
    depthwise_activation: Activation | None = None
    """Applied after the depthwise convolution, if it is not the last."""

    @property
    def parts(self) -> dict[str, ConvolutionParams]:
        geometry = {name: getattr(self, name) for name in _GEOMETRY}
        options: dict[str, dict[str, Any]] = {
            "expand_": {"activation": self.expand_activation},
            "": {"activation": self.depthwise_activation, "groups": self.weight.shape[0], **geometry},
            "project_": {},
        }
        x, parts = self.x, {}
        for prefix, fields in options.items():
            if weight := getattr(self, f"{prefix}weight"):
                parts[prefix] = ConvolutionParams(x=x, weight=weight, bias=getattr(self, f"{prefix}bias"), **fields)
                x = TensorDesc(shape=parts[prefix].output.shape, dtype=x.dtype, layout="byxf")
        return parts

    def check(self) -> None:
        super().check()
        inner = self.expand_weight.shape[0] if self.expand_weight and self.expand_weight.rank else self.x.shape[1]
        for weight, bias, activation, shape in (
            ("expand_weight", "expand_bias", "expand_activation", ("inner channels", self.x.shape[1], 1, 1)),
            ("project_weight", "project_bias", "depthwise_activation", ("filters", inner, 1, 1)),
        ):
            if desc := getattr(self, weight):
                self.expect_shape(weight, *shape)
                if getattr(self, bias):
                    self.expect_shape(bias, desc.shape[0])
            elif given := [name for name in (bias, activation) if getattr(self, name)]:
                raise ValueError(f"{given[0]} needs {weight}")
        self.expect_shape("weight", inner, 1, "height", "width")
        if len(self.parts) == 1:
            raise ValueError("it needs expand_weight or project_weight; for a depthwise layer alone, use convolution")

    def outputs(self) -> dict[str, TensorDesc]:
        return self.result(*[*self.parts.values()][-1].output.shape)

    @classmethod
    def joining(cls, chain: Sequence[Params]) -> Self | None:
        layers = [each for each in chain if type(each) is ConvolutionParams]
        shape = "".join("p" if each.is_pointwise else "d" if _is_depthwise(each) else "?" for each in layers)
        if len(layers) < len(chain) or shape not in ("pdp", "pd", "dp") or any(each.post_ops for each in layers[:-1]):
            return None
        named = dict(zip(("expand_", "", "project_")[shape == "dp" :], layers, strict=False))
        fields = {prefix + name: getattr(each, name) for prefix, each in named.items() for name in ("weight", "bias")}
        for prefix in [*named][:-1]:
            fields[f"{prefix or 'depthwise_'}activation"] = named[prefix].activation
        fields |= {name: getattr(named[""], name) for name in _GEOMETRY}
        fields["dtype"] = layers[-1].output.dtype
        return cls.create(x=layers[0].x, **fields, **{name: getattr(layers[-1], name) for name in _FUSED})

    @classmethod
    def samples(cls) -> dict[str, Self]:
        weights = {"expand_weight": "72x16x1x1", "weight": "72x1x3x3", "bias": "72", "project_weight": "24x72x1x1"}
        block = cls.create(x="1x16x9x11:f32:byxf", **weights, padding=1, expand_activation=("clamp", 0, 6))
        return {"inverted_residual": block.replace(placement="1x24x9x11:f32:byxf")}

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        side = max(int(draw.budget**0.4), 16)
        (expands, projects), batch = draw.choice((1, 1), (1, 1), (1, 0), (0, 1)), draw.choice(1, 1, 2, 3)
        channels, inner, filters = draw.size(min(side, 40), 1), *(12 + draw.size(min(side, 100)) for _ in range(2))
        dtype, multiple = draw.dtype("f32", "f32", "f16"), draw.choice(1, 4, 4)
        channels, inner = (ceil_div(count, multiple) * multiple for count in (channels, inner))
        pixels = max(draw.budget // (inner * batch), 9)
        width, window = draw.size(2 * int(pixels**0.5), 1), draw.choice((3, 3), (3, 3), (5, 5), (draw.integer(1, 4), 2))
        shapes = {
            "expand_": expands and (inner, channels, 1, 1),
            "": (inner, 1, *window),
            "project_": projects and (filters, inner, 1, 1),
        }
        fields: dict[str, Any] = {}
        for prefix, shape in shapes.items():
            if isinstance(shape, tuple):
                fields[f"{prefix}weight"] = draw.tensor(shape, dtype)
                fields[f"{prefix}bias"] = draw.tensor(shape[:1]) if draw.flag(0.7) else None
        for name, is_inner in (("expand_activation", expands), ("depthwise_activation", projects)):
            fields[name] = draw.choice(None, "relu", ("clamp", 0, 6), "hard_swish", "silu") if is_inner else None
        uneven = [(draw.integer(0, 3), draw.integer(0, 3)) for _ in window]
        result = cls.create(
            x=draw.tensor((batch, channels if expands else inner, draw.size(pixels // width, 1), width), dtype),
            stride=draw.choice(1, 1, 2, (draw.integer(1, 4), draw.integer(1, 3))),
            padding=draw.choice(0, "same", "same", uneven),
            dilation=draw.choice(1, 1, 1, 2, (draw.integer(1, 3), draw.integer(1, 3))),
            activation=draw.activation(),
            dtype=cls.draw_dtype(draw, dtype),
            **fields,
        )
        output = result.outputs()["output"]
        return result.replace(placement=draw.tensor(output.shape, output.dtype))


def _is_depthwise(layer: ConvolutionParams) -> bool:
    return layer.group_channels == layer.group_filters == 1
