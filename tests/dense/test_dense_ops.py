"""The meaning of the dense ops, on literal values and against NumPy."""

import numpy as np
import pytest

import kernel_selector as ks
from kernel_selector.primitives import ConvolutionParams, DeconvolutionParams

BOTH = pytest.mark.parametrize("device", ["host", None])


def row(*values):
    return np.array(values, np.float32).reshape(1, 1, 1, -1)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@BOTH
@pytest.mark.parametrize(
    ("padding", "want"),
    [("same", [3, 5, 7, 4]), (((0, 0), (1, 0)), [1, 3, 5, 7]), ("valid", [3, 5, 7]), ((0, 1), [1, 3, 5, 7, 4])],
)
def test_an_odd_pixel_of_padding_goes_where_it_is_asked_for(device, padding, want):
    assert ks.ops.convolution(row(1, 2, 3, 4), row(1, 1), padding=padding, device=device).ravel().tolist() == want


@BOTH
def test_a_depthwise_layer_with_dilation_and_two_filters_per_channel(device):
    x = np.array([[1, 2, 3, 4], [10, 20, 30, 40]], np.float32).reshape(1, 2, 1, 4)
    weight = np.array([[1, 0], [0, 1], [1, 1], [1, -1]], np.float32).reshape(4, 1, 1, 2)
    got = ks.ops.convolution(x, weight, dilation=2, groups=2, device=device)
    assert got[0, :, 0].tolist() == [[1, 2], [3, 4], [40, 60], [-20, -20]]


@BOTH
def test_a_deconvolution_overlaps_its_filters_and_pads_with_the_bias(device):
    got = ks.ops.deconvolution(row(1, 2), row(1, 10, 100), [0.5], 2, output_padding=(0, 3), device=device)
    assert got.ravel().tolist() == [1.5, 10.5, 102.5, 20.5, 200.5, 0.5, 0.5, 0.5]


@pytest.mark.parametrize(("window", "stride", "size"), [(3, 1, 32), (3, 2, 64), (1, 2, 64)])
def test_same_multiplies_a_deconvolutions_size_by_its_stride(window, stride, size):
    params = DeconvolutionParams(x="1x1x32x32", weight=f"1x1x{window}x{window}", stride=stride, padding="same")
    assert params.output.shape == (1, 1, size, size)


def test_the_result_has_the_first_inputs_type():
    got = ks.ops.convolution(row(1, 2, 3, 4), ones(1, 1, 1, 2, dtype=np.float64), [1])
    assert got.dtype == np.float32 and got.ravel().tolist() == [4, 6, 8]


@pytest.mark.parametrize(
    ("a", "b"),
    [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 1, 3, 5), (4, 5, 2)), ((3, 0), (0, 2)), ((0, 5), (5, 2))],
)
def test_matmul_follows_numpy(a, b):
    a, b = (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) for shape in (a, b))
    np.testing.assert_array_equal(ks.ops.matmul(a, b), a @ b, strict=True)


def test_integer_products_wrap():
    assert ks.ops.matmul(np.array([[100, 100]], np.int8), np.array([[2], [1]], np.int8)).tolist() == [[44]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"weight": "4x3x3x3"}, "needs an x of 3 channels"),
        ({"groups": 3}, "groups must divide x's channels, 4"),
        ({"bias": "5"}, r"bias must have the shape \(4,\)"),
        ({"dilation": 3}, "leaves no result"),
        ({"padding": "full"}, "'valid', 'same' or numbers"),
        ({"stride": 0}, "stride"),
        ({"x": "1x4x5x5:i32"}, "x must be of type"),
    ],
)
def test_bad_convolutions_are_named(fields, message):
    with pytest.raises(ks.InputError, match=message):
        ConvolutionParams.create(**{"x": "1x4x5x5", "weight": "4x4x3x3", **fields})


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (ones(2, 3), ones(4, 2), "rows of 3, but b .* columns of 4"),
        (ones(2, 1, 3), ones(3, 3, 1), "do not broadcast"),
        (ones(2, 3, dtype=np.int32), ones(3, 2), "both be floats, or of one type"),
    ],
)
def test_bad_products_are_named(a, b, message):
    with pytest.raises(ks.InputError, match=message):
        ks.ops.matmul(a, b)


@BOTH
def test_a_product_of_halves_can_give_f32(device):
    x = np.full((1, 3, 1, 1), 257, np.float16)
    for got in (
        ks.ops.convolution(x, x, dtype=np.float32, device=device),
        ks.ops.matmul(x.ravel(), x.ravel(), dtype="f32", device=device),
    ):
        assert got.dtype == np.float32 and got.item() == 3 * 257**2
    with pytest.raises(ks.InputError, match="dtype=f32 needs a to be f32 or f16, got i64"):
        ks.ops.matmul([1], [1], dtype="f32", device=device)


@BOTH
def test_a_separable_convolution_is_its_parts_in_turn(device):
    got = ks.ops.separable_convolution(
        row(1, -2, 3),
        expand_weight=np.array([1, -1]).reshape(2, 1, 1, 1),
        expand_activation="relu",
        weight=ones(2, 1, 1, 2),
        padding="same",
        project_weight=np.array([1.0, 10.0]).reshape(1, 2, 1, 1),
        project_bias=[0.5],
        device=device,
    )
    assert got.ravel().tolist() == [21.5, 23.5, 3.5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs expand_weight or project_weight"),
        ({"expand_bias": ones(2)}, "expand_bias needs expand_weight"),
        ({"project_weight": ones(3, 2, 1, 1), "project_bias": ones(2)}, r"project_bias must have the shape \(3,\)"),
    ],
)
def test_bad_separable_convolutions_are_named(arguments, message):
    with pytest.raises(ks.InputError, match=message):
        ks.ops.separable_convolution(ones(1, 2, 3, 3), weight=ones(2, 1, 3, 3), **arguments)


@BOTH
def test_an_excitation_scales_each_channel_by_what_the_means_give(device):
    x = np.float32([[1, 3], [-2, -6]]).reshape(1, 2, 1, 2)
    got = ks.ops.excitation(
        x,
        squeeze_weight=np.eye(2).reshape(2, 2, 1, 1),
        squeeze_activation="relu",
        excite_weight=np.array([[1, 5], [10, 5]]).reshape(2, 2, 1, 1),
        excite_bias=[0.5, 0],
        post_ops=[("mul", x)],
        device=device,
    )
    assert got.ravel().tolist() == [2.5, 7.5, -40, -120]


def test_an_excitation_must_return_to_the_channels_of_x():
    with pytest.raises(ks.InputError, match=r"excite_weight must have the shape \(4, 2, 1, 1\)"):
        ks.ops.excitation(ones(1, 4, 3, 3), squeeze_weight=ones(2, 4, 1, 1), excite_weight=ones(3, 2, 1, 1))


@BOTH
def test_attention_averages_the_values_that_the_mask_leaves(device):
    query, key = np.zeros((3, 4), np.float32), np.eye(2, 4, dtype=np.float32)
    query[0, 1] = 2 * np.log(3)
    mask = [[0, 0], [0, -np.inf], [-np.inf, -np.inf]]
    got = ks.ops.attention(query, key, ones(2, 4) * np.float32([[4], [8]]), mask, device=device)
    np.testing.assert_allclose(got, np.repeat([[7], [4], [0]], 4, 1), 1e-6)


@pytest.mark.parametrize(
    ("key", "mask", "message"),
    [
        (ones(2, 5, 3), None, r"key must have the depth of query \(2, 3, 4\)"),
        (ones(3, 5, 4), None, "do not broadcast"),
        (ones(2, 5, 4), ones(5, 3), r"mask must broadcast to the scores' shape \(2, 3, 5\)"),
        (ones(2, 5, 4), ones(5, dtype=bool), "mask must be of type f32, f16, got bool"),
    ],
)
def test_bad_attention_is_named(key, mask, message):
    with pytest.raises(ks.InputError, match=message):
        ks.ops.attention(ones(2, 3, 4), key, ones(5, 4), mask)
