"""The networks that are timed, as torch modules with seeded weights. Nothing is downloaded."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torchvision import models


class Architecture(NamedTuple):
    make: Callable[[], Any]
    shape: tuple[int, int, int, int]
    group: str
    """`standard`, `large` (a standard one in a batch), `other`, or `unseen` (no kernel or rule was tuned on it)."""
    forward: Callable[[Any, Any], Any] = lambda model, x: model(x)


def _before_post_processing(detector: Any, x: Any) -> Any:
    return tuple(detector.head([*detector.backbone(x).values()]).values())


def _yolov8n() -> Any:
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolov8n.yaml", verbose=False)
    vars(model.model[-1]).update(export=True, format="onnx")
    return model


def _detr() -> Any:
    import transformers

    backbone = transformers.ResNetConfig(out_features=["stage4"])
    model = transformers.DetrForObjectDetection(transformers.DetrConfig(backbone_config=backbone, num_labels=91))
    for weight in model.parameters():
        if weight.ndim > 1:  # keeps the values' size from layer to layer, since its batch norms are frozen
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    return model


def _bare(make: Callable[..., Any]) -> Callable[[], Any]:
    return lambda: make(weights_backbone=None)


_detection, _segmentation = models.detection, models.segmentation
ARCHITECTURES = {
    "mobilenet_v2": Architecture(models.mobilenet_v2, (1, 3, 224, 224), "standard"),
    "ssdlite": Architecture(
        _bare(_detection.ssdlite320_mobilenet_v3_large), (1, 3, 320, 320), "standard", _before_post_processing
    ),
    "resnet50": Architecture(models.resnet50, (1, 3, 224, 224), "standard"),
    "yolov8n": Architecture(_yolov8n, (1, 3, 640, 640), "standard"),
    "detr": Architecture(_detr, (1, 3, 480, 640), "standard", lambda model, x: model(x).to_tuple()[:2]),
    "retinanet": Architecture(
        _bare(_detection.retinanet_resnet50_fpn), (1, 3, 512, 512), "standard", _before_post_processing
    ),
    "resnet50-32": Architecture(models.resnet50, (32, 3, 224, 224), "large"),
    "yolov8n-16": Architecture(_yolov8n, (16, 3, 640, 640), "large"),
    "efficientnet_b0": Architecture(models.efficientnet_b0, (2, 3, 240, 240), "other"),
    "convnext_tiny": Architecture(models.convnext_tiny, (1, 3, 256, 256), "other"),
    "lraspp": Architecture(
        _bare(_segmentation.lraspp_mobilenet_v3_large), (1, 3, 384, 512), "other", lambda model, x: model(x)["out"]
    ),
    "regnet_y_800mf": Architecture(models.regnet_y_800mf, (4, 3, 192, 192), "other"),
    "vgg11": Architecture(models.vgg11_bn, (2, 3, 224, 224), "other"),
    "inception_v3": Architecture(
        lambda: models.inception_v3(init_weights=True, aux_logits=False), (1, 3, 299, 299), "unseen"
    ),
    "mnasnet1_3": Architecture(models.mnasnet1_3, (2, 3, 256, 256), "unseen"),
    "ssd300": Architecture(_bare(_detection.ssd300_vgg16), (1, 3, 300, 300), "unseen", _before_post_processing),
}


class _Module(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.model, self.architecture = architecture.make(), architecture

    def forward(self, x: Any) -> Any:
        return self.architecture.forward(self.model, x)


def build(name: str) -> Any:
    """Its batch norms learn the statistics of two random images, so that values keep a sensible size."""
    torch.manual_seed(0)
    module = _Module(ARCHITECTURES[name]).requires_grad_(False).eval()
    for part in module.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.weight.uniform_(0.2, 0.6), part.bias.normal_(0.3, 0.2)
            part.train().momentum = None
    module(torch.randn(2, *ARCHITECTURES[name].shape[1:]))
    return module.eval()


def export(name: str, module: Any, path: Path, **options: Any) -> None:
    with warnings.catch_warnings(action="ignore"):
        x = torch.randn(ARCHITECTURES[name].shape)
        torch.onnx.export(module, (x,), path, input_names=["images"], opset_version=17, dynamo=False, **options)
