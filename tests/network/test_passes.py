"""What the passes do, what they must leave alone, and random graphs with and without them."""

import math

import numpy as np
import pytest
from support import assert_same, f32

import kernel_selector as ks
from kernel_selector.ops.arrays.arithmetic import is_array
from kernel_selector.primitives import ConvolutionParams

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1, 8, 5, 6), np.float32)
WEIGHT, SCALE = RNG.standard_normal((8, 8, 1, 1), np.float32), RNG.standard_normal((8, 1, 1), np.float32)
WIDE = RNG.standard_normal((8, 8, 3, 3), np.float32) / 8


def op(name, *arguments, **attributes):
    """An op that takes NumPy arrays to the references, so that a function is its own oracle."""
    arrays = [each for argument in arguments for each in (argument if isinstance(argument, list) else [argument])]
    return getattr(ks.ops, name)(*arguments, **attributes, device=None if any(map(is_array, arrays)) else "host")


def conv(x, weight=WEIGHT):
    return op("convolution", x, weight, padding="same")


def unary(name, x):
    return op("elementwise", [x], [(name, "x0")])


def layers_of(function, x=X, tolerance=1e-5, **options):
    """The layers that are no plain copies, once the network has given the right result."""
    network = ks.Network(function, **options)
    assert_same(network(x), function(x), tolerance=tolerance)
    return [layer for layer in network.plan(x).layers if layer.params.role != "copy"]


def test_a_batch_norm_goes_into_the_weights_and_dead_layers_go():
    [layer] = layers_of(lambda x: (conv(conv(x)), (conv(x) - SCALE) / (SCALE**2 + 1) * 3 + SCALE)[1])
    assert layer.fused == ("scale and shift",) and not layer.params.fused and layer.params.bias


def test_a_batch_norm_is_not_folded_across_a_relu():
    [layer] = layers_of(lambda x: unary("relu", conv(x)) * SCALE + SCALE)
    assert layer.fused == ("relu", "mul", "add")


def test_zero_padding_is_not_folded_into_a_maximum_of_negatives():
    pads = [(0, 0), (0, 0), (1, 1), (1, 1)]
    assert ks.Network(lambda x: op("pooling", op("pad", x, pads), "max", 2))(-np.abs(X))[0, 0, 0, 0] == 0


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("relu", lambda y: np.maximum(0, y)),
        ("clamp", lambda y: y.clip(-1, 2)),
        ("silu", lambda y: unary("sigmoid", y) * y),
        ("gelu", lambda y: y * (unary("erf", y / f32(math.sqrt(2))) + 1) * 0.5),
        ("gelu", lambda y: 0.5 * y * (1 + unary("erf", y * f32(math.sqrt(0.5))))),
        ("hard_swish", lambda y: y * op("elementwise", [y + 3], [("clamp", "x0", 0, 6)]) / 6),
    ],
)
def test_activations_are_found_as_exporters_spell_them(name, spelling):
    [layer] = layers_of(lambda x: spelling(conv(x)))
    assert layer.params.activation.name == name


@pytest.mark.parametrize("function", [lambda y: SCALE - y, lambda y: SCALE / (y * y + 1), lambda y: 2 - y])
def test_operands_keep_their_order(function):
    assert len(layers_of(lambda x: function(conv(x)))) == 1


def test_a_fused_tensor_that_is_still_wanted_is_produced():
    def as_output(x):
        y = conv(x)
        return y, unary("relu", y)

    def second_reader(x):
        y = conv(x)
        return unary("relu", y), conv(y)

    assert [len(layers_of(each)) for each in (as_output, second_reader)] == [2, 3]


def test_splits_and_concats_are_free_and_another_reader_still_pads_with_zeros():
    def function(x):
        y = conv(conv(x))
        halves = [y[:, :4], y[:, 4:]]
        joined = op("concat", [*halves, conv(halves[1], WIDE[:, :4]), conv(y, WIDE)], 1)
        return conv(joined, np.tile(WEIGHT, (1, 3, 1, 1)))

    network = ks.Network(function)
    assert_same(network(X), function(X), tolerance=1e-4)
    assert [layer.params.primitive for layer in network.plan(X).layers].count("convolution") == 5
    assert {layer.params.primitive for layer in network.plan(X).layers[1:-1]} == {"convolution"}


def test_detection_heads_write_straight_into_the_output():
    def function(x):
        y = conv(x)
        return op("concat", [conv(y, each).transpose(0, 2, 3, 1).reshape(1, -1, 4) for each in (WEIGHT, WIDE)], 1)

    network = ks.Network(function)
    assert_same(network(X), function(X), tolerance=1e-5)
    assert [layer.outputs[0].buffer for layer in network.plan(X).layers[-2:]] == [
        network.plan(X).schedule.outputs[0].buffer
    ] * 2


@pytest.mark.parametrize("limits", [None, "amd-rdna"])
def test_attention_needs_no_layer_to_scale_or_to_join_its_heads(limits):
    weights = RNG.standard_normal((4, 64, 64), np.float32) / 8

    def attention(x):
        q, k, v = (op("matmul", x, each).reshape(1, -1, 2, 32).transpose(0, 2, 1, 3) for each in weights[:3])
        mixed = op("matmul", op("softmax", op("matmul", q * 0.4, k.swapaxes(2, 3) * 0.4)), v)
        return op("matmul", mixed.transpose(0, 2, 1, 3).reshape(x.shape), weights[3])

    network, x = ks.Network(attention, limits=limits), RNG.standard_normal((1, 20, 64), np.float32)
    assert_same(network(x), attention(x), tolerance=1e-4)
    between = ["matmul", "softmax", "matmul"] if not limits and ks.get_device().info.is_cpu else ["attention"]
    assert [layer.params.primitive for layer in network.plan(x).layers] == ["matmul", *between, "matmul"]


def test_growing_concats_share_one_buffer():
    def dense_block(x):
        features = [conv(x)]
        for _ in range(3):
            features.append(conv(op("concat", features, axis=1), np.tile(WEIGHT / 8, (1, len(features), 1, 1))))
        return conv(op("concat", features, axis=1), np.tile(WEIGHT / 8, (1, 4, 1, 1)))

    assert_same(ks.Network(dense_block)(X), dense_block(X), tolerance=1e-4)
    primitives = [layer.params.primitive for layer in ks.Network(dense_block).plan(X).layers]
    assert [name for name in primitives[1:-1] if name != "convolution"] == []


def test_concats_may_be_nested_deeply():
    def growing(x):
        whole = x + 1
        for _ in range(600):
            whole = op("concat", [whole, x[:1]], axis=0)
        return whole

    schedule, _ = ks.Network(growing).schedule([ks.TensorDesc(shape=(2,))], ks.get_device().info)
    assert schedule.outputs[0].desc.shape == (602,)


def test_a_channel_shuffle_is_one_copy():
    def shuffled(x):
        mixed = conv(x, np.tile(WEIGHT, (2, 1, 1, 1))).reshape(1, 2, 8, 40, 40).swapaxes(1, 2).reshape(1, 16, 40, 40)
        return conv(conv(mixed[:, 8:]))

    x = RNG.standard_normal((1, 8, 40, 40), np.float32)
    assert_same((network := ks.Network(shuffled))(x), shuffled(x), tolerance=1e-4)
    primitives = [layer.params.primitive for layer in network.plan(x).layers]
    assert primitives[primitives.index("convolution") :][:3] == ["convolution", "reorder", "convolution"]


_HEADS = RNG.standard_normal((2, 9, 8), np.float32)
_MASK = np.where(np.tri(9, k=-1), 0, -np.inf).astype(np.float32)


@pytest.mark.parametrize(
    ("scoring", "axis", "joined"),
    [
        (lambda scores: scores / 3 + _MASK, -1, True),
        (lambda scores: (scores + _MASK) * 0.5, -1, False),
        (lambda scores: 3 / (scores * scores + 1), -1, False),
        (lambda scores: scores, 1, False),
    ],
)
def test_only_attention_is_joined_as_attention(scoring, axis, joined):
    def function(x):
        return op("matmul", op("softmax", scoring(op("matmul", x, x.swapaxes(1, 2))), axis=axis), x)

    assert (len(layers_of(function, _HEADS, limits="amd-rdna")) == 1) == joined


@pytest.mark.parametrize(("factor", "layers"), [(0.5, 1), (1e-30, 2)])
def test_a_factor_becomes_a_post_op_unless_it_keeps_sums_in_range(factor, layers):
    weight = abs(WEIGHT[:6, :, 0, 0]) / factor**0.5
    assert len(layers_of(lambda x: op("matmul", x * factor, weight), abs(X) / factor)) == layers


@pytest.mark.parametrize(("operator", "layers"), [(np.add, 2), (np.divide, 3)])
def test_only_quick_operations_are_repeated_for_each_reader(operator, layers):
    def function(x):
        low, high = 1 - x[:, :4], operator(x[:, 4:], 3)
        return (low + high) / 2, high - low

    assert len(layers_of(function)) == layers


def test_a_factor_is_followed_through_views():
    assert len(layers_of(lambda x: op("matmul", (x[:, :4] * 0.5).swapaxes(2, 3), x[:, 4:]))) == 1


@pytest.mark.parametrize(("offset", "is_output", "layers"), [(1, False, 2), (1e6, False, 3), (1, True, 3)])
def test_an_offset_becomes_a_post_op_unless_it_cancels_or_is_needed(offset, is_output, layers):
    def function(x):
        y = (X[0, 0] * offset).round() + x
        return op("matmul", y, WEIGHT[:6, :, 0, 0]) * 2, op("matmul", WEIGHT[:, :5, 0, 0], y), *[y] * is_output

    assert len(layers_of(function, X - (X[0, 0] * offset).round())) == layers


@pytest.mark.parametrize(
    ("first", "last", "layers"),
    [
        (("max", (1, 5), 1, (0, 2)), ("max", (5, 1), 1, (2, 0)), 1),
        (("max", (3, 1), (2, 1), (1, 0)), ("max", (1, 2), (1, 2), 0, (1, 2)), 1),
        (("max", (1, 3), 1, (0, 1)), ("max", 3, 1, 1), 2),
        (("max", (1, 3), 1), ("avg", (3, 1), 1), 2),
        (("max", (1, 4), (1, 3), 0, 1, True), ("max", (2, 1), (2, 1)), 2),
    ],
)
def test_maxima_across_and_down_become_one_window(first, last, layers):
    assert len(layers_of(lambda x: op("pooling", op("pooling", x, *first), *last))) == layers


@pytest.mark.parametrize("limits", [None, "amd-rdna"])
def test_a_softmax_between_convolutions_needs_no_copy(limits):
    weight = np.tile(WEIGHT, (4, 1, 1, 1))

    def function(x):
        return conv(
            op("softmax", conv(x, weight).reshape(1, 2, 16, -1).swapaxes(1, 2), 1), weight.reshape(16, 16, 1, 1)
        )

    network, x = ks.Network(function, limits=limits), np.tile(X, (1, 1, 16, 16))
    assert_same(network(x), function(x), tolerance=1e-5)
    assert "convolution softmax convolution" in " ".join(each.params.primitive for each in network.plan(x).layers)


def test_what_is_computed_twice_runs_once():
    assert len(layers_of(lambda x: (conv(x, WIDE), conv(x, WIDE.copy())))) == 1
    with np.errstate(divide="ignore"):
        layers_of(lambda x: (1 / (x * 0.0), 1 / (x * -0.0)))


@pytest.mark.parametrize("limits", [None, "amd-rdna"])
def test_siblings_become_one_layer_if_they_differ_only_in_their_weights(limits):
    def function(x):
        alike = [unary("relu", conv(x, WIDE * each) + SCALE * each) * SCALE for each in (1, -2)]
        return [conv(each) for each in (*alike, conv(x, WIDE * 3), unary("relu", conv(x, WEIGHT * 2)))]

    layers = layers_of(function, tolerance=1e-4, limits=limits)
    assert sorted(layer.params.filters for layer in layers) == [8] * 6 + [16]


def test_siblings_stay_apart_if_a_result_would_have_to_be_copied():
    layers = layers_of(lambda x: op("concat", [conv(x, WIDE), conv(x, -WIDE)], 1), tolerance=1e-4)
    assert [layer.params.filters for layer in layers] == [8, 8]


def test_an_expression_writes_a_concat_in_another_order():
    def function(x):
        return op("concat", [x.reshape(1, 8, -1) + 1, unary("sigmoid", x.reshape(1, -1, 8).swapaxes(1, 2))], 1)

    network, x = ks.Network(function), np.tile(X, (1, 1, 10, 10))
    assert_same(network(x), function(x), tolerance=1e-5)
    assert len(network.plan(x).layers) == 2


def test_a_last_resize_has_its_small_input_reordered():
    def function(x):
        return op("resize", conv(x, WIDE), size=(80, 96))

    network = ks.Network(function)
    assert_same(network(X), function(X), tolerance=1e-5)
    assert network.plan(X).layers[-1].params.primitive == "resize"


def _inverted_residual(x):
    rng = np.random.default_rng(0)
    expand, filters, project = (rng.standard_normal(each, np.float32) / 4 for each in _BLOCK_SHAPES)
    inner = op("convolution", unary("silu", conv(x, expand)), filters, padding=1, groups=48)
    return conv(inner.clip(0, 6), project) + x


_BLOCK_SHAPES = ((48, 16, 1, 1), (48, 1, 3, 3), (16, 48, 1, 1))
_BLOCK_X = RNG.standard_normal((2, 16, 21, 13), np.float32)


@pytest.mark.parametrize("limits", [None, "amd-rdna"])
def test_a_mobile_block_is_one_layer(limits):
    [layer] = layers_of(_inverted_residual, _BLOCK_X, 1e-4, limits=limits)
    assert layer.params.primitive == "separable_convolution"


@pytest.mark.parametrize(
    ("means", "scaling"),
    [
        (lambda y: op("pooling", y, "avg", None), lambda factors, y: unary("sigmoid", factors) * y),
        (lambda y: y.mean((2, 3), keepdims=True), lambda factors, y: unary("relu", y * (factors / 6).clip(0, 1) - y)),
    ],
)
def test_a_squeeze_and_excite_block_is_one_layer_on_a_gpu(means, scaling):
    def function(x):
        y = conv(x)
        return conv(scaling(conv(unary("relu", conv(means(y), WEIGHT[:3])), WEIGHT[:, :3]), y))

    names = [layer.kernel.name for layer in layers_of(function, tolerance=1e-4, limits="amd-rdna")]
    assert names[1:-1] == ["excitation_gpu"]


def test_a_chain_stays_apart_if_an_outsiders_kernel_wins_a_part(registry):
    registry.register(Pointwise)
    names = [layer.kernel.name for layer in layers_of(_inverted_residual, _BLOCK_X[:1], 1e-4)]
    assert names.count(Pointwise.name) == 2


@pytest.mark.parametrize("limits", [None, "amd-rdna"])
def test_a_residual_after_a_transpose_is_fused(limits):
    def function(x):
        y = conv(x)
        mixed = op("matmul", y.transpose(0, 2, 3, 1), WEIGHT[..., 0, 0]).transpose(0, 3, 1, 2)
        return conv(SCALE * mixed + y + x[0, 0, 0])

    assert [layer.fused for layer in layers_of(function, limits=limits)] == [(), ("mul", "add", "add"), ()]


def test_a_layer_is_not_lifted_past_a_view_that_another_reads():
    def function(x):
        turned = conv(x).transpose(0, 2, 3, 1)
        return (turned.reshape(-1) * 2).reshape(8, -1).T > 0, turned + 1

    layers_of(function)


class Pointwise(ks.Kernel[ConvolutionParams]):
    """An outsider's kernel that declares nothing but its layout."""

    name = "convolution_pointwise"
    layouts = {"x": ("b_fs_yx_fsv16",)}
    template = """{% call kernel() %}
        const int at = get_global_id(0), cells = x_dim2 * x_dim3, cell = at % cells;
        if (at >= output_size) return;
        float sum = 0;
        for (int c = 0; c < x_dim1; c++)
            sum += X_GET(c * cells + cell) * WEIGHT_GET(at / cells * x_dim1 + c);
        OUTPUT_STORE(at, sum);
    {% endcall %}"""

    def unsupported(self, params, device):
        if params.weight.shape[2:] != (1, 1) or params.bias:
            yield "it is pointwise"

    def priority(self, params, device):
        return ks.Priority.PREFERRED

    def stages(self, params, device):
        yield ks.Stage(self.template, params.outputs()["output"].size)


def test_an_outsiders_kernel_wins_a_layer_and_fuses_what_it_can(registry):
    def function(x):
        y = conv(conv(x, WIDE))
        return y * unary("sigmoid", y), conv(x) + x

    registry.register(Pointwise)
    layers = layers_of(function)
    assert [(each.kernel.name, each.fused) for each in layers[1:3]] == [
        (Pointwise.name, ("silu",)),
        (Pointwise.name, ()),
    ]
    assert layers[1].params.x.blocked and layers[3].params.role == "elementwise"


def test_f16_stores_weights_and_activations_but_keeps_the_types_outside():
    def function(x):
        y = conv(unary("relu", conv(x * 0.5)), WIDE)
        return y * 1e9, op("reduce", x, "argmax", 1)

    got, network = function(X), ks.Network(function, "f16")
    assert [each.dtype for each in network(X)] == [np.float32, np.int64]
    assert_same(network(X)[0] / 1e9, got[0] / 1e9, tolerance=1e-2)
    convolutions = [each.params for each in network.plan(X).layers if each.params.primitive == "convolution"]
    types = [(each.x.dtype, each.weight.dtype, each.output.dtype) for each in convolutions]
    assert types == [("f32", "f16", "f16"), ("f16", "f16", "f32")]


def test_what_only_a_last_products_post_ops_read_stays_in_f32():
    def function(x):
        large = conv(x) * 1e9
        return large, conv(x, WIDE) + large

    for got, want in zip(ks.Network(function, "f16")(X), function(X), strict=True):
        assert_same(got / 1e9, want / 1e9, tolerance=1e-2)


def test_a_large_first_product_gets_f16_for_matrix_units():
    network = ks.Network(lambda x: op("matmul", x, np.ones((1024, 1024), np.float32)), "f16")
    for rows, read in ((8, "f32"), (1024, "f16")):
        schedule, _ = network.schedule([ks.TensorDesc(shape=(rows, 1024))], ks.NAMED_DEVICES["nvidia-h100"])
        assert schedule.tasks[-1].params.a.dtype == read and len(schedule.tasks) == 1 + (read == "f16")


@pytest.mark.parametrize("optimize", [True, False])
def test_a_mask_beyond_the_range_of_f16_gives_no_nan(optimize):
    def attention(x):
        mask = (1 - (x[:, 0] > 0).astype(np.float32)) * np.float32(-3.4e38)
        return op("matmul", op("softmax", op("matmul", x, x.T) * 0.1 + mask), x)

    layers_of(attention, X[0, 0], 1e-2, precision="f16", optimize=optimize)


def _random_graph(seed):
    def function(x):
        rng, values = np.random.default_rng(seed), [x]

        def other(like):
            alike = [each for each in values if each.shape[2:] == like.shape[2:]]
            return alike[rng.integers(len(alike))]

        steps = [
            lambda y: conv(y, rng.standard_normal((8, y.shape[1], 1, 1), np.float32) / 3),
            lambda y: conv(y, rng.standard_normal((8, y.shape[1], 1, 1), np.float32) / 3),
            lambda y: y * rng.standard_normal((y.shape[1], 1, 1), np.float32),
            lambda y: unary("relu", y) - other(y)[:, :1],
            lambda y: y[:, :4] * unary("sigmoid", other(y)[:, -4:]),
            lambda y: op("concat", [y[:, :4], other(y)[:, -4:]], 1),
            lambda y: op("concat", [y, other(y)], 1),
            lambda y: op("concat", [y, y[:, :, ::-2]], 2),
            lambda y: y.transpose(0, 1, 3, 2),
            lambda y: y.reshape(len(y), 2, -1, *y.shape[2:]).swapaxes(1, 2).reshape(y.shape),
            lambda y: op("pooling", y, "max", 3, 1, 1),
            lambda y: op("softmax", y, 1),
            lambda y: conv(y.swapaxes(2, 3), WIDE[:, :1].repeat(y.shape[1], 1)).swapaxes(2, 3) - other(y)[:, :1],
        ]
        for _ in range(8):
            values.append(steps[rng.integers(len(steps))](values[-1 - rng.integers(min(len(values), 2))]))
        return values[-1], values[rng.integers(len(values))].transpose(0, 2, 3, 1).reshape(-1)

    return function


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])
def test_random_graphs_give_the_same_with_and_without_the_passes(seed):
    function, x = _random_graph(seed), np.concatenate([X, -X])[: 1 + seed % 2]
    for optimize in (True, False):
        assert_same(ks.Network(function, optimize=optimize)(x), function(x), tolerance=1e-4)
