import numpy as np
import pytest
import scipy.stats

from fastrl.kernels import functions, random
from fastrl.kernels.jit import kernel
from fastrl.kernels.simd import LANES, load, store


@kernel
def apply(x, y):
    for k in range(0, len(x), LANES):
        vector = load(x, k, LANES)
        store(y, (0, k), functions.tanh(vector))
        store(y, (1, k), functions.exp(vector))
        store(y, (2, k), functions.log(vector))
        store(y, (3, k), functions.sin_turns(vector))


def results(x):
    x = np.asarray(x, np.float32)
    y = np.zeros((4, len(x)), np.float32)
    apply(x, y)
    return x.astype(float), y


def test_accuracy():
    x, y = results(np.linspace(-20, 20, 400_000))
    np.testing.assert_allclose(y[0], np.tanh(x), rtol=0, atol=4e-7)
    np.testing.assert_allclose(y[1], np.exp(x), rtol=2e-7)
    np.testing.assert_allclose(y[3], np.sin(2 * np.pi * x), rtol=0, atol=3e-7)
    x, y = results(np.geomspace(1e-37, 1e37, 400_000))
    np.testing.assert_allclose(y[2], np.log(x), rtol=2e-7, atol=1e-7)


def test_saturation_and_nan():
    _, y = results([np.inf, -np.inf, 1e30, -1e30, np.nan, 0, 0, 0])
    np.testing.assert_allclose(y[0, :5], [1, -1, 1, -1, np.nan], atol=4e-7)
    assert np.isfinite(y[1, :4]).all()
    assert np.isnan(y[1, 4])


@kernel
def draws(stream, out):
    for i in range(out.shape[1]):
        out[0, i], out[1, i], out[2, i] = random.random(stream), random.normal(stream), random.below(stream, 7)


def test_the_stream_is_numpys_sfc64():
    stream, generator = random.new_stream(5, 1, 2), np.random.SFC64()
    generator.state = generator.state | {"state": {"state": np.array([5, 1, 2, 1], np.uint64)}}
    generator.random_raw(24)
    ours = kernel(random.random)
    assert [ours(stream) for _ in range(100)] == list(np.random.Generator(generator).random(100))


def test_distributions():
    out = np.zeros((3, 100_000))
    draws(random.new_stream(0), out)
    assert scipy.stats.kstest(out[0], "uniform").pvalue > 0.001
    assert scipy.stats.kstest(out[1], "norm").pvalue > 0.001
    assert scipy.stats.chisquare(np.bincount(out[2].astype(int), minlength=7)).pvalue > 0.001


@pytest.mark.parametrize("position", range(3))
def test_neighbouring_streams_are_unrelated(position):
    first = kernel(random.random)
    values = np.array([first(random.new_stream(*np.eye(3, dtype=int)[position] * i)) for i in range(5000)])
    assert scipy.stats.kstest(values, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.05


def test_a_kernel_cannot_allocate():
    with pytest.raises(Exception, match=r"NRT|Only accept returning of array"):
        kernel(lambda n: np.zeros(n).sum())(3)
