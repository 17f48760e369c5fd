"""Dense float32 linear algebra on register tiles.

Data matrices have a row per feature and a column per sample, so that samples lie in lanes: any number
of features works without padding. Their rows are padded to a multiple of 16 columns.
"""

import math
from typing import Any

import numpy as np

from fastrl.kernels.jit import helper, large_helper
from fastrl.kernels.pointers import item
from fastrl.kernels.simd import (
    LANES,
    PAD,
    REGISTER,
    Vector,
    aligned_zeros,
    f32,
    fma,
    lane,
    load,
    padded,
    ramp,
    splat,
    store,
    total,
    totals,
    where,
)

WIDE = 64 if REGISTER == 16 else 16
"""Columns of the widest tile: four rows of it fill half of the CPU's registers."""


def data_matrix(features: int, samples: int) -> np.ndarray:
    """Zeros, in rows that are an odd number of cache lines long, so that they do not evict one another."""
    return aligned_zeros(features, padded(samples) | PAD)


@helper
def finish(rule: Any, product: Vector, c: np.ndarray, i: int, j: int) -> Vector:
    """What to write at c[i, j] for a product, while that is still in a register. Named tuples implement other rules."""
    return product + load(c, (i, j), product) if rule else product


@helper
def _panel(a: np.ndarray, transposed: bool, b: np.ndarray, c: np.ndarray, j: int, rule: Any) -> None:
    """The columns of c from j on, WIDE of them, four rows at a time."""
    last, zero = len(c) - 1, splat(0.0, WIDE)
    across, along = (1, a.shape[1]) if transposed else (a.shape[1], 1)
    for i0 in range(0, len(c), 4):
        # Past the edge a tile computes the last row again.
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        c0 = c1 = c2 = c3 = zero
        for k in range(len(b)):
            x = load(b, (k, j), zero)
            c0 = fma(item(a, i0 * across + k * along), x, c0)
            c1 = fma(item(a, i1 * across + k * along), x, c1)
            c2 = fma(item(a, i2 * across + k * along), x, c2)
            c3 = fma(item(a, i3 * across + k * along), x, c3)
        c0, c1 = finish(rule, c0, c, i0, j), finish(rule, c1, c, i1, j)
        c2, c3 = finish(rule, c2, c, i2, j), finish(rule, c3, c, i3, j)
        store(c, (i0, j), c0)
        store(c, (i1, j), c1)
        store(c, (i2, j), c2)
        store(c, (i3, j), c3)


@helper
def _tall_panel(a: np.ndarray, transposed: bool, b: np.ndarray, c: np.ndarray, j: int, rule: Any) -> None:
    """The same for one register's width, eight rows at a time: four would leave the multipliers waiting."""
    last, zero = len(c) - 1, splat(0.0, REGISTER)
    across, along = (1, a.shape[1]) if transposed else (a.shape[1], 1)
    for i in range(0, len(c), 8):
        c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = zero
        for k in range(len(b)):
            x, at = load(b, (k, j), zero), k * along
            c0 = fma(item(a, i * across + at), x, c0)
            c1 = fma(item(a, min(i + 1, last) * across + at), x, c1)
            c2 = fma(item(a, min(i + 2, last) * across + at), x, c2)
            c3 = fma(item(a, min(i + 3, last) * across + at), x, c3)
            c4 = fma(item(a, min(i + 4, last) * across + at), x, c4)
            c5 = fma(item(a, min(i + 5, last) * across + at), x, c5)
            c6 = fma(item(a, min(i + 6, last) * across + at), x, c6)
            c7 = fma(item(a, min(i + 7, last) * across + at), x, c7)
        sums = c0, c1, c2, c3, c4, c5, c6, c7
        for row in range(min(8, len(c) - i)):
            store(c, (i + row, j), finish(rule, sums[row], c, i + row, j))


@large_helper
def multiply(a: np.ndarray, transposed: bool, b: np.ndarray, c: np.ndarray, samples: int, rule: Any) -> None:
    """c = a b, or a'b if `transposed`. Columns up to the next multiple of 16 may be written.

    `rule` is True to add to c, False to overwrite it, or a named tuple that implements `finish`.
    """
    j = 0
    while j + WIDE - REGISTER < samples:
        _panel(a, transposed, b, c, j, rule)
        j += WIDE
    while j < samples:
        _tall_panel(a, transposed, b, c, j, rule)
        j += REGISTER


@helper
def _add_four(c: np.ndarray, i: int, j: int, sums: Vector) -> None:
    if i < len(c):
        if j + 4 <= c.shape[1]:
            store(c, (i, j), load(c, (i, j), 4) + sums)
        else:
            for k in range(c.shape[1] - j):
                c[i, j + k] += lane(sums, k)


@large_helper
def add_outer(a: np.ndarray, b: np.ndarray, c: np.ndarray, samples: int, upper: bool) -> None:
    """c += a b', a sum over samples; with `upper`, tiles wholly below the diagonal are skipped.

    From `samples` up to the next multiple of 16, a must be zero and b finite. c may be wider than len(b):
    up to three columns past it are then overwritten.
    """
    last_a, last_b = len(a) - 1, len(b) - 1
    for j0 in range(0, len(b), 4):
        j1, j2, j3 = min(j0 + 1, last_b), min(j0 + 2, last_b), min(j0 + 3, last_b)
        for i0 in range(0, min(j0 + 4, len(a)) if upper else len(a), 3):
            i1, i2 = min(i0 + 1, last_a), min(i0 + 2, last_a)
            p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = r0 = r1 = r2 = r3 = splat(0.0, REGISTER)
            for k in range(0, samples, REGISTER):
                p, q, r = load(a, (i0, k), REGISTER), load(a, (i1, k), REGISTER), load(a, (i2, k), REGISTER)
                x = load(b, (j0, k), REGISTER)
                p0, q0, r0 = fma(p, x, p0), fma(q, x, q0), fma(r, x, r0)
                x = load(b, (j1, k), REGISTER)
                p1, q1, r1 = fma(p, x, p1), fma(q, x, q1), fma(r, x, r1)
                x = load(b, (j2, k), REGISTER)
                p2, q2, r2 = fma(p, x, p2), fma(q, x, q2), fma(r, x, r2)
                x = load(b, (j3, k), REGISTER)
                p3, q3, r3 = fma(p, x, p3), fma(q, x, q3), fma(r, x, r3)
            _add_four(c, i0, j0, totals(p0, p1, p2, p3))
            _add_four(c, i0 + 1, j0, totals(q0, q1, q2, q3))
            _add_four(c, i0 + 2, j0, totals(r0, r1, r2, r3))


@helper
def add_row_sums(a: np.ndarray, c: np.ndarray, samples: int) -> None:
    """c[0, i] += the sum of a[i], whose padding must be zero."""
    last = len(a) - 1
    for i in range(0, len(a), 4):
        p = q = r = s = splat(0.0, REGISTER)
        for k in range(0, samples, REGISTER):
            p, q = p + load(a, (i, k), p), q + load(a, (min(i + 1, last), k), q)
            r, s = r + load(a, (min(i + 2, last), k), r), s + load(a, (min(i + 3, last), k), s)
        _add_four(c, 0, i, totals(p, q, r, s))


@helper
def fill(array: np.ndarray, value: float) -> None:
    for i in range(array.size):
        array.flat[i] = value


@large_helper
def add_multiple(x: np.ndarray, factor: float, y: np.ndarray, out: np.ndarray) -> None:
    """out = x + factor y, for padded float32 vectors; `out` may be either of them."""
    for i in range(0, len(out), LANES):
        store(out, i, fma(factor, load(y, i, LANES), load(x, i, LANES)))


@large_helper
def dot(x: np.ndarray, y: np.ndarray, size: int) -> float:
    """Of the first `size` entries of two float32 vectors."""
    sums, whole = splat(0.0, PAD), size // PAD * PAD
    for i in range(0, whole, PAD):
        sums = fma(load(x, i, PAD), load(y, i, PAD), sums)
    result = float(total(sums))
    for i in range(whole, size):
        result += x[i] * y[i]
    return result


@large_helper
def cholesky(a: np.ndarray) -> bool:
    """Turn the upper triangle of a, of shape (n, padded(n)), into U with U'U = a. False if a is not definite."""
    for i in range(len(a)):
        inverse = f32(0.0)
        for j in range(i // PAD * PAD, len(a), PAD):
            even, odd = load(a, (i, j), PAD), splat(0.0, PAD)
            for k in range(0, i - 1, 2):
                even = fma(-a[k, i], load(a, (k, j), PAD), even)
                odd = fma(-a[k + 1, i], load(a, (k + 1, j), PAD), odd)
            if i % 2:
                even = fma(-a[i - 1, i], load(a, (i - 1, j), PAD), even)
            row = even + odd
            if j <= i:
                pivot = lane(row, i - j)
                if not 0.0 < pivot < math.inf:
                    return False
                inverse = f32(1.0) / math.sqrt(pivot)
            column = ramp(PAD) + j
            store(a, (i, j), where((column >= i) & (column < len(a)), row * inverse, 0.0))
    return True


@large_helper
def cholesky_solve(u: np.ndarray, x: np.ndarray) -> None:
    """Replace x, of length padded(n) and zero past n, by the solution of U'U x = x."""
    for i in range(len(u)):
        known = x[i] / u[i, i]
        for j in range(i // PAD * PAD, len(u), PAD):
            store(x, j, fma(-known, load(u, (i, j), PAD), load(x, j, PAD)))
        x[i] = known
    for i in range(len(u) - 1, -1, -1):
        known, x[i] = x[i], 0.0
        sums = splat(0.0, PAD)
        for j in range(i // PAD * PAD, len(u), PAD):
            sums = fma(load(u, (i, j), PAD), load(x, j, PAD), sums)
        x[i] = (known - total(sums)) / u[i, i]


@large_helper
def solve(a: np.ndarray, x: np.ndarray) -> bool:
    """Replace x by the solution of a x = x, for any square a, which is destroyed. False if it is singular.

    Gaussian elimination with partial pivoting; a has shape (n, padded(n)).
    """
    n = len(a)
    for k in range(n):
        best, first = k, k // PAD * PAD
        for i in range(k + 1, n):
            if abs(a[i, k]) > abs(a[best, k]):
                best = i
        if not 0.0 < abs(a[best, k]) < math.inf:
            return False
        x[k], x[best] = x[best], x[k]
        for j in range(first, n, PAD):
            row = load(a, (best, j), PAD)
            store(a, (best, j), load(a, (k, j), PAD))
            store(a, (k, j), where(ramp(PAD) + j >= k, row, 0.0))
        inverse = f32(-1.0) / a[k, k]
        for i in range(k + 1, n):
            factor = a[i, k] * inverse
            x[i] += factor * x[k]
            for j in range(first, n, PAD):
                store(a, (i, j), fma(factor, load(a, (k, j), PAD), load(a, (i, j), PAD)))
    for i in range(n - 1, -1, -1):
        x[i] = (x[i] - dot(a[i, i + 1 :], x[i + 1 :], n - i - 1)) / a[i, i]
    return True
