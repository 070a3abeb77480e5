"""OpenVINO's own counters, for the layer's node alone."""

import statistics

from kernel_selector import HostArray

from ...measure import Timer
from ...peers.with_openvino import CORE
from ..layer import Layer
from . import Timed
from .onnx_model import model_of

_COPIES = ("Reorder", "Parameter", "Result")
_RESOLUTION = 1.0


def time_layer(layer: Layer, inputs: list[HostArray], seconds: float) -> Timed:
    model, feed = model_of(layer, inputs)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERF_COUNT": True}
    request = CORE.compile_model(CORE.read_model(model), "CPU", settings).create_infer_request()
    result = request.infer(feed)[0]
    totals: list[float] = []

    def run() -> None:
        """A counter is the mean of all runs so far, in whole microseconds."""
        for _ in range(5):
            request.infer()
        nodes = (node for node in request.profiling_info if node.node_type not in _COPIES)
        totals.append(sum(node.real_time.total_seconds() for node in nodes) * 1e6)

    Timer(seconds, gpu=False)(run)
    return Timed("OpenVINO", max(statistics.median(totals), _RESOLUTION), result)
