"""NM-SARSA (Nichols and Dracopoulos 2014): SARSA on one Q network, with actions by Newton's method."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from fastrl.agents.action_value import ActionValueAgent, MaximizerConfig
from fastrl.agents.config import scheduled
from fastrl.agents.online import PROGRESS, OnlineConfig, explore, observe, reward_scale, take_reward
from fastrl.envs.batch import DIVERGED, Batch, ended, halt, running, step
from fastrl.kernels.jit import Record, helper, kernel
from fastrl.kernels.maximizers import Critic, best_action, new_critic
from fastrl.kernels.scaling import Scaler
from fastrl.kernels.shallow import Network, backpropagate, draw_weights, forward, zero_network


@dataclasses.dataclass(frozen=True, kw_only=True)
class NMSarsaConfig(OnlineConfig, MaximizerConfig):
    pass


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
def _choose(batch: Batch, state: State, observation: np.ndarray, x: np.ndarray) -> None:
    """Fill x with the observation and the action to take there."""
    observe(state.scaler, observation, batch.frame.steps, x)
    action = x[len(observation) :]
    best_action(state.critic, x, action)
    for i in range(len(action)):
        action[i] = explore(state.config, state.progress, batch, state.stream, action[i])


@kernel
def _train(batch: Batch, state: State) -> None:
    """Q(s, a) moves toward r + gamma Q(s', a'), where a' is the action that is taken next."""
    config, progress, critic, slot = state.config, state.progress, state.critic, batch.slots[0]
    now, after = state.inputs[0], state.inputs[1]
    network, observed = critic.surface.network, critic.surface.observed
    while running(batch):
        if not progress.in_episode:
            _choose(batch, state, batch.observation[0], now)
        step(batch, state.inputs, observed)
        target = take_reward(config, progress, slot)
        if not slot.terminated:
            _choose(batch, state, batch.last[0] if slot.truncated else batch.observation[0], after)
            target += config.gamma * forward(network, after, critic.hidden)
        rate = config.learning_rate * scheduled(config, batch.frame.steps)
        state.error[0] = rate * (target - forward(network, now, critic.hidden))
        if not math.isfinite(state.error[0]):
            halt(batch.frame, 0, DIVERGED)
        backpropagate(network, state.velocity, now, critic.hidden, state.error, config.momentum)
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
        return new_critic(self._network, False, self.spaces.action_size, self.config.maximizer)

    def _train(self) -> None:
        self._simulator.run(_train, self._state)

    def _returns(self, outputs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        return outputs * reward_scale(self.config, self._progress.view(np.recarray)[0])

    def _forget_episodes(self) -> None:
        self._progress["in_episode"] = 0

    def _arrays(self) -> dict[str, np.ndarray]:
        state = self._state
        own = {"progress": self._progress, "inputs": state.inputs[0]}
        return own | self._network.arrays("q") | state.velocity.arrays("q_velocity")
