"""The loop that PPO, TRPO and LFA-NPG share: fill a rollout, update on it, and begin again."""

import abc
import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.agents.agent import Agent
from fastrl.agents.config import ScheduledConfig, setting
from fastrl.agents.policy import ROWS
from fastrl.agents.rollout import Rollout, adjust_search, collect, exploration_hold, new_rollout, predict, rescale
from fastrl.envs import Task
from fastrl.envs.batch import DIVERGED, Batch, halt, running
from fastrl.kernels.advantage import TERMINAL
from fastrl.kernels.jit import Record, helper, kernel
from fastrl.kernels.mlp import MLP
from fastrl.kernels.scaling import Scaler

REPORTS = 128
REPORT = np.dtype(
    [("steps", "i8")]
    + [(name, "f8") for name in ("kl", "clip_fraction", "entropy", "explained_variance", "value_loss")]
)
WORK = 2e8
"""Samples times weights that one call of the kernel may get through: some tens of milliseconds."""
MIN_LOG_STD, MAX_LOG_STD = -7.0, 5.0

# What a stage of an update returns.
MORE, FINISHED, FAILED = 0, 1, 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class OnPolicyConfig(ScheduledConfig):
    n_envs: int = setting(8, checks.integer, 1, 65_536)
    n_steps: int = setting(256, checks.integer, 1)
    """Steps of each environment in a rollout."""
    gae_lambda: float = setting(0.95, checks.real, 0.0, 1.0)
    log_std_init: float = setting(-0.5, checks.real, MIN_LOG_STD, MAX_LOG_STD)
    """The log of a Gaussian policy's first sigma, in units of half the action range."""
    exploration_hold: float | None = setting(None, checks.real, 1.0)
    """For how many steps, on average, a random draw of the policy is kept. Longer holds explore farther.
    By default 1, and up to 16 while the reward has never varied."""

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        size = self.n_envs * self.n_steps
        if size < 2:
            raise ValueError("n_envs * n_steps must be at least 2: one step has nothing to be compared with")
        per_step = 24 * (task.spaces.observation_size + task.spaces.action_size) + 80
        checks.fits_in_memory(f"a rollout of n_envs * n_steps = {size:,} steps", size * per_step)


class Loop(NamedTuple):
    config: Record
    stream: Record
    scaler: Scaler
    rollout: Rollout
    reports: np.ndarray  # a REPORT for each update since Python last looked
    reported: np.ndarray  # (1,): their number
    work: tuple[float, float]  # of one step of the batch, and of one stage of an update


@helper
def update(learner: Any, loop: Loop, report: Record) -> int:
    """Do stage `progress.stage` of the update on a full rollout. Returns MORE, FINISHED or FAILED."""
    raise NotImplementedError


@helper
def act_greedily(actor: Any, inputs: np.ndarray, count: int, actions: np.ndarray) -> None:
    """`greedy` for any actor: the likeliest discrete action, or the Gaussian's mean."""
    for row in range(count):
        for i in range(len(actor.block) - actions.shape[1] - 3):
            actor.block[i, row] = inputs[row, i]
    predict(actor, count)
    y = actor.outputs
    for row in range(count):
        if actor.discrete:
            best = 0
            for i in range(1, len(y)):
                best = i if y[i, row] > y[best, row] else best
            actions[row, 0] = best if math.isfinite(y[best, row]) else math.nan
        else:
            for j in range(actions.shape[1]):
                actions[row, j] = y[j, row]


@helper
def floor_log_std(network: MLP) -> None:
    """Keep a Gaussian policy's sigmas from sinking to where float32 loses the noise."""
    last = network.layers[len(network.layers) - 1]
    for i in range(last.biases + last.outputs, last.biases + last.units):
        network.weights[i] = max(network.weights[i], MIN_LOG_STD)


@kernel
def _train(batch: Batch, loop: Loop, learner: Any) -> None:
    """The scaling is fixed from the start of a rollout to the end of its update, so that both see one policy.

    The first rollout is scaled by its own statistics: until then the policy ignores what it observes.
    """
    rollout, progress, work = loop.rollout, loop.rollout.progress, 0.0
    while work < WORK and loop.reported[0] < REPORTS:
        if progress.filled < len(rollout.rewards):
            if not running(batch):
                return
            collect(batch, rollout, learner.actor, loop.scaler, loop.stream, exploration_hold(rollout, loop.config))
            work += loop.work[0]
            continue
        report = loop.reports[loop.reported[0]]
        if progress.stage == 0:
            report.steps = batch.frame.steps
            adjust_search(rollout)
            if progress.updates == 0:
                rescale(rollout, loop.scaler, True)
        outcome = update(learner, loop, report)
        progress.stage += 1
        work += loop.work[1]
        if outcome == FAILED:
            halt(batch.frame, 0, DIVERGED)
        if outcome == FINISHED:
            if progress.updates > 0:
                rescale(rollout, loop.scaler, False)
            progress.filled = progress.cuts = progress.stage = 0
            progress.updates += 1
            loop.reported[0] += 1


class OnPolicyAgent(Agent):
    takes_discrete_actions = True

    _learner: Any

    def _build_loop(self, weights: int, stage_samples: float) -> None:
        """`stage_samples`: roughly how many samples one stage of the update passes through the `weights`."""
        config = self.config
        rollout = new_rollout(config.n_envs, config.n_steps, len(self._scaler.mean), self.spaces.action_size)
        work = float(max(config.n_envs, 8) * weights), float(stage_samples * weights)
        reports = np.zeros(REPORTS + 1, REPORT)
        self._loop = Loop(config.record(), self._stream, self._scaler, rollout, reports, np.zeros(1, np.int64), work)
        self._check_interval = len(rollout.rewards)

    @abc.abstractmethod
    def _actor(self, samples: int) -> Any:
        """The actor, with scratch arrays for so many samples."""

    @abc.abstractmethod
    def _values(self, inputs: np.ndarray) -> np.ndarray:
        """The critic's values of scaled observations."""

    def value(self, observation: Any) -> Any:
        """The discounted return that the critic expects from one observation or a batch, in the plant's units."""
        inputs, single = self._scaled(observation)
        values = self._values(inputs)
        return float(values[0]) if single else values

    def _model(self) -> Any:
        return self._actor(ROWS)

    def _train(self) -> None:
        self._simulator.run(_train, self._loop, self._learner)

    def _unfinished(self) -> bool:
        rollout = self._loop.rollout
        return bool(rollout.progress["filled"] == len(rollout.rewards))

    def _forget_episodes(self) -> None:
        rollout = self._loop.rollout
        rollout.progress["filled"] = rollout.progress["cuts"] = rollout.progress["stage"] = 0
        rollout.noise[:] = np.nan

    def _take_diagnostics(self) -> np.ndarray | None:
        reports, count = self._loop.reports, self._loop.reported[0]
        if not count:
            return None
        rows = reports[:count].copy()
        reports[0], self._loop.reported[0] = reports[count], 0  # that of an update under way
        return rows

    def _check_restored(self) -> None:
        rollout = self._loop.rollout
        filled, cuts, size = rollout.progress["filled"], rollout.progress["cuts"], len(rollout.rewards)
        counters_fit = 0 <= cuts <= filled < size and filled % self.config.n_envs == 0 == rollout.progress["stage"]
        if not counters_fit or rollout.successors.min() < TERMINAL or rollout.successors.max() >= 2 * size:
            raise ValueError("its rollout's counters are out of range")
