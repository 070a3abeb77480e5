"""Host and device arrays through ops and plans."""

import inspect

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from PIL import Image
from support import PRIMITIVES, ROWS, assert_same, f32, sample_call

import kernel_selector as ks
from kernel_selector.primitives import ReduceParams

X = np.random.default_rng(0).standard_normal((64, 100), np.float32)
MAP = np.random.default_rng(0).standard_normal((2, 20, 6, 7), np.float32)
ROIS = f32([[0, 0, 0, 5, 4], [1, 1, 1, 6, 5], [1, 2, 0, 4, 4]])


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_numpy_device_and_host_agree(primitive):
    op, inputs, attributes = sample_call(primitive)
    want = op(*inputs, **attributes, device="host")
    assert_same(op(*inputs, **attributes), want, tolerance=2e-3)
    results = op(*map(ks.to_device, inputs), **attributes)
    assert_same(results, want, tolerance=2e-3)
    first = results[0] if isinstance(results, tuple) else results
    assert isinstance(first, cl.array.Array | ks.DeviceTensor) == bool(inputs)


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_an_op_shows_every_attribute_with_the_models_default(primitive):
    params_type = ks.current_registry().primitive(primitive)
    shown = list(inspect.signature(getattr(ks.ops, primitive)).parameters.values())[len(params_type.input_names) :]
    fields = {name: field for name, field in params_type.model_fields.items() if name not in params_type.input_names}
    optional = ks.FusedParams.model_fields.keys() - {"activation"} - {each.name for each in shown}
    fields = {name: field for name, field in fields.items() if name not in optional}
    want = {name: inspect.Parameter.empty if field.is_required() else field.default for name, field in fields.items()}
    assert {each.name: each.default for each in shown if each.name != "padded"} == {
        **want,
        "kernel": None,
        "device": None,
    }


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
@pytest.mark.slow
def test_reductions_follow_numpy(dtype):
    x = (np.abs(MAP) * 3).astype(dtype)
    for op, axis in (("sum", (0, -1)), ("max", None), ("argmin", 1)):
        got, want = ks.ops.reduce(x, op, axis), getattr(np, op)(x, axis)
        assert type(got) is type(want) and got.dtype == want.dtype
        assert_same(got, want, tolerance=1e-2 if dtype == "f2" else 1e-6)


def test_an_activated_product_keeps_the_precision_of_f64():
    result = ks.ops.reduce(np.array([0.1, 3.0]), "prod", activation="tanh", device="host")
    assert result == pytest.approx(np.tanh(0.3), rel=1e-14)


def test_unusual_ranks_and_axes():
    assert ks.ops.reduce(np.float32(3), "sum_square") == 9
    assert_same(ks.ops.reduce(X, "sum", axis=()), X)
    x = X.ravel()[:1024].reshape((2,) * 10)
    assert_same(ks.ops.reduce(x, "max", axis=[0, 2, 5, 9], keepdims=True), x.max((0, 2, 5, 9), keepdims=True))
    assert np.isnan(ks.ops.reduce(X[:0], "mean")) and ks.ops.reduce(X[:0], "prod") == 1


def test_lists_other_types_and_array_attributes():
    assert ks.ops.nms([[0, 0, 2, 2], [0, 0, 2, 2]], [1, 2], np.array(0.5)).tolist() == [1]
    assert ks.ops.batched_nms(np.ones((2, 4)) * [0, 0, 1, 1], [0.5, 0.4], [2.0**40, 2.0**40 + 1], 0.5).tolist() == [
        0,
        1,
    ]
    assert ks.ops.roi_pooling(MAP.astype(np.float64), ROIS.tolist(), np.array([2, 3])).dtype == np.float32
    axis = np.array(0)
    assert ks.ops.argmax(X, axis).shape == (100,)
    axis += 1
    assert ks.ops.argmax(X, axis).shape == (64,)


@pytest.mark.parametrize("shape", [(4, 4), (600, 600)])
def test_results_are_never_overwritten(shape):
    ones = np.ones(shape, np.float32)
    first, on_device = ks.ops.softmax(ones)[1:].T, ks.ops.softmax(ks.to_device(ones))
    for _ in range(3):
        ks.ops.softmax(ones * np.nan), ks.ops.softmax(ks.to_device(ones * np.nan))
    assert np.allclose(first, 1 / shape[1]) and np.allclose(on_device.get(), 1 / shape[1])


def test_a_plan_takes_any_arrangement_of_its_shape_and_type():
    padded = ks.TensorDesc(shape=MAP.shape, layout="b_fs_yx_fsv16", padding=[(1, 2)] * 4, offset=3)
    for desc in (padded, padded.plain()):
        plan = ks.compile(ReduceParams(input=desc, op="max", axis=1))
        for x in (MAP, np.asfortranarray(MAP), ks.to_device(MAP), ks.ops.reorder(MAP, "yxfb")):
            assert_same(plan(x), MAP.max(1))


def test_a_plan_refuses_other_inputs():
    plan = ks.compile(ROWS)
    for inputs, message in (
        ((X[1:],), "63x100:f32"),
        ((X.astype("f2"),), "64x100:f16"),
        ((X, X), "got 2 arrays"),
    ):
        with pytest.raises(ks.InputError, match=message):
            plan(*inputs)


def test_reorder_lays_memory_out_as_described():
    assert_same(ks.ops.reorder(MAP, "byxf").storage.get(), MAP.transpose(0, 2, 3, 1).ravel())
    blocked = ks.ops.reorder(MAP, "b_fs_yx_fsv16", padding=[(0, 0), (0, 0), (1, 0), (0, 2)])
    assert_same(blocked.storage.get().reshape(2, 2, 7, 9, 16)[:, 1, 1:, :7, :4], MAP[:, 16:].transpose(0, 2, 3, 1))
    assert_same(blocked.get(), MAP)
    assert ks.ops.reorder(f32([0.5, 1.5, -3, 300, np.nan]), dtype="u8").get().tolist() == [0, 2, 0, 255, 0]
    assert ks.ops.reorder(np.array([np.nan, -np.inf]), dtype="i64").get().tolist() == [0, -(2**63)]


def test_channels_last_is_read_in_place(caplog):
    channels_last = MAP.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    with caplog.at_level("INFO", "kernel_selector"):
        got = ks.ops.roi_align(channels_last, ROIS, 3, 0.75)
    assert "x=2x20x6x7:f32:byxf" in caplog.messages[-1]
    assert_same(got, ks.ops.roi_align(MAP, ROIS, 3, 0.75), tolerance=1e-6)


def test_roi_align_takes_boxes_per_image():
    want, boxes = ks.ops.roi_align(MAP, ROIS, 2), [ROIS[:1, 1:], ROIS[1:, 1:]]
    assert_same(ks.ops.roi_align(MAP, boxes, 2), want)
    assert_same(ks.ops.roi_align(MAP, [ks.to_device(boxes[0]), boxes[1]], 2), want)
    assert_same(ks.ops.roi_align(MAP, [ks.to_device(ROIS[:0, 1:]), ks.to_device(ROIS)[1:, 1:]], 2), want[1:])
    with pytest.raises(ks.InputError, match=r"rois\[1\]"):
        ks.ops.roi_align(MAP, [boxes[0], ROIS], 2)


def test_padded_results_have_a_fixed_size():
    boxes, scores = f32([[0, 0, 1, 1]] * 3), f32([1, 3, 2])
    for place in (np.asarray, ks.to_device):
        assert_same(ks.ops.nms(place(boxes), place(scores), 0.5, padded=True), ([1, -1, -1], 1))


@pytest.mark.parametrize("out_of_order", [False, True])
def test_own_queue_slices_and_pending_events(out_of_order):
    context = cl.Context([ks.get_device().cl_device])
    queue = cl.CommandQueue(
        context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE * out_of_order
    )
    writer, gate = cl.CommandQueue(context), cl.UserEvent(context)
    x = cl.array.to_device(queue, np.zeros_like(X))
    ks.ops.reduce(x[3:], "max").get()  # compile first
    x.add_event(cl.enqueue_copy(writer, x.data, X, is_blocking=False, wait_for=[gate]))
    writer.flush()
    try:
        result = ks.ops.reduce(x[3:], "max")  # it returns although its input cannot be ready
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert result.queue == queue and result.get() == X[3:].max()


def test_an_array_moved_to_another_queue_is_not_recycled_while_it_is_read():
    other = cl.CommandQueue(ks.get_device().context)
    large = ks.to_device(np.ones((4000, 4000), np.float32), other)
    for _ in range(3):
        array = ks.to_device(X)
        for _ in range(5):
            ks.ops.softmax(large)  # keeps the other queue busy
        result = ks.ops.reduce(array.with_queue(other), "max")
        del array
        overwriters = [ks.to_device(np.full_like(X, 9)) for _ in range(4)]  # they get the memory that `array` had
        assert float(result) == X.max() and overwriters[0].get()[0, 0] == 9


def test_a_plan_for_overlapping_elements_takes_no_other_data():
    plan = ks.compile(ROWS.replace(input=ks.TensorDesc(shape=X.shape, layout="strided", strides=(0, 1))))
    with pytest.raises(ks.InputError, match="overlap"):
        plan(X)


def test_two_devices_work_and_do_not_mix():
    opened = [ks.get_device(), ks.get_device(cl.Context([ks.get_device(len(ks.devices()) - 1).cl_device]))]
    arrays = [ks.to_device(ROIS[:, 1:], device) for device in opened]
    for array in arrays:
        assert_same(ks.ops.argmax(array, 1), ROIS[:, 1:].argmax(1))
    with pytest.raises(ks.InputError, match=r"scores is on .* another context"):
        ks.ops.nms(arrays[0], arrays[1][:, 0], 0.5)
    with pytest.raises(ks.InputError, match="another context"):
        ks.compile(ROWS)(ks.to_device(X, opened[1]))
    assert_same(ks.compile(ROWS)(ks.to_device(ks.to_device(X, opened[1]), opened[0])), X.sum(1), tolerance=1e-5)
    ks.synchronize()


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(ks.DeviceError, match="0: "):
        ks.ops.argmax(X, device="abacus")


def _programs_for(calls):
    ks.release_memory()
    for call in calls:
        call()
    return ks.programs_compiled()


@pytest.mark.slow
def test_changing_counts_and_thresholds_compile_little():
    rng = np.random.default_rng(0)

    def nms():
        corners = rng.uniform(0, 500, (int(np.exp(rng.uniform(0, 9.5))), 2))
        ks.ops.nms(np.hstack([corners, corners + 50]), rng.random(len(corners)), rng.uniform(0.1, 0.9))

    def proposal():
        cells = rng.integers(2, 70, 2)
        attributes = {"base_size": 16, "feat_stride": 16, "min_size": 16, "ratio": [1, 2], "scale": [4, 8]}
        inputs = (rng.random((1, 8, *cells)), rng.normal(0, 0.1, (1, 16, *cells)), [*cells * 16, 1])
        ks.ops.proposal(*inputs, pre_nms_topn=6000, post_nms_topn=300, nms_thresh=rng.uniform(0.5, 0.8), **attributes)

    def roi_align():
        x = rng.random((1, 32, *rng.integers(5, 60, 2)), np.float32)
        ks.ops.roi_align(x, np.tile(ROIS[:1], (rng.integers(1, 100), 1)), 7, rng.uniform(0.1, 1))

    for call in (nms, proposal, roi_align):
        assert 0 < _programs_for([call] * 200) <= 12, call.__name__


def test_any_nonzero_byte_is_true():
    mask = np.array(Image.new("1", (8, 4), 1))
    assert ks.ops.reduce(mask, "sum") == ks.to_device(mask).astype(np.int32).sum().item() == 32
    assert ks.ops.argmax(np.array([1, 255, 0], np.uint8).view(bool)) == 0
    assert ks.ops.reorder(mask, dtype="f32").get().max() == 1


def test_an_array_that_offers_only_dlpack():
    class Foreign:
        __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__

    assert_same(ks.ops.argmax(Foreign(), 1), X.argmax(1))


def test_a_bool_is_no_device_even_after_a_number_was():
    assert ks.ops.argmax(X, device=0) == X.argmax()
    with pytest.raises(ks.InputError, match="got False"):
        ks.ops.argmax(X, device=False)


def test_an_implicit_copy_runs_a_selected_kernel():
    x = np.ones((2, 32, 40, 40), np.float32)
    plan = ks.compile(ReduceParams(input=ks.TensorDesc(shape=x.shape), op="mean"))
    for view in (ks.ops.reorder(x, "b_fs_yx_fsv16"), ks.to_device(np.ones((2, 32, 40, 41), np.float32))[..., 1:]):
        copy = plan.profile(view)[0].name
        assert copy.startswith("reorder_") and "ref" not in copy and plan(view) == 1
    assert plan.profile(x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2))[0].name.startswith("reorder_")
