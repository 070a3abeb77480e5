"""The built-in kernels. Importing a module registers its kernels."""

from . import (
    detection_output,
    detectron_detection_output,
    nms,
    non_max_suppression,
    prior_box,
    proposal,
    reduce,
    reduce_cpu,
    reduce_gpu,
    reorder,
    roi,
    softmax,
    top_k,
)

__all__ = [
    "detection_output",
    "detectron_detection_output",
    "nms",
    "non_max_suppression",
    "prior_box",
    "proposal",
    "reduce",
    "reduce_cpu",
    "reduce_gpu",
    "reorder",
    "roi",
    "softmax",
    "top_k",
]
