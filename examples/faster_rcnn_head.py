"""The post-processing of a Faster R-CNN, chained on the device with no copy to the host between the steps.

Random tensors stand in for the network's layers.
"""

from typing import Any

import numpy as np

import kernel_selector as ks

HEIGHT, WIDTH, STRIDE, ANCHORS, CLASSES, ROIS = 19, 25, 16, 9, 21, 100


def network_outputs(seed: int = 0) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    shapes_and_spreads = {
        "features": ((1, 64, HEIGHT, WIDTH), 1),
        "objectness": ((1, 2, ANCHORS * HEIGHT, WIDTH), 1),
        "anchor_deltas": ((1, 4 * ANCHORS, HEIGHT, WIDTH), 0.2),
        "class_logits": ((ROIS, CLASSES), 2),
        "box_deltas": ((ROIS, 4 * CLASSES), 1),
    }
    tensors = {
        name: rng.normal(0, spread, shape).astype(np.float32) for name, (shape, spread) in shapes_and_spreads.items()
    }
    return {**tensors, "image_info": np.array([[HEIGHT * STRIDE, WIDTH * STRIDE, 1]], np.float32)}


def head(tensors: dict[str, Any], device: str | None = None) -> tuple[Any, ...]:
    """The pooled features, then the detections' boxes, classes and scores."""
    probabilities = ks.ops.softmax(tensors["objectness"], axis=1, device=device)
    rois, _ = ks.ops.proposal(
        probabilities.reshape(1, 2 * ANCHORS, HEIGHT, WIDTH),
        tensors["anchor_deltas"],
        tensors["image_info"],
        base_size=16,
        feat_stride=STRIDE,
        ratio=(0.5, 1, 2),
        scale=(4, 8, 16),
        min_size=16,
        pre_nms_topn=2000,
        post_nms_topn=ROIS,
        nms_thresh=0.7,
        device=device,
    )
    pooled = ks.ops.roi_pooling(tensors["features"], rois, 7, 1 / STRIDE, device=device)
    # Here the network's last layers would turn `pooled` into the class logits and the box deltas.
    detections = ks.ops.detectron_detection_output(
        rois[:, 1:],
        tensors["box_deltas"],
        ks.ops.softmax(tensors["class_logits"], device=device),
        tensors["image_info"],
        num_classes=CLASSES,
        score_threshold=0.3,
        nms_threshold=0.5,
        post_nms_count=ROIS,
        max_detections_per_image=10,
        max_delta_log_wh=4.135,
        deltas_weights=(10, 10, 5, 5),
        device=device,
    )
    return pooled, *detections


if __name__ == "__main__":
    _, boxes, classes, scores = head({name: ks.to_device(array) for name, array in network_outputs().items()})
    for box, label, score in zip(boxes.get(), classes.get(), scores.get(), strict=True):
        print(f"class {label:2}  score {score:.3f}  box {box.round()}")
