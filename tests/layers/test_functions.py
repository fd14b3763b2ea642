"""The host-independent real functions, against mpmath at 200 bits."""

from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest

from tessera._functions import FLOAT32, FLOAT64

MP = mpmath.MPContext()
MP.prec = 200
POINTS = np.linspace(-5, 5, 41)
DEFINITIONS = {
    "sigmoid": lambda x: 1 / (1 + MP.exp(-x)),
    "softplus": lambda x: MP.log(1 + MP.exp(x)),
    "cubic_tanh": lambda x: MP.tanh(MP.sqrt(2 / MP.pi) * (x + MP.mpf("0.044715") * x**3)),
}


def exactly(function, points):
    return np.array([float(function(MP.mpf(point))) for point in points.tolist()])


@pytest.mark.parametrize("name", DEFINITIONS)
@pytest.mark.parametrize(
    ("arithmetic", "dtype", "error"), [(FLOAT64, np.float64, 1e-13), (FLOAT32, np.float32, 5e-7)]
)
def test_a_shared_function_keeps_its_type_and_its_accuracy(name, arithmetic, dtype, error):
    got = getattr(arithmetic, name)(POINTS.astype(dtype))
    assert got.dtype == dtype
    np.testing.assert_allclose(got, exactly(DEFINITIONS[name], POINTS), rtol=0, atol=error)


@pytest.mark.parametrize("name", ["exp", "tanh", "erfc", "sin"])
def test_a_float32_function_is_correctly_rounded(name):
    wanted = exactly(getattr(MP, name), POINTS).astype(np.float32)
    assert FLOAT32.named(name, POINTS.astype(np.float32)).tobytes() == wanted.tobytes()


def test_what_is_not_real_is_nan_and_a_pole_is_infinite():
    got = FLOAT32.log(np.float32([-1, np.nan, 0, 1]))
    np.testing.assert_array_equal(got, [np.nan, np.nan, -np.inf, 0])
    assert FLOAT32.named("power", np.float32(0), np.float32(-1)) == np.inf
    assert FLOAT32.tanh(np.float32([np.inf, -np.inf])).tolist() == [1, -1]
    np.testing.assert_array_equal(
        FLOAT64.rare("asin", np.array([2, np.inf, 0])), [np.nan] * 2 + [0]
    )


def test_threads_get_the_same_bits():
    wanted = FLOAT32.unrounded("erfc", POINTS).tobytes()
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: FLOAT32.unrounded("erfc", POINTS).tobytes(), range(16))
    assert set(results) == {wanted}
