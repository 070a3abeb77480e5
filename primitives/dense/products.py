"""What convolutions and matrix products have in common."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from kernel_selector import Draw, DType, FusedParams, TensorDesc, dtype_name


class ProductParams(FusedParams):
    """Each result is a sum of products of the inputs."""

    sums_products = True

    dtype: Annotated[Literal["f32", "f16"], BeforeValidator(dtype_name)] | None = None
    """The result's type, `f32` or `f16`, where the first input has the other. By default that of the first input."""

    def result(self, *shape: int) -> dict[str, TensorDesc]:
        """For `outputs`."""
        name = self.input_names[0]
        first = getattr(self, name).dtype
        if self.dtype and first not in ("f32", "f16"):
            raise ValueError(f"dtype={self.dtype} needs {name} to be f32 or f16, got {first}")
        return {"output": TensorDesc(shape=shape, dtype=self.dtype or first)}

    @staticmethod
    def draw_dtype(draw: Draw, first: DType) -> Any:
        return draw.choice(None, None, None, {"f32": "f16", "f16": "f32"}.get(first))
