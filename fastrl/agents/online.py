"""What NM-SARSA and CACLA share: the paper's network settings and exploration, and step-by-step scaling."""

import dataclasses
from typing import Self

import numpy as np

from fastrl import checks
from fastrl.agents.config import ScheduledConfig, layers, positive, setting
from fastrl.envs import Task
from fastrl.envs.batch import Batch, ended
from fastrl.kernels.jit import Record, helper
from fastrl.kernels.random import normal
from fastrl.kernels.scaling import Scaler, refresh, standardize, track

REFRESH_STEPS = 64
"""The observation scaling is renewed at every step up to this one, and then at its multiples."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnlineConfig(ScheduledConfig):
    gamma: float = setting(0.9, checks.real, 0.0, 1.0)
    learning_rate: float | None = setting(None, positive)
    """The weight step: the paper's learn rate times its RL step size alpha. By default 0.5 / (units + inputs)."""
    momentum: float = setting(0.75, checks.real, 0.0, 1.0, "[)")
    net_arch: tuple[int, ...] = setting((12,), layers, 1, 1)
    """The width of the one tanh layer."""
    hidden_init: float = setting(0.5, positive)
    """The hidden layer's weights and biases start uniform within plus or minus this."""
    output_init: float = setting(0.25, positive)
    """Likewise the output weights."""
    exploration: float = setting(0.4, checks.real, 0.0)
    """The sigma of Gaussian exploration, as a share of half the action range."""
    exploration_decay: float = setting(0.0, checks.real, 0.0, 1.0)
    """The share of that sigma that is lost with each step of an episode."""
    greedy_every: int = setting(0, checks.integer)
    """Every so many episodes, one has no exploration; 0 for never."""
    explore_after_success: bool = setting(True, checks.flag)
    """If False, exploration ends for good once an episode has lasted the whole limit."""

    def for_task(self, task: Task) -> Self:
        # The squared gradient, and with it the risk of overshooting, grows with both numbers.
        size = self.net_arch[0] + task.spaces.observation_size + task.spaces.action_size
        return self if self.learning_rate else dataclasses.replace(self, learning_rate=0.5 / size)


PROGRESS = np.dtype(
    [
        ("episodes", "i8"),
        ("succeeded", "i8"),
        ("in_episode", "i8"),  # whether the current observation has been taken in
        ("discounted", "f8"),  # the discounted sum of past rewards, and the greatest size that it has had
        ("peak", "f8"),
        ("variance", "f8"),  # of CACLA's TD error
    ]
)


@helper
def observe(scaler: Scaler, observation: np.ndarray, steps: int, inputs: np.ndarray) -> None:
    track(scaler, observation)
    if steps < REFRESH_STEPS or steps % REFRESH_STEPS == 0:
        refresh(scaler)
    standardize(scaler, observation, inputs)


@helper
def reward_scale(config: Record, progress: Record) -> float:
    """What rewards are divided by: the peak of their discounted sum, which keeps values within about +-1."""
    return progress.peak if config.normalize_rewards and progress.peak > 0.0 else 1.0


@helper
def take_reward(config: Record, progress: Record, slot: Record) -> float:
    """Account for the step just taken, and return its scaled reward."""
    progress.discounted = config.gamma * progress.discounted + slot.reward
    progress.peak = max(progress.peak, abs(progress.discounted))
    if slot.terminated:
        progress.discounted = 0.0
    if ended(slot):
        progress.episodes += 1
        progress.succeeded |= not slot.terminated
    return slot.reward / reward_scale(config, progress)


@helper
def explore(config: Record, progress: Record, batch: Batch, stream: Record, action: float) -> float:
    """`action` plus the noise that the schedule has for the next step, clipped to [-1, 1]."""
    sigma = config.exploration * (1.0 - config.exploration_decay * batch.slots[0].length)
    greedy_episode = config.greedy_every > 0 and (progress.episodes + 1) % config.greedy_every == 0
    if sigma > 0.0 and not greedy_episode and (config.explore_after_success or not progress.succeeded):
        action += sigma * normal(stream)
    return max(min(action, 1.0), -1.0)
