"""Slow, obvious NumPy versions of what the kernels compute, in float64."""

import itertools

import numpy as np
import scipy.special
import scipy.stats


def finite_differences(function, point, step=1e-5):
    point = np.array(point, float)
    return np.array([function(point + d) - function(point - d) for d in step * np.eye(len(point))]) / (2 * step)


def mlp(weights, sizes, x):
    """The outputs for rows x, and any weights left over, which are log sigmas."""
    start = 0
    for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        matrix = weights[start : start + inputs * outputs].reshape(outputs, inputs)
        start += (inputs + 1) * outputs
        x = (np.tanh(x) if depth else x) @ matrix.T + weights[start - outputs : start]
    return x, weights[start:]


def log_probability(outputs, log_std, actions):
    if len(log_std):
        return scipy.stats.norm.logpdf(actions, outputs, np.exp(log_std)).sum(axis=1)
    return scipy.special.log_softmax(outputs, axis=1)[np.arange(len(actions)), actions[:, 0].astype(int)]


def entropy(outputs, log_std):
    if len(log_std):
        return np.full(len(outputs), scipy.stats.norm.entropy(scale=np.exp(log_std)).sum())
    return scipy.stats.entropy(scipy.special.softmax(outputs, axis=1), axis=1)


def divergence(old, new):
    """The mean KL between two (outputs, log_std)."""
    if len(old[1]):
        terms = new[1] - old[1] + (np.exp(2 * old[1]) + (old[0] - new[0]) ** 2) / (2 * np.exp(2 * new[1])) - 0.5
    else:
        terms = scipy.special.rel_entr(*(scipy.special.softmax(logits, axis=1) for logits, _ in (old, new)))
    return terms.sum(axis=1).mean()


class Shallow:
    """One tanh layer trained with momentum, whose gradient is by finite differences."""

    def __init__(self, saved, name, momentum):
        parts = [saved[f"{name}.{part}"].astype(float) for part in ("hidden", "output", "offset")]
        self.shapes, self.momentum = [part.shape for part in parts], momentum
        self.weights = np.concatenate([part.ravel() for part in parts])
        self.velocity = np.zeros_like(self.weights)

    def __call__(self, x, weights=None):
        cuts = np.cumsum([np.prod(shape) for shape in self.shapes[:2]])
        parts = np.split(self.weights if weights is None else weights, cuts)
        hidden, output, offset = (part.reshape(shape) for part, shape in zip(parts, self.shapes))
        return output @ np.tanh(np.append(x, 1.0) @ hidden) + offset

    def move(self, x, errors):
        self.velocity = self.momentum * self.velocity + finite_differences(lambda w: self(x, w) @ errors, self.weights)
        self.weights = self.weights + self.velocity
