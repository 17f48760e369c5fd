"""NewtonQ: one small Q network, fitted in batches by Gauss-Newton and maximised by Newton's method.

It acts greedily with a little noise and remembers what happens. When a fit is due it renews its scales
and runs Q-iteration on the memory (fitted_q.py). There is no actor and no model.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.agents.action_value import ActionValueAgent, MaximizerConfig
from fastrl.agents.config import Config, layers, setting
from fastrl.agents.fitted_q import CONVEX, NETWORKS, Fit, advance_fit, new_fit, squash
from fastrl.agents.policy import Policy
from fastrl.agents.q_scales import UNITS, rescale_observations, rescale_returns, return_scale, survival_scale
from fastrl.agents.replay import LIVE, TERMINAL, Replay, draw, new_replay, remember, row_size, value_range
from fastrl.envs import Task
from fastrl.envs.batch import Batch, ended, running, step
from fastrl.kernels.gauss_newton import count_unknowns
from fastrl.kernels.jit import Record, helper, kernel, locked_kernel
from fastrl.kernels.linalg import fill
from fastrl.kernels.maximizers import Critic, best_action, new_critic
from fastrl.kernels.random import normal
from fastrl.kernels.scaling import Scaler, standardize
from fastrl.kernels.shallow import Network, zero_network

MAX_UNKNOWNS = 2048
"""A sweep cannot be interrupted, and its cost grows with the cube of this."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class NewtonQConfig(MaximizerConfig):
    """These defaults are for general rewards; CONVEX_DEFAULTS has those of the convex network."""

    network: str = setting("hyperbolic", checks.choice, NETWORKS)
    """"convex" is the default for a task with goal="survive". "tanh" is "hyperbolic" with the paper's units."""
    net_arch: tuple[int, ...] = setting((16,), layers, 1, 1)
    """The width of the one hidden layer."""
    gamma: float = setting(0.985, checks.real, 0.0, 1.0, "[)")
    advantage: float = setting(0.5, checks.real, 0.0, 1.0, "[)")
    """alpha of advantage learning; 0 gives plain Q-iteration."""
    exploration: float = setting(0.9, checks.real, 0.0)
    """The sigma of Gaussian exploration, as a share of half the action range."""
    exploration_correlation: float = setting(0.5, checks.real, 0.0, 1.0, "[)")
    """Between the noise of one step and that of the next."""
    train_freq: int = setting(200, checks.integer, 1, 10**9)
    """Steps between the first fits. The gap grows with the run."""
    n_sweeps: int = setting(40, checks.integer, 1, 10**6)
    """Gauss-Newton steps in a fit, each toward new targets; twice as many early in a run."""
    batch_size: int = setting(1536, checks.integer, 16, 8192)
    """The most transitions in a sweep."""
    buffer_size: int = setting(20_000, checks.integer, 16)
    """The most transitions that are remembered, beside an eighth as many terminal ones."""
    weight_decay: float = setting(0.011, checks.real, 0.0, 1e6)

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        observed, actions = task.spaces.observation_size, task.spaces.action_size
        unknowns = count_unknowns(observed + actions, self.net_arch[0], self.network != "convex")
        if unknowns > MAX_UNKNOWNS:
            raise ValueError(
                f"net_arch={self.net_arch} has {unknowns:,} weights on {task.name}, and newton-q fits at most "
                f"{MAX_UNKNOWNS:,}: take fewer units, or ppo"
            )
        checks.fits_in_memory(f"buffer_size={self.buffer_size:,}", 9 * self.buffer_size * row_size(observed, actions))


CONVEX_DEFAULTS = {
    "net_arch": (8,),
    "gamma": 0.995,
    "advantage": 0.0,
    "exploration": 0.07,
    "exploration_correlation": 0.0,
    "batch_size": 512,
    "weight_decay": 0.002,
}

WARINESS = 0.6
"""What is left of the wide exploration for general rewards once an episode has terminated: noise may cause that."""
GROWTH = 0.15
"""Fits are this share of the run apart, in whole multiples of `train_freq`."""
EAGER_FAILURES = 100
"""The convex network is fitted after each of so many failures; after later ones, every `train_freq` steps at most."""

ACTING, RESCALING, FITTING = range(3)
PROGRESS = np.dtype([("stage", "i8"), ("fitted_at", "i8")])


class State(NamedTuple):
    config: Record
    progress: Record
    stream: Record
    scaler: Scaler
    units: Record
    replay: Replay
    noise: np.ndarray  # (m,): standard normal, and correlated from step to step
    inputs: np.ndarray  # scratch: (1, inputs)
    row: np.ndarray  # scratch: a transition


@helper
def _fit_is_due(batch: Batch, state: State) -> bool:
    config, replay, fitted_at = state.config, state.replay, state.progress.fitted_at
    waited = batch.frame.steps - fitted_at
    if config.network == CONVEX:
        if batch.slots[0].terminated:
            return bool(replay.seen[TERMINAL] <= EAGER_FAILURES or waited >= config.train_freq)
        if fitted_at and replay.extremes[LIVE, 0] == replay.extremes[LIVE, 1]:
            return False  # only a failure has anything to teach
    return bool(waited >= config.train_freq * max(1, int(GROWTH * fitted_at) // config.train_freq))


@kernel
def _explore(batch: Batch, state: State, critic: Critic) -> None:
    """Act and remember until a fit is due. Until the first, the action is the middle of its range plus noise."""
    config, progress, row, x, slot = state.config, state.progress, state.row, state.inputs[0], batch.slots[0]
    observed, kept = critic.surface.observed, config.exploration_correlation
    action, noise = x[observed:], state.noise
    while progress.stage == ACTING and running(batch):
        wary = config.network != CONVEX and state.replay.seen[TERMINAL] > 0
        sigma = config.exploration * (WARINESS if wary else 1.0)
        fill(action, 0.0)
        if state.units.unit > 0.0:
            standardize(state.scaler, batch.observation[0], x)
            best_action(critic, x, action)
        for i in range(len(action)):
            noise[i] = kept * noise[i] + math.sqrt(1.0 - kept * kept) * normal(state.stream)
            row[observed + i] = action[i] = max(min(action[i] + sigma * noise[i], 1.0), -1.0)
        for i in range(observed):
            row[i] = batch.observation[0, i]
        step(batch, state.inputs, observed)
        for i in range(observed):
            row[len(x) + i] = batch.last[0, i] if ended(slot) else batch.observation[0, i]
        row[-1] = slot.reward
        remember(state.replay, state.stream, TERMINAL if slot.terminated else LIVE, row)
        if _fit_is_due(batch, state):
            progress.stage, progress.fitted_at = RESCALING, batch.frame.steps


@helper
def _draw_weights(network: Network, convex: bool, stream: Record) -> None:
    """Most of v starts negative, so that states unlike those seen start out as worse."""
    inputs = len(network.hidden) - 1
    for j in range(network.units):
        for i in range(inputs + 1):
            network.hidden[i, j] = normal(stream) * (0.6 / math.sqrt(inputs) if i < inputs else 0.5)
        network.output[0, j] = -0.8 / network.units if convex else 0.15 * normal(stream) - 0.12


@helper
def _rescale(state: State, network: Network, places: np.ndarray) -> None:
    """Make ready for a fit, unless all returns so far are the same."""
    config, replay, units, convex = state.config, state.replay, state.units, state.config.network == CONVEX
    ends, count = draw(replay, state.stream, places)
    picks, gamma = places[:count], config.gamma
    shift, unit = survival_scale(replay, gamma) if convex else return_scale(replay, gamma, picks, ends)
    if unit > 0.0:
        if not config.normalize_rewards:
            shift, unit = 0.0, 1.0
        rescale_observations(state.scaler, network, replay, picks, ends, state.row)
        if units.unit == 0.0:
            _draw_weights(network, convex, state.stream)
        elif not convex:
            rescale_returns(units, network, shift, unit)
        low, high = value_range(replay, gamma)
        units.floor, units.ceiling = (-1.0, 0.0) if convex else ((low - shift) / unit, (high - shift) / unit)
    units.shift, units.unit = shift, unit
    state.progress.stage = FITTING if unit > 0.0 else ACTING


@kernel
def _learn(state: State, fit: Fit, network: Network, seed: int, sweeps: int) -> None:
    progress = state.progress
    if progress.stage == RESCALING:
        _rescale(state, network, fit.sample.picks)
    if progress.stage == FITTING:
        done = advance_fit(fit, state.config, state.replay, state.scaler, state.units, network, seed, sweeps)
        progress.stage = ACTING if done else FITTING


@locked_kernel
def _greedy_outputs(policy: Policy, observations: np.ndarray, outputs: np.ndarray) -> None:
    for row in range(len(outputs)):
        standardize(policy.scaler, observations[row], policy.inputs[0])
        outputs[row] = best_action(policy.model, policy.inputs[0], policy.actions[0])


class NewtonQ(ActionValueAgent):
    """Fitted Q-iteration with no actor, for continuous control where samples are dear."""

    name = "newton-q"
    config_type = NewtonQConfig
    _check_interval = 200

    @classmethod
    def configure(cls, task: Task, /, **hyperparameters: Any) -> Config:
        network = hyperparameters.get("network", "convex" if task.goal == "survive" else "hyperbolic")
        defaults = CONVEX_DEFAULTS if checks.choice("network", network, NETWORKS) == "convex" else {}
        return super().configure(task, **{"network": network, **defaults, **hyperparameters})

    def _build(self) -> None:
        config, observed, actions = self.config, self.spaces.observation_size, self.spaces.action_size
        self._network = zero_network(observed + actions, config.net_arch[0], 1)
        self._progress, self._units = np.zeros(1, PROGRESS), np.zeros(1, UNITS)
        self._state = State(
            config.record(),
            self._progress[0],
            self._stream,
            self._scaler,
            self._units[0],
            new_replay(config.buffer_size, observed, actions),
            np.zeros(actions),
            np.zeros((1, observed + actions), np.float32),
            np.zeros(row_size(observed, actions)),
        )
        self._critic, self._fit = self._model(), new_fit(config, observed, actions)
        work = config.batch_size * len(self._fit.problem.factor)
        self._sweeps_per_call = max(1, 10**7 // work) if config.maximizer == "newton" else 1

    def _model(self) -> Critic:
        return new_critic(self._network, self.config.network != "tanh", self.spaces.action_size, self.config.maximizer)

    def _train(self) -> None:
        state = self._state
        self._simulator.run(_explore, state, self._critic)
        _learn(state, self._fit, self._network, self.seed, self._sweeps_per_call)

    def _unfinished(self) -> bool:
        return bool(self._state.progress["stage"] in (RESCALING, FITTING))

    def _check_restored(self) -> None:
        state = self._state
        counted = state.replay.seen.min() >= 0 and (state.replay.seen.any() or not self._unfinished())
        if not (counted and ACTING <= state.progress["stage"] <= FITTING):
            raise ValueError("the counts of its memory or the stage of its fit are out of range")

    def _returns(self, outputs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Advantage learning widens each action's gap to the best by 1 / (1 - alpha); this takes it back."""
        link: Any = squash if self.config.network == "convex" else np.asarray
        q = link(outputs)
        if alpha := self.config.advantage:
            best = np.empty(len(observations))
            _greedy_outputs(self._shared_policy, observations, best)
            q += alpha * (link(best) - q)
        return np.asarray(self._state.units["shift"] + self._state.units["unit"] * q)

    def _forget_episodes(self) -> None:
        """Nothing is kept of an episode but its finished transitions."""

    def _arrays(self) -> dict[str, np.ndarray]:
        own = {"progress": self._progress, "units": self._units, "noise": self._state.noise}
        return own | self._network.arrays("q") | self._state.replay.arrays()
