"""What the agents that learn a Q function share: the choice of maximiser, the greedy policy and `q_value`."""

import abc
import dataclasses
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents.agent import Agent
from fastrl.agents.config import Config, setting
from fastrl.agents.policy import Policy, greedy
from fastrl.envs import Task
from fastrl.kernels.jit import implements, locked_kernel
from fastrl.kernels.maximizers import MAXIMIZERS, Critic, best_action
from fastrl.kernels.newton import activation
from fastrl.kernels.scaling import standardize
from fastrl.kernels.shallow import preactivation
from fastrl.kernels.simd import LANES, load, total


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaximizerConfig(Config):
    maximizer: str = setting("newton", checks.choice, tuple(MAXIMIZERS))
    """"newton" is the safeguarded method, and "newton-printed" the paper's Algorithm 1. "nelder-mead",
    "cross-entropy" and "grid" use no derivatives."""

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        most, size = MAXIMIZERS[self.maximizer].most_actions, task.spaces.action_size
        if size > most:
            limit = "one action" if most == 1 else f"at most {most} actions"
            raise ValueError(f"the maximizer {self.maximizer!r} takes {limit}, but {task.name} has {size}")


@implements(greedy, Critic)
def _greedy(critic: Critic, inputs: np.ndarray, count: int, actions: np.ndarray) -> None:
    for row in range(count):
        best_action(critic, inputs[row], actions[row])


@locked_kernel
def _outputs(policy: Policy, observations: np.ndarray, actions: np.ndarray, values: np.ndarray) -> None:
    x, surface = policy.inputs[0], policy.model.surface
    network = surface.network
    for row in range(len(values)):
        standardize(policy.scaler, observations[row if len(observations) > 1 else 0], x)
        for j in range(actions.shape[1]):
            x[surface.observed + j] = actions[row if len(actions) > 1 else 0, j]
        values[row] = network.offset[0]
        for unit in range(0, network.units, LANES):
            h = activation(preactivation(network, x, len(network.hidden) - 1, unit), surface.convex)[0]
            values[row] += total(h * load(network.output, (0, unit), LANES))


class ActionValueAgent(Agent):
    def q_value(self, observation: Any, action: Any) -> Any:
        """The discounted return that the agent expects, in the plant's units.

        One pair gives a float. A batch of observations, of actions or of both gives an array.
        """
        observations, single = self.spaces.flatten(observation)
        actions = self.spaces.to_unit(action)
        sizes = {len(observations), len(actions)} - {1}
        if len(sizes) > 1:
            raise ValueError(f"there are {len(observations)} observations but {len(actions)} actions")
        if not (np.isfinite(observations).all() and np.isfinite(actions).all()):
            raise ValueError("the observation or the action holds NaN or infinity")
        if np.abs(actions).max(initial=0.0) > 1e6:
            raise ValueError(f"the action is far outside {self.spaces.action}")
        outputs = np.empty(sizes.pop() if sizes else 1)
        _outputs(self._shared_policy, observations, actions, outputs)
        values = self._returns(outputs, observations)
        single = single and len(actions) == 1 and np.ndim(action) <= max(1, len(self.spaces.action_shape))
        return float(values[0]) if single else values

    @abc.abstractmethod
    def _returns(self, outputs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """The network's `outputs` at `observations`, as returns in the plant's units."""
