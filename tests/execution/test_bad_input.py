"""Every op, given wrong arguments, either agrees with its reference or says what is wrong."""

import re

import numpy as np
import pytest
from support import PRIMITIVES, assert_same, sample_call

import kernel_selector as ks

X = np.ones((3, 4), np.float32)
BAD_VALUES = (
    -1,
    -7,
    0,
    2**31,
    2**70,
    1e39,
    float("nan"),
    float("inf"),
    "text",
    None,
    [],
    [1, 2, 3],
    {"a": 1},
    {1},
)


def _bad_arrays(array):
    yield from (array[None], array[0], array[1:], array[..., 1:], array[:0], array.ravel()[0])
    yield from (array.astype(dtype) for dtype in (np.complex64, str, object, "datetime64[s]"))
    yield from (None, "text", [[1, 2], [3]])


def _agrees_or_explains(op, inputs, attributes, names):
    try:
        got = op(*inputs, **attributes)
    except ks.InputError as error:
        assert any(re.search(rf"\b{name}\d*\b", str(error)) for name in names), (names, str(error))
    else:
        assert_same(got, op(*inputs, **attributes, device="host"), str(attributes), 2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_bad_attributes(primitive):
    op, inputs, attributes = sample_call(primitive)
    for name in attributes:
        for value in BAD_VALUES:
            # A valid value may still give an output past the size limit, or contradict a tensor's shape.
            _agrees_or_explains(op, inputs, {**attributes, name: value}, [name, "limit"])
    with pytest.raises(TypeError, match="treshold"):
        op(*inputs, **attributes, treshold=0.5)


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_bad_tensors(primitive):
    op, inputs, attributes = sample_call(primitive)
    names = [*ks.current_registry().primitive(primitive).input_names, "scores", "axis"]
    for place, array in enumerate(inputs):
        for bad in _bad_arrays(array):
            _agrees_or_explains(op, [*inputs[:place], bad, *inputs[place + 1 :]], attributes, names)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ks.ops.reduce(X, "sum", axis=2), "axis 2 is out of bounds for an array of dimension 2"),
        (lambda: ks.ops.reduce(X, "sum", axis=(1, -1)), "twice"),
        (lambda: ks.ops.reduce(X, "median"), "'argmax' or 'argmin', got 'median'"),
        (lambda: ks.ops.argmax(X[:0], axis=0), "argmax of nothing"),
        (lambda: ks.ops.top_k(X, 5), "k must be from 0 to 4, the length of axis -1, got 5"),
        (lambda: ks.ops.nms(X, X[:2, 0], 0.5), r"scores must have the shape \(3,\), got \(2,\)"),
        (lambda: ks.ops.nms(X, X[:, 0], -0.5), "iou_threshold: .*greater than or equal to 0, got -0.5"),
        (lambda: ks.ops.reorder(X, activation="clamp"), "clamp needs values"),
        (lambda: ks.ops.reorder(np.array([2**40]), activation="relu"), "cannot hold all of i64"),
        (lambda: ks.ops.reorder(X, dtype="i4"), "counts bytes"),
        (lambda: ks.ops.reduce(X, "sum", axis=1.5), "reduce: axis: "),
        (lambda: ks.ops.argmax(X, axis=ks.to_device(np.array(1))), "axis must be a number"),
        (lambda: ks.ops.roi_pooling(X[None, None], [X, X], 2), "2 images, but x has 1"),
        (lambda: ks.ops.reduce(np.ma.masked_greater(X, 0), "sum"), "masked"),
        (lambda: ks.ops.detection_output_sort(np.full((1, 1, 2, 7), 3.0), 2, 1), "row 0 is of image 3"),
    ],
)
def test_messages(call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call()
    assert isinstance(caught.value, ks.KernelSelectorError)


def test_oversized_input_is_refused_before_anything_is_allocated(python):
    code = """
import resource, numpy as np, psutil, kernel_selector as ks
largest = ks.get_device().info.max_allocation
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
x, rois = np.ones((1, 64, 4, 4), np.float32), np.zeros((9000, 5))
for call in (
    lambda: ks.ops.softmax(np.broadcast_to(np.float64(1), (min(largest // 8 + 1, 2**31),))),
    lambda: ks.to_device(np.broadcast_to(np.float32(1), (2**33,))),
    lambda: ks.ops.roi_pooling(x, rois, 4096),
    lambda: ks.ops.prior_box((9, 9), (9, 9), fixed_size=[8], density=[10**9]),
    lambda: ks.ops.prior_box((10**9, 10**9), (9, 9), min_size=[8]),
):
    try:
        call()
    except ks.InputError:
        print("refused")
"""
    assert python("-c", code).split() == ["refused"] * 5
