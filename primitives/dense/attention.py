"""`attention`: scaled dot-product attention."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from kernel_selector import Draw, HostArray, Params, TensorDesc, Values, ceil_div, ceil_pow2

from ..reduction.softmax import SoftmaxParams
from .matmul import MatmulParams

_LARGEST_HALF = float(np.finfo(np.float16).max)
_LARGEST_SCALE = 2**20
"""With more, ordinary scores would overflow, or all precision would be lost."""
NAN_TO_ZERO = (("isnan", "x0"), ("f32", 0.0), ("where", "t0", "t1", "x0"))
"""As torch exports it, for queries whose keys are all masked."""
_ERROR_PER_MAGNITUDE = 16 * float(np.finfo(np.float32).eps)


class AttentionParams(Params):
    """`softmax(scale * query @ key.T + mask) @ value`, computed in f32. The leading axes broadcast.

    A query whose keys are all masked by `-inf` gives zeros. A network joins such layers where that is faster.
    """

    primitive = "attention"
    sums_products = True

    query: TensorDesc
    """`(..., queries, depth)`, of f32 or f16. The result has its type."""
    key: TensorDesc
    """`(..., keys, depth)`."""
    value: TensorDesc
    """`(..., keys, width)`."""
    mask: TensorDesc | None = None
    """Floats that are added to the scores, and broadcast to their shape: `(..., queries, keys)`."""
    scale: Annotated[float, Field(ge=-_LARGEST_SCALE, le=_LARGEST_SCALE)] | None = None
    """By default, `depth ** -0.5`."""
    transposed_key: bool = False
    """Whether `key` is `(..., depth, keys)`."""
    nan_to_zero: bool = False
    """Whether weights that are NaN count as 0."""

    @property
    def key_matrices(self) -> tuple[int, ...]:
        """The shape of `key` as the right operand of a product."""
        *leading, first, second = self.key.shape
        return self.key.shape if self.transposed_key else (*leading, second, first)

    @property
    def keys(self) -> int:
        return self.key_matrices[-1]

    @property
    def factor(self) -> float:
        return max(self.query.shape[-1], 1) ** -0.5 if self.scale is None else self.scale

    @property
    def scores_shape(self) -> tuple[int, ...]:
        return (*np.broadcast_shapes(self.query.shape[:-2], self.key.shape[:-2]), self.query.shape[-2], self.keys)

    @property
    def output(self) -> TensorDesc:
        """The result, as kernels must write it."""
        return self.placed_outputs()["output"]

    def products(self, dtype: Any) -> tuple[MatmulParams, MatmulParams]:
        """The two as layers of their own, whose left operands have this type. The first reads a plain `key`."""
        query, weights = (TensorDesc(shape=shape, dtype=dtype) for shape in (self.query.shape, self.scores_shape))
        *leading, first, second = self.key.plain().pitches
        steps = (*leading, first, second) if self.transposed_key else (*leading, second, first)
        scoring = MatmulParams(
            a=query,
            b=TensorDesc.from_strides(self.key_matrices, self.key.dtype, steps),
            post_ops=(("mul", "x0", self.factor), ("add", "t0", "x1"))[: 1 + bool(self.mask)],
            post_inputs=(self.mask,) if self.mask else (),
        )
        return scoring, MatmulParams(a=weights, b=self.value)

    def check(self) -> None:
        for name, desc in self.own_inputs().items():
            self.expect_type(name, ("f32", "f16"))
            if name != "mask" and desc.rank < 2:
                raise ValueError(f"{name} must have 2 or more dimensions, got {desc.shape}")
        query, key, value = self.query.shape, self.key.shape, self.value.shape
        if self.key_matrices[-2] != query[-1] or self.keys != value[-2]:
            raise ValueError(f"key must have the depth of query {query} and the keys of value {value}, got {key}")
        try:
            np.broadcast_shapes(query[:-2], key[:-2], value[:-2])
        except ValueError:
            raise ValueError(
                f"the leading axes of query {query}, key {key} and value {value} do not broadcast"
            ) from None
        if mask := self.mask:
            sizes = zip(reversed(mask.shape), reversed(self.scores_shape), strict=False)
            if mask.rank > len(self.scores_shape) or any(own not in (1, wanted) for own, wanted in sizes):
                raise ValueError(f"mask must broadcast to the scores' shape {self.scores_shape}, got {mask.shape}")

    def outputs(self) -> dict[str, TensorDesc]:
        leading = np.broadcast_shapes(self.scores_shape[:-2], self.value.shape[:-2])
        shape = (*leading, self.query.shape[-2], self.value.shape[-1])
        return {"output": TensorDesc(shape=shape, dtype=self.query.dtype)}

    @classmethod
    def joining(cls, chain: Sequence[Params]) -> Self | None:
        match chain:
            case [MatmulParams() as first, SoftmaxParams() as softmax, *between, MatmulParams(fused=None) as last]:
                expressions = [getattr(each, "expression", None) for each in between]
                scale, rank = _scale_of(first), softmax.input.rank
                if scale is not None and softmax.axis % rank == rank - 1 and expressions in ([], [NAN_TO_ZERO]):
                    tensors = {"query": first.a, "key": first.b, "mask": next(iter(first.post_inputs), None)}
                    return cls.create(
                        **tensors, value=last.b, scale=scale, transposed_key=True, nan_to_zero=bool(between)
                    )
        return None

    def work(self) -> int:
        return math.prod(self.output.shape[:-1]) * max(self.keys, 1) * (self.query.shape[-1] + self.value.shape[-1])

    def tuning_key(self) -> str:
        sizes = [ceil_pow2(n) for n in (math.prod(self.output.shape[:-2]), self.query.shape[-2], self.keys)]
        return str((sizes, self.query.shape[-1], self.value.shape[-1], self.query.dtype))

    def _weights(self, query: HostArray, key: HostArray, mask: HostArray | None) -> HostArray:
        scores = np.matmul(query, key if self.transposed_key else key.swapaxes(-1, -2), dtype=np.float64) * self.factor
        if mask is not None:
            scores += mask
        weights: HostArray = SoftmaxParams(input=TensorDesc(shape=scores.shape)).reference(scores)
        return np.nan_to_num(weights) if self.nan_to_zero else weights

    def reference(self, query: HostArray, key: HostArray, value: HostArray, mask: HostArray | None) -> HostArray:
        return np.asarray(self._weights(query, key, mask) @ value)

    def tolerance(self, output: TensorDesc, inputs: Sequence[HostArray]) -> tuple[float, float | HostArray]:
        """An error in a score is a relative error in its weight."""
        query, key, value = (np.abs(np.nan_to_num(x.astype(np.float64), posinf=0, neginf=0)) for x in inputs[:3])
        scores = abs(self.factor) * query.sum(-1, keepdims=True) * key.max(initial=0)
        relative, absolute = Params.tolerance(SoftmaxParams(input=output), output, inputs)
        return relative, absolute + _ERROR_PER_MAGNITUDE * (1 + scores) * value.max(initial=0)

    @classmethod
    def host_type(cls, name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype(np.float32) if name == "mask" and dtype == np.float64 else dtype

    def make_inputs(self, values: Values) -> list[HostArray]:
        """Only the mask has special values. Its first line masks every key."""
        arrays = {name: values.tensor(desc) for name, desc in self.own_inputs().items()}
        if values.flavour == "special" and self.mask and self.mask.size:
            arrays["mask"][(0,) * (self.mask.rank - 1)] = -np.inf
        return [x if name == "mask" else np.nan_to_num(x, posinf=0, neginf=0) for name, x in arrays.items()]

    @classmethod
    def samples(cls) -> dict[str, Self]:
        heads = TensorDesc.from_strides((2, 3, 21, 16), "f16", (21 * 48, 16, 48, 1))
        return {
            "cross": cls.create(query="3x10x32", key="3x37x32", value="3x37x24"),
            "padded_text_f16": cls.create(query=heads, key=heads, value=heads, mask="2x1x1x21"),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        batch = draw.choice([], [draw.size(5)], [draw.integer(1, 3), draw.integer(1, 4)])
        side = 2 * math.isqrt(draw.budget // max(math.prod(batch), 1)) + 1
        queries, keys, multiple = draw.size(side), draw.size(side), draw.choice(1, 4, 4, 4)
        depth, width = (ceil_div(draw.size(min(side, 80), 1), multiple) * multiple for _ in range(2))
        dtype, transposed = draw.dtype("f32", "f32", "f16"), draw.flag()

        def broadcasting(*sizes: int) -> list[int]:
            return [size if draw.flag(0.8) else 1 for size in sizes][draw.choice(0, 0, 0, 1, 2) :]

        return cls(
            query=draw.tensor([*batch, queries, depth], dtype),
            key=draw.tensor([*broadcasting(*batch), *((depth, keys) if transposed else (keys, depth))], dtype),
            mask=draw.tensor(broadcasting(*batch, queries, keys), draw.choice(dtype, "f32"))
            if draw.flag(0.7)
            else None,
            value=draw.tensor([*broadcasting(*batch), keys, width], dtype),
            scale=draw.choice(None, None, 1.0, -0.25),
            transposed_key=transposed,
            nan_to_zero=draw.flag(),
        )


def _scale_of(scoring: MatmulParams) -> float | None:
    """The factor, if the product's post-ops only scale it and then add a mask. Scores in f32 need no saturation."""
    expression = list(scoring.post_ops)
    if scoring.activation or len(scoring.post_inputs) > 1:
        return None
    if scoring.a.dtype == "f16" and expression[-1:] == [
        ("clamp", f"t{len(expression) - 2}", -_LARGEST_HALF, _LARGEST_HALF)
    ]:
        expression.pop()
    scale, value, is_masked = 1.0, "x0", False
    for place, (operator, *operands) in enumerate(expression):
        others = [each for each in operands if each != value]
        match operator, others:
            case "mul", [float() | int() as factor] if not is_masked:
                scale *= factor
            case "div", [float() | int() as divisor] if not is_masked and divisor and operands[0] == value:
                scale /= divisor
            case "add", ["x1"] if not is_masked:
                is_masked = True
            case _:
                return None
        value = f"t{place}"
    return scale if is_masked == bool(scoring.post_inputs) else None
