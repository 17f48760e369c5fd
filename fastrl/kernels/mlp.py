"""A tanh MLP of any depth and width on a block of samples, with its derivatives.

    h_0 = x        h_l = tanh(W_l h_(l-1) + b_l)        y = W_L h_(L-1) + b_L

Inputs, activations and derivatives are data matrices: a row per unit, a column per sample. The last
layer may have more biases than rows of weights; such free outputs are a Gaussian policy's log sigmas.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from fastrl.kernels.functions import tanh
from fastrl.kernels.jit import Record, helper, implements, kernel, large_helper
from fastrl.kernels.linalg import add_outer, add_row_sums, data_matrix, fill, finish, multiply
from fastrl.kernels.pointers import item, matrix
from fastrl.kernels.random import uniform
from fastrl.kernels.simd import LANES, PAD, Vector, fma, load, splat, store

BLOCK = 256
"""Samples that pass through a network together: few enough for its activations to stay in the cache."""

LAYER = np.dtype([(name, np.int64) for name in ("inputs", "outputs", "units", "weights", "biases", "row")])
"""W is (outputs, inputs). `weights` and `biases` say where it and b start; `row`, where its `units` activations do."""


class MLP(NamedTuple):
    weights: np.ndarray  # flat: W_1, b_1, W_2, b_2, ...
    layers: np.ndarray  # a LAYER each


def plan(sizes: tuple[int, ...], free: int = 0) -> tuple[np.ndarray, int]:
    """The layers of a network with these widths, from input to output, and its number of weights."""
    layers, start, row = [], 0, 0
    for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes), 2):
        units = outputs + free * (depth == len(sizes))
        layers.append((inputs, outputs, units, start, start + inputs * outputs, row))
        start, row = start + inputs * outputs + units, row + units
    return np.array(layers, LAYER), start


def activations(layers: np.ndarray, samples: int = BLOCK) -> np.ndarray:
    """Room for every unit's value, or derivative, on a block. The outputs are its last rows."""
    return data_matrix(int(layers["units"].sum()), samples)


@kernel
def draw_hidden_weights(mlp: MLP, stream: Record) -> None:
    """Uniform weights of variance 1 / inputs in the hidden layers. Biases and the output layer stay 0."""
    for depth in range(len(mlp.layers) - 1):
        layer = mlp.layers[depth]
        limit = math.sqrt(3.0 / layer.inputs)
        for i in range(layer.weights, layer.biases):
            mlp.weights[i] = uniform(stream, -limit, limit)


@helper
def whole(samples: int) -> int:
    """`samples` rounded up to the padding of a data matrix."""
    return (samples + PAD - 1) & -PAD


@large_helper
def gather(table: np.ndarray, order: np.ndarray, first: int, samples: int, x: np.ndarray) -> None:
    """Rows order[first], order[first + 1], ... of `table` as the columns of x, as far as x has rows."""
    for k in range(samples):
        start = item(order, first + k) * table.shape[1]
        for i in range(len(x)):
            store(x, (i, k), splat(item(table, start + i), 1))


class Biased(NamedTuple):
    """Finishes a product as a layer: with the biases that start at weights[biases], and tanh if `squash`."""

    weights: np.ndarray
    biases: int
    squash: bool


@implements(finish, Biased)
def _activate(rule: Biased, product: Vector, c: np.ndarray, i: int, j: int) -> Vector:
    z = product + item(rule.weights, rule.biases + i)
    return tanh(z) if rule.squash else z


class Through(NamedTuple):
    """Carries a derivative back through the tanh that gave h."""

    h: np.ndarray


@implements(finish, Through)
def _through(rule: Through, product: Vector, c: np.ndarray, i: int, j: int) -> Vector:
    h = load(rule.h, (i, j), product)
    return product * fma(-h, h, 1.0)


@large_helper
def _apply_layers(mlp: MLP, x: np.ndarray, values: np.ndarray, out: np.ndarray, samples: int, squash: bool) -> None:
    """Each layer on the activations below it in `values`, into its rows of `out`."""
    width = values.shape[1]
    for depth in range(len(mlp.layers)):
        layer = mlp.layers[depth]
        weights = matrix(mlp.weights, layer.weights, layer.outputs, layer.inputs)
        h = matrix(out, layer.row * width, layer.outputs, width)
        rule = Biased(mlp.weights, layer.biases, squash and depth < len(mlp.layers) - 1)
        below = matrix(values, (layer.row - layer.inputs) * width, layer.inputs, width)
        multiply(weights, False, below if depth else matrix(x, 0, layer.inputs, x.shape[1]), h, samples, rule)
        for unit in range(layer.outputs, layer.units):
            for k in range(0, samples, LANES):
                store(h, (unit, k), splat(mlp.weights[layer.biases + unit], LANES))


@helper
def forward(mlp: MLP, x: np.ndarray, values: np.ndarray, samples: int) -> None:
    _apply_layers(mlp, x, values, values, samples, True)


@large_helper
def _carry_back(mlp: MLP, first: int, count: int, values: np.ndarray, deltas: np.ndarray, samples: int) -> None:
    """From derivatives by `count` outputs, from output `first` on, to those by each hidden unit's input."""
    width = values.shape[1]
    for depth in range(len(mlp.layers) - 1, 0, -1):
        layer = mlp.layers[depth]
        weights = matrix(mlp.weights, layer.weights + first * layer.inputs, count, layer.inputs)
        above, start = matrix(deltas, layer.row * width, count, width), (layer.row - layer.inputs) * width
        rule = Through(matrix(values, start, layer.inputs, width))
        multiply(weights, True, above, matrix(deltas, start, layer.inputs, width), samples, rule)
        first, count = 0, layer.inputs


@large_helper
def _add_gradient(
    mlp: MLP, x: np.ndarray, values: np.ndarray, deltas: np.ndarray, gradient: np.ndarray, samples: int
) -> None:
    width = values.shape[1]
    for depth in range(len(mlp.layers)):
        layer = mlp.layers[depth]
        below = matrix(values, (layer.row - layer.inputs) * width, layer.inputs, width)
        below = below if depth else matrix(x, 0, layer.inputs, x.shape[1])
        delta = matrix(deltas, layer.row * width, layer.outputs, width)
        add_outer(delta, below, matrix(gradient, layer.weights, layer.outputs, layer.inputs), samples, False)
        biases = matrix(gradient, layer.biases, 1, layer.units)
        add_row_sums(matrix(delta, 0, layer.units, width), biases, samples)


@helper
def backward(
    mlp: MLP, x: np.ndarray, values: np.ndarray, deltas: np.ndarray, gradient: np.ndarray, samples: int
) -> None:
    """Add to `gradient` that of a loss whose derivatives by the outputs are the last rows of `deltas`.

    `values` is from `forward`. `samples` is a multiple of 16; spare columns need derivatives of zero.
    """
    _carry_back(mlp, 0, mlp.layers[len(mlp.layers) - 1].outputs, values, deltas, samples)
    _add_gradient(mlp, x, values, deltas, gradient, samples)


class Jacobian(NamedTuple):
    """The outputs' derivatives by the weights on one block, in factors: dy_j / dW_l = slopes_jl h_(l-1)'.

    Keeping the slopes halves the matrix products in J v and J' u.
    """

    x: np.ndarray
    values: np.ndarray
    slopes: np.ndarray  # (outputs, hidden units + 1, samples): by each unit's input, and last by the output itself


@helper
def linearize(mlp: MLP, jacobian: Jacobian, samples: int) -> None:
    """Fill in the slopes, after `forward`."""
    for output in range(len(jacobian.slopes)):
        slopes = jacobian.slopes[output]
        fill(slopes[len(slopes) - 1], 1.0)
        _carry_back(mlp, output, 1, jacobian.values, slopes, samples)


@helper
def push_forward(direction: MLP, jacobian: Jacobian, rates: np.ndarray, samples: int) -> None:
    """J v, in the last rows of `rates`: how fast the outputs change as the weights move along `direction`."""
    _apply_layers(direction, jacobian.x, jacobian.values, rates, samples, False)
    slopes, hidden = jacobian.slopes, jacobian.slopes.shape[1] - 1
    for output in range(len(slopes)):
        for unit in range(hidden):
            for k in range(0, samples, PAD):
                rate, so_far = load(rates, (unit, k), PAD), load(rates, (hidden + output, k), PAD)
                store(rates, (hidden + output, k), fma(load(slopes, (output, unit, k), PAD), rate, so_far))


@helper
def pull_back(mlp: MLP, jacobian: Jacobian, deltas: np.ndarray, gradient: np.ndarray, samples: int) -> None:
    """Add J' u to `gradient`, for u in the last rows of `deltas`: `backward`, from the slopes."""
    slopes, hidden = jacobian.slopes, jacobian.slopes.shape[1] - 1
    for unit in range(hidden):
        for output in range(len(slopes)):
            for k in range(0, samples, PAD):
                share = load(slopes, (output, unit, k), PAD) * load(deltas, (hidden + output, k), PAD)
                store(deltas, (unit, k), finish(output > 0, share, deltas, unit, k))
    _add_gradient(mlp, jacobian.x, jacobian.values, deltas, gradient, samples)
