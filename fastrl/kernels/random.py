"""Explicit random streams: the SFC64 generator, four words of state in a record.

A stream is named by (seed, purpose, index). Those are its first three words, and the fourth counts
draws, so that streams with different names cannot meet within 2**64 draws.
"""

import math

import numpy as np

from fastrl.kernels.jit import Record, helper, kernel

STREAM = np.dtype([(word, np.uint64) for word in ("a", "b", "c", "counter")])

# Purposes. A batch of plants draws its dynamics from its purpose, and its noise from the next number.
# Checks of a reward threshold take all the numbers from CHECK on.
LEARNER, TRAINING, EVALUATION, CHECK = 0, 2, 4, 6


@helper
def bits(stream: Record) -> np.uint64:
    a, b, c = stream.a, stream.b, stream.c
    result = a + b + stream.counter
    stream.counter += np.uint64(1)
    stream.a = b ^ (b >> np.uint64(11))
    stream.b = c + (c << np.uint64(3))
    stream.c = ((c << np.uint64(24)) | (c >> np.uint64(40))) + result
    return result


@helper
def seed_stream(stream: Record, seed: int, purpose: int, index: int) -> None:
    stream.a, stream.b, stream.c, stream.counter = seed, purpose, index, 1
    for _ in range(24):  # until neighbouring names have nothing in common
        bits(stream)


@helper
def random(stream: Record) -> float:
    """Uniform on [0, 1)."""
    return float(np.int64(bits(stream) >> np.uint64(11))) * 2.0**-53


@helper
def uniform(stream: Record, low: float, high: float) -> float:
    return low + (high - low) * random(stream)


@helper
def below(stream: Record, count: int) -> int:
    """Uniform on 0 .. count - 1, with a bias under count / 2**53."""
    return int(random(stream) * count)


@helper
def normal(stream: Record) -> float:
    """Standard normal, by Marsaglia's polar method."""
    while True:
        x, y = 2.0 * random(stream) - 1.0, 2.0 * random(stream) - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            return x * math.sqrt(-2.0 * math.log(square) / square)


@kernel
def _seed(stream: Record, seed: int, purpose: int, index: int) -> None:
    seed_stream(stream, seed, purpose, index)


def new_stream(seed: int, purpose: int = LEARNER, index: int = 0) -> Record:
    stream = np.zeros(1, STREAM)[0]
    _seed(stream, seed, purpose, index)
    return stream
