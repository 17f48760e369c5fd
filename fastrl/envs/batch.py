"""The one environment interface: a batch of environments behind a function pointer.

The function, compiled from a plant or calling back into Python, only resets and steps. Action scaling,
noise, the time limit, the checks for NaN and the log of episodes are here, once, for all of them. A
learner takes a `Batch`, whose type is the same for every task, and so compiles once.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrl.envs.spaces import from_unit
from fastrl.kernels.jit import Record, helper, kernel, large_helper
from fastrl.kernels.pointers import call
from fastrl.kernels.random import STREAM, normal, seed_stream, uniform

# Commands. The function answers by setting DONE; anything else left in its place is a fault.
DONE, STEP, RESET, SEED_AND_RESET = 0, 1, 2, 3
OBSERVE, BAD_STATE, BAD_OBSERVATION, BAD_REWARD, DIVERGED = 4, 5, 6, 7, 8

NEVER = 2**62


def _fields(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


FRAME = np.dtype(
    # The call: do `command` for the environments from `row` up to `stop`. A fault leaves `row` on the culprit.
    _fields("i8", "function command row stop")
    # Where a compiled plant finds its arrays. For a Python environment, `state` is the generator that serves it.
    + _fields("i8", "params state action observation slots backup")
    + _fields("i8", "discrete max_episode_steps")
    + _fields("f8", "gaussian_action_noise uniform_action_noise observation_noise")
    # Totals: steps taken, episodes in the log, and the current run of episodes that lasted the limit.
    + _fields("i8", "steps logged streak")
    # A learner's loop ends when one of them reaches its limit.
    + _fields("i8", "step_limit log_limit streak_limit")
)

SLOT = np.dtype(
    [
        *_fields("f8", "reward total"),  # of the last step, and of the episode so far
        ("length", "i8"),
        ("stream", STREAM),
        ("noise", STREAM),
        *_fields("?", "terminated truncated"),
    ],
    align=True,
)

EPISODE = np.dtype([("total", "f8"), ("length", "i8"), ("steps", "i8"), ("survived", "?")], align=True)


class Batch(NamedTuple):
    frame: Record
    slots: np.ndarray  # a SLOT for each environment
    action: np.ndarray  # (n, action_size), in the plant's units
    bounds: np.ndarray  # (2, action_size)
    observation: np.ndarray  # (n, observation_size): what to act on next
    last: np.ndarray  # where an episode that has just ended left off: the observation before the reset
    log: np.ndarray  # finished EPISODEs


class Halt(Exception):
    """An environment has failed. The frame says which, and how."""


@helper
def halt(frame: Record, row: int, fault: int) -> None:
    frame.row, frame.command = row, fault
    raise Halt


@helper
def _command(batch: Batch, command: int, first: int, stop: int) -> None:
    frame = batch.frame
    frame.command, frame.row, frame.stop = command, first, stop
    call(frame.function, frame)
    if frame.command != DONE:
        raise Halt
    zeta = frame.observation_noise
    for row in range(first, stop):
        for i in range(batch.observation.shape[1]):
            if not math.isfinite(batch.observation[row, i]):
                halt(frame, row, BAD_OBSERVATION)
            if zeta > 0.0:
                batch.observation[row, i] *= uniform(batch.slots[row].noise, 1.0 - zeta, 1.0 + zeta)


@large_helper
def reset(batch: Batch, row: int, command: int) -> None:
    slot = batch.slots[row]
    slot.total, slot.length = 0.0, 0
    _command(batch, command, row, row + 1)


@helper
def restart(batch: Batch, row: int, seed: int, purpose: int, index: int) -> None:
    """Begin an episode on fresh random streams."""
    seed_stream(batch.slots[row].stream, seed, purpose, index)
    seed_stream(batch.slots[row].noise, seed, purpose + 1, index)
    reset(batch, row, SEED_AND_RESET)


@helper
def set_action(batch: Batch, bounds: np.ndarray, row: int, action: np.ndarray, column: int) -> None:
    """Take a learner's action, from `action[column]` on: numbers in [-1, 1], or the index of a discrete choice."""
    for j in range(batch.action.shape[1]):
        value = action[column + j]
        value = bounds[0, 0] + value if batch.frame.discrete else from_unit(bounds, j, value)
        if math.isnan(value):
            halt(batch.frame, row, DIVERGED)
        batch.action[row, j] = value


@helper
def advance(batch: Batch, first: int, stop: int) -> None:
    """Step some environments with the actions in `batch.action`: clipped, and then with noise added."""
    frame = batch.frame
    sigma, spread = frame.gaussian_action_noise, frame.uniform_action_noise
    for row in range(first, stop):
        batch.slots[row].length += 1
        for j in range(batch.action.shape[1]):
            low, high = batch.bounds[0, j], batch.bounds[1, j]
            action = max(min(batch.action[row, j], high), low)
            if sigma > 0.0:
                action += 0.5 * (high - low) * sigma * normal(batch.slots[row].noise)
            if spread > 0.0:
                action += 0.5 * (high - low) * uniform(batch.slots[row].noise, -spread, spread)
            batch.action[row, j] = action
    _command(batch, STEP, first, stop)
    for row in range(first, stop):
        slot = batch.slots[row]
        if not math.isfinite(slot.reward):
            halt(frame, row, BAD_REWARD)
        slot.total += slot.reward
        slot.truncated |= slot.length >= frame.max_episode_steps


@helper
def ended(slot: Record) -> bool:
    return bool(slot.terminated | slot.truncated)


@helper
def survived(frame: Record, slot: Record) -> bool:
    """Whether an episode that has ended lasted the time limit. A Python environment may truncate sooner."""
    return not slot.terminated and (slot.length >= frame.max_episode_steps or frame.max_episode_steps == NEVER)


@helper
def record_episode(episode: Record, frame: Record, slot: Record) -> None:
    episode.total, episode.length, episode.survived = slot.total, slot.length, survived(frame, slot)


@helper
def step(batch: Batch, actions: np.ndarray, column: int) -> None:
    """One training step of every environment, whose action is its row of `actions`, from `column` on.

    The slots then hold the reward and flags. Where an episode has ended it is logged, its final
    observation is in `batch.last`, and `batch.observation` has the first of the next episode.
    """
    frame, count = batch.frame, len(batch.slots)
    for row in range(count):
        set_action(batch, batch.bounds, row, actions[row], column)
    advance(batch, 0, count)
    frame.steps += count
    for row in range(count):
        slot = batch.slots[row]
        if ended(slot):
            record_episode(batch.log[frame.logged], frame, slot)
            batch.log[frame.logged].steps = frame.steps
            frame.logged += 1
            if frame.streak < frame.streak_limit:  # a later row must not undo a success that ends the run
                frame.streak = frame.streak + 1 if survived(frame, slot) else 0
            for i in range(batch.observation.shape[1]):
                batch.last[row, i] = batch.observation[row, i]
            reset(batch, row, RESET)


@helper
def running(batch: Batch) -> bool:
    """Whether a learner may call `step` again before it returns to Python."""
    frame = batch.frame
    room = frame.steps + len(batch.slots) <= frame.step_limit and frame.logged < frame.log_limit
    return bool(room and frame.streak < frame.streak_limit)


@kernel
def restart_all(batch: Batch, seed: int, purpose: int, first_index: int) -> None:
    for row in range(len(batch.slots)):
        restart(batch, row, seed, purpose, first_index + row)
