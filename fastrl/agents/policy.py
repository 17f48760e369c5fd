"""The greedy policy of any agent, compiled: acting on observations, and playing whole episodes."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrl.envs import Task
from fastrl.envs.batch import EPISODE, Batch, advance, ended, record_episode, restart, restart_all, set_action
from fastrl.envs.simulator import Simulator
from fastrl.envs.spaces import from_unit
from fastrl.kernels.jit import Record, helper, kernel, locked_kernel
from fastrl.kernels.scaling import Scaler, standardize

ROWS = 24
"""Observations that a policy takes at once."""
CHUNK_SECONDS = 0.01
"""How long a kernel may run before Python looks for Ctrl-C."""

NOT_FINITE_OBSERVATION, NOT_FINITE_ACTION = 1, 2


class Policy(NamedTuple):
    """It shares the agent's weights and has scratch arrays of its own."""

    model: Any  # a named tuple that implements `greedy`
    scaler: Scaler
    bounds: np.ndarray
    inputs: np.ndarray  # (ROWS, padded): scaled observations, with room for the actions after them
    actions: np.ndarray  # (ROWS, action_size): in [-1, 1], or the index of a discrete choice


@helper
def greedy(model: Any, inputs: np.ndarray, count: int, actions: np.ndarray) -> None:
    """Write the best action for each of the first `count` rows of `inputs`. Each learner implements it."""
    raise NotImplementedError


@locked_kernel
def act(policy: Policy, observations: np.ndarray, discrete: bool, actions: np.ndarray) -> int:
    """Fill in `actions`: in the plant's units, or indices if `discrete`. Returns 0, or what was not finite."""
    for first in range(0, len(observations), ROWS):
        count = min(ROWS, len(observations) - first)
        for row in range(count):
            for i in range(observations.shape[1]):
                if not math.isfinite(observations[first + row, i]):
                    return NOT_FINITE_OBSERVATION
            standardize(policy.scaler, observations[first + row], policy.inputs[row])
        greedy(policy.model, policy.inputs, count, policy.actions)
        for row in range(count):
            for j in range(actions.shape[1]):
                action = policy.actions[row, j]
                if math.isnan(action):
                    return NOT_FINITE_ACTION
                actions[first + row, j] = action if discrete else from_unit(policy.bounds, j, action)
    return 0


@locked_kernel
def standardized(scaler: Scaler, observations: np.ndarray, inputs: np.ndarray) -> None:
    for row in range(len(observations)):
        standardize(scaler, observations[row], inputs[row])


GAME = np.dtype([(name, np.int64) for name in ("seed", "purpose", "next", "stop", "live")])


@kernel
def _play(batch: Batch, policy: Policy, game: Record, seats: np.ndarray, results: np.ndarray, steps: int) -> None:
    """Advance episodes game.next .. game.stop - 1 by up to `steps` rounds.

    Episode k has its own random streams and result, so that none is favoured for ending early. `seats`
    has rows (environment, episode), of which the first game.live are being played.
    """
    for _ in range(steps):
        while game.live < len(seats) and game.next < game.stop:
            seats[game.live, 1] = game.next
            restart(batch, seats[game.live, 0], game.seed, game.purpose, game.next)
            game.live += 1
            game.next += 1
        if game.live == 0:
            return
        for seat in range(game.live):
            standardize(policy.scaler, batch.observation[seats[seat, 0]], policy.inputs[seat])
        greedy(policy.model, policy.inputs, game.live, policy.actions)
        span = game.live  # environments to step in one call, which must be next to one another
        for seat in range(game.live):
            set_action(batch, policy.bounds, seats[seat, 0], policy.actions[seat], 0)
            span = span if seats[seat, 0] < game.live else 1
        for seat in range(0, game.live, span):
            first = 0 if span > 1 else seats[seat, 0]
            advance(batch, first, first + span)
        for seat in range(game.live - 1, -1, -1):
            row = seats[seat, 0]
            if ended(batch.slots[row]):
                record_episode(results[seats[seat, 1]], batch.frame, batch.slots[row])
                last = game.live = game.live - 1
                seats[seat, 0], seats[seat, 1], seats[last, 0] = seats[last, 0], seats[last, 1], row


def next_chunk(size: int, done: int, seconds: float) -> int:
    """How much work to ask of a kernel so that it takes about CHUNK_SECONDS, if `done` of `size` took `seconds`."""
    return max(1, min(8 * size, int(done * CHUNK_SECONDS / max(seconds, 1e-9)))) if done else size


class Player:
    """Plays greedy episodes of a task, on environments of its own."""

    def __init__(self, task: Task, episodes: int) -> None:
        self.simulator = Simulator(task, min(episodes, ROWS) if task.compiled else 1)
        self.results = np.zeros(episodes, EPISODE)

    def play(
        self,
        policy: Policy,
        seed: int,
        purpose: int,
        episodes: range,
        between: Callable[[], Any] | None = None,
    ) -> np.ndarray:
        """Play `episodes`, calling `between` now and then. Returns the results up to the last of them."""
        game = np.array([(seed, purpose, episodes.start, episodes.stop, 0)], GAME)[0]
        seats = np.arange(len(self.simulator.batch.slots)).repeat(2).reshape(-1, 2)
        steps = 512 if self.simulator.task.compiled else 1
        while True:
            start = time.perf_counter()
            self.simulator.run(_play, policy, game, seats, self.results, steps)
            steps = next_chunk(steps, steps, time.perf_counter() - start)
            if game["next"] == episodes.stop and not game["live"]:
                break
            if between:
                between()
        return self.results[: episodes.stop]

    def watch(self, policy: Policy, seed: int, purpose: int, episode: int) -> Iterator[None]:
        """Play one episode in a batch of one, pausing after its reset and after each step."""
        self.simulator.run(restart_all, seed, purpose, episode)
        game, seats = np.array([(seed, purpose, 0, 0, 1)], GAME)[0], np.zeros((1, 2), np.int64)
        yield
        while game["live"]:
            self.simulator.run(_play, policy, game, seats, self.results, 1)
            yield

    def close(self) -> None:
        self.simulator.driver.close()
