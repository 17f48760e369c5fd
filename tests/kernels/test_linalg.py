import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastrl.kernels import linalg
from fastrl.kernels.jit import kernel
from fastrl.kernels.simd import aligned_zeros, padded

multiply, add_outer, cholesky, cholesky_solve, solve, dot = (
    kernel(f)
    for f in (linalg.multiply, linalg.add_outer, linalg.cholesky, linalg.cholesky_solve, linalg.solve, linalg.dot)
)
seeded = settings(derandomize=True, deadline=None, database=None)
sizes = st.integers(1, 70)


def data(rng, features, samples):
    matrix = linalg.data_matrix(features, samples)
    matrix[:, :samples] = rng.normal(size=(features, samples))
    return matrix


def square(values):
    matrix = aligned_zeros(len(values), padded(len(values)))
    matrix[:, : len(values)] = values
    return matrix


@seeded
@given(sizes, sizes, st.integers(1, 200), st.booleans(), st.booleans())
def test_multiply(rows, inner, samples, transposed, add):
    rng = np.random.default_rng(rows)
    a, b, c = rng.normal(size=(rows, inner)).astype(np.float32), data(rng, inner, samples), data(rng, rows, samples)
    expected = a @ b + add * c
    multiply(np.ascontiguousarray(a.T) if transposed else a, transposed, b, c, samples, add)
    np.testing.assert_allclose(c, expected, atol=1e-4)


@seeded
@given(sizes, sizes, st.integers(1, 200), st.booleans())
def test_add_outer(rows, columns, samples, upper):
    rng = np.random.default_rng(rows)
    a, b, c = data(rng, rows, samples), data(rng, columns, samples), np.ones((rows, columns), np.float32)
    add_outer(a, b, c, samples, upper)
    part = np.triu if upper else np.asarray
    np.testing.assert_allclose(part(c), part(1 + a @ b.T), atol=1e-4)
    assert dot(a[0], b[0], samples) == pytest.approx(a[0] @ b[0], abs=1e-4)


@seeded
@given(sizes)
def test_solvers(n):
    rng = np.random.default_rng(n)
    root, right = rng.normal(size=(n, 3 * n)), rng.normal(size=n)
    definite = root @ root.T / n + np.eye(n)
    factor, x = square(np.triu(definite)), data(rng, 1, n)[0]
    x[:n] = right
    assert cholesky(factor)
    cholesky_solve(factor, x)
    np.testing.assert_allclose(x[:n], np.linalg.solve(definite, right), atol=1e-4)

    general = rng.permutation(definite + np.triu(root[:, :n]) / n)
    x[:n] = right
    assert solve(square(general), x)
    np.testing.assert_allclose(x[:n], np.linalg.solve(general, right), atol=1e-4)


def test_solvers_report_failure():
    assert not cholesky(square([[1, 2], [2, 1]]))
    assert not solve(square([[1, 2], [2, 4]]), np.ones(16, np.float32))
