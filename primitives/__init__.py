"""The built-in primitives: for each, its params, outputs, NumPy reference and test cases."""

from .detection_output import DetectionOutputParams
from .detection_output_sort import DetectionOutputSortParams
from .detectron_detection_output import DetectronDetectionOutputParams
from .nms import BatchedNmsParams, NmsParams
from .non_max_suppression import NonMaxSuppressionParams
from .prior_box import PriorBoxParams
from .proposal import ProposalParams
from .ps_roi_pooling import PsRoiPoolingParams
from .reduce import ReduceParams
from .reorder import ReorderParams
from .roi_align import RoiAlignParams
from .roi_pooling import RoiPoolingParams
from .softmax import SoftmaxParams
from .top_k import TopKParams

__all__ = [
    "BatchedNmsParams",
    "DetectionOutputParams",
    "DetectionOutputSortParams",
    "DetectronDetectionOutputParams",
    "NmsParams",
    "NonMaxSuppressionParams",
    "PriorBoxParams",
    "ProposalParams",
    "PsRoiPoolingParams",
    "ReduceParams",
    "ReorderParams",
    "RoiAlignParams",
    "RoiPoolingParams",
    "SoftmaxParams",
    "TopKParams",
]
