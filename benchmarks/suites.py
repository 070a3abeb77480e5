"""Lists of workloads: the standard rows, their hard and odd relatives, and a seeded sweep."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from . import workloads as w
from .workloads import Workload

T = TypeVar("T")
_POOLING = {"output_size": 7, "spatial_scale": 1 / 16}
_SENSITIVE = {"output_dim": 21, "group_size": 7, "spatial_scale": 1 / 16}
_ALIGN = {"output_size": 7, "spatial_scale": 1 / 4, "sampling_ratio": 2}


def standard() -> list[Workload]:
    return [
        w.nms(1000, gpu_target=4),
        w.nms(6000, gpu_target=10),
        w.nms(30000, gpu_target=10),
        w.batched_nms(20000, 80, gpu_target=10),
        w.ssd(gpu_target=10),
        w.ssd(8, gpu_target=10),
        w.proposal(gpu_target=10),
        w.detectron(gpu_target=10),
        w.yolo(1, gpu_target=10, cpu_target=3),
        w.yolo(16, gpu_target=10, cpu_target=3),
        w.box_iou(2000, 2000),
        w.roi("roi_pooling", (1, 512, 38, 63), 300, _POOLING),
        w.roi("ps_roi_pooling", (1, 1029, 38, 63), 300, _SENSITIVE, gpu_target=1.5),
        w.roi("roi_align", (1, 256, 200, 336), 1000, _ALIGN, gpu_target=3),
        w.pyramid((1, 256, 200, 336), 1000, gpu_target=4, cpu_target=4),
        w.pyramid((1, 256, 200, 336), 100, 14, gpu_target=4, cpu_target=4),
        w.tensor("argmax", (8, 21, 512, 512), axis=1),
        w.tensor("argmax", (8192, 8192), axis=1),
        w.tensor("argmax", (4194304, 5), axis=1),
        w.tensor("sum", (8192, 8192), axis=1),
        w.tensor("sum", (8192, 8192), axis=0),
        w.tensor("softmax", (8, 21, 512, 512), axis=1),
        w.tensor("softmax", (32, 151936), axis=1),
        w.tensor("top_k", (32, 151936), k=50),
        w.tensor("top_k", (1, 201600), k=1000),
    ]


def relatives() -> list[Workload]:
    """Hard distributions, channels-last maps, odd sizes and f16."""
    kinds = ("disjoint", "equal boxes", "one chain", "equal scores")
    odd: list[tuple[str, tuple[int, ...], dict[str, Any]]] = [
        ("argmax", (7, 19, 513, 511), {"axis": 1}),
        ("argmax", (8191, 8193), {"axis": 1}),
        ("sum", (8191, 8193), {"axis": 1}),
        ("sum", (8191, 8193), {"axis": 0}),
        ("softmax", (7, 19, 513, 511), {"axis": 1}),
        ("softmax", (61, 50257), {"axis": 1}),
        ("top_k", (61, 50257), {"k": 40}),
    ]
    return [
        *(w.hard_nms(kind, 6000) for kind in kinds),
        w.nms(8400, 0.45, gpu_target=10),
        w.roi("ps_roi_pooling", (1, 3969, 50, 75), 300, _SENSITIVE | {"output_dim": 81}, gpu_target=1.5),
        w.tensor("top_k", (2, 172801), k=2000),
        w.tensor("sum", (6001, 5003), axis=1),
        w.tensor("softmax", (48, 50257), axis=1),
        w.yolo(1, 80, 8400, 0.25, "transposed"),
        w.yolo(1, 80, 25200, 0.25, "transposed", "objectness"),
        w.yolo(16, 80, 8400, 0.001, "multi_label"),
        *(dataclasses.replace(each, channels_last=True) for each in standard() if "roi" in each.op),
        *(w.tensor(op, shape, half, **attributes) for op, shape, attributes in odd for half in (False, True)),
    ]


class Chance:
    """Seeded choices, and sizes that are spread evenly over their orders of magnitude."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def size(self, low: float, high: float) -> int:
        return round(math.exp(self.rng.uniform(math.log(low), math.log(max(high, low)))))

    def pick(self, *options: T) -> T:
        return options[self.rng.integers(len(options))]


class _Sweep(Chance):
    """Draws workloads from realistic ranges: tiny to ten times the usual size."""

    def half(self) -> bool:
        return bool(self.rng.random() < 0.2)

    def shape(self, most: float) -> tuple[tuple[int, ...], int]:
        """A matrix or a batch of maps, and an axis to work along."""
        elements = self.size(2e3, most)
        if self.rng.random() < 0.65:
            length = self.size(2, min(elements, 3e5))
            return self.pick(
                ((elements // length, length), 1),
                ((elements // length, length), 1),
                ((length, elements // length), 0),
            )
        images, channels = self.pick(1, 2, 8), self.size(2, 512)
        side = max(math.isqrt(elements // (images * channels)), 2)
        return (images, channels, side, side + self.pick(0, 0, 3)), 1

    def feature_map(self, channels: int) -> tuple[tuple[int, ...], float]:
        stride = self.pick(4, 8, 16, 32) if channels <= 256 else self.pick(16, 32)
        return (
            self.pick(1, 1, 2),
            channels,
            self.size(400, 900) // stride,
            self.size(500, 1400) // stride,
        ), 1 / stride

    def one_of_each(self) -> Iterator[Workload]:
        size, pick, half = self.size, self.pick, self.half
        yield w.nms(size(20, 60000), pick(0.3, 0.5, 0.7), pick(5, 30, 100), half=half())
        yield w.batched_nms(size(50, 60000), pick(2, 20, 80), pick(0.45, 0.6), half=half())
        yield w.onnx_nms(pick(1, 1, 4), pick(1, 20, 80), size(100, 25000), pick(20, 100, 1000), pick(0.01, 0.25, 0.8))
        yield w.ssd(
            pick(1, 1, 4),
            size(500, 40000),
            pick(2, 21, 81),
            pick(0.01, 0.05, 0.3),
            pick(100, 400, 1000),
            half=half(),
        )
        yield w.sort(pick(1, 4, 16), size(200, 8000), pick(50, 200))
        yield w.proposal(
            size(10, 120),
            size(10, 160),
            *pick((1000, 100), (6000, 300), (12000, 2000)),
            pick(1, 1, 4),
            half=half(),
        )
        yield w.detectron(size(50, 5000), pick(2, 21, 81, 200), pick(0.01, 0.05, 0.3), half=half())
        yield w.prior_box(size(3, 150), pick(1, 2))

        for op, more in (("roi_pooling", {}), ("roi_align", {"sampling_ratio": pick(2, 2, -1)})):
            shape, scale = self.feature_map(pick(3, 64, 100, 256, 512))
            attributes = {"output_size": pick(7, 7, 14, 5), "spatial_scale": scale, **more}
            yield w.roi(op, shape, size(4, 1500), attributes, half=half(), channels_last=half())
        depth, side = pick(8, 21, 81), pick(3, 7)
        shape, scale = self.feature_map(depth * side * side)
        yield w.roi(
            "ps_roi_pooling",
            shape,
            size(10, 2000),
            {"output_dim": depth, "group_size": side, "spatial_scale": scale},
        )

        for op in (pick("argmax", "argmin"), pick("sum", "mean", "max"), "softmax"):
            shape, axis = self.shape(1e8)
            spatial = op in ("sum", "mean", "max") and len(shape) == 4
            yield w.tensor(op, shape, half(), axis=pick(axis, (2, 3), (0, 2, 3)) if spatial else axis)
        shape, axis = self.shape(2e7)
        yield w.tensor("top_k", shape, half(), k=min(pick(1, 5, 50, 300, 2000), shape[axis]), axis=axis)
        yield w.tensor("reorder", self.feature_map(pick(3, 64, 100, 256))[0], half(), layout="byxf")

    def yolo_and_pyramids(self) -> Iterator[Workload]:
        size, pick, half = self.size, self.pick, self.half
        flags = [flag for flag in ("transposed", "objectness", "multi_label", "class_agnostic") if pick(0, 0, 1)]
        yield w.yolo(
            pick(1, 1, 4, 16), pick(1, 3, 20, 80), size(500, 35000), pick(0.001, 0.05, 0.25), *flags, half=half()
        )
        yield w.box_iou(*self.rng.permutation([size(3, 300), size(20, 50000)]).tolist(), half=half())
        shape = (pick(1, 1, 2), pick(64, 100, 256), size(400, 900) // 4, size(500, 1400) // 4)
        yield w.pyramid(shape, size(4, 1500), pick(7, 7, 14), pick(3, 4, 5), half=half(), channels_last=half())


def sweep(seed: int, each: int) -> list[Workload]:
    drawing = _Sweep(seed)
    groups = (drawing.one_of_each, drawing.yolo_and_pyramids)
    return sorted(
        (workload for group in groups for _ in range(each) for workload in group()),
        key=lambda workload: workload.op,
    )
