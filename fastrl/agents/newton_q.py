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
from fastrl.agents.fitted_q import UNITS, Fit, advance_fit, new_fit, squash
from fastrl.agents.policy import Policy
from fastrl.agents.replay import LIVE, TERMINAL, Replay, draw, new_replay, remember, row_size, value_range
from fastrl.envs import Task
from fastrl.envs.batch import Batch, ended, running, step
from fastrl.kernels.gauss_newton import count_unknowns
from fastrl.kernels.jit import Record, helper, kernel, locked_kernel
from fastrl.kernels.linalg import fill
from fastrl.kernels.maximizers import Critic, best_action, new_critic
from fastrl.kernels.random import normal
from fastrl.kernels.scaling import Scaler, refresh, standardize, track
from fastrl.kernels.shallow import Network, zero_network

MAX_UNKNOWNS = 2048
"""A sweep cannot be interrupted, and its cost grows with the cube of this."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class NewtonQConfig(MaximizerConfig):
    """The defaults are the tanh network's; CONVEX has the convex network's."""

    network: str = setting("tanh", checks.choice, ("convex", "tanh"))
    """"convex" is the default for a task with goal="survive"."""
    net_arch: tuple[int, ...] = setting((16,), layers, 1, 1)
    """The width of the one hidden layer."""
    gamma: float = setting(0.97, checks.real, 0.0, 1.0, "[)")
    advantage: float = setting(0.5, checks.real, 0.0, 1.0, "[)")
    """alpha of advantage learning; 0 gives plain Q-iteration."""
    exploration: float = setting(0.3, checks.real, 0.0)
    """The sigma of Gaussian exploration, as a share of half the action range."""
    train_freq: int = setting(200, checks.integer, 1, 10**9)
    """Steps between the first fits. The gap grows with the run."""
    n_sweeps: int = setting(40, checks.integer, 1, 10**6)
    """Gauss-Newton steps in a fit, each toward new targets."""
    batch_size: int = setting(2048, checks.integer, 16, 8192)
    """The most transitions in a sweep."""
    buffer_size: int = setting(20_000, checks.integer, 16)
    """The most transitions that are remembered, beside an eighth as many terminal ones."""
    weight_decay: float = setting(3e-4, checks.real, 0.0, 1e6)
    db: float = setting(5.0, checks.real)
    da: float = setting(0.6, checks.real)
    dv: float = setting(0.2, checks.real)
    omega: float = setting(0.04, checks.real)
    peps: float = setting(0.0005, checks.real)
    rel: float = setting(0.3, checks.real)
    avg: float = setting(0.5, checks.real)
    its: int = setting(10, checks.integer)
    first: int = setting(2, checks.integer)
    spow: float = setting(1.0, checks.real)
    damping: float = setting(0.015, checks.real)
    radius: float = setting(0.4, checks.real)
    w0: float = setting(0.8, checks.real)
    b0: float = setting(0.4, checks.real)
    v0: float = setting(0.15, checks.real)
    grow: float = setting(0.15, checks.real)
    sigma0: float = setting(0.7, checks.real)
    rho: float = setting(0.0, checks.real)
    kappa: float = setting(1.0, checks.real)
    scale: float = setting(0.357, checks.real)
    hp: float = setting(0.0, checks.real)
    patience: int = setting(10, checks.integer)

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        observed, actions = task.spaces.observation_size, task.spaces.action_size
        unknowns = count_unknowns(observed + actions, self.net_arch[0], self.network == "tanh")
        if unknowns > MAX_UNKNOWNS:
            raise ValueError(
                f"net_arch={self.net_arch} has {unknowns:,} weights on {task.name}, and newton-q fits at most "
                f"{MAX_UNKNOWNS:,}: take fewer units, or ppo"
            )
        checks.fits_in_memory(f"buffer_size={self.buffer_size:,}", 9 * self.buffer_size * row_size(observed, actions))


CONVEX = {
    "net_arch": (8,),
    "gamma": 0.995,
    "advantage": 0.0,
    "exploration": 0.05,
    "batch_size": 608,
    "weight_decay": 3e-3,
    "db": 0.1,
    "da": 0.1,
    "omega": 0.02,
    "avg": 0.0,
    "its": 4,
    "first": 3,
    "spow": 0.5,
    "damping": 0.02,
    "radius": 0.5,
    "w0": 0.05,
    "b0": 0.5,
    "v0": 0.8,
    "sigma0": 0.05,
}

ACTING, RESCALING, FITTING = range(3)
PROGRESS = np.dtype([(name, "i8") for name in ("stage", "fitted_at", "record", "stale")])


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
def _draw_weights(network: Network, convex: bool, config: Record, stream: Record) -> None:
    inputs = len(network.hidden) - 1
    for j in range(network.units):
        for i in range(inputs):
            network.hidden[i, j] = config.w0 / math.sqrt(inputs) * normal(stream)
        network.hidden[inputs, j] = config.b0 * normal(stream)
        network.output[0, j] = -config.v0 / network.units if convex else config.v0 * normal(stream)
    network.offset[0] = 0.0


@helper
def _fit_is_due(batch: Batch, state: State, convex: bool) -> bool:
    config, replay, fitted_at = state.config, state.replay, state.progress.fitted_at
    waited = batch.frame.steps - fitted_at
    if convex and batch.slots[0].terminated:
        return bool(replay.seen[TERMINAL] <= 100 or waited >= config.train_freq)
    if convex and fitted_at and replay.extremes[LIVE, 0] == replay.extremes[LIVE, 1]:
        return False  # only a failure has anything to teach
    return bool(waited >= config.train_freq * max(1, int(config.grow * fitted_at) // config.train_freq))


@kernel
def _explore(batch: Batch, state: State, critic: Critic) -> None:
    """Act and remember until a fit is due."""
    config, progress, row, x, slot = state.config, state.progress, state.row, state.inputs[0], batch.slots[0]
    observed, convex = critic.surface.observed, critic.surface.convex
    action = x[observed:]
    while progress.stage == ACTING and running(batch):
        sigma = config.exploration
        if state.units.unit > 0.0:
            standardize(state.scaler, batch.observation[0], x)
            best_action(critic, x, action)
        else:
            fill(action, 0.0)
            sigma = config.sigma0
        for i in range(len(action)):
            state.noise[i] = config.rho * state.noise[i] + math.sqrt(1.0 - config.rho**2) * normal(state.stream)
            row[observed + i] = action[i] = max(min(action[i] + sigma * state.noise[i], 1.0), -1.0)
        for i in range(observed):
            row[i] = batch.observation[0, i]
        step(batch, state.inputs, observed)
        for i in range(observed):
            row[len(x) + i] = batch.last[0, i] if ended(slot) else batch.observation[0, i]
        row[len(row) - 1] = slot.reward
        remember(state.replay, state.stream, TERMINAL if slot.terminated else LIVE, row)
        if ended(slot):
            length = batch.log[batch.frame.logged - 1].length
            progress.stale = 0 if length > 1.2 * progress.record or not slot.terminated else progress.stale + 1
            progress.record = max(progress.record, length)
        if _fit_is_due(batch, state, convex):
            progress.stage, progress.fitted_at = RESCALING, batch.frame.steps


@helper
def _rescale_observations(state: State, network: Network, picks: np.ndarray, ends: int, fitted: bool) -> None:
    """Standardise by a sample of the memory, and rewrite W and b so that Q stays the same function."""
    scaler, hidden = state.scaler, network.hidden
    observed = len(scaler.mean)
    old_mean, old_gain = state.row[:observed], state.row[observed:]
    for i in range(observed):
        old_mean[i], old_gain[i] = scaler.mean[i], scaler.gain[i]
    fill(scaler.moments, 0.0)
    for n in range(len(picks)):
        track(scaler, state.replay.rows[TERMINAL if n < ends else LIVE][picks[n]][:observed])
    refresh(scaler)
    for i in range(observed):
        if fitted and old_gain[i] > 0.0 and scaler.gain[i] > 0.0:
            for j in range(network.units):
                hidden[len(hidden) - 1, j] += hidden[i, j] * (scaler.mean[i] - old_mean[i]) * old_gain[i]
                hidden[i, j] *= old_gain[i] / scaler.gain[i]


@helper
def _return_scale(state: State, picks: np.ndarray, ends: int, convex: bool) -> tuple[float, float]:
    """The shift and the unit of returns; a unit of 0 if all returns so far are the same."""
    replay, gamma = state.replay, state.config.gamma
    low, high = value_range(replay, gamma)
    if convex:
        # Q = 0 is the best reward for ever. Q = -1 is failure, which must be worse than any way to survive.
        best = replay.extremes[LIVE, 1] / (1.0 - gamma)
        unit = max(best - low, state.config.kappa * (best - replay.extremes[LIVE, 0] / (1.0 - gamma)))
        return best, unit if unit > 0.0 or not ends else 1.0
    if low == high:
        return high, 0.0
    ending = replay.seen[TERMINAL] / (replay.seen[LIVE] + replay.seen[TERMINAL])
    horizon = 1.0 / (1.0 - gamma * (1.0 - ending))
    shift = spread = 0.0
    for second in (False, True):
        for n in range(len(picks)):
            rows = replay.rows[TERMINAL if n < ends else LIVE]
            reward, share = (
                rows[picks[n], rows.shape[1] - 1],
                ending / ends if n < ends else (1.0 - ending) / (len(picks) - ends),
            )
            if second:
                spread += share * abs(reward - (1.0 if n < ends else 1.0 - gamma) * shift)
            else:
                shift += share * horizon * reward
    return shift, max(
        state.config.scale * spread * horizon**state.config.hp / (1.0 - gamma) ** (1 - state.config.hp),
        0.003 * (high - low),
    )


@helper
def _rescale(state: State, network: Network, convex: bool, places: np.ndarray) -> None:
    """Make ready for a fit: new scales for observations and returns, and new weights where they are needed."""
    config, progress, units = state.config, state.progress, state.units
    ends, count = draw(state.replay, state.stream, places)
    fitted = units.unit > 0.0
    if not fitted or (convex and progress.stale >= config.patience):
        _draw_weights(network, convex, config, state.stream)
        fitted, progress.stale, progress.record = False, 0, 0
    _rescale_observations(state, network, places[:count], ends, fitted)
    shift, unit = _return_scale(state, places[:count], ends, convex)
    if unit > 0.0 and not config.normalize_rewards:
        shift, unit = 0.0, 1.0
    if fitted and not convex:
        for j in range(network.units):
            network.output[0, j] *= units.unit / unit
        network.offset[0] = (units.shift + units.unit * network.offset[0] - shift) / unit
    low, high = value_range(state.replay, config.gamma)
    units.shift, units.unit = shift, unit
    if unit > 0.0:
        units.floor, units.ceiling = (-1.0, 0.0) if convex else ((low - shift) / unit, (high - shift) / unit)
    progress.stage = FITTING if unit > 0.0 and count else ACTING


@kernel
def _learn(state: State, fit: Fit, network: Network, seed: int, sweeps: int) -> None:
    progress = state.progress
    if progress.stage == RESCALING:
        _rescale(state, network, fit.surface.convex, fit.sample.picks)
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
        network = hyperparameters.get("network", "convex" if task.goal == "survive" else "tanh")
        defaults = CONVEX if checks.choice("network", network, ("convex", "tanh")) == "convex" else {}
        return super().configure(task, **{"network": network, **defaults, **hyperparameters})

    def _build(self) -> None:
        config, observed, actions = self.config, self.spaces.observation_size, self.spaces.action_size
        self._convex = config.network == "convex"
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
        return new_critic(self._network, self._convex, self.spaces.action_size, self.config.maximizer)

    def _train(self) -> None:
        state = self._state
        self._simulator.run(_explore, state, self._critic)
        _learn(state, self._fit, self._network, self.seed, self._sweeps_per_call)

    def _unfinished(self) -> bool:
        return bool(self._state.progress["stage"] != ACTING)

    def _returns(self, outputs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        link: Any = squash if self._convex else np.asarray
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
