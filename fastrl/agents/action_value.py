"""`q_value`, for the agents that learn a Q function."""

import abc
from typing import Any

import numpy as np

from fastrl.agents.agent import Agent
from fastrl.agents.policy import Policy
from fastrl.kernels.jit import helper, locked_kernel
from fastrl.kernels.scaling import standardize


@helper
def action_value(model: Any, x: np.ndarray) -> float:
    """Q at x, the scaled observation followed by the action. Each such learner implements it."""
    raise NotImplementedError


@locked_kernel
def _action_values(policy: Policy, observations: np.ndarray, actions: np.ndarray, values: np.ndarray) -> None:
    x = policy.inputs[0]
    for row in range(len(values)):
        standardize(policy.scaler, observations[row if len(observations) > 1 else 0], x)
        for j in range(actions.shape[1]):
            x[observations.shape[1] + j] = actions[row if len(actions) > 1 else 0, j]
        values[row] = action_value(policy.model, x)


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
        values = np.empty(sizes.pop() if sizes else 1)
        _action_values(self._shared_policy, observations, actions, values)
        values *= self._value_scale()
        single = single and len(actions) == 1 and np.ndim(action) <= max(1, len(self.spaces.action_shape))
        return float(values[0]) if single else values

    @abc.abstractmethod
    def _value_scale(self) -> float:
        """What turns `action_value` into the plant's units of reward."""
