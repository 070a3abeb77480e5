"""`matmul`: matrix products."""

import math
from typing import Self

import numpy as np

from kernel_selector import ALL_TYPES, FLOAT_TYPES, Draw, HostArray, TensorDesc, ceil_pow2

from .products import ProductParams


class MatmulParams(ProductParams):
    """`a @ b` by NumPy's rules. Integers wrap around. A bias or a residual is a post-op."""

    primitive = "matmul"
    multilinear = True

    a: TensorDesc
    """`(..., rows, depth)`, or `(depth,)` for one row."""
    b: TensorDesc
    """`(..., depth, columns)`, or `(depth,)` for one column. The leading axes of the two broadcast. Floats may differ
    in type."""

    @property
    def rows(self) -> int:
        return self.a.shape[-2] if self.a.rank > 1 else 1

    @property
    def depth(self) -> int:
        return self.a.shape[-1]

    @property
    def columns(self) -> int:
        return self.b.shape[-1] if self.b.rank > 1 else 1

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.a.shape[:-2], self.b.shape[:-2])

    @property
    def output(self) -> TensorDesc:
        """The result, as kernels must write it."""
        return self.placed_outputs()["output"]

    def check(self) -> None:
        a, b = self.a, self.b
        self.expect_type("a", [dtype for dtype in ALL_TYPES if dtype != "bool"])
        if a.dtype != b.dtype and not {a.dtype, b.dtype} <= set(FLOAT_TYPES):
            raise ValueError(f"a and b must both be floats, or of one type, got {a.dtype} and {b.dtype}")
        if self.activation and a.dtype not in FLOAT_TYPES:
            raise ValueError(f"activation needs floats, got {a.dtype}")
        if not (a.rank and b.rank):
            raise ValueError(f"a and b must have 1 or more dimensions, got {a.shape} and {b.shape}")
        if self.depth != (depth := b.shape[-min(b.rank, 2)]):
            raise ValueError(f"a {a.shape} has rows of {self.depth}, but b {b.shape} has columns of {depth}")
        try:
            _ = self.batch_shape
        except ValueError:
            raise ValueError(f"the leading axes of a {a.shape} and b {b.shape} do not broadcast") from None

    def outputs(self) -> dict[str, TensorDesc]:
        shape = (*self.batch_shape, *self.a.shape[-2:-1], *(self.b.shape[-1:] if self.b.rank > 1 else ()))
        return self.result(*shape)

    def feature_axes(self) -> dict[str, int]:
        return {"output": -1, "b": -1} if self.b.rank > 1 else {}

    def work(self) -> int:
        return self.output.size * max(self.depth, 1)

    def tuning_key(self) -> str:
        is_weight = "b" in self.constant_inputs or self.b.rank <= 2
        matrix = [size if is_weight else ceil_pow2(size) for size in (self.depth, self.columns)]
        sizes = ceil_pow2(math.prod(self.batch_shape)), ceil_pow2(self.rows), *matrix
        transposed = [desc.pitches[-1] != 1 for desc in (self.a, self.b)]
        return str((sizes, self.a.dtype, self.b.dtype, transposed, self.constant_inputs))

    def reference(self, a: HostArray, b: HostArray) -> HostArray:
        return np.asarray(np.matmul(a, b, dtype=np.float64 if a.dtype.kind == "f" else None))

    @classmethod
    def samples(cls) -> dict[str, Self]:
        transposed = TensorDesc.from_strides((3, 16, 21), "f32", (16, 1, 48))
        return {
            "matrices": cls.create(a="19x40", b="40x70"),
            "attention": cls.create(a="3x21x16", b=transposed),
            "one_row_f16": cls.create(a="1x70:f16", b="70x37:f16", activation="relu"),
        }

    @classmethod
    def generate(cls, draw: Draw) -> Self:
        batch = draw.choice([], [], [draw.size(5)], [draw.integer(1, 3), draw.integer(1, 4)])
        side = 2 * math.isqrt(draw.budget // max(math.prod(batch), 1)) + 1
        rows, depth, columns = draw.choice(1, *[draw.size(side)] * 4), draw.size(side), draw.size(side)
        dtype = draw.dtype("f32", "f32", "f32", "f32", "f16", "f16", "f64", draw.choice("i32", "i64", "u8"))

        def operand(*matrix: int) -> list[int]:
            leading = [size if draw.flag(0.8) else 1 for size in batch][draw.choice(0, 0, 1, 2) :]
            return [depth] if draw.flag(0.08) else [*leading, *matrix]

        is_float = dtype in FLOAT_TYPES
        return cls(
            a=draw.tensor(operand(rows, depth), dtype),
            b=draw.tensor(operand(depth, columns), "f32" if is_float and draw.flag(0.2) else dtype),
            activation=draw.activation() if is_float else None,
            dtype=cls.draw_dtype(draw, dtype),
        )
