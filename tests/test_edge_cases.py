"""Inputs that have broken other libraries, on every kernel that takes them."""

import numpy as np
import pytest
from support import assert_same, expect_everywhere, f32, on_every_kernel, sample_call

import kernel_selector as ks

NAN, INF = np.nan, np.inf
PROPOSAL = {"base_size": 16, "feat_stride": 16, "min_size": 0, "ratio": [1], "scale": [1]}
DETECTRON = {
    "max_delta_log_wh": 4.135,
    "deltas_weights": [1, 1, 1, 1],
    "post_nms_count": 9,
    "score_threshold": -1,
}
POOLING = {
    "roi_pooling": {"output_size": 2},
    "roi_align": {"output_size": 2},
    "ps_roi_pooling": {"output_dim": 4, "group_size": 2},
}
MAP = np.ones((2, 16, 5, 6), np.float32)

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


@pytest.mark.parametrize(
    ("x", "op", "want"),
    [
        (np.full(1000, 100, np.float16), "mean", 100),
        (f32([1, NAN, 9]), "argmax", 1),
        (f32([NAN] * 70), "argmax", 0),
        (f32([1] * 40 + [NAN, -INF, NAN]), "argmin", 40),
        (f32([-INF, -INF]), "max", -INF),
        (f32([-INF] * 70), "argmax", 0),
        (np.full(70, 255, np.uint8), "sum_square", 70 * 255**2),
        (np.tile(f32([2.0**60, 2.0**-60]), 700), "prod", 1),
        (f32([100] * 999 + [0]), "prod", 0),
        (np.full(299 * 299 * 3, 255, np.uint8), "mean", 255),
        (np.full(1001, -(2**24) + 1, np.int32), "mean", -(2**24) + 1),
    ],
)
def test_reductions(x, op, want):
    expect_everywhere(want, "reduce", x, op)
    expect_everywhere([want] * 17, "reduce", np.tile(x, (17, 1)), op, axis=1)


def test_long_sums_stay_accurate():
    x = np.full(3_000_001, 0.1, np.float32)
    expect_everywhere(x.sum(dtype=np.float64), "reduce", x, "sum", tolerance=1e-6)


def test_top_k_ranks_nan_highest():
    expect_everywhere(([NAN, 3], [1, 2]), "top_k", f32([1, NAN, 3]), 2)
    expect_everywhere(([1, 3], [0, 2]), "top_k", f32([1, NAN, 3]), 2, largest=False)
    expect_everywhere(([NAN] * 3, [0, 1, 2]), "top_k", f32([NAN] * 5000), 3)
    expect_everywhere(([-INF] * 3, [0, 1, 2]), "top_k", f32([-INF] * 5000), 3)


def test_softmax_of_masked_and_huge_values():
    x = np.full((16, 20), -INF, np.float32)
    x[1:, :2], x[2, 0] = 3e38, -3e38
    want = np.zeros(x.shape)
    want[1:, :2], want[2, :2] = 0.5, [0, 1]
    expect_everywhere(want, "softmax", x)


@pytest.mark.parametrize("op", POOLING)
class TestRois:
    def test_none(self, op):
        expect_everywhere(
            np.zeros((0, 4 if op.startswith("ps") else 16, 2, 2)), op, MAP, np.zeros((0, 5)), **POOLING[op]
        )

    def test_padding_gives_zeros(self, op):
        zeros, real = [0] * 5, [1, 0, 0, 4, 4]
        rois = f32([zeros, [-1, NAN, 0, 0, 0], *[zeros] * 600, real, zeros])
        for name, result in on_every_kernel(op, MAP, rois, **POOLING[op]).items():
            assert_same(result.mean((1, 2, 3)), [1, *[0] * 601, 1, 1], name, 1e-6)

    @pytest.mark.parametrize(
        "row", [[2, 0, 0, 1, 1], [-2, 0, 0, 1, 1], [0.5, 0, 0, 1, 1], [0, NAN, 0, 1, 1], [0, 0, 0, INF, 1]]
    )
    def test_bad_row(self, op, row):
        rois = f32([[1, 0, 0, 4, 4], row])
        with pytest.raises(ValueError, match="row 1"):
            getattr(ks.ops, op)(MAP, rois, **POOLING[op])
        for kernel in ks.current_registry().kernels(ks.current_registry().primitive(op)):
            result = getattr(ks.ops, op)(MAP, ks.to_device(rois), **POOLING[op], kernel=kernel.name).get()
            assert np.isnan(result[1]).all() and np.allclose(result[0], 1), kernel.name

    def test_huge_rois_end(self, op):
        rois = f32([[0, 0, 0, 1e30, 1e30], [0, -1e30, -1e30, 1e30, 1e30], [1, -3e38, 0, 3e38, 1e9]])
        results = on_every_kernel(op, MAP, rois, **POOLING[op])
        for name, result in results.items():
            assert_same(result, results["host"], name, 1e-6)


def _views(array):
    """The same values as people really hold them."""
    yield np.asfortranarray(array)
    yield np.flip(np.flip(array).copy())
    yield np.repeat(array, 2, -1)[..., ::2]
    yield array.astype(array.dtype.newbyteorder())
    yield np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
    yield np.frombuffer(bytearray(b"." + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("primitive", sorted(set(ks.current_registry().primitives()) - {"prior_box"}))
def test_views_give_the_result_of_a_copy(primitive):
    op, inputs, attributes = sample_call(primitive)
    want = op(*inputs, **attributes)
    for views in zip(*map(_views, inputs), strict=True):
        assert_same(op(*views, **attributes), want, tolerance=1e-6)
    on_device = [
        ks.to_device(np.repeat(np.flip(x, -1), 2, -1))[(slice(None),) * (x.ndim - 1) + (slice(None, None, -2),)]
        for x in inputs
    ]
    assert_same(op(*on_device, **attributes), want, tolerance=1e-6)


def test_columns_of_one_table_and_broadcasts_on_every_kernel():
    table = f32([[0, 0, 2, 2, 0.5], [0, 0, 2, 2, 0.75], [5, 5, 6, 6, 0.25]])
    expect_everywhere([1, 2], "nms", table[:, :4], table[:, 4], 0.5)
    expect_everywhere([3] * 20, "reduce", np.broadcast_to(f32([1, 2]), (20, 2)), "sum", axis=1)
    expect_everywhere(3, "reduce", f32([[1, 2], [3, 9], [4, 5]]).T[::-1].T[:, ::-1], "argmax")
    expect_everywhere(4, "reduce", f32([[1, 2], [3, 9], [4, 5]]).T, "argmax")


@pytest.mark.parametrize("shape", [(2**31,), (2**16, 2**16), (2**40, 0)])
def test_tensors_past_32_bits_are_refused(shape):
    with pytest.raises(ks.InputError, match="limit"):
        ks.ops.reduce(np.broadcast_to(np.uint8(1), shape), "sum")
