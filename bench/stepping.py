"""Stepping a task with no learner."""

import numpy as np

import fastrl
from fastrl.envs.batch import restart_all, step
from fastrl.envs.simulator import Simulator
from fastrl.kernels.jit import kernel
from fastrl.kernels.random import below, new_stream, uniform


@kernel
def _wander(batch, stream, actions, choices, rounds):
    for _ in range(rounds):
        for row in range(len(actions)):
            actions[row, 0] = below(stream, choices) if choices else uniform(stream, -1.0, 1.0)
        step(batch, actions, 0)
        batch.frame.logged = 0


def random_stepper(env, count):
    """A function that takes so many rounds of random actions in `count` environments, resetting as they end."""
    task = fastrl.make(env)
    simulator, stream = Simulator(task, count), new_stream(0)
    actions = np.zeros((count, task.spaces.action_size), np.float32)
    simulator.run(restart_all, 0, 0, 0)
    return lambda rounds: simulator.run(_wander, stream, actions, task.spaces.choices, rounds)
