"""Boxes and scores that have broken other libraries, on every kernel that takes them."""

import numpy as np
import pytest
from imitation import imitate
from support import assert_same, expect_everywhere, f32, on_every_kernel

import kernel_selector as ks
from kernel_selector.primitives import (
    DetectionOutputParams,
    DetectionOutputSortParams,
    ProposalParams,
)

NAN, INF = np.nan, np.inf
PROPOSAL = {"base_size": 16, "feat_stride": 16, "min_size": 0, "ratio": [1], "scale": [1]}
DETECTRON = {
    "max_delta_log_wh": 4.135,
    "deltas_weights": [1, 1, 1, 1],
    "post_nms_count": 9,
    "score_threshold": -1,
}

SUPPRESSION_CASES = {
    "areas past the range of f16": ([[0, 0, 300, 300], [0, 0, 300, 290]], None, [0]),
    "equal boxes and scores": ([[0, 0, 1, 1]] * 3, [0.5] * 3, [0]),
    "IoU equal to the threshold": ([[0, 0, 2, 1], [0, 0, 1, 1]], None, [0, 1]),
    "a box without area": ([[0, 0, 1, 1], [2, 2, 2, 3], [4, 4, 5, 5]], None, [0, 1, 2]),
    "a NaN or infinite box overlaps nothing": (
        [[0, 0, NAN, 1], [0, 0, 1, 1], [0, 0, INF, 1], [0, 0, 1, 1]],
        None,
        [0, 1, 2],
    ),
    "a NaN score ranks highest": ([[0, 0, 1, 1]] * 3, [1, NAN, INF], [1]),
    "zeros of both signs tie": ([[0, 0, 1, 1]] * 2, [-0.0, 0.0], [0]),
    "no boxes": (np.zeros((0, 4)), None, []),
}


def _boxes_and_scores(case, dtype):
    boxes, scores, kept = SUPPRESSION_CASES[case]
    return np.array(boxes, dtype), np.array(scores or np.linspace(0.9, 0.5, len(boxes)), dtype), kept


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("case", SUPPRESSION_CASES)
@pytest.mark.slow
def test_nms_functions(case, dtype):
    boxes, scores, kept = _boxes_and_scores(case, dtype)
    expect_everywhere(kept, "nms", boxes, scores, 0.5)
    expect_everywhere(kept, "batched_nms", boxes, scores, np.full(len(boxes), 7), 0.5)
    rows = np.reshape([[0, 0, box] for box in kept], (-1, 3))
    expect_everywhere(rows, "non_max_suppression", boxes[None], scores[None, None], 9, 0.5)


@pytest.mark.parametrize("case", [case for case in SUPPRESSION_CASES if "NaN score" not in case])
def test_detection_output_suppresses_alike(case):
    boxes, scores, kept = _boxes_and_scores(case, np.float16)
    want = np.zeros((1, 1, 5, 7))
    want[0, 0, : len(kept), 2:] = np.column_stack([scores, boxes])[kept]
    want[0, 0, len(kept), 0] = -1
    attributes = {"normalized": True, "variance_encoded_in_target": True, "background_label_id": -1}
    inputs = (np.zeros((1, boxes.size), np.float16), scores[None], boxes.reshape(1, 1, -1))
    expect_everywhere(
        want,
        "detection_output",
        *inputs,
        keep_top_k=5,
        nms_threshold=0.5,
        confidence_threshold=-1,
        **attributes,
    )


@pytest.mark.parametrize(
    ("rois", "scores", "kept"),
    [
        ([[0, 0, 300, 300], [0, 0, 300, 290]], [0.75, 0.5], [0]),
        ([[0, 0, 9, 9], [0, 0, 9, 8], [0, 0, 8, 9]], [0.5] * 3, [0]),
        ([[0, 0, 3, 1], [0, 0, 1, 1]], [0.75, 0.5], [0, 1]),  # with the pixel offset, IoU is exactly 0.5
        ([[2, 2, 2, 3], [0, 0, NAN, 1], [4, 4, 5, 5], [7, 7, 9, 9]], [0.75, 0.75, 0.5, NAN], [2]),
        (np.zeros((0, 4)), [], []),
    ],
)
def test_detectron_suppresses_alike(rois, scores, kept):
    rois, scores = np.array(rois, np.float16), np.array(scores, np.float16)
    want = (np.zeros((3, 4)), np.zeros(3), np.zeros(3))
    want[0][: len(kept)], want[1][: len(kept)], want[2][: len(kept)] = rois[kept], 1, scores[kept]
    inputs = (rois, np.zeros((len(rois), 8), np.float16), np.column_stack([scores, scores]), [[9, 9, 1]])
    attributes = {"nms_threshold": 0.5, "num_classes": 2, "max_detections_per_image": 3}
    expect_everywhere(want, "detectron_detection_output", *inputs, **attributes, **DETECTRON)


@pytest.mark.parametrize(("scores", "first"), [([0.5, 0.5], 0), ([INF, NAN], 1)])
def test_proposal_orders_ties_and_nan_in_f16(scores, first):
    probs, deltas = (
        np.array([0, 0, *scores], np.float16).reshape(1, 2, 1, 2),
        np.zeros((1, 4, 1, 2), np.float16),
    )
    attributes = {**PROPOSAL, "scale": [20], "clip_before_nms": False, "pre_nms_topn": 9, "post_nms_topn": 2}
    rois = [[0, 16 * first - 152, -152, 16 * first + 168, 168], [-1, 0, 0, 0, 0]]
    expect_everywhere((rois, [scores[first], 0]), "proposal", probs, deltas, [99, 99, 1], nms_thresh=0.5, **attributes)


def test_iou_next_to_the_threshold_rounds_as_a_division_does():
    widths = np.arange(1, 400, dtype=np.float32)
    boxes = np.zeros((len(widths), 2, 4), np.float32)
    boxes[..., 3], boxes[:, 0, 2], boxes[:, 1, 2] = 1, 10 * widths, 7 * widths
    scores, pairs = np.tile(f32([2, 1]), len(widths)), np.repeat(np.arange(len(widths)), 2)
    for threshold, kept in ((np.float32(0.7), 2), (np.nextafter(np.float32(0.7), np.float32(0)), 1)):
        for name, result in on_every_kernel("batched_nms", boxes.reshape(-1, 4), scores, pairs, threshold).items():
            assert len(result) == kept * len(widths), name


def test_a_long_chain_keeps_every_other_box():
    left = np.arange(2500) * 2.5
    boxes = f32(np.column_stack([left, 0 * left, left + 10, 0 * left + 10]))
    expect_everywhere(np.arange(0, 2500, 2), "nms", boxes, -f32(left), 0.5)


def test_400000_equal_boxes():
    assert ks.ops.nms(np.tile(f32([0, 0, 1, 1]), (400_000, 1)), np.ones(400_000, np.float32), 0.5).tolist() == [0]


def test_no_cap_on_disjoint_boxes():
    corners = f32(np.column_stack(np.divmod(np.arange(6000), 80)))
    assert_same(ks.ops.nms(np.hstack([corners, corners + 0.5]), -f32(np.arange(6000)), 0.5), np.arange(6000))


def test_300000_clustered_boxes_in_little_scratch():
    rng = np.random.default_rng(0)
    objects = rng.integers(100, size=300_000)
    corners = np.column_stack(np.divmod(objects, 10)) * 300 + rng.normal(0, 10, (300_000, 2))
    boxes, scores = f32(np.hstack([corners, corners + 100])), rng.random(300_000, np.float32)
    plan = ks.compile(ks.primitives.NmsParams(boxes="300000x4", scores="300000", iou_threshold=0.5))
    indices, count = plan(boxes, scores)
    assert plan.scratch_bytes < 256e6
    # Objects are too far apart to meet, so the reference may take them one by one.
    assert_same(indices[:count], ks.ops.batched_nms(boxes, scores, objects, 0.5, device="host"))


@pytest.mark.slow
def test_offsets_with_several_images_and_classes():
    scores = np.zeros((2, 2, 3), np.float32)
    scores[1, 1, 2] = 0.75
    priors = f32([[[0, 0, 0.25, 0.25, 0.5, 0.5, 1, 1], [1] * 8]])
    want = np.zeros((1, 1, 4, 7))
    want[0, 0, 0], want[0, 0, 1, 0] = [1, 2, 0.75, 0.5, 0.5, 1, 1], -1
    inputs = (np.zeros((2, 8), np.float32), scores.reshape(2, -1), priors)
    expect_everywhere(want, "detection_output", *inputs, keep_top_k=2, nms_threshold=0.5, normalized=True)
    boxes = np.tile(priors[0, 0].reshape(2, 4), (2, 1, 1))
    expect_everywhere([[1, 2, 1]], "non_max_suppression", boxes, scores.transpose(0, 2, 1), 5, 0.5, 0.1)


@pytest.mark.slow
def test_overflow_in_decoding_gives_a_finite_box():
    huge = f32([0, 0, 100, 100])
    centre_size = {
        "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
        "normalized": True,
        "clip_before_nms": True,
    }
    inputs = (huge[None], f32([[0, 0.5]]), f32([[[0.25, 0.25, 0.5, 0.5], [1] * 4]]))
    expect_everywhere(
        [[[[0, 1, 0.5, 0, 0, 1, 1]]]],
        "detection_output",
        *inputs,
        keep_top_k=1,
        nms_threshold=0.5,
        **centre_size,
    )

    inputs = (f32([0, 0.5]).reshape(1, 2, 1, 1), huge.reshape(1, 4, 1, 1), [60, 80, 1])
    attributes = {"pre_nms_topn": 1, "post_nms_topn": 1, "nms_thresh": 0.5}
    expect_everywhere(([[0, 0, 0, 79, 59]], [0.5]), "proposal", *inputs, **attributes, **PROPOSAL)

    inputs = (f32([[0, 0, 9, 9]]), np.tile(huge, (1, 2)), f32([[0, 0.5]]), [[9, 9, 1]])
    attributes = {"nms_threshold": 0.5, "num_classes": 2, "max_detections_per_image": 1}
    side = 4 + 5 * np.exp(4.135)
    want = ([[0, 0, side, side]], [1], [0.5])
    expect_everywhere(want, "detectron_detection_output", *inputs, **attributes, **DETECTRON, tolerance=1e-5)


@pytest.mark.parametrize("dtype, most", [("f16", 2049), ("f32", 2**24 + 1)])
def test_numbers_that_the_rows_would_round_are_refused(dtype, most):
    def ssd(images, classes):
        tensors = {"box_logits": f"{images}x4", "class_preds": f"{images}x{classes}", "priors": "1x2x4"}
        typed = {name: f"{shape}:{dtype}" for name, shape in tensors.items()}
        return DetectionOutputParams.create(**typed, keep_top_k=1, nms_threshold=0.5, normalized=True)

    def proposal(images):
        tensors = {"class_probs": f"{images}x2x1x1:{dtype}", "bbox_deltas": f"{images}x4x1x1", "image_info": "3"}
        return ProposalParams.create(**tensors, pre_nms_topn=1, post_nms_topn=1, nms_thresh=0.5, **PROPOSAL)

    def sort(images):
        return DetectionOutputSortParams.create(rows=f"1x1x9x7:{dtype}", num_images=images, keep_top_k=1)

    for make in (lambda n: ssd(1, n), lambda n: ssd(n, 1), proposal, sort):
        make(most)
        with pytest.raises(ks.InputError, match=f"go up to {most}, but {dtype} rows hold them only up to {most - 1}"):
            make(most + 1)


def test_the_last_label_that_f16_holds():
    scores = np.zeros((1, 2049), np.float16)
    scores[0, -1] = 0.5
    inputs = (np.zeros((1, 4), np.float16), scores, np.float16([[[0, 0, 1, 1], [1] * 4]]))
    rows = ks.ops.detection_output(*inputs, keep_top_k=1, nms_threshold=0.5, normalized=True)
    assert rows.ravel().tolist() == [0, 2048, 0.5, 0, 0, 1, 1]


@pytest.mark.slow
def test_subnormal_scores_where_they_are_flushed():
    scores = f32([-1e-40, 0, 1e-40, 2e-40] + [-1] * 60)
    boxes = f32([[2 * i, 0, 2 * i + 1, 1] for i in range(len(scores))])
    by_class = np.zeros((64, 256), np.float32)
    by_class[:, 1] = scores
    ssd = (np.zeros((1, 256), np.float32), by_class.reshape(1, -1), boxes.reshape(1, 1, -1))
    attributes = {"keep_top_k": 2, "nms_threshold": 0.5, "normalized": True, "variance_encoded_in_target": True}
    with imitate("denormals"):
        expect_everywhere([3, 2, 1, 0], "nms", boxes[:4], scores[:4], 0.5)
        expect_everywhere([[0, 0, 3], [0, 0, 2]], "non_max_suppression", boxes[None], scores[None, None], 9, 0.5, 0.0)
        want = f32([[[[0, 1, scores[i], *boxes[i]] for i in (3, 2)]]])
        expect_everywhere(want, "detection_output", *ssd, **attributes)


def test_priors_with_inexact_division():
    want = ks.ops.prior_box((5, 5), (41, 55), min_size=[11])
    with imitate("exact_division"):
        assert_same(ks.ops.prior_box((5, 5), (41, 55), min_size=[11]), want)
