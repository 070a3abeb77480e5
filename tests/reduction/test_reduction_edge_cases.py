"""Values that have broken other libraries' reductions, on every kernel that takes them."""

import numpy as np
import pytest
from imitation import imitate
from support import BIG_GPU, CPU, assert_same, expect_everywhere, f32

import kernel_selector as ks
from kernel_selector.primitives import (
    TopKParams,
)

NAN, INF = np.nan, np.inf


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
@pytest.mark.slow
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


@pytest.mark.parametrize("shape", [(40, 1), (40, 17)])
@pytest.mark.slow
def test_subnormals_where_they_are_flushed(shape):
    x = np.zeros(shape, np.float32)
    x[3], x[21] = -1e-40, 1e-40
    with imitate("denormals"):
        for op, want in {"argmin": 3, "argmax": 21, "min": x[3, 0], "max": x[21, 0]}.items():
            expect_everywhere([want] * shape[1], "reduce", x, op, axis=0)
        order = np.repeat([[21], [0]], shape[1], 1)
        expect_everywhere((x[[21, 0]], order), "top_k", x, 2, axis=0)
        expect_everywhere((x[[3]], np.full((1, shape[1]), 3)), "top_k", x, 1, axis=0, largest=False)


def test_a_mean_with_inexact_division():
    with imitate("exact_division"):
        expect_everywhere([1] * 17, "reduce", np.ones((17, 41), np.float32), "mean", axis=1)


@pytest.mark.parametrize("dtype", ["f64", "i64", "u64"])
@pytest.mark.parametrize("k", [100, 1_000_000])
def test_top_k_of_64_bit_types_has_tuned_kernels(dtype, k):
    params = TopKParams(input=f"1000000:{dtype}", k=k)
    assert ks.select(params, CPU).best.name == "top_k_cpu"
    assert ks.select(params, BIG_GPU).best.name == ("top_k_gpu_select" if k == 100 else "top_k_gpu_sort")


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("kind", ["f64", "i64"])
@pytest.mark.slow
def test_top_k_tells_apart_values_that_differ_in_their_last_bits(kind, largest):
    steps = np.random.default_rng(0).integers(-3000, 3000, 9001)
    x = steps if kind == "i64" else 1 + steps * np.finfo(np.float64).eps
    if kind == "f64" and not ks.get_device().info.has_fp64:
        pytest.skip("the device has no fp64")
    order = np.argsort(-steps if largest else steps, kind="stable")[:200]
    expect_everywhere((x[order], order), "top_k", x, 200, largest=largest)


def test_top_k_merges_the_parts_of_a_long_line_on_a_gpu():
    x = np.random.default_rng(0).integers(5000, size=(1, 40_001)).astype(np.float32)
    network = ks.Network(lambda x: ks.ops.top_k(x, 1500), limits=BIG_GPU)
    assert_same(network(x), ks.ops.top_k(x, 1500, device="host"))
    assert [each.source.template for each in network.plan(x).launches][-1] == "sort/merge.cl.j2"
