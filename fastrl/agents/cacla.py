"""CACLA+Var (van Hasselt and Wiering 2007): an actor that moves toward actions that did better than expected."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.agents.agent import Agent
from fastrl.agents.config import positive, scheduled, setting
from fastrl.agents.online import PROGRESS, OnlineConfig, explore, observe, reward_scale, take_reward
from fastrl.agents.policy import greedy
from fastrl.envs.batch import DIVERGED, Batch, ended, halt, running, step
from fastrl.kernels.jit import Record, helper, implements, kernel
from fastrl.kernels.scaling import Scaler
from fastrl.kernels.shallow import (
    Network,
    activate,
    backpropagate,
    draw_weights,
    forward,
    read_out,
    zero_network,
)
from fastrl.kernels.simd import aligned_zeros


@dataclasses.dataclass(frozen=True, kw_only=True)
class CACLAConfig(OnlineConfig):
    actor_learning_rate: float | None = setting(None, positive)
    """The actor's weight step, if it is not to be the critic's `learning_rate`."""
    variance_rate: float = setting(0.001, checks.real, 1e-6, 1.0)
    """The paper's beta: how fast the running variance of the TD error forgets."""


class Actor(NamedTuple):
    network: Network
    hidden: np.ndarray  # scratch


class State(NamedTuple):
    config: Record
    progress: Record
    stream: Record
    scaler: Scaler
    actor: Actor
    actor_velocity: Network
    critic: Network
    critic_velocity: Network
    inputs: np.ndarray  # (2, observation_size): the scaled observation, and the next
    action: np.ndarray  # (1, action_size), scratch
    errors: np.ndarray  # scratch


@helper
def _propose(actor: Actor, x: np.ndarray, action: np.ndarray) -> None:
    activate(actor.network, x, actor.hidden)
    for k in range(len(action)):
        action[k] = read_out(actor.network, actor.hidden, k)


@implements(greedy, Actor)
def _greedy(actor: Actor, inputs: np.ndarray, count: int, actions: np.ndarray) -> None:
    for row in range(count):
        _propose(actor, inputs[row], actions[row])


@helper
def _reinforce(state: State, x: np.ndarray, delta: float, share: float) -> None:
    """var = (1 - beta) var + beta delta^2; the actor moves toward the action ceil(delta / sqrt(var)) times."""
    config, progress, actor, errors = state.config, state.progress, state.actor, state.errors
    progress.variance += config.variance_rate * (delta * delta - progress.variance)
    if delta > 0.0 and progress.variance > 0.0:
        rate = config.actor_learning_rate if config.actor_learning_rate > 0.0 else config.learning_rate
        for _ in range(math.ceil(delta / math.sqrt(progress.variance))):
            _propose(actor, x, errors)
            for k in range(len(errors)):
                errors[k] = share * rate * (state.action[0, k] - errors[k])
            backpropagate(actor.network, state.actor_velocity, x, actor.hidden, errors, config.momentum)


@kernel
def _train(batch: Batch, state: State) -> None:
    """V(s) moves by the TD error delta = r + gamma V(s') - V(s), and the actor learns where delta > 0."""
    config, progress, slot, hidden = state.config, state.progress, batch.slots[0], state.actor.hidden
    now, after, action = state.inputs[0], state.inputs[1], state.action[0]
    while running(batch):
        if not progress.in_episode:
            observe(state.scaler, batch.observation[0], batch.frame.steps, now)
        _propose(state.actor, now, action)
        for k in range(len(action)):
            action[k] = explore(config, progress, batch, state.stream, action[k])
        step(batch, state.action, 0)
        delta = take_reward(config, progress, slot)
        if not slot.terminated:
            observe(
                state.scaler,
                batch.last[0] if slot.truncated else batch.observation[0],
                batch.frame.steps,
                after,
            )
            delta += config.gamma * forward(state.critic, after, hidden)
        delta -= forward(state.critic, now, hidden)
        share = scheduled(config, batch.frame.steps)
        state.errors[0] = share * config.learning_rate * delta
        if not math.isfinite(state.errors[0] + delta * delta):
            halt(batch.frame, 0, DIVERGED)
        backpropagate(state.critic, state.critic_velocity, now, hidden, state.errors, config.momentum)
        _reinforce(state, now, delta, share)
        progress.in_episode = not ended(slot)
        for i in range(len(now)):
            now[i] = after[i]


@kernel
def _values(critic: Network, inputs: np.ndarray, hidden: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(values)):
        values[row] = forward(critic, inputs[row], hidden)


class CACLA(Agent):
    """The continuous actor-critic learning automaton, with its variance rule: the Newton paper's baseline."""

    name = "cacla"
    config_type = CACLAConfig

    def _build(self) -> None:
        config, observed, actions = self.config, self.spaces.observation_size, self.spaces.action_size
        self._actor, actor_velocity, critic, critic_velocity = (
            zero_network(observed, config.net_arch[0], outputs) for outputs in (actions, actions, 1, 1)
        )
        for network in self._actor, critic:
            draw_weights(network, self._stream, config.hidden_init, config.output_init)
        self._progress = np.zeros(1, PROGRESS)
        self._progress["variance"] = 1.0
        self._state = State(
            config.record(),
            self._progress[0],
            self._stream,
            self._scaler,
            self._model(),
            actor_velocity,
            critic,
            critic_velocity,
            np.zeros((2, observed), np.float32),
            np.zeros((1, actions), np.float32),
            np.zeros(actions, np.float32),
        )

    def _model(self) -> Actor:
        return Actor(self._actor, aligned_zeros(self._actor.hidden.shape[1]))

    def _train(self) -> None:
        self._simulator.run(_train, self._state)

    def value(self, observation: Any) -> Any:
        """The discounted return that the critic expects from one observation or a batch, in the plant's units."""
        inputs, single = self._scaled(observation)
        values = np.empty(len(inputs))
        _values(self._state.critic, inputs, self._model().hidden, values)
        values *= reward_scale(self.config, self._progress.view(np.recarray)[0])
        return float(values[0]) if single else values

    def _forget_episodes(self) -> None:
        self._progress["in_episode"] = 0

    def _arrays(self) -> dict[str, np.ndarray]:
        state = self._state
        own = {"progress": self._progress, "inputs": state.inputs[0]}
        actor = self._actor.arrays("actor") | state.actor_velocity.arrays("actor_velocity")
        return own | actor | state.critic.arrays("critic") | state.critic_velocity.arrays("critic_velocity")
