"""The core's peak rate of float32 multiply-adds: twelve independent chains in its widest registers."""

from bench.timing import side_by_side
from fastrl.kernels.jit import kernel
from fastrl.kernels.simd import REGISTER, fma, splat, total


@kernel
def _spin(rounds, x):
    u, v = splat(x, REGISTER), splat(1.0 - x, REGISTER)
    a, b, c, d, e, f = u + 1.0, u + 2.0, u + 3.0, u + 4.0, u + 5.0, u + 6.0
    g, h, i, j, k, m = v + 1.0, v + 2.0, v + 3.0, v + 4.0, v + 5.0, v + 6.0
    for _ in range(rounds):
        a, b, c, d, e, f = fma(a, u, v), fma(b, u, v), fma(c, u, v), fma(d, u, v), fma(e, u, v), fma(f, u, v)
        g, h, i, j, k, m = fma(g, u, v), fma(h, u, v), fma(i, u, v), fma(j, u, v), fma(k, u, v), fma(m, u, v)
    return total(a + b + c + d + e + f + g + h + i + j + k + m)


def multiply_adds_per_second(rounds=20_000_000):
    return 12 * REGISTER * rounds / side_by_side(lambda: _spin(rounds, 0.3))[0]
