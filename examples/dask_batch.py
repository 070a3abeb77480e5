"""Post-process a batch of images on Dask workers. The plan travels to them, and compiles on each one's device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from distributed import Client, LocalCluster

import kernel_selector as ks
from kernel_selector.primitives import NmsParams

BOXES = 500


def detector_output(image: int) -> tuple[Any, Any]:
    """Stands in for a network: boxes and their scores."""
    rng = np.random.default_rng(image)
    corners = rng.uniform(0, 200, (BOXES, 2)).astype(np.float32)
    return np.hstack([corners, corners + 80]), rng.random(BOXES, np.float32)


def post_process(plan: ks.Plan, image: int) -> list[int]:
    indices, count = plan(*detector_output(image))
    return list(indices[:count].tolist())


def run(executor: Any, images: Sequence[int]) -> list[list[int]]:
    """The kept boxes of each image."""
    plan = ks.compile(
        NmsParams(boxes=ks.TensorDesc(shape=(BOXES, 4)), scores=ks.TensorDesc(shape=(BOXES,)), iou_threshold=0.5)
    )
    return list(executor.map(post_process, [plan] * len(images), images))


def local_cluster() -> Any:
    """Dask spawns its workers. Forked ones could not use OpenCL."""
    options = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    return LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **options)


if __name__ == "__main__":
    with local_cluster() as cluster, Client(cluster) as client:
        for image, kept in enumerate(run(client.get_executor(), range(8))):
            print(f"image {image}: kept {len(kept)} of {BOXES} boxes")
