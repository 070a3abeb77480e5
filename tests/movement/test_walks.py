"""The loops that the memory-bound kernels share, on the arrangements that each was made for."""

import numpy as np
import pytest
from support import CPU, SMALL_GPU

import kernel_selector as ks
from kernel_selector.impls.walks.walk import View, Walk
from kernel_selector.primitives import (
    ConcatParams,
    ElementwiseParams,
    GatherParams,
    PadParams,
    ReorderParams,
    ScatterElementsParams,
    ScatterNdParams,
)
from kernel_selector.selection.selector import recipe_of
from kernel_selector.testing.verify import Expectation, launcher_for, verify

PRODUCT = (("mul", "x0", "x1"),)
MAP = ks.TensorDesc(shape=(2, 48, 20, 21), layout="byxf")


def view(shape, arrange, dtype="f32"):
    """The description of what NumPy makes of a dense array."""
    base = np.empty(shape, ks.TensorDesc(shape=(), dtype=dtype).numpy_dtype)
    array = arrange(base)
    strides = tuple(step // base.itemsize for step in array.strides)
    return ks.TensorDesc.from_strides(
        array.shape, dtype, strides, (array.ctypes.data - base.ctypes.data) // base.itemsize
    )


def copy(*arguments):
    return ReorderParams(input=view(*arguments))


def product(*operands, **fields):
    return ElementwiseParams(operands=operands, expression=PRODUCT, **fields)


ARRANGEMENTS = {
    "slices of channels": (product(MAP.sliced(1, 8, 40), "32x1x1", placement=MAP.sliced(1, 4, 36)), "rows", "rows"),
    "ragged end": (product("140003:f16", "1"), "rows", "rows"),
    "columns of boxes": (product(view((2100, 4), lambda x: x[:, 2:]), "2"), "strips", "rows"),
    "transposed operands": (product(MAP, MAP.plain()), "tiles", "tiles"),
    "every other": (copy(9001, lambda x: x[::2]), "strips", "rows"),
    "backwards": (copy(4099, lambda x: x[::-1], "f16"), "strips", "rows"),
    "BGR to RGB": (copy((1400, 3), lambda x: x[:, ::-1], "u8"), "strips", "rows"),
    "image to planes": (ReorderParams(input="1x3x40x50:u8:byxf", dtype="f32"), "strips", "tiles"),
    "depth to space": (copy((2, 2, 9, 7, 18), lambda x: x.transpose(2, 3, 0, 4, 1)), "strips", "rows"),
    "heads": (copy((2, 33, 3, 24), lambda x: x.transpose(0, 2, 1, 3)), "rows", "rows"),
    "tile": (copy((5, 1, 300), lambda x: np.broadcast_to(x, (5, 7, 300))), "rows", "rows"),
    "few long rows": (ConcatParams(parts=("3x30001", "3x20002"), axis=1), "segments", "rows"),
    "aligned parts": (ConcatParams(parts=("200x8", "200x24", "200x4"), axis=1), "segments", "rows"),
    "aligned border": (PadParams(input="3x40x72", pads=((0, 0), (1, -1), (4, 8))), "segments", "rows"),
    "replaced rows": (ScatterNdParams(input="900x200", indices="700x1:i64", updates="700x200"), "segments", "rows"),
    "rows of boxes": (GatherParams(input="50x4", indices="9000:i64"), "rows", "rows"),
}


def run(params, limits):
    """Check the kernel selected for a device, and name its last stage's template."""
    recipe = recipe_of(ks.select(params, limits).best.kernel, params, limits)
    inputs = params.make_inputs(ks.Values(np.random.default_rng(0), "special"))
    if (first := next(iter(params.inputs().values()))).overlaps_itself:
        inputs[0] = inputs[0].ravel()[first.positions()]
    expected = Expectation.of(params, inputs)
    assert verify(recipe, launcher_for(recipe, ks.get_device()), expected) is None
    return recipe.launches[-1].source.template


@pytest.mark.parametrize("name", ARRANGEMENTS)
@pytest.mark.slow
def test_each_arrangement_gets_its_loop(name):
    params, on_cpu, on_gpu = ARRANGEMENTS[name]
    assert run(params, CPU) == f"walk/cpu_{on_cpu}.cl.j2"
    assert run(params, SMALL_GPU) == f"walk/gpu_{on_gpu}.cl.j2"


@pytest.mark.parametrize("limits", [CPU, SMALL_GPU], ids=lambda each: each.kind)
def test_large_scatters_keep_their_order_among_workers(limits):
    run(ScatterNdParams(input="40x200", indices="900x1:i32", updates="900x200", reduction="add"), limits)
    run(ScatterElementsParams(input="7x9x50", indices="7x400x50:i8", updates="7x400x50", axis=1), limits)
    run(ScatterElementsParams(input="90:f16", indices="8200:i64", updates="8200:f16", reduction="add"), limits)


def test_axes_merge_as_far_as_every_tensor_allows():
    def extents(operand):
        return Walk.of(MAP.shape, {"x": View.broadcast(operand, 4), "output": View.of(MAP)}).extents

    assert extents(MAP) == (1, MAP.size)
    assert extents(ks.TensorDesc(shape=(48, 1, 1))) == (840, 48)
    assert extents(MAP.plain()) == (2, 420, 48)


@pytest.mark.parametrize("limits", [CPU, SMALL_GPU], ids=lambda each: each.kind)
def test_new_sizes_and_numbers_need_no_new_program(limits):
    def source(height, width, number):
        x = f"1x32x{height}x{width}:f32:byxf"
        params = ElementwiseParams(operands=(x, "32x1x1"), expression=(*PRODUCT, ("add", "t0", number)), placement=x)
        return recipe_of(ks.select(params, limits).best.kernel, params, limits).text

    assert source(40, 50, 1) == source(77, 131, 2.5)


@pytest.mark.parametrize("work_items", [1, 4, 256])
def test_halves_are_transposed_in_work_groups_of_any_size(work_items):
    limits = ks.NAMED_DEVICES["arm-mali"].model_copy(update={"max_work_group_size": work_items})
    x = np.random.default_rng(0).standard_normal((2, 72, 136)).astype(np.float16)
    network = ks.Network(lambda x: ks.ops.reorder(x.swapaxes(1, 2), kernel="reorder_gpu"), limits=limits)
    assert np.array_equal(network(x), x.swapaxes(1, 2))
