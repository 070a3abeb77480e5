"""Operators that take several layers, and norms that exporters spell out in several nodes."""

import pickle

import numpy as np
import onnxruntime
import pytest
from support import assert_same, model_of

import kernel_selector as ks

RNG = np.random.default_rng(0)
MAP = RNG.standard_normal((2, 12, 5, 7), np.float32)


def checked(body, opset=18, x=MAP, precision="f32", tolerance=1e-4, **weights):
    """The primitives of a graph from x to y, once it has agreed with ONNX Runtime."""
    model = model_of(f"g (float{list(x.shape)} x) => (float y) {{ {body} }}", opset, **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    loaded = pickle.loads(pickle.dumps(ks.onnx.load(model)))
    session = ks.onnx.InferenceSession(loaded, precision=precision)
    want = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert_same(session.run(None, {"x": x})[0], want[0], tolerance=tolerance)
    return [layer.params.primitive for layer in session.plan({"x": x}).layers if layer.params.role != "copy"]


def layer_norm(x="x", axes="[-1]", other_axes=None, squared="d"):
    return f"""
        m = ReduceMean <axes={axes}> ({x})  d = Sub ({x}, m)  again = Sub ({x}, m)  p = Pow ({squared}, two)
        v = ReduceMean <axes={other_axes or axes}> (p)  e = Add (v, epsilon)  r = Sqrt (e)  n = Div (d, r)
    """


NUMBERS = {"two": np.float32(2), "epsilon": np.float32(1e-5)}


@pytest.mark.parametrize("form", [{}, {"axes": "[1]", "squared": "again"}, {"axes": "[3, 1]"}])
def test_a_spelt_out_layer_norm_is_one_layer(form):
    assert checked(layer_norm(**form) + "y = Mul (n, two)", 14, **NUMBERS) == ["layer_norm"]


@pytest.mark.parametrize(("form", "numbers"), [({"other_axes": "[2]"}, {}), ({}, {"two": np.float32(4)})])
def test_what_only_resembles_a_layer_norm_stays(form, numbers):
    assert "layer_norm" not in checked(layer_norm(**form) + "y = Identity (n)", 14, **NUMBERS | numbers)


def test_a_layer_norms_parts_can_have_other_readers():
    assert "layer_norm" in checked(layer_norm() + "y = Add (n, m)", 14, **NUMBERS)


def test_a_spelt_out_layer_norm_does_not_overflow_in_f16():
    body = f"h = MatMul (x, w) {layer_norm('h')} y = MatMul (n, w)"
    checked(body, 14, MAP * 1000, "f16", 1e-2, w=np.eye(7, dtype=np.float32), **NUMBERS)


@pytest.mark.parametrize("groups", [3, 7])
def test_a_spelt_out_group_norm_is_one_layer(groups):
    body = """
        g = Reshape (x, grouped)  n = InstanceNormalization <epsilon=0.1> (g, scale, bias)  s = Shape (x)
        r = Reshape (n, s)  m = Mul (r, factor)  y = Add (m, factor)
    """
    scale, bias = RNG.standard_normal((2, groups), np.float32)
    found = checked(body, grouped=[0, groups, -1], scale=scale, bias=bias, factor=MAP[0, :, :1, :1])
    assert found == ["group_norm"] + ["elementwise"] * (MAP.shape[1] % groups > 0)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bmchw,bnmc->bmhwn", [(2, 3, 4, 5, 6), (2, 7, 3, 4)]),
        ("i,j", [(3,), (4,)]),
        ("ij,ij->", [(3, 1), (3, 4)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("iji,jk,kl->li", [(3, 4, 3), (4, 5), (5, 2)]),
        ("Ba,aA", [(2, 3), (3, 4)]),
        ("ij,jk", [(2, 0), (0, 3)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum_is_numpys(equation, shapes):
    x, *others = (np.asarray(RNG.standard_normal(shape, np.float32)) for shape in shapes)
    weights = {f"w{place}": each for place, each in enumerate(others)}
    node = f'y = Einsum <equation="{equation}"> (x, {", ".join(weights)})'
    model = ks.onnx.load(model_of(f"g (float{list(x.shape) or ''} x) => (float y) {{ {node} }}", **weights))
    assert_same(ks.Network(model)(x), np.asarray(np.einsum(equation, x, *others)), tolerance=1e-5)


@pytest.mark.parametrize("equation", ["ij,jk->ik", "ij,kj->iz", "i,ij", "ii,jk", "ij,kj->ii"])
def test_a_bad_equation_is_refused(equation):
    model = model_of(f'g (float[2,3] x) => (float y) {{ y = Einsum <equation="{equation}"> (x, x) }}')
    with pytest.raises(ks.InputError, match="Einsum"):
        ks.Network(ks.onnx.load(model))(MAP[0, 0, :2, :3])


@pytest.mark.parametrize(
    "attributes",
    [
        'mode="cubic"',
        'mode="cubic", coordinate_transformation_mode="align_corners", exclude_outside=1, cubic_coeff_a=-0.5',
        'mode="cubic", antialias=1',
        'mode="linear", antialias=1, coordinate_transformation_mode="pytorch_half_pixel"',
    ],
)
def test_filtered_resizing(attributes):
    checked(f'y = Resize <{attributes}> (x, "", "", sizes)', sizes=[2, 12, 11, 3])
