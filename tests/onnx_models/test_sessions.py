"""Sessions on small models, beside ONNX Runtime; and bad models and inputs."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from support import assert_same, f32, model_of

import kernel_selector as ks

RNG = np.random.default_rng(0)


def run(model, *inputs, **options):
    session = ks.onnx.InferenceSession(model.SerializeToString(), **options)
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)})


def one_node(node, x, opset=18, **weights):
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    model = model_of(f"g (float x) => (float y) {{ y = {node} }}", opset, **weights)
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", kind, x.shape))
    model.graph.output[0].CopyFrom(helper.make_empty_tensor_value_info("y"))
    return run(model, x)[0]


ROW, TEN, PAIR = f32([[[1, 2, 3, 4]]]), np.arange(10), f32([[[1, 1]]])


@pytest.mark.parametrize(
    ("node", "x", "weights", "want"),
    [
        ('Conv <auto_pad="SAME_UPPER"> (x, w)', ROW, {"w": PAIR}, f32([[[3, 5, 7, 4]]])),
        ('Conv <auto_pad="SAME_LOWER"> (x, w)', ROW, {"w": PAIR}, f32([[[1, 3, 5, 7]]])),
        ('ConvTranspose <auto_pad="SAME_UPPER"> (x, w)', ROW, {"w": f32([[[1, 1, 1]]])}, f32([[[3, 6, 9, 7]]])),
        ("AveragePool <kernel_shape=[1]> (x)", ROW, {}, ROW),
        ("Conv <dilations=[2]> (x, w)", ROW, {"w": f32([[[1, 1]], [[1, -1]]])}, f32([[[4, 6], [-2, -2]]])),
        (
            "MaxPool <kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1> (x)",
            np.ones((1, 1, 17, 17), np.float32),
            {},
            np.ones((1, 1, 9, 9), np.float32),
        ),
        (
            'Resize <nearest_mode="round_prefer_ceil"> (x, , , n)',
            f32(range(20)),
            {"n": [6]},
            f32([1, 5, 8, 11, 15, 18]),
        ),
        ("Slice (x, a, b, c, d)", TEN, {"a": [9], "b": [0], "c": [0], "d": [-3]}, [9, 6, 3]),
        ("Slice (x, a, b, c, d)", TEN, {"a": [2], "b": [-(2**63)], "c": [0], "d": [-1]}, [2, 1, 0]),
        ("Gather (x, i)", TEN, {"i": -1}, 9),
        ("Gather (w, x)", np.array([-1, 10, 1]), {"w": TEN}, [9, 0, 1]),
        ("ScatterND (w, x, u)", np.array([[5], [1]]), {"w": TEN[:3], "u": [7, 8]}, [0, 8, 2]),
        ("LayerNormalization (x, s)", ROW + 39999, {"s": f32([1] * 4)}, f32([[[-1.3416, -0.4472, 0.4472, 1.3416]]])),
        ("Div (x, d)", np.array([-7]), {"d": [2]}, [-3]),
        ("Div (n, d)", TEN, {"n": [-7], "d": [2]}, [-3]),
        ("Cast <to=7> (x)", f32([1.7, -1.7]), {}, [1, -1]),
        ("Cast <to=2> (x)", np.int32([300, -1]), {}, np.uint8([44, 255])),
        ("ReduceSum (x)", np.int32([1, 2]), {}, np.int32([3])),
        ("Sub (c, x)", ROW, {"c": f32(1)}, 1 - ROW),
    ],
)
def test_edge_cases(node, x, weights, want):
    np.testing.assert_allclose(one_node(node, x, **weights), np.asarray(want), rtol=1e-4, strict=True)


def test_an_old_opset_is_read_by_its_own_rule():
    assert_same(one_node("Softmax (x)", np.ones((2, 3, 4), np.float32), 11), np.full((2, 3, 4), 1 / 12), tolerance=1e-6)
    assert one_node("Clip <min=2.0, max=3.0> (x)", ROW, 9).tolist() == [[[2, 2, 3, 3]]]
    assert one_node("Slice <starts=[1], ends=[3]> (x)", TEN, 9).tolist() == [1, 2]
    assert one_node("Upsample (x, s)", PAIR * f32([1, 2]), 9, s=f32([1, 1, 2])).tolist() == [[[1, 1, 2, 2]]]


DETECTOR = model_of(
    """g (float[1, K, 4] boxes, float[1, 1, K] logits) => (float[M, 4] found, float[M, 2] features, int64 count) {
        scores = Sigmoid (logits)
        rows = NonMaxSuppression (boxes, scores, most, iou, least)
        kept = Gather <axis=1> (rows, two)
        flat = Squeeze (boxes, zeros)
        found = Gather (flat, kept)
        count = Size (kept)
        some = Greater (count, zero)
        scaled = If (some) <
            then_branch = a () => (float[M, 4] r) { r = local.Twice (found) },
            else_branch = b () => (float[M, 4] r) { r = Identity (found) }
        >
        features = MatMul (scaled, w)
    }
    <domain: "local", opset_import: ["": 18]> Twice (x) => (y) { y = Add (x, x) }""",
    most=[50], iou=f32([0.5]), least=f32([0.5]), two=2, zero=0, zeros=[0], w=RNG.standard_normal((4, 2), np.float32),
)  # fmt: skip


def test_counts_run_after_the_network_with_any_number_of_detections_or_none():
    session = pickle.loads(pickle.dumps(ks.onnx.InferenceSession(DETECTOR, None, ["CPUExecutionProvider"])))
    peer = onnxruntime.InferenceSession(DETECTOR.SerializeToString())
    for count, shift in ((30, 0), (30, -9), (7, 9)):
        corners = RNG.random((1, count, 2), np.float32) * 9
        feed = {
            "boxes": np.dstack([corners, corners + 2]),
            "logits": RNG.standard_normal((1, 1, count), np.float32) + shift,
        }
        want, on_device = tuple(peer.run(None, feed)), session.run(None, {k: ks.to_device(x) for k, x in feed.items()})
        assert all(isinstance(each, ks.DeviceArray) for each in on_device) and (want[2] == 0) == (shift < 0)
        for got in (session.run(None, feed), on_device, session.model(**feed)):
            assert_same(tuple(got), want, tolerance=1e-5)
        assert_same(session.run(["count"], feed)[0], want[2])
    assert [layer.params.primitive for layer in session.plan(feed).layers].count("elementwise") == 1
    with pytest.raises(ks.InputError, match="padded=True"):
        ks.Network(session.model)(*feed.values())


def test_a_session_describes_its_model_as_onnx_runtime_does():
    ours, peer = (each.InferenceSession(DETECTOR.SerializeToString()) for each in (ks.onnx, onnxruntime))
    for method in ("get_inputs", "get_outputs"):
        described = [[(each.name, each.type, each.shape) for each in getattr(one, method)()] for one in (ours, peer)]
        assert described[0] == described[1]
    assert ours.get_modelmeta().graph_name == "g" and len(ours.get_providers()) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"box": 1}, r"no input 'box'; its inputs are \['boxes', 'logits'\]"),
        ({"boxes": np.ones((1, 3, 4))}, "'boxes' must be of type float32, got float64"),
        ({"boxes": np.ones((3, 4), np.float32)}, r"must have the shape \[1, 'K', 4\], got \[3, 4\]"),
        ({"boxes": np.ones((1, 2, 4), np.float32)}, "NonMaxSuppression 'rows'.*scores must have the shape"),
    ],
)
def test_a_wrong_input_is_named(change, message):
    feed = {"boxes": np.ones((1, 3, 4), np.float32), "logits": np.ones((1, 1, 3), np.float32)}
    with pytest.raises(ks.InputError, match=message):
        ks.onnx.InferenceSession(DETECTOR).run(None, feed | change)


def test_all_that_is_unsupported_is_listed_at_once():
    model = model_of("""g (float[2] x) => (float[2] y) {
        a = Det (x)  b = Det (a)  c = Resize <mode="area"> (b)  d = Conv <kernel_shape=[1,1,1]> (c, c)
        e = Cast <to=8> (d)  y = Relu <leak=1> (e)
    }""")
    with pytest.raises(ks.onnx.ModelError) as error:
        ks.onnx.load(model)
    for part in ("Det (2 times)", "mode='area'", "kernel_shape=[1, 1, 1]", "to=string", "attribute 'leak'"):
        assert part in str(error.value)


def test_a_damaged_file_is_never_run():
    whole = DETECTOR.SerializeToString()
    for content in [b"not a model", *(whole[:end] for end in range(0, len(whole) - 60, 7))]:
        with pytest.raises(ks.onnx.ModelError):
            ks.onnx.load(content)
    for text, message in (("y = Neg (z)", "nothing defines"), ("y = Neg (z)  z = Neg (y)", "its own result")):
        with pytest.raises(ks.onnx.ModelError, match=message):
            ks.onnx.load(model_of(f"g (float[2] x) => (float[2] y) {{ {text} }}"))


def test_nodes_need_not_be_in_order():
    assert run(model_of("g (float[2] x) => (float[2] y) { y = Neg (z)  z = Abs (x) }"), f32([1, -2]))[0].tolist() == [
        -1,
        -2,
    ]


def test_external_weights_are_each_models_own_and_stay_in_its_folder(tmp_path, monkeypatch):
    for value in (1, 2):
        (folder := tmp_path / str(value)).mkdir()
        model = model_of("g (float[4] x) => (float[4] y) { y = Add (x, w) }", w=f32([value] * 4))
        onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    monkeypatch.chdir(tmp_path / "2")
    assert [ks.onnx.load(path)(f32([0] * 4))[0] for path in (tmp_path / "1/m.onnx", "m.onnx")] == [1, 2]

    (tmp_path / "2/link.bin").symlink_to(tmp_path / "1/w.bin")
    (tmp_path / "2/short.bin").write_bytes(b"1234")
    outside = dict.fromkeys(("../1/w.bin", str(tmp_path / "1/w.bin"), "link.bin"), "outside the model's folder")
    for location, message in (outside | {"gone.bin": "missing", "short.bin": "truncated"}).items():
        model.graph.initializer[0].external_data[0].value = location
        (tmp_path / "2/m.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(ks.onnx.ModelError, match=message):
            ks.onnx.load("m.onnx")
    with pytest.raises(ks.onnx.ModelError, match="by its path"):
        ks.onnx.load(model.SerializeToString())


@pytest.mark.parametrize(
    "node", ["ConstantOfShape (n)", "Tile (one, n)", "Range (zero, large, step)", "Pad (one, far)"]
)
def test_an_absurd_constant_is_refused(node):
    weights = {
        "n": [10**6, 10**6],
        "one": f32([[1]]),
        "zero": 0,
        "large": 10**12,
        "step": 1,
        "far": [0, 0, 40000, 40000],
    }
    with pytest.raises(ks.InputError, match="the limit is"):
        one_node(node, ROW, **weights)


def test_a_models_names_stay_text():
    name = "*/ x\n#error [bold]{{ 1 }}\x1b[31m"
    model = model_of("g (float[2] x) => (float[2] y) { y = Neg (x) }")
    model.graph.node[0].name = model.graph.node[0].input[0] = model.graph.input[0].name = name
    plan = ks.onnx.InferenceSession(model).plan({name: f32([1, 2])})
    assert "\x1b" not in str(plan) and "#error" in str(plan) and "#error" not in plan.recipes[0].text


def test_an_f16_model_keeps_its_types():
    model = model_of(
        "g (float16[2, 3] x) => (float16[2, 2] y) { z = Gemm <transB=1> (x, w)  y = Relu (z) }", w=np.ones((2, 3), "f2")
    )
    np.testing.assert_array_equal(run(model, np.ones((2, 3), "f2"))[0], np.full((2, 2), 3, "f2"), strict=True)
