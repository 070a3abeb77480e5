"""What the ops that move data give, on every kernel."""

import numpy as np
import pytest
from support import assert_same, expect_everywhere, f32

import kernel_selector as ks

TEN = np.arange(10, dtype=np.float32)


def on_device(op, *inputs, **attributes):
    """Each kernel's result for device arrays, whose indices are not checked."""
    for design in ("ref", "cpu", "gpu"):
        yield getattr(ks.ops, op)(*map(ks.to_device, inputs), **attributes, kernel=f"{op}_{design}")


def test_negative_steps_and_indices():
    assert_same(ks.ops.reorder(ks.to_device(TEN)[9:0:-3]), [9, 6, 3])
    expect_everywhere(9, "gather", TEN, np.int64(-1))
    expect_everywhere([[1, 0], [3, 3]], "gather_elements", f32([[0, 1], [2, 3]]), np.int8([[-1, -2], [1, 1]]), axis=1)
    expect_everywhere([1, 2], "gather_nd", f32([[0, 1], [2, 3]]), np.array([[-1], [0]]), batch_dims=1)


def test_an_index_out_of_range_is_refused_on_the_host():
    with pytest.raises(ks.InputError, match=r"indices\[1\] is 10, which is out of range for an axis of size 10"):
        ks.ops.gather(TEN, [-10, 10])
    with pytest.raises(ks.InputError, match=r"indices\[0, 0\] is -3, .* size 2"):
        ks.ops.scatter_nd(TEN.reshape(2, 5), [[-3, 4]], f32([1]))


def test_an_index_out_of_range_is_harmless_on_the_device():
    indices = np.array([2, 3, -4, 2**32 + 1])
    for result in on_device("gather", f32([5, 6, 7]), indices):
        assert_same(result, [7, 0, 0, 0])
    for result in on_device("gather", f32([]), indices):
        assert_same(result, [0, 0, 0, 0])
    for result in on_device("scatter_nd", f32([5, 6, 7]), indices[:, None], f32([1, 2, 3, 4])):
        assert_same(result, [5, 6, 1])


def test_repeated_indices_apply_in_order():
    indices, updates = np.array([1] * 9 + [-1]), f32([1e8, 1, -1e8, 0, 0, 0, 0, 0, 0, 2])
    expect_everywhere([7, 2], "scatter_elements", f32([7, 0]), indices, updates)
    expect_everywhere([7, 2], "scatter_elements", f32([7, 0]), indices, updates, reduction="add")


@pytest.mark.parametrize(
    ("mode", "want"),
    [
        ("constant", [9, 9, 9, 9, 1, 2, 3]),
        ("reflect", [1, 2, 3, 2, 1, 2, 3]),
        ("edge", [1, 1, 1, 1, 1, 2, 3]),
        ("wrap", [3, 1, 2, 3, 1, 2, 3]),
    ],
)
def test_padding_extends_what_cropping_leaves(mode, want):
    expect_everywhere(want, "pad", f32([1, 2, 3, 4]), [(4, -1)], mode, 9)


def test_nothing_detected():
    boxes, none = np.zeros((0, 4), np.float32), np.zeros(0, np.int64)
    expect_everywhere(boxes, "gather", boxes, none)
    expect_everywhere(np.zeros((0, 8)), "concat", [boxes, boxes], 1)
    expect_everywhere([TEN[:4]], "concat", [boxes, TEN[None, :4], boxes])
    expect_everywhere([[1] * 4], "pad", boxes, [(0, 1), (0, 0)], value=1)
    expect_everywhere([TEN[:4]], "scatter_nd", TEN[None, :4], none[:, None], boxes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ks.ops.concat([]), "at least one"),
        (lambda: ks.ops.concat([TEN, TEN.astype(int)]), "one type"),
        (lambda: ks.ops.pad(TEN, [(-6, -5)]), r"pads \(-6, -5\) do not fit axis 0"),
        (lambda: ks.ops.pad(TEN[:0], [(1, 0)], "edge"), "nothing is kept"),
        (lambda: ks.ops.pad(np.uint8([1]), [(1, 0)], value=-1), "value -1 does not fit"),
        (lambda: ks.ops.gather(TEN, TEN), "indices must be of type"),
        (lambda: ks.ops.scatter_nd(TEN, [[1], [2]], TEN), "updates must be 2:f32"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ks.InputError, match=message):
        call()


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_margins_up_to_and_past_the_inputs_length(mode):
    for margin in (3, 4, 5, 11):
        expect_everywhere(np.pad(TEN[:5], margin, mode), "pad", TEN[:5], [(margin, margin)], mode)
