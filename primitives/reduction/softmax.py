"""`softmax` along one axis."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from kernel_selector import FLOAT_TYPES, Draw, HostArray, TensorDesc, Values

from .axes import AxisParams


class SoftmaxParams(AxisParams):
    """`exp(x - max) / sum(exp(x - max))`. An input of `-inf` gives 0, also when its whole line is masked.

    A line that holds NaN or `+inf` is all NaN.
    """

    primitive = "softmax"

    def check(self) -> None:
        super().check()
        self.expect_type("input", FLOAT_TYPES)

    def outputs(self) -> dict[str, TensorDesc]:
        return {"output": self.input.plain()}

    def reference(self, x: HostArray) -> Any:
        powers = np.exp(x.astype(np.float64) - x.max(self.axis, keepdims=True, initial=np.finfo(x.dtype).min))
        total = powers.sum(self.axis, keepdims=True)
        return powers / np.where(total == 0, 1, total)

    def make_inputs(self, values: Values) -> list[HostArray]:
        x = values.tensor(self.input)
        if values.flavour == "special":
            x = x * 30 + 1000
            x[values.rng.random(x.shape) < 0.4] = -np.inf
        return [x]

    def tolerance(self, output: TensorDesc, inputs: Sequence[HostArray]) -> tuple[float, float]:
        return {"f16": (2e-3, 1e-7), "f32": (1e-5, 1e-30)}.get(output.dtype, (1e-12, 1e-300))

    @classmethod
    def samples(cls) -> dict[str, Self]:
        return {
            "classes": cls.create(input="13x81"),
            "aligned_rows_f16": cls.create(input="9x1000:f16"),
            "ragged_rows": cls.create(input="7x1003"),
            "pairs": cls.create(input="301x2"),
            "channels": cls.create(input="2x21x9x7", axis=1),
            "channels_last": cls.create(input="2x21x9x7:f32:byxf", axis=1),
            "vocabulary_f16": cls.create(input="2x50257:f16"),
            "long_columns": cls.create(input="4500x19", axis=0),
            "few_long_columns": cls.create(input="14001x5", axis=0),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        rank = draw.integer(1, 4)
        return cls(
            input=draw.tensor(draw.shape(rank), draw.dtype("f32", *FLOAT_TYPES)),
            axis=draw.integer(-1, rank - 1),
        )
