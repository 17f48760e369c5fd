"""A plant of one's own, in kelvin and watts: train on it, and see how the controller copes with other loads.

It can be swept too: python -m fastrl.sweep --algo ppo lfa-npg --env examples/oven.py:oven --steps 50000 --out DIR
"""

import gymnasium

import fastrl


def reset(state, params, rng):
    state[0] = state[1] = rng.uniform(400.0, 480.0)  # the element's temperature and the load's


def step(state, action, params, rng):
    flow = 60.0 * (state[0] - state[1])
    state[0] += params.dt * (action[0] - flow) / 2000.0
    state[1] += params.dt * (flow - params.loss * (state[1] - 290.0)) / params.load
    return -abs(state[1] - 450.0), False


oven = fastrl.Plant(
    name="oven",
    reset=reset,
    step=step,
    state_size=2,
    action_space=gymnasium.spaces.Box(0.0, 10_000.0, (1,)),
    max_episode_steps=150,
    params={"load": 5000.0, "loss": 15.0, "dt": 5.0},  # J/K, W/K, s
)

if __name__ == "__main__":
    agent = fastrl.LFANPG(oven, seed=0)
    agent.learn(steps=100_000)
    print(fastrl.robustness(agent, {"load": [2500, 5000, 10_000], "loss": [10, 15, 20]}))
    fastrl.plot.trajectory(fastrl.record(agent), "oven.png", labels=["element (K)", "load (K)"])
