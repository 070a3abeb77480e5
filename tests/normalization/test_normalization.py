"""Edge cases of the normalisations, with their right values, on every kernel."""

import numpy as np
import pytest
from support import BIG_GPU, assert_same, expect_everywhere, f32

import kernel_selector as ks
from kernel_selector.primitives import GroupNormParams

STANDARD = f32([-1.3416, -0.4472, 0.4472, 1.3416])


def test_variance_is_no_difference_of_squares():
    x = f32([40000, 40001, 40002, 40003])
    expect_everywhere(STANDARD, "layer_norm", x, tolerance=1e-4)
    expect_everywhere(STANDARD[None], "group_norm", x[None], groups=1, tolerance=1e-4)


def test_f16_does_not_overflow():
    x = np.array([[-60000, -20000, 20000, 60000]], np.float16)
    expect_everywhere(STANDARD[None], "layer_norm", x, tolerance=1e-3)
    expect_everywhere([[-1, -1, 1, 1]], "lrn", x, 1, alpha=1, beta=0.5, tolerance=1e-3)


def test_instance_norm_has_a_group_for_each_channel():
    x = f32([[[1, 3], [10, 30]]])
    assert_same(ks.ops.instance_norm(x, f32([1, 2]), f32([0, 5])), [[[-1, 1], [3, 7]]], tolerance=1e-4)


def test_a_long_set_is_shared_among_cores():
    many_cores = ks.get_device().info.model_copy(update={"kind": "cpu", "compute_units": 16})
    ks.testing.check_kernel("layer_norm_cpu", case="long", limits=many_cores)


@pytest.mark.parametrize(
    ("shape", "kernel"), [("1x256x25x34", "gpu_slabs"), ("1x256x100x136", "channels"), ("32x256x100x136", "gpu_slabs")]
)
def test_a_gpu_takes_one_launch_for_small_or_many_slabs(shape, kernel):
    params = GroupNormParams.create(input=f"{shape}:f16:byxf", placement=f"{shape}:f16:byxf", groups=32)
    assert ks.select(params, BIG_GPU).best.name == f"group_norm_{kernel}"
