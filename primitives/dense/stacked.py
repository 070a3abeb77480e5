"""What the primitives that stand for several convolutions in a row have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from kernel_selector import FusedParams, HostArray, TensorDesc, Values

from .convolution import ConvolutionParams
from .products import ProductParams

_STEEPEST = 1.5
"""The slope of hard swish. An error before an activation grows by no more."""


class StackedConvolutions(ProductParams):
    """Its inputs are `x`, and then the weight and the bias of each convolution."""

    inner_activations: ClassVar[tuple[str, ...]]
    """The fields of the activations between the convolutions."""

    @property
    @abstractmethod
    def parts(self) -> dict[str, ConvolutionParams]:
        """The convolutions, by what their tensors' names start with. Each has only the activation between them."""

    def check(self) -> None:
        for name in self.own_inputs():
            self.expect_type(name, ("f32", "f16"))
        self.expect_shape("x", "batch", "channels", "height", "width")

    def work(self) -> int:
        return sum(part.work() for part in self.parts.values())

    def reference(self, x: HostArray, *weights: HostArray | None) -> HostArray:
        given = dict(zip(self.input_names[1:], weights, strict=True))
        for prefix, part in self.parts.items():
            inputs: list[Any] = [x, *(given[prefix + name] for name in [*part.inputs()][1:])]
            x = part.apply_fused(part.raw_results(inputs)[0], inputs)
        return x

    def tolerance(self, output: TensorDesc, inputs: Sequence[HostArray]) -> tuple[float, float | HostArray]:
        """Each convolution adds its own error. The activations between them would hide the sums' magnitudes."""
        linear = self.replace(**dict.fromkeys(self.inner_activations))
        relative, absolute = FusedParams.tolerance(linear, output, inputs)
        return relative, absolute * _STEEPEST ** (len(self.parts) - 1)

    @classmethod
    def host_type(cls, name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype(np.float32) if name != "x" and dtype.kind in "fiu" and dtype != np.float16 else dtype

    def make_inputs(self, values: Values) -> list[HostArray]:
        """The weights are finite, as for a convolution."""
        x, *weights = super().make_inputs(values)
        return [x, *(np.nan_to_num(each, posinf=0, neginf=0) for each in weights)]
