"""NM-SARSA (Nichols and Dracopoulos 2014): SARSA on one Q network, with actions by Newton's method."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.agents.action_value import ActionValueAgent, action_value
from fastrl.agents.config import setting
from fastrl.agents.online import PROGRESS, OnlineConfig, explore, observe, reward_scale, take_reward
from fastrl.agents.policy import greedy
from fastrl.envs import Task
from fastrl.envs.batch import DIVERGED, Batch, ended, halt, running, step
from fastrl.kernels import newton
from fastrl.kernels.jit import Record, helper, implements, kernel
from fastrl.kernels.scaling import Scaler
from fastrl.kernels.shallow import Network, backpropagate, draw_weights, forward, zero_network
from fastrl.kernels.simd import aligned_zeros

MAXIMIZERS = ("newton", "newton-printed")
PRINTED = MAXIMIZERS.index("newton-printed")


@dataclasses.dataclass(frozen=True, kw_only=True)
class NMSarsaConfig(OnlineConfig):
    maximizer: str = setting("newton", checks.choice, MAXIMIZERS)
    """"newton" is the safeguarded method, and "newton-printed" the paper's Algorithm 1."""

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        if task.spaces.action_size > 1:
            raise ValueError(f"nm-sarsa takes one action, but {task.name} has {task.spaces.action_size}")


class Critic(NamedTuple):
    """Q, whose inputs are the scaled observation and then the action."""

    network: Network
    maximizer: int
    hidden: np.ndarray  # scratch


class State(NamedTuple):
    config: Record
    progress: Record
    stream: Record
    scaler: Scaler
    critic: Critic
    velocity: Network
    inputs: np.ndarray  # (2, inputs): the pair (s, a) that is about to be tried, and the pair after it
    error: np.ndarray  # scratch


@helper
def _best_action(critic: Critic, x: np.ndarray) -> float:
    network = critic.network
    observed = len(network.hidden) - 2
    newton.fix_state(network, x, observed, critic.hidden)
    section = newton.Section(critic.hidden, network.hidden[observed], network.output[0], network.units)
    action, value = newton.printed(section) if critic.maximizer == PRINTED else newton.safeguarded(section)
    return action if math.isfinite(value) else math.nan


@implements(greedy, Critic)
def _greedy(critic: Critic, inputs: np.ndarray, count: int, actions: np.ndarray) -> None:
    for row in range(count):
        actions[row, 0] = _best_action(critic, inputs[row])


@implements(action_value, Critic)
def _action_value(critic: Critic, x: np.ndarray) -> float:
    return forward(critic.network, x, critic.hidden)


@helper
def _choose(batch: Batch, state: State, observation: np.ndarray, x: np.ndarray) -> None:
    """Fill x with the observation and the action to take there."""
    observe(state.scaler, observation, batch.frame.steps, x)
    x[len(observation)] = explore(state.config, state.progress, batch, state.stream, _best_action(state.critic, x))


@kernel
def _train(batch: Batch, state: State) -> None:
    """Q(s, a) moves toward r + gamma Q(s', a'), where a' is the action that is taken next."""
    config, progress, critic, slot = state.config, state.progress, state.critic, batch.slots[0]
    now, after = state.inputs[0], state.inputs[1]
    observed = batch.observation.shape[1]
    while running(batch):
        if not progress.in_episode:
            _choose(batch, state, batch.observation[0], now)
        step(batch, state.inputs, observed)
        target = take_reward(config, progress, slot)
        if not slot.terminated:
            _choose(batch, state, batch.last[0] if slot.truncated else batch.observation[0], after)
            target += config.gamma * forward(critic.network, after, critic.hidden)
        state.error[0] = config.learning_rate * (target - forward(critic.network, now, critic.hidden))
        if not math.isfinite(state.error[0]):
            halt(batch.frame, 0, DIVERGED)
        backpropagate(critic.network, state.velocity, now, critic.hidden, state.error, config.momentum)
        progress.in_episode = not ended(slot)
        for i in range(len(now)):
            now[i] = after[i]


class NMSarsa(ActionValueAgent):
    """Online SARSA with no actor: each action maximises the Q network by Newton's method."""

    name = "nm-sarsa"
    config_type = NMSarsaConfig

    def _build(self) -> None:
        config = self.config
        inputs = self.spaces.observation_size + self.spaces.action_size
        self._network, velocity = (zero_network(inputs, config.net_arch[0], 1) for _ in range(2))
        draw_weights(self._network, self._stream, config.hidden_init, config.output_init)
        self._progress = np.zeros(1, PROGRESS)
        self._state = State(
            config.record(),
            self._progress[0],
            self._stream,
            self._scaler,
            self._model(),
            velocity,
            np.zeros((2, inputs), np.float32),
            np.zeros(1, np.float32),
        )

    def _model(self) -> Critic:
        scratch = aligned_zeros(self._network.hidden.shape[1])
        return Critic(self._network, MAXIMIZERS.index(self.config.maximizer), scratch)

    def _train(self) -> None:
        self._simulator.run(_train, self._state)

    def _value_scale(self) -> Any:
        return reward_scale(self.config, self._progress.view(np.recarray)[0])

    def _forget_episodes(self) -> None:
        self._progress["in_episode"] = 0

    def _arrays(self) -> dict[str, np.ndarray]:
        state = self._state
        own = {"progress": self._progress, "inputs": state.inputs[0]}
        return own | self._network.arrays("q") | state.velocity.arrays("q_velocity")
