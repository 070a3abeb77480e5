"""Edge cases of pooling and resampling, with their right values, on every kernel."""

import numpy as np
import pytest
from support import BIG_GPU, CPU, expect_everywhere, f32

import kernel_selector as ks
from kernel_selector.primitives import PoolingParams, ResizeParams


def as_map(*rows):
    return f32(rows)[None, None]


def test_ceil_mode_adds_no_window_that_starts_in_the_padding():
    x = np.zeros((1, 1, 17, 17), np.float32)
    expect_everywhere(np.zeros((1, 1, 9, 9)), "pooling", x, "max", 2, stride=2, padding=1, ceil_mode=True)


def test_padding_is_no_value_and_nan_is_kept():
    x = as_map([-3, -2, -5, np.nan, -1, -7])
    expect_everywhere(as_map([-2, -2, np.nan, np.nan, np.nan, -1]), "pooling", x, "max", (1, 3), 1, (0, 1))


@pytest.mark.parametrize(("counts", "want"), [(False, [3, 6, 12]), (True, [2, 6, 6])])
def test_a_mean_counts_padding_on_request_and_an_overhang_never(counts, want):
    x, window = as_map([3, 3, 3, 12]), ((1, 3), (1, 2), (0, 1))
    expect_everywhere(
        as_map(want), "pooling", x, "avg", *window, ceil_mode=True, count_include_pad=counts, tolerance=1e-6
    )


def test_a_global_mean_of_f16_does_not_overflow():
    expect_everywhere(np.full((1, 2, 1, 1), 60000), "pooling", np.full((1, 2, 9, 9), 60000, np.float16), "avg", None)


def test_a_tie_in_nearest_resize():
    x = np.arange(20, dtype=np.float32)
    expect_everywhere([1, 5, 8, 11, 15, 18], "resize", x, 6, nearest_mode="round_prefer_ceil")


def test_cells_do_not_depend_on_the_devices_division():
    modes = {"coordinate_mode": "asymmetric", "nearest_mode": "floor"}
    for length in range(40, 70):
        x = np.arange(length, dtype=np.int32)
        expect_everywhere(ks.ops.resize(x, 6 * 35, **modes, device="host"), "resize", x, 6 * 35, **modes)


@pytest.mark.parametrize(("padding_mode", "want"), [("zeros", [0, 0, 0, 1.5]), ("border", [1, 2, 1, 1.5])])
def test_wild_grid_coordinates(padding_mode, want):
    grid = f32([[np.nan, 0], [3e38, 0], [-np.inf, 0], [0, 0]])[None, None]
    expect_everywhere(as_map(want), "grid_sample", as_map([1, 2]), grid, padding_mode=padding_mode)


@pytest.mark.parametrize("device", [CPU, BIG_GPU])
def test_squeezing_a_slice_is_one_launch(device):
    source = ks.TensorDesc(shape=(1, 160, 40, 40), layout="byxf").sliced(1, 16, 136)
    params = PoolingParams(input=source, mode="avg", kernel_size=None)
    assert len(list(ks.select(params, device).best.kernel.stages(params, device))) == 1


def test_a_new_image_size_compiles_nothing():
    def sources(side):
        x = f"1x32x{side}x{side + 3}:f32:byxf"
        placement = f"1x32x{2 * side}x{2 * side}:f32:byxf"
        layers = [
            PoolingParams(input=x, mode="avg", kernel_size=None),
            PoolingParams(input=x, mode="max", kernel_size=3, stride=2, padding=1),
            ResizeParams(input=x, size=(2 * side, 2 * side), placement=placement),
        ]
        return [ks.compile(params).source for params in layers]

    assert sources(40) == sources(56)


def test_a_large_input_in_the_other_layout_is_transposed_first():
    x = np.random.default_rng(0).standard_normal((1, 40, 40, 24), np.float32).transpose(0, 3, 1, 2)
    arguments = {"size": (50, 60), "mode": "linear", "post_ops": [("add", f32(range(60))), "relu"]}
    expect_everywhere(ks.ops.resize(x, **arguments, device="host"), "resize", x, **arguments, tolerance=1e-5)
    params = ResizeParams(input="1x24x40x40:f32:byxf", size=(50, 60))
    assert [type(each) for each in ks.select(params, CPU).best.kernel.stages(params, CPU)] == [ks.Step] * 2


@pytest.mark.parametrize(
    ("source", "size", "kernel"),
    [("1x21x48x64", (384, 512), "gpu_lines"), ("1x21x6x8", (12, 16), "tiles"), ("8x3x960x960", (480, 480), "tiles")],
)
def test_a_gpu_stretches_lines_only_to_enlarge_many(source, size, kernel):
    assert (
        ks.select(ResizeParams.create(input=source, size=size, mode="linear"), BIG_GPU).best.name == f"resize_{kernel}"
    )
