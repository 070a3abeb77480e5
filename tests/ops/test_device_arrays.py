"""Device arrays beside NumPy's: the same expression gives the same values and type, or raises."""

import operator

import numpy as np
import pytest

import kernel_selector as ks

X = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)
SQUARE = np.arange(9, dtype=np.float32).reshape(3, 3)
TYPES = ["float32", "float32", "float16", "int32", "int64", "uint8", "bool"]
BINARY = [
    getattr(operator, name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge", "eq")
]


def agree(function, *arrays):
    with np.errstate(all="ignore"):
        want = np.asarray(function(*(each.copy() for each in arrays)))
    got = function(*map(ks.to_device, arrays))
    assert isinstance(got, ks.DeviceArray)
    if want.dtype == np.float64 and not ks.get_device().info.has_fp64:
        want = want.astype(np.float32)
    np.testing.assert_allclose(got.get(), want, rtol=1e-3 if want.dtype == np.float16 else 1e-6, strict=True)


def test_a_mask_selects():
    scores = ks.to_device(np.array([0.1, 0.9, 0.7], np.float32))
    assert scores[scores > 0.5].tolist() == np.array([0.9, 0.7], np.float32).tolist()


def test_a_transpose_is_never_ignored():
    a, out = ks.to_device(SQUARE), np.empty((3, 3), np.float32)
    assert (a + a.T).tolist() == (SQUARE + SQUARE.T).tolist()
    assert a.T.astype(np.int32).tolist() == a.T.copy().tolist() == a.T.get(ary=out).tolist() == SQUARE.T.tolist()
    a.set(SQUARE.T)
    assert a.tolist() == SQUARE.T.tolist()
    with pytest.raises(ks.InputError, match="dense, row-major"):
        a.mul_add(1, a.T, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, :, 2] - x[:, :, 0],
        lambda x: 2 / x[::-1, None, ..., 1::2] ** 2,
        lambda x: np.array([1, 2, 3, 4], np.float32) * -abs(x),
        lambda x: x.transpose(2, 0, 1).reshape(4, -1),
        lambda x: x.reshape(6, 4, order="F").swapaxes(0, 1).ravel(),
        lambda x: (x * 20 - 100).astype(np.int32).astype(np.uint8),
        lambda x: x.astype(np.uint8) > -1,
        lambda x: x[1, 2, 3] + x.max(axis=1, keepdims=True).squeeze(1),
        lambda x: x[0].T @ x[1],
        lambda x: x.clip(3, 9).sum(),
        lambda x: (x > 20).any(axis=2) ^ (x > 2).all(axis=2),
        lambda x: x[x.sum(axis=2) > 30],
        lambda x: x[:, x[0, :, 0].astype(np.int64) % 3],
        lambda x: x[x[:, 0, 0] > 99],
    ],
)
def test_expressions(function):
    agree(function, X)


def test_casts_truncate_and_wrap():
    assert ks.to_device(np.array([1.7, -1.7], np.float32)).astype(np.int64).tolist() == [1, -1]
    assert ks.to_device(np.array([300, -1], np.int32)).astype(np.uint8).tolist() == [44, 255]


def _random_view(rng, shape):
    """A function that gives a view of this shape, of an array that is twice as large."""
    steps, flips = rng.choice([1, -1, 2], len(shape)), rng.random() < 0.3
    key = tuple(
        slice(None, None, step) if step == 2 else slice(n - 1, None, -1) if step < 0 else slice(n)
        for n, step in zip(shape, steps, strict=True)
    )
    return (shape[::-1] if flips else shape), lambda array: (array.T if flips else array)[key]


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.slow
def test_random_arithmetic(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 6, rng.integers(1, 4))
    shapes = [tuple(shape), tuple(np.where(rng.random(len(shape)) < 0.3, 1, shape))]
    (one, first), (other, second) = (_random_view(rng, each) for each in shapes)
    arrays = [rng.integers(-9, 10, np.multiply(each, 2)).astype(rng.choice(TYPES)) for each in (one, other)]
    operation, number = BINARY[seed % len(BINARY)], [3, 0.5][seed % 2]

    def function(a, b):
        return operation(first(a), second(b)) * number

    try:
        with np.errstate(all="ignore"):
            function(*arrays)
    except TypeError:
        with pytest.raises(ks.InputError):
            function(*map(ks.to_device, arrays))
    else:
        agree(function, *arrays)


def _random_key(rng):
    def item(size):
        choices = [int(rng.integers(-size, size)), slice(None), slice(1, None), slice(None, None, -2)]
        choices += [rng.integers(-size, size, 2), rng.integers(size, size=(1, 1)), np.arange(size) < 2]
        return choices[rng.integers(len(choices))]

    key = [item(size) for size in X.shape[: rng.integers(1, 4)]]
    key.insert(rng.integers(len(key) + 1), None) if rng.random() < 0.3 else None
    return tuple(key)


@pytest.mark.parametrize("seed", range(24))
def test_random_indexing_and_assignment(seed):
    rng = np.random.default_rng(seed)
    key, want, array = _random_key(rng), X.copy(), ks.to_device(X)
    on_device = tuple(ks.to_device(each) if isinstance(each, np.ndarray) and seed % 2 else each for each in key)
    np.testing.assert_array_equal(array[on_device].get(), X[key], strict=True)
    want[key] = values = -rng.random(X[key].shape, np.float32)
    array[on_device] = values
    np.testing.assert_array_equal(array.get(), want)


def test_assignment_writes_through_views_and_reads_before_it_writes():
    def change(x):
        view = x[:, 1]
        view += 1
        x[1:] = x[:-1]
        x[..., ::-1] *= x[0, 0]
        x[x > 30] = 7
        x[0, :, 0] = 1.5
        x.T[3].fill(2)
        return x

    agree(change, X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[2], "index 2 is out of bounds"),
        (lambda x: x[:, [0, 3]], "index 3 is out of bounds"),
        (lambda x: x[0, 0, 0, 0], "too many indices"),
        (lambda x: x[x], "integers or bools"),
        (lambda x: x[x[0] > 0], "does not fit"),
        (lambda x: x + x.T, "broadcast"),
        (lambda x: x + 1j, "not supported"),
        (lambda x: x.reshape(5), "cannot reshape"),
        (lambda x: x.astype(np.uint8) + 300, "out of bounds for uint8"),
        (lambda x: operator.itruediv(x.astype(np.int32), 2), "cannot be stored"),
        (lambda x: np.asarray(x, copy=False), "copy=False"),
    ],
)
def test_what_is_not_supported_raises(function, message):
    with pytest.raises(ks.InputError, match=message):
        function(ks.to_device(X))
