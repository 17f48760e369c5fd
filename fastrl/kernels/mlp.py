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
from fastrl.kernels.linalg import add_outer, data_matrix, finish, multiply
from fastrl.kernels.pointers import item, matrix
from fastrl.kernels.random import uniform
from fastrl.kernels.simd import LANES, PAD, Vector, fma, load, splat, store, total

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


class Tangent(NamedTuple):
    """Finishes a layer's rate of change: what is there if `add`, the biases' rate, and the slope of the tanh."""

    direction: np.ndarray
    biases: int
    add: bool
    squash: bool
    h: np.ndarray


@implements(finish, Tangent)
def _tangent(rule: Tangent, product: Vector, c: np.ndarray, i: int, j: int) -> Vector:
    rate = finish(rule.add, product, c, i, j) + item(rule.direction, rule.biases + i)
    return finish(Through(rule.h), rate, c, i, j) if rule.squash else rate


@helper
def _fill_free_outputs(layer: Record, weights: np.ndarray, outputs: np.ndarray, samples: int) -> None:
    for unit in range(layer.outputs, layer.units):
        for k in range(0, samples, LANES):
            store(outputs, (unit, k), splat(weights[layer.biases + unit], LANES))


@large_helper
def forward(mlp: MLP, x: np.ndarray, values: np.ndarray, samples: int) -> None:
    below, width = x, x.shape[1]
    for depth in range(len(mlp.layers)):
        layer = mlp.layers[depth]
        weights = matrix(mlp.weights, layer.weights, layer.outputs, layer.inputs)
        h = matrix(values, layer.row * values.shape[1], layer.outputs, values.shape[1])
        squash = depth < len(mlp.layers) - 1
        multiply(
            weights, False, matrix(below, 0, layer.inputs, width), h, samples, Biased(mlp.weights, layer.biases, squash)
        )
        _fill_free_outputs(layer, mlp.weights, h, samples)
        below, width = h, values.shape[1]


@large_helper
def backward(
    mlp: MLP, x: np.ndarray, values: np.ndarray, deltas: np.ndarray, gradient: np.ndarray, samples: int
) -> None:
    """Add to `gradient` that of a loss whose derivatives by the outputs are the last rows of `deltas`.

    `values` is from `forward`. `samples` is a multiple of 16; spare columns need derivatives of zero.
    """
    width = values.shape[1]
    for depth in range(len(mlp.layers) - 1, -1, -1):
        layer = mlp.layers[depth]
        delta = matrix(deltas, layer.row * width, layer.outputs, width)
        for unit in range(layer.units):
            sums = splat(0.0, PAD)
            for k in range(0, samples, PAD):
                sums = sums + load(delta, (unit, k), PAD)
            gradient[layer.biases + unit] += total(sums)
        start = (layer.row - layer.inputs) * width
        below = matrix(values, start, layer.inputs, width) if depth else matrix(x, 0, layer.inputs, x.shape[1])
        add_outer(delta, below, matrix(gradient, layer.weights, layer.outputs, layer.inputs), samples, False)
        if depth:
            weights = matrix(mlp.weights, layer.weights, layer.outputs, layer.inputs)
            multiply(weights, True, delta, matrix(deltas, start, layer.inputs, width), samples, Through(below))


@helper
def push_forward(
    mlp: MLP, direction: np.ndarray, x: np.ndarray, values: np.ndarray, tangents: np.ndarray, samples: int
) -> None:
    """How fast every unit's value changes as the weights move along `direction`: a Jacobian-vector product."""
    width = values.shape[1]
    for depth in range(len(mlp.layers)):
        layer = mlp.layers[depth]
        tangent, start = matrix(tangents, layer.row * width, layer.outputs, width), (layer.row - layer.inputs) * width
        below = matrix(values, start, layer.inputs, width) if depth else matrix(x, 0, layer.inputs, x.shape[1])
        rule = Tangent(direction, layer.biases, depth > 0, depth < len(mlp.layers) - 1, values[layer.row :])
        if depth:
            weights = matrix(mlp.weights, layer.weights, layer.outputs, layer.inputs)
            multiply(weights, False, matrix(tangents, start, layer.inputs, width), tangent, samples, False)
        multiply(matrix(direction, layer.weights, layer.outputs, layer.inputs), False, below, tangent, samples, rule)
        _fill_free_outputs(layer, direction, tangent, samples)
