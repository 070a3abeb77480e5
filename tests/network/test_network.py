"""Networks as their users meet them: calls, plans, threads, shapes and memory."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyopencl as cl
import pytest
from support import assert_same, f32

import kernel_selector as ks
from kernel_selector.network.network import MOST_PLANS
from kernel_selector.network.passes.plan_arena import Lifetime, plan_arena

RNG = np.random.default_rng(0)
X, WEIGHT = RNG.standard_normal((1, 16, 9, 11), np.float32), RNG.standard_normal((16, 16, 3, 3), np.float32) / 12


def block(x, weight=WEIGHT, device=None):
    y = ks.ops.convolution(x, weight, padding=1, activation="relu", device=device)
    return ks.ops.convolution(y, weight, padding=1, device=device) + x


WANT = block(X, device="host")


def test_numpy_and_device_arrays_give_the_same_and_are_never_overwritten():
    network = ks.Network(block)
    views = (X, np.asfortranarray(X), ks.to_device(X), ks.to_device(np.stack([X, X]))[1], ks.ops.reorder(X, "byxf"))
    results = [network(view) for view in views]
    network(X * np.nan), network(ks.to_device(X * np.nan))
    assert [type(each) for each in results] == [np.ndarray] * 2 + [ks.DeviceArray] * 3
    for result in results:
        assert_same(result, WANT, tolerance=1e-5)
    assert len({id(network.plan(view)) for view in views}) == 1


def test_the_plan_shows_kernels_layouts_and_what_was_fused():
    plan = ks.Network(block).plan(X)
    text = str(plan)
    assert "convolution_" in text and "byxf" in text and "add" in text and f"{len(plan.launches)} launches" in text
    assert all(layer.priority > ks.Priority.REFERENCE for layer in plan.layers)
    assert len(ks.Network(block).profile(X)) == len(plan.layers)


def test_what_the_function_returns_keeps_its_form():
    def function(x):
        doubled = x * 2
        return {"same": x, "twice": (doubled, doubled), "constant": f32([1, 2]), "views": [x.T, x[0, :0]], "none": None}

    x = f32([[1, 2], [3, 4]])
    got = ks.Network(function)(x)
    assert got["same"].tolist() == x.tolist() and got["same"] is not x and got["none"] is None
    assert_same(got["twice"], (2 * x, 2 * x))
    assert_same((got["constant"], *got["views"]), (f32([1, 2]), x.T, x[0, :0]))


def test_constants_are_copied_when_it_is_traced():
    weight = WEIGHT.copy()
    network = ks.Network(functools.partial(block, weight=weight))
    network(X)
    weight[:] = 0
    assert_same(network(X), WANT, tolerance=1e-5)


def test_threads_share_it_and_it_pickles():
    network = pickle.loads(pickle.dumps(ks.Network(block)))
    inputs = [X * scale for scale in range(1, 5)] + [ks.to_device(X * scale) for scale in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        for number, result in enumerate(pool.map(network, inputs * 10)):
            assert_same(result, WANT * (number % 4 + 1), tolerance=1e-4)


def test_it_runs_on_an_out_of_order_queue_after_pending_events():
    queue = cl.CommandQueue(
        ks.get_device().context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    )
    assert_same(ks.Network(block)(ks.to_device(X / 2, queue) * 2), WANT, tolerance=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: ks.ops.nms(x[:, :4], x[:, 0], 0.5), "padded=True"),
        (lambda x: x[: int(ks.ops.nms(x[:, :4], x[:, 0], 0.5, padded=True)[1])], "padded=True"),
        (lambda x: x[x > 0], "padded=True"),
        (lambda x: x if x.sum() > 0 else -x, "has no values"),
        (lambda x: x.__setitem__(0, 1), "cannot be changed"),
        (lambda x: ks.ops.matmul(x, x), "matmul"),
    ],
)
def test_what_cannot_be_traced_says_so(function, message):
    with pytest.raises(ks.InputError, match=message):
        ks.Network(function)(X[0, 0])


def test_a_network_too_large_for_the_device_is_refused_before_allocating():
    def function(x):
        parts = [ks.ops.softmax(ks.ops.elementwise([x], [("add", "x0", n)], shape=[2**24])) for n in range(count)]
        return functools.reduce(lambda total, part: ks.ops.softmax(total + part), parts)[:1]

    device = ks.get_device(cl.CommandQueue(ks.get_device().context))
    device.info, count = device.info.model_copy(update={"global_memory": 2**28}), 6
    with pytest.raises(ks.InputError, match=r"the network needs [\d,]+ bytes"):
        ks.Network(function, device=device)(f32([1]))
    assert device.memory.pool.managed_bytes == 0


@pytest.mark.slow
def test_memory_is_level_over_many_runs_and_shapes_which_share_their_weights():
    network, process, on_device = ks.Network(block), psutil.Process(), ks.to_device(X)

    def after(runs, widths):
        for _ in range(runs // 2):
            network(X), network(on_device)
        for width in widths:
            network(np.ones((1, 16, 4, width), np.float32))
        return process.memory_info().rss, ks.programs_compiled()

    early, late = after(200, range(111, 11, -2)), after(10_000, range(12, 162))
    assert late[0] - early[0] < 24e6
    assert late[1] - early[1] <= (4 if ks.get_device().info.is_cpu else 15)  # a GPU has more tile shapes to choose from
    assert len(network._plans) == MOST_PLANS
    assert len({id(each) for plan in network._plans.values() for each in plan._holders}) <= 3  # one for each packing


@pytest.mark.parametrize("seed", range(5))
def test_buffers_alive_together_never_share_a_block(seed):
    rng = np.random.default_rng(seed)
    buffers = {n: Lifetime(int(rng.integers(1, 900)), n, n + int(rng.integers(8))) for n in range(60)}
    sizes, blocks = plan_arena(buffers)
    assert len(sizes) < 12 and all(sizes[blocks[n]] >= each.nbytes for n, each in buffers.items())
    for now in range(68):
        alive = [blocks[n] for n, each in buffers.items() if each.first <= now <= each.last]
        assert len(set(alive)) == len(alive)


@pytest.mark.parametrize("name", ks.NAMED_DEVICES)
def test_a_plan_for_an_absent_gpu_runs_here(name):
    network = ks.Network(block, limits=name)
    assert_same(network(X), WANT, tolerance=1e-5)
    assert not any("cpu" in layer.kernel.name or "ref" in layer.kernel.name for layer in network.plan(X).layers)
