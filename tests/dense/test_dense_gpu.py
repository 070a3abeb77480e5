"""The dense kernels for GPUs: which is chosen, and what the generated cases are too small or too plain to reach."""

import numpy as np
import pytest
from support import BIG_GPU, SMALL_GPU

import kernel_selector as ks
from benchmarks.layers import suites
from benchmarks.layers.layer import Layer
from benchmarks.layers.measure import preferred_params
from kernel_selector.impls.common import divisors
from kernel_selector.selection.selector import recipe_of

WITH_MATRIX_UNITS = BIG_GPU.model_copy(update={"inline_ptx": True, "matrix_unit": "mma"})


@pytest.mark.parametrize(
    "layer, kernel, launches",
    [
        ("convolution 1x512x7x7 2048x512x1x1", "tiles", 1),
        ("convolution 1x32x20x20 32x32x3x3 padding=1", "tiles", 1),
        ("convolution 8x256x64x64 256x256x3x3 padding=1", "winograd", 3),
        ("convolution 8x256x64x64 256x256x3x3 padding=1 dtype=f16", "mma", 1),
        ("convolution 1x144x56x56 144x1x3x3 padding=1 groups=144 dtype=f16", "direct", 1),
        ("convolution 1x3x640x640 16x3x3x3 stride=2 padding=1", "direct", 1),
        ("deconvolution 1x64x40x40 64x32x4x4 stride=2 padding=1", "tiles", 1),
        ("matmul 1x2048 2048x1000", "tiles", 1),
        ("matmul 8x300x32 8x32x300 operand=transposed dtype=f16", "mma", 1),
    ],
)
def test_each_regime_has_its_kernel_and_packs_only_once(layer, kernel, launches):
    params = preferred_params(Layer.parse(layer), WITH_MATRIX_UNITS)
    best = ks.select(params, WITH_MATRIX_UNITS).best
    assert best.name == f"{params.primitive}_gpu_{kernel}"
    assert len(recipe_of(best.kernel, params, WITH_MATRIX_UNITS).each_call) == launches


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_a_small_gpu_has_a_portable_kernel_for_every_layer(dtype):
    for layer in [*suites.zoo(), *suites.sweep(0, 2)]:
        best = ks.select(layer.model_copy(update={"dtype": dtype}).params(), SMALL_GPU).best
        assert best.name.endswith(("gpu_tiles", "gpu_direct", "gpu_winograd")), layer


def test_a_small_map_shares_the_rows_of_a_tall_window():
    rng = np.random.default_rng(0)
    x, weight = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((1, 12, 6, 7), (12, 1, 7, 7)))
    got = ks.ops.convolution(x, weight, padding=3, groups=12, kernel="convolution_gpu_direct(share=rows)")
    np.testing.assert_array_equal(got, ks.ops.convolution(x, weight, padding=3, groups=12, device="host"))


def test_magic_numbers_divide_exactly():
    for divisor in (1, 2, 3, 7, 56, 641, 2**16 + 1, 2**30 + 1, 2**31 - 1):
        magic, shift = int(divisors(d=divisor)["d_magic"]), (divisor - 1).bit_length()
        last = (2**31 - 1) // divisor * divisor
        for n in (0, divisor - 1, divisor, last - 1, last, 2**31 - 1):
            assert ((n * magic >> 32) + n) >> shift == n // divisor


def test_an_infinity_reaches_only_the_phases_that_have_a_tap_for_it():
    x, weight = np.float32([[[[1, np.inf, 2]]]]), np.float32([[[[1, 2, 3]]]])
    result = ks.ops.deconvolution(x, weight, stride=2, kernel="deconvolution_gpu_tiles")
    assert result.ravel().tolist() == [1, 2, np.inf, np.inf, np.inf, 4, 6]


def test_matrix_units_sum_in_f32():
    a, b = np.full((1, 4096), 100, np.float16), np.repeat(np.float16([[100], [-100]]), 2048, axis=0)
    b[-1] = -99
    assert ks.ops.matmul(a, b, kernel="matmul_gpu_mma").tolist() == [[100]]


def test_a_large_transposed_left_operand_is_put_in_rows_first():
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((400, 333), (400, 5)))
    result = ks.ops.matmul(ks.to_device(a).T, b, kernel="matmul_gpu_tiles")
    np.testing.assert_array_equal(result.get(), a.T @ b)


@pytest.mark.parametrize(("side", "launches"), [(9, 1), (131, 2)])
def test_an_excitation_sums_a_large_map_in_segments(side, launches):
    rng = np.random.default_rng(0)
    x, squeeze, excite = (
        rng.random(shape, np.float32) for shape in ((2, 44, side, side), (5, 44, 1, 1), (44, 5, 1, 1))
    )

    def function(x, device=None):
        return ks.ops.excitation(x, squeeze_weight=squeeze, excite_weight=excite, post_ops=[("mul", x)], device=device)

    network = ks.Network(function, limits=BIG_GPU)
    np.testing.assert_allclose(network(x), function(x, "host"), 1e-5)
    [own] = [each for layer, each in network.plan(x).launches_by_layer() if layer.kernel.name == "excitation_gpu"]
    assert own.stop - own.start == launches
