"""The CPU kernels: which one is chosen, and the paths that small generated cases do not reach."""

import numpy as np
import pytest

import kernel_selector as ks
from kernel_selector.impls.dense.cpu_panels import Panels
from kernel_selector.impls.dense.cpu_winograd import ConvolutionCpuWinograd
from kernel_selector.impls.dense.toom_cook import transforms
from kernel_selector.primitives import ConvolutionParams, MatmulParams
from kernel_selector.selection.selector import recipe_of
from kernel_selector.testing.verify import Expectation, launcher_for, verify

AVX512 = ks.DeviceInfo(name="wide", kind="cpu", compute_units=2, vector_width=16, vector_registers=32)
AVX2 = ks.DeviceInfo(name="many cores", kind="cpu", compute_units=6, vector_width=8, vector_registers=16)
NEON = ks.DeviceInfo(name="narrow", kind="cpu", compute_units=4, vector_width=4, vector_registers=32)


def layer(x, weight, **fields):
    output = ConvolutionParams(x=x, weight=weight, **fields).output
    placement = ks.TensorDesc(shape=output.shape, dtype=output.dtype, layout="byxf")
    return ConvolutionParams(x=x, weight=weight, constant_inputs=("weight",), placement=placement, **fields)


@pytest.mark.parametrize("device", [AVX512, AVX2, NEON], ids=str)
@pytest.mark.parametrize(
    ("params", "kernel"),
    [
        (layer("1x3x224x224", "32x3x3x3", stride=2, padding=1), "few_channels"),
        (layer("1x64x56x56:f32:byxf", "64x64x3x3", padding=1), "winograd"),
        (layer("1x512x3x3:f32:byxf", "512x512x3x3"), "direct"),
        (layer("1x64x56x56:f32:byxf", "256x64x1x1"), "direct"),
        (layer("1x72x40x40:f32:byxf", "72x1x5x5", padding=2, groups=72), "depthwise"),
        (MatmulParams(a="300x256", b="256x256", constant_inputs=("b",)), "cpu"),
        (MatmulParams(a="1x256", b="256x256"), "rows"),
        (MatmulParams(a="300x256", b="256"), "dots"),
    ],
)
def test_each_regime_has_its_kernel_and_one_launch(device, params, kernel):
    best = ks.select(params, device).best
    assert best.name.endswith(kernel)
    assert len(recipe_of(best.kernel, params, device).each_call) == 1


@pytest.mark.parametrize("device", [AVX512, AVX2, NEON], ids=str)
def test_a_tile_fits_the_registers(device):
    for columns in range(1, 200):
        tile = Panels.fastest(columns, 64, device)
        assert (tile.rows + 1) * tile.vectors < device.vector_registers


@pytest.mark.parametrize(("outputs", "taps", "stride"), [(4, 3, 1), (2, 3, 1), (2, 5, 1), (4, 3, 2), (3, 7, 2)])
def test_the_transforms_compute_a_filter(outputs, taps, stride):
    def apply(matrices, values):
        for matrix in matrices:
            values = np.array([sum(values[column] * factor for column, factor in row) for row in matrix])
        return values

    own, rng = transforms(outputs, taps, stride), np.random.default_rng(0)
    data, weights = rng.standard_normal(own.inputs), rng.standard_normal(taps)
    got = apply(own.results, apply(own.data, data) * apply(own.weights, weights))
    np.testing.assert_allclose(got, np.correlate(data, weights)[::stride], atol=1e-12)


@pytest.mark.parametrize(
    ("params", "kernel", "limits"),
    [
        (layer("1x600x17x19:f32:byxf", "230x600x1x1"), "convolution_cpu_direct", AVX2),
        (layer("1x8x90x91:f32:byxf", "67x8x1x1"), "convolution_cpu_direct", NEON),
        (
            layer("1x75x7x9:f32:byxf", "130x75x3x3", padding=1),
            ConvolutionCpuWinograd(outputs=4, weights="on_the_fly"),
            AVX512,
        ),
        (layer("2x18x37x39:f32:byxf", "34x9x3x3", padding=1, groups=2), ConvolutionCpuWinograd(tiles=2), AVX2),
    ],
    ids=["slabs and chunks", "streamed output", "slices of weights", "blocks and groups"],
)
@pytest.mark.slow
def test_work_that_is_cut_up_for_the_cache(params, kernel, limits):
    recipe = recipe_of(ks.select(params, limits, kernel=kernel).best.kernel, params, limits)
    expected = Expectation.drawn(params, ks.Values(np.random.default_rng(0), "special"))
    assert verify(recipe, launcher_for(recipe, ks.get_device()), expected) is None


@pytest.mark.parametrize(("dtype", "large"), [(np.float16, 60_000), (np.float32, 3e38)])
def test_winograd_is_finite_wherever_the_direct_form_is(dtype, large):
    x, weight = np.full((1, 8, 6, 6), large, dtype), np.zeros((16, 8, 3, 3), dtype)
    x[..., ::2] *= -1
    weight[:, 0, 1, 1] = 1
    got = ks.ops.convolution(x, weight, kernel="convolution_cpu_winograd")
    np.testing.assert_allclose(got[0, 0], x[0, 0, 1:-1, 1:-1], rtol=1e-3)
