"""tanh, exp, log and sin on vectors. The C library's are scalar, and would take most of a network's time."""

from fastrl.kernels.jit import helper, kernel
from fastrl.kernels.simd import LANES, Vector, exponent, fma, lane, power_of_two, splat, where

# Coefficients, of the highest power first.
TANH_ABOVE = (1.52924486e-08, 2.19391155e-05, 0.0035743128, 0.134467949, 1.0)
TANH_BELOW = (8.54768939e-07, 0.000341571774, 0.0261748018, 0.467801242, 1.0)
EXP = (0.00137514085, 0.00836892182, 0.0416695337, 0.166665184, 0.499999886)
LOG = (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0)
SIN = (39.5355916, -76.5496291, 81.6009971, -41.3416549, 6.28318516)


@kernel
def squaring_error(value: float) -> float:
    """The rounding error of its square in float32, if `fma` rounds only once on this CPU; otherwise 0."""
    x = splat(value, LANES)
    return lane(fma(x, x, -(x * x)), 0)


@helper
def _polynomial(c: tuple[float, ...], x: Vector) -> Vector:
    return fma(fma(fma(fma(x, c[0], c[1]), x, c[2]), x, c[3]), x, c[4])


@helper
def tanh(x: Vector) -> Vector:
    """A minimax rational function on [-8, 8], within 4e-7 of tanh everywhere. NaN comes through."""
    x = max(min(x, 8.0), -8.0)
    s = x * x
    return x * _polynomial(TANH_ABOVE, s) / _polynomial(TANH_BELOW, s)


@helper
def _round(x: Vector) -> Vector:
    """To the nearest whole number, for |x| < 2^22: adding 1.5 * 2^23 leaves no bits for a fraction."""
    return (x + 12582912.0) - 12582912.0


@helper
def exp(x: Vector) -> Vector:
    """2^n e^r with |r| <= ln(2) / 2, to a relative 2e-7. x is clipped to [-87, 88]."""
    x = max(min(x, 88.0), -87.0)
    n = _round(x * 1.44269504)
    r = fma(n, 2.12194440e-4, fma(n, -0.693359375, x))  # ln(2) in two parts; the first product is exact
    return fma(fma(_polynomial(EXP, r), r, 1.0), r, 1.0) * power_of_two(n)


@helper
def log(x: Vector) -> Vector:
    """n ln(2) + 2 atanh((m - 1) / (m + 1)), where x = 2^n m with m near 1. For x from 1e-37 to 1e37."""
    n = exponent(x * 1.41421356)
    m = x * power_of_two(-n)
    t = (m - 1.0) / (m + 1.0)
    s = t * t
    return fma(n, 0.693147181, t * _polynomial(LOG, s))


@helper
def sin_turns(x: Vector) -> Vector:
    """sin(2 pi x), within 3e-7."""
    x = x - _round(x)
    x = where(abs(x) > 0.25, where(x > 0.0, 0.5, -0.5) - x, x)
    s = x * x
    return x * _polynomial(SIN, s)
