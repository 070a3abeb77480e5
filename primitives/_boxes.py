"""What the box primitives share: their types, the reference's box arithmetic, and test data."""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field

from kernel_selector import Draw, Params, TensorDesc, Values
from kernel_selector.dtypes import DType, HostArray
from kernel_selector.fields import NonNegativeFloat32

from ._axes import best_first

BOX_TYPES: tuple[DType, ...] = ("f32", "f16")
F32 = np.float32
PIXEL_ERROR = 1e-3
"""How far a decoded coordinate in pixels may be off: devices round `exp` differently."""
_FEW_RUNS = 128

FIRST_ITEM = BeforeValidator(lambda value: value[0] if isinstance(value, list | tuple) and value else value)
"""Some frameworks wrap a scalar attribute in a list."""
ONLY_ITEM = BeforeValidator(lambda value: value[0] if isinstance(value, list | tuple) and len(value) == 1 else value)
IouThreshold: TypeAlias = NonNegativeFloat32
Limit: TypeAlias = Annotated[int, Field(ge=0)]
"""A cap on a count. Any size will do, since it is used only where it is below the count."""


class BoxParams(Params):
    """Inputs are f32 or f16. Other real host arrays are taken as f32."""

    @classmethod
    def host_type(cls, name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype(F32) if dtype.kind in "fiu" and dtype != np.float16 else dtype

    def expect_floats(self, *names: str) -> None:
        for name in names or self.input_names:
            self.expect_type(name, BOX_TYPES)


def draw_tensors(draw: Draw, **shapes: tuple[int, ...]) -> dict[str, Any]:
    """Tensors of one float type."""
    dtype = draw.dtype("f32", *BOX_TYPES)
    return {name: draw.tensor(shape, dtype) for name, shape in shapes.items()}


def sizes(boxes: HostArray, offset: int) -> HostArray:
    """Widths and heights."""
    return np.asarray(boxes[..., 2:] - boxes[..., :2] + F32(offset))


def shift_and_scale(boxes: HostArray, deltas: HostArray, offset: int) -> HostArray:
    size = sizes(boxes, offset)
    centre = boxes[..., :2] + size / 2 + deltas[..., :2] * size
    half = np.exp(deltas[..., 2:].astype(np.float64)).astype(F32) * size / 2
    return np.concatenate([centre - half, centre + half], -1)


def clip(boxes: HostArray, width: Any, height: Any) -> HostArray:
    """Clamp to the image. A NaN coordinate becomes 0."""
    return np.asarray(np.fmin(np.fmax(boxes, F32(0)), np.array([width, height] * 2, F32)))


def iou(box: HostArray, others: HostArray, offset: int) -> HostArray:
    meet = (box[:2] <= others[:, 2:]).all(1) & (others[:, :2] <= box[2:]).all(1)
    sides = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]) + F32(offset), 0)
    shared = sides[:, 0] * sides[:, 1]
    union = sizes(box, offset).prod() + sizes(others, offset).prod(1) - shared
    return np.where(meet & (shared > 0), shared / union, F32(0))


def greedy_nms(
    boxes: HostArray,
    order: HostArray,
    threshold: float,
    offset: int = 0,
    limit: float = math.inf,
    eta: float = 1.0,
) -> HostArray:
    """Walk the boxes in this order, and keep each that overlaps no kept box by more than the threshold."""
    kept: list[int] = []
    bound, worst = F32(threshold), np.zeros(len(order), F32)
    while len(order) and len(kept) < limit:
        first = int(np.argmax(worst <= bound))
        if worst[first] > bound:
            break
        kept.append(order[first])
        order = order[first + 1 :]
        worst = np.fmax(worst[first + 1 :], iou(boxes[kept[-1]], boxes[order], offset))
        if eta < 1 and bound > 0.5:
            bound *= F32(eta)
        alive = worst <= bound  # the bound only falls, so a suppressed box stays suppressed
        order, worst = order[alive], worst[alive]
    return np.array(kept, np.int64)


def passing(scores: HostArray, mask: HostArray) -> HostArray:
    """The indices where the mask holds, best score first."""
    indices = np.flatnonzero(mask)
    return indices[best_first(scores[indices])]


def pad_rows(rows: HostArray, length: int) -> HostArray:
    """Fill a list of rows up with the marker `[-1, 0, ...]` and then zeros."""
    padded = np.zeros((length, rows.shape[1]), F32)
    padded[: len(rows)] = rows
    padded[len(rows) : len(rows) + 1, 0] = -1
    return padded


def plainly_valid(images: HostArray, count: int) -> bool:
    """A quick test for the usual column of image numbers: a few runs, each of an image or of -1."""
    later = images[1:]
    changes = later[later != images[:-1]]
    if len(changes) > _FEW_RUNS:
        return False
    return all(-1 <= image < count and image % 1 == 0 for image in images[:1].tolist() + changes.tolist())


def rows_before_marker(rows: HostArray) -> int:
    return int(next(iter(np.flatnonzero(rows[:, 0] == -1)), len(rows)))


def clustered_boxes(values: Values, count: int, extent: float = 1000.0) -> HostArray:
    """Boxes as a detector gives them, about 30 to an object. With ties, they lie on a coarse grid."""
    rng = values.rng
    objects = rng.integers(count // 30 + 1, size=count)
    centre = rng.uniform(0, extent, (count // 30 + 1, 2))[objects]
    size = rng.uniform(0.03, 0.3, (count // 30 + 1, 2))[objects] * extent
    boxes = np.concatenate([centre - size / 2, centre + size / 2], 1) + rng.normal(0, 0.1, (count, 4)) * np.tile(
        size, 2
    )
    step = 2.0 ** round(math.log2(extent / 32))
    return np.round(boxes / step) * step if values.flavour == "ties" else boxes


def random_scores(values: Values, desc: TensorDesc) -> HostArray:
    """Scores between 0 and 1, most of them low. With ties, only a few values occur."""
    scores = values.rng.random(desc.shape) ** 3
    return values.finish(np.round(scores * 4) / 4 if values.flavour == "ties" else scores, desc)


def random_deltas(values: Values, desc: TensorDesc, spread: float) -> HostArray:
    """Box regressions. With ties they are zero, so that decoding is exact and overlaps can tie."""
    deltas = values.rng.normal(0, 0 if values.flavour == "ties" else spread, desc.shape)
    return values.finish(deltas, desc)


def round_away(x: Any) -> Any:
    """Round halves away from zero, as C does."""
    whole = np.trunc(x)
    return whole + np.trunc(2 * (x - whole))
