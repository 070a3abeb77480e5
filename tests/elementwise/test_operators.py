"""Every operator and cast on every type, against NumPy. One program holds all the operators of a type."""

import numpy as np
import pytest
from support import expect_everywhere, f32

import kernel_selector as ks
from kernel_selector.core.dtypes import NUMPY_TYPES
from kernel_selector.core.operators import OPERATORS

COMPUTED_TYPES = [name for name in ks.ALL_TYPES if name != "f16"]
ROUNDED = {
    "exp",
    "log",
    "log1p",
    "sqrt",
    "sin",
    "cos",
    "tanh",
    "erf",
    "sigmoid",
    "softplus",
    "silu",
    "gelu",
    "hard_swish",
}
ROUNDED |= {"pow", "div"}

TEMPLATE = """{% from "include/expression.cl.j2" import expression_function %}
{% for types, terms in FORMULAS %}
{{ expression_function("formula%d_" % loop.index0, types, terms, N, device) }}
{% endfor %}
{% call kernel() %}
    const int i = get_global_id(0) * N;
    {% for types, terms in FORMULAS %}
    RESULT{{ loop.index0 }}_VSTORE(N, i, formula{{ loop.index0 }}_{{ N }}(
        A_VLOAD(N, i), B_VLOAD(N, i), C_VLOAD(N, i), TRUTHS_VLOAD(N, i)));
    {% endfor %}
{% endcall %}"""


class OperatorsParams(ks.Params):
    primitive = "operators"

    a: ks.TensorDesc
    b: ks.TensorDesc
    c: ks.TensorDesc
    truths: ks.TensorDesc
    width: int

    @property
    def formulas(self):
        dtype = self.a.dtype
        operations = [
            ("where", "x3", "x0", "x1") if name == "where" else (name, *("x0", "x1", "x2")[: each.operands])
            for name, each in OPERATORS.items()
            if NUMPY_TYPES[dtype].kind in each.kinds
        ]
        operations += [(name, "x0") for name in ks.ALL_TYPES if name != "f64" or ks.get_device().info.has_fp64]
        return {each[0]: ks.formula_of((each,), (dtype, dtype, dtype, "bool")) for each in operations}

    def outputs(self):
        types = enumerate(each.result_type for each in self.formulas.values())
        return {f"result{place}": ks.TensorDesc(shape=self.a.shape, dtype=dtype) for place, dtype in types}

    def reference(self, *inputs):
        return [each.evaluate(inputs) for each in self.formulas.values()]


class Operators(ks.Kernel[OperatorsParams]):
    name = "operators_ref"

    def stages(self, params, device):
        formulas = tuple((each.input_types, each.terms) for each in params.formulas.values())
        yield ks.Stage(TEMPLATE, params.a.size // params.width, 1, constants={"FORMULAS": formulas, "N": params.width})


def telling_values(dtype):
    """Sixteen or thirty-two values, so that their pairs fill whole vectors."""
    if dtype.kind == "f":
        small = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, -2, 3, -7, 0.1, 1e-5, 1.7, -1.7, -4.3, -20, 88.5]
        return np.array(
            [*small, -100, 255.5, 300, -129, 65520, 2**31, 2**32, 2**63, -1e20, np.inf, -np.inf, np.nan], dtype
        )
    if dtype.kind == "b":
        return np.array([False, True] * 8)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    wrapped = np.array([0, 1, -1, 2, -2, 3, 7, -7, 31, 64, 300, 2**24 + 1]).astype(dtype)
    return np.concatenate([wrapped, np.array([low, low + 1, high - 1, high], dtype)])


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize("dtype", COMPUTED_TYPES)
@pytest.mark.slow
def test_operators_and_casts_follow_numpy(dtype, width):
    if dtype == "f64" and not ks.get_device().info.has_fp64:
        pytest.skip("the device has no fp64")
    values = telling_values(NUMPY_TYPES[dtype])
    a, b = np.repeat(values, values.size), np.tile(values, values.size)
    rng = np.random.default_rng(0)
    inputs = a, b, rng.permutation(a), rng.random(a.size) < 0.5
    descs = {
        name: ks.TensorDesc(shape=x.shape, dtype=x.dtype)
        for name, x in zip(OperatorsParams.input_names, inputs, strict=True)
    }
    params = OperatorsParams(**descs, width=width)
    results = ks.compile(params, registry=ks.Registry([Operators]))(*inputs)
    wrong = {}
    for name, got, want in zip(params.formulas, results, params.run_reference(inputs), strict=True):
        error = 8 * np.finfo(want.dtype).eps if want.dtype.kind == "f" and name in ROUNDED else 0
        right = np.isclose(got, want, error, error, equal_nan=True) if want.dtype.kind == "f" else got == want
        for at in np.flatnonzero(~right)[:3]:
            wrong.setdefault(name, []).append(f"{[x[at].item() for x in inputs[:3]]}: {got[at]}, not {want[at]}")
    assert not wrong, "\n".join(f"{name}: {found}" for name, found in wrong.items())


def test_integer_division_rounds_towards_zero():
    expect_everywhere([-3, 3, 0], "elementwise", [np.int64([-7, 7, 5]), np.int64([2, 2, 0])], [("div", "x0", "x1")])


def test_powers_with_a_number():
    for exponent, want in ((2, [16, 4]), (3, [64, -8]), (0.5, [2, np.nan])):
        expect_everywhere(want, "elementwise", [f32([4, -2])], [("pow", "x0", exponent)], tolerance=1e-6)


@pytest.mark.parametrize("name", ["erf", "exp"])
def test_our_own_approximations_are_right_to_the_last_places(name):
    x = np.concatenate([np.linspace(-5, 5, 20001), np.geomspace(1e-30, 88, 999), np.linspace(-87, -5, 999)], dtype="f4")
    want = OPERATORS[name].reference(x.astype(np.float64))
    np.testing.assert_allclose(ks.ops.elementwise([x], [(name, "x0")]), want, rtol=4 * np.finfo(np.float32).eps)


def test_casts_truncate_and_wrap():
    expect_everywhere([1, -1], "elementwise", [f32([1.7, -1.7])], [("i64", "x0")])
    expect_everywhere([44, 255], "elementwise", [np.int32([300, -1])], [("i32", "x0")], "u8")


def test_operands_keep_their_order():
    expect_everywhere(
        [0.5, -1],
        "elementwise",
        [f32([1, 6])],
        [("sub", 5, "x0"), ("div", "t0", 1), ("div", 2, "t1"), ("max", "t2", -1)],
    )


def test_the_result_is_f16_if_all_float_operands_are():
    half, mask, add = np.ones(3, np.float16), np.ones(3, bool), [("add", "x0", "x1")]
    assert ks.ops.elementwise([half, half, mask], add, device="host").dtype == np.float16
    assert ks.ops.elementwise([half, f32(1)], add, device="host").dtype == np.float32
    assert ks.ops.elementwise([mask], [("f32", "x0")], device="host").dtype == np.float32


def test_no_operands_fill_a_shape():
    expect_everywhere([[2**40 + 1] * 3] * 2, "elementwise", [], [("i64", 2**40 + 1)], shape=(2, 3))


def test_too_many_arguments_are_refused():
    with pytest.raises(ks.InputError, match="up to 16 operands, got 17"):
        ks.ops.elementwise([f32(1)] * 17, [("neg", "x0")])
    with pytest.raises(ks.InputError, match="the limit is 1024"):
        ks.ops.elementwise([np.ones(1)], [("clamp", "x0", 0, 1)] * 64)
