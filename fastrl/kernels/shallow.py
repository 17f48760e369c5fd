"""The Newton paper's MLP: one tanh layer and linear outputs, trained one sample at a time.

    h = tanh(W'x + b)        y_k = c_k + v_k . h

Hidden units lie in lanes. The padding past the last unit has zero weights and zero gradient.
"""

from typing import NamedTuple

import numpy as np

from fastrl.kernels.functions import tanh
from fastrl.kernels.jit import Record, helper, kernel
from fastrl.kernels.random import uniform
from fastrl.kernels.simd import LANES, Vector, aligned_zeros, fma, load, padded, splat, store, total, where


class Network(NamedTuple):
    hidden: np.ndarray  # (inputs + 1, padded units): W, then b
    output: np.ndarray  # (outputs, padded units): v
    offset: np.ndarray  # (outputs,): c
    units: int

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """Named views of the weights, without the padding."""
        return {
            f"{name}.hidden": self.hidden[:, : self.units],
            f"{name}.output": self.output[:, : self.units],
            f"{name}.offset": self.offset,
        }


def zero_network(inputs: int, units: int, outputs: int) -> Network:
    weights = aligned_zeros(inputs + 1 + outputs, padded(units))
    return Network(weights[: inputs + 1], weights[inputs + 1 :], np.zeros(outputs, np.float32), units)


@kernel
def draw_weights(network: Network, stream: Record, hidden_range: float, output_range: float) -> None:
    """W and b uniform within +-hidden_range, v within +-output_range."""
    for unit in range(network.units):
        for i in range(len(network.hidden)):
            network.hidden[i, unit] = uniform(stream, -hidden_range, hidden_range)
        for k in range(len(network.output)):
            network.output[k, unit] = uniform(stream, -output_range, output_range)


@helper
def preactivation(network: Network, x: np.ndarray, inputs: int, unit: int) -> Vector:
    """b + W'x over the first `inputs` entries of x, for the units from `unit` on."""
    z = load(network.hidden, (len(network.hidden) - 1, unit), LANES)
    for i in range(inputs):
        z = fma(x[i], load(network.hidden, (i, unit), LANES), z)
    return z


@helper
def activate(network: Network, x: np.ndarray, h: np.ndarray) -> None:
    for unit in range(0, network.units, LANES):
        store(h, unit, tanh(preactivation(network, x, len(network.hidden) - 1, unit)))


@helper
def read_out(network: Network, h: np.ndarray, k: int) -> float:
    y = splat(0.0, LANES)
    for unit in range(0, network.units, LANES):
        y = fma(load(network.output, (k, unit), LANES), load(h, unit, LANES), y)
    return total(y) + network.offset[k]


@helper
def forward(network: Network, x: np.ndarray, h: np.ndarray) -> float:
    """The first output at x. It leaves the hidden layer in h."""
    activate(network, x, h)
    return read_out(network, h, 0)


@helper
def _push(weights: np.ndarray, velocity: np.ndarray, row: int, unit: int, push: Vector, momentum: float) -> None:
    change = fma(load(velocity, (row, unit), LANES), momentum, push)
    change = where(abs(change) < 1e-30, 0.0, change)  # denormal numbers are slow on many CPUs
    store(velocity, (row, unit), change)
    store(weights, (row, unit), load(weights, (row, unit), LANES) + change)


@helper
def backpropagate(
    network: Network, velocity: Network, x: np.ndarray, h: np.ndarray, errors: np.ndarray, momentum: float
) -> None:
    """velocity = momentum velocity + sum_k errors_k grad y_k;  weights += velocity.

    h is the hidden layer at x, and `errors` already holds the step size.
    """
    inputs = len(network.hidden) - 1
    for unit in range(0, network.units, LANES):
        active = load(h, unit, LANES)
        back = splat(0.0, LANES)
        for k in range(len(network.output)):
            back = fma(errors[k], load(network.output, (k, unit), LANES), back)
            _push(network.output, velocity.output, k, unit, errors[k] * active, momentum)
        back = back * fma(-active, active, 1.0)
        for i in range(inputs):
            _push(network.hidden, velocity.hidden, i, unit, x[i] * back, momentum)
        _push(network.hidden, velocity.hidden, inputs, unit, back, momentum)
    for k in range(len(network.output)):
        velocity.offset[k] = momentum * velocity.offset[k] + errors[k]
        network.offset[k] += velocity.offset[k]
