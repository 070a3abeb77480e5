"""Views and sizes that have broken other libraries, for every op."""

import numpy as np
import pytest
from support import assert_same, expect_everywhere, f32, sample_call

import kernel_selector as ks


def _views(array):
    """The same values as people really hold them."""
    yield np.asfortranarray(array)
    yield np.flip(np.flip(array).copy())
    yield np.repeat(array, 2, -1)[..., ::2]
    yield array.astype(array.dtype.newbyteorder())
    yield np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
    yield np.frombuffer(bytearray(b"." + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("primitive", sorted(set(ks.current_registry().primitives()) - {"prior_box"}))
@pytest.mark.slow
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
