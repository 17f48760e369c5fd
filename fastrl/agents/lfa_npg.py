"""LFA-NPG (Srikanth 2024): natural policy gradient with linear function approximation.

This file has its settings and its arrays. The default update is in natural_actor_critic.py, and the
paper's in printed_npg.py.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents import natural_actor_critic, printed_npg
from fastrl.agents.config import positive, preset, setting
from fastrl.agents.encoders import EncodingScaler, copy_encoder, encoded_size, new_encoder
from fastrl.agents.linear_actor import Actor, draw_waves, expand, feature_counts, monomials, new_basis
from fastrl.agents.natural_actor_critic import Critic, Gradient
from fastrl.agents.on_policy import MAX_LOG_STD, MIN_LOG_STD, OnPolicyAgent, OnPolicyConfig
from fastrl.agents.policy import Policy
from fastrl.envs import Task, usercode
from fastrl.envs.spaces import Spaces
from fastrl.kernels.jit import kernel
from fastrl.kernels.linalg import data_matrix
from fastrl.kernels.mlp import BLOCK, MLP, activations, plan
from fastrl.kernels.simd import aligned_zeros, padded

FEATURES = ("raw", "paper", "polynomial", "fourier", "auto")
MAX_UNKNOWNS = 3000
"""The most unknowns in one of the linear systems that an update solves."""
PRINTED_DEFAULTS = {"features": "raw", "normalize_observations": False, "gamma": 0.95, "n_envs": 1, "n_steps": 2}

_expand = kernel(expand)


def _features(name: str, value: Any) -> Any:
    if callable(value):
        return usercode.plain_function(name, value, ("observation",))
    return checks.choice(name, value, FEATURES)


def _weights(name: str, value: Any) -> tuple[float, ...]:
    return tuple(checks.real(name, item) for item in checks.numeric_array(name, value).ravel())


@dataclasses.dataclass(frozen=True, kw_only=True)
class LFANPGConfig(OnPolicyConfig):
    gamma: float = setting(0.98, checks.real, 0.0, 1.0)
    log_std_init: float = setting(0.0, checks.real, MIN_LOG_STD, MAX_LOG_STD)
    method: str = setting("least-squares", checks.choice, ("least-squares", "printed"))
    features: str | Callable[[np.ndarray], Any] = setting("fourier", _features)
    """"raw": the observation. "paper": the paper's, for CartPole and Acrobot. "polynomial": products up to
    `degree`. "fourier": the observation and `n_features` random waves. "auto": those products and waves that
    prove useful. Or a function from the flat observation to an array of features."""
    degree: int = setting(2, checks.integer, 1, 20)
    n_features: int = setting(32, checks.integer, 1)
    bandwidth: float = setting(1.5, positive)
    """The waves change by about a radian over this many standard deviations of the input."""
    initial_weights: tuple[float, ...] | None = setting(None, _weights)
    """theta at the start, action by action, without the constant's weight; by default 0."""
    target_kl: float = setting(0.02, positive)
    """The size of each natural-gradient step."""
    damping: float = setting(0.1, positive)
    """What is added to the Fisher matrix's diagonal, so that directions with little data move little."""
    critic_inertia: float = setting(0.2, checks.real, 0.0)
    """How strongly each fit of the critic holds to the last; 0 is plain LSTD."""
    critic_samples: int = setting(150, checks.integer, 1)
    """The printed method's N. The next three are its eta, alpha and W."""
    learning_rate: float = setting(0.1, positive)
    critic_learning_rate: float = setting(0.1, positive)
    max_weight_norm: float = setting(1e12, positive)

    def input_size(self, spaces: Spaces) -> int:
        return encoded_size(self.features, spaces)

    def expansion(self) -> tuple[int, int]:
        """The highest degree of the policy's products, and its number of waves."""
        degree = self.degree if self.features in ("polynomial", "auto") else 1
        return degree, self.n_features if self.features in ("fourier", "auto") else 0

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        spaces = task.spaces
        policy, critic = feature_counts(self.input_size(spaces), *self.expansion())
        unknowns = max(policy * (spaces.choices or 1), critic)
        if unknowns > MAX_UNKNOWNS:
            raise ValueError(f"these features make {unknowns:,} unknowns on {task.name}; the limit is {MAX_UNKNOWNS:,}")
        checks.fits_in_memory(
            "the features of a rollout of n_envs * n_steps", 16 * unknowns * self.n_envs * self.n_steps
        )
        expected = (policy - 1) * (spaces.choices or spaces.action_size)
        if self.initial_weights is not None and len(self.initial_weights) != expected:
            raise ValueError(f"initial_weights needs {expected} numbers here, not {len(self.initial_weights)}")
        if self.method == "printed":
            if not spaces.choices:
                raise ValueError(f'method="printed" needs discrete actions, but {task.name} takes {task.action_space}')
            if self.n_envs > 1 or self.normalize_observations or self.features == "auto":
                raise ValueError('method="printed" has no n_envs, normalize_observations or features="auto"')
        else:
            for name in "critic_samples", "learning_rate", "critic_learning_rate", "max_weight_norm":
                if getattr(self, name) != getattr(LFANPGConfig, name):
                    raise ValueError(f'{name} belongs to method="printed"; the default method steps by target_kl')


class LFANPG(OnPolicyAgent):
    """A softmax or Gaussian policy that is linear in its features, improved by natural-gradient steps."""

    name = "lfa-npg"
    config_type = LFANPGConfig
    _diagnostics: tuple[str, ...] = ("kl", "entropy", "explained_variance")

    @classmethod
    def _preset(cls, task: Task, hyperparameters: dict[str, Any]) -> dict[str, Any]:
        if str(hyperparameters.get("method")).lower() == "printed":
            return PRINTED_DEFAULTS | preset("lfa-npg-printed", task)
        settings = dict(preset(cls.name, task))
        if hyperparameters.keys() & {"n_features", "bandwidth"}:  # a preset's features would hide these
            settings["features"] = "fourier"
        elif "degree" in hyperparameters:
            settings["features"] = "polynomial"
        return settings

    @property
    def feature_names(self) -> list[str]:
        """The features that the policy uses, in terms of the scaled inputs x0, x1, ..."""
        products = monomials(len(self._scaler.mean), self.config.expansion()[0])
        names = ["*".join(f"x{i}" for i in product) or "1" for product in products]
        names += [f"wave{i}" for i in range(len(self._basis.waves))]
        return [name for name, used in zip(names, self._active) if used][self._printed :]

    def _build(self) -> None:
        config, spaces, inputs = self.config, self.spaces, len(self._scaler.mean)
        self._printed = config.method == "printed"
        self._encoder = new_encoder(config.features, spaces.observation_size, inputs)
        self._basis = new_basis(inputs, *config.expansion())
        draw_waves(self._basis.waves, self._stream, config.bandwidth)
        count, self._critic_count = feature_counts(inputs, *config.expansion())
        self._active = np.arange(count) < (1 + inputs if config.features == "auto" else count)
        free = 0 if spaces.choices else spaces.action_size
        layers, size = plan((count - 1, spaces.choices or free), free)
        self._network = MLP(np.zeros(size, np.float32), layers)
        self._network.weights[size - free :] = config.log_std_init
        theta = self._network.weights[: layers["biases"][0]]
        theta[:] = config.initial_weights or 0.0
        self._build_loop(size, self._critic_count * config.n_envs * config.n_steps)
        if self._printed:
            self._diagnostics = ("steps",)
            sampler = np.zeros(1, printed_npg.SAMPLER)[0]
            self._learner = printed_npg.Learner(self._actor(1), sampler, *np.zeros((3, len(theta))))
        else:
            self._learner = self._least_squares()

    def _least_squares(self) -> natural_actor_critic.Learner:
        size, count, choices = len(self._loop.rollout.rewards), self._critic_count, self.spaces.choices
        unknowns = len(self._active) * choices or len(self._active) + 1
        critic = Critic(
            aligned_zeros(1, padded(count)),
            data_matrix(count, size),
            aligned_zeros(count, padded(count)),
            data_matrix(1, 2 * size),
        )
        gradient = Gradient(
            activations(self._network.layers, size),
            data_matrix(unknowns, size),
            aligned_zeros(unknowns, padded(unknowns)),
            aligned_zeros(unknowns, padded(unknowns)),
            aligned_zeros(self.spaces.action_size + 1, padded(unknowns)),
            self._active,
            np.zeros(len(self._active)),
        )
        actor = self._actor(min(BLOCK, self.config.n_envs))
        return natural_actor_critic.Learner(actor, self._actor(2 * size), critic, gradient)

    def _actor(self, samples: int) -> Actor:
        return Actor(
            self._network,
            self.spaces.choices > 0,
            data_matrix(len(self._scaler.mean) + self.spaces.action_size + 3, samples),
            data_matrix(self._critic_count, samples),
            activations(self._network.layers, samples),
            self._basis,
            copy_encoder(self._encoder),
        )

    def _policy(self) -> Policy:
        policy = super()._policy()
        scaler: Any = EncodingScaler(policy.model.encoder, self._scaler, np.zeros(len(self._scaler.mean)))
        return policy._replace(scaler=scaler)

    def _train(self) -> None:
        if self._printed:
            self._simulator.run(printed_npg.train, self._loop, self._learner)
        else:
            super()._train()

    def _values(self, inputs: np.ndarray) -> np.ndarray:
        if self._printed:
            raise ValueError('method="printed" keeps no value function')
        actor = self._actor(len(inputs))
        actor.block[: inputs.shape[1], : len(inputs)] = inputs.T
        _expand(self._basis, actor.block, actor.features, len(inputs), len(self._basis.products))
        weights = self._learner.critic.weights[0, : self._critic_count].astype(np.float64)
        return weights @ actor.features[:, : len(inputs)] * self._loop.rollout.progress["value_scale"]

    def _forget_episodes(self) -> None:
        super()._forget_episodes()
        if self._printed:
            self._learner.sampler["phase"] = printed_npg.WALKING

    def _arrays(self) -> dict[str, np.ndarray]:
        learner = self._learner
        arrays = {"actor": self._network.weights, "waves": self._basis.waves, "active": self._active}
        if self._printed:
            arrays |= {"sampler": learner.sampler.base, "phi": learner.phi, "w": learner.w, "w_sum": learner.w_sum}
        else:
            arrays["critic"] = learner.critic.weights[0, : self._critic_count]
        return arrays | self._loop.rollout.arrays()
