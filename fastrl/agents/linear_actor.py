"""A policy that is linear in features of the scaled input x.

The rows of a feature matrix are: 1; x; products of x; random Fourier features sin(P x + phase)
(Rajeswaran et al. 2017); and last, the pairwise products that only the critic uses.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl.agents.encoders import Encoder, apply_encoder
from fastrl.agents.on_policy import act_greedily
from fastrl.agents.policy import greedy
from fastrl.agents.rollout import encode, predict
from fastrl.kernels import distributions
from fastrl.kernels.functions import sin_turns
from fastrl.kernels.jit import Record, helper, implements, kernel, large_helper
from fastrl.kernels.linalg import multiply
from fastrl.kernels.mlp import MLP
from fastrl.kernels.pointers import matrix
from fastrl.kernels.random import normal, random
from fastrl.kernels.simd import LANES, PAD, load, splat, store

MAX_PAIRED = 12
"""With more inputs than this the critic takes their squares, not every pairwise product."""


class Basis(NamedTuple):
    products: np.ndarray  # (count, 3): a row of the feature matrix, and the two earlier rows whose product it is
    waves: np.ndarray  # (count, 1 + inputs): the phase, then P, both in turns
    first_wave: int
    policy_products: int  # how many of the products the policy uses


class Actor(NamedTuple):
    network: MLP  # one layer
    discrete: bool
    block: np.ndarray  # rows of the rollout's table, as columns
    features: np.ndarray
    outputs: np.ndarray
    basis: Basis
    encoder: Encoder


def feature_counts(inputs: int, degree: int, waves: int) -> tuple[int, int]:
    """How many features the policy has, and the critic, the constant included."""
    policy = math.comb(inputs + degree, degree) + waves
    return policy, policy + (0 if degree > 1 else inputs if inputs > MAX_PAIRED else math.comb(inputs + 1, 2))


def monomials(inputs: int, degree: int) -> list[tuple[int, ...]]:
    """Every product of up to `degree` inputs, lowest first, as the indices of its factors."""
    return [m for k in range(degree + 1) for m in itertools.combinations_with_replacement(range(inputs), k)]


def new_basis(inputs: int, degree: int, waves: int) -> Basis:
    """The waves are left for `draw_waves`."""
    rows = {monomial: row for row, monomial in enumerate(monomials(inputs, degree))}
    products = [(row, rows[m[:-1]], rows[m[-1:]]) for m, row in rows.items() if len(m) > 1]
    own = len(products)
    if degree == 1:
        pairs = [(i, i) for i in range(inputs)] if inputs > MAX_PAIRED else monomials(inputs, 2)[inputs + 1 :]
        products += [(len(rows) + waves + n, 1 + i, 1 + j) for n, (i, j) in enumerate(pairs)]
    return Basis(np.array(products), np.zeros((waves, 1 + inputs), np.float32), len(rows), own)


@kernel
def draw_waves(waves: np.ndarray, stream: Record, bandwidth: float) -> None:
    """Phases are uniform. P is normal, and P x has a deviation of 1 / bandwidth radians on standardised x."""
    scale = 1.0 / (2.0 * math.pi * bandwidth * math.sqrt(waves.shape[1] - 1))
    for row in range(len(waves)):
        waves[row, 0] = random(stream)
        for i in range(1, waves.shape[1]):
            waves[row, i] = scale * normal(stream)


@large_helper
def expand(basis: Basis, block: np.ndarray, features: np.ndarray, samples: int, products: int) -> None:
    """Fill in the feature matrix from the inputs in `block`, with only the first so many products."""
    width = basis.waves.shape[1]
    for row in range(width):
        for k in range(0, samples, LANES):
            store(features, (row, k), load(block, (row - 1, k), LANES) if row else splat(1.0, LANES))
    for n in range(products):
        row, left, right = basis.products[n, 0], basis.products[n, 1], basis.products[n, 2]
        for k in range(0, samples, LANES):
            store(features, (row, k), load(features, (left, k), LANES) * load(features, (right, k), LANES))
    angles = features[basis.first_wave : basis.first_wave + len(basis.waves)]
    multiply(basis.waves, False, features[:width], angles, samples, False)
    for row in range(len(angles)):
        for k in range(0, samples, LANES):
            store(angles, (row, k), sin_turns(load(angles, (row, k), LANES)))


@helper
def distribute(actor: Any, samples: int) -> None:
    """From the features to the distribution."""
    weights, layer, y = actor.network.weights, actor.network.layers[0], actor.outputs
    for row in range(len(y)):
        for k in range(0, samples, PAD):
            store(y, (row, k), splat(weights[layer.biases + row], PAD))
    theta = matrix(weights, 0, layer.outputs, layer.inputs)
    multiply(theta, False, actor.features[1 : 1 + layer.inputs], y[: layer.outputs], samples, True)
    if actor.discrete:
        for k in range(0, samples, LANES):
            distributions.normalize(actor.outputs, k)


@implements(predict, Actor)
def _predict(actor: Actor, samples: int) -> None:
    expand(actor.basis, actor.block, actor.features, samples, actor.basis.policy_products)
    distribute(actor, samples)


@implements(encode, Actor)
def _encode(actor: Actor, observation: np.ndarray, row: np.ndarray) -> None:
    apply_encoder(actor.encoder, observation, row)


implements(greedy, Actor)(act_greedily)
