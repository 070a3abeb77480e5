"""Work-groups of 256, 16 KiB of local memory, no fp64 and no 64-bit atomics."""

import re

import pytest
from support import PRIMITIVES, SMALL_GPU

import kernel_selector as ks
from kernel_selector.primitives import ReduceParams, SoftmaxParams
from kernel_selector.selection.selector import recipe_of


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_a_tuned_kernel_fits(primitive):
    """`kernels_in_depth.py` runs every kernel under these limits."""
    for params in ks.current_registry().primitive(primitive).samples().values():
        best = ks.select(params, SMALL_GPU).best
        recipe = recipe_of(best.kernel, params, SMALL_GPU)
        recipe.check_memory(SMALL_GPU)
        assert "double" not in recipe.text and "atom_" not in recipe.text
        is_empty = not all(desc.size for desc in params.tensors().values())
        is_all_there_is = len(ks.current_registry().kernels(type(params))) == 1
        assert best.priority > ks.Priority.REFERENCE or is_empty or is_all_there_is or "_ref" not in recipe.launch_sizes


@pytest.mark.parametrize(
    "kernel, params",
    [
        ("softmax_cpu_columns", SoftmaxParams(input="2x7x1500", axis=1)),
        ("reduce_cpu_columns", ReduceParams(input="70x1500", op="argmax", axis=0)),
    ],
)
@pytest.mark.slow
def test_cpu_kernels_keep_their_private_arrays_short_on_a_gpu(kernel, params):
    text = recipe_of(ks.select(params, SMALL_GPU, kernel=kernel).best.kernel, params, SMALL_GPU).text
    assert set(re.findall(r"#define (?:TILE|KEPT_VECTORS) (\d+)", text)) == {"32"}
    ks.testing.check_kernel(kernel, generated=3, limits=SMALL_GPU)


def test_f64_is_refused():
    with pytest.raises(ks.NoKernelError, match="no fp64"):
        ks.select(ReduceParams(input="9:f64", op="sum"), SMALL_GPU)


def test_mean_of_i64_needs_no_fp64():
    params = ReduceParams(input="900:i64", op="mean")
    assert "double" not in recipe_of(ks.select(params, SMALL_GPU).best.kernel, params, SMALL_GPU).text
