"""Stable-Baselines3 and sb3-contrib. The tuned settings are those of the RL Baselines3 Zoo."""

import math
import statistics
import time

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from bench.peers import work
from bench.timing import seconds, side_by_side

torch.set_num_threads(1)
torch.distributions.Distribution.set_default_validate_args(False)

TUNED = {
    "CartPole-v1": {"n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
    | {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
    "Acrobot-v1": {"n_envs": 16, "n_steps": 256, "n_epochs": 4, "gae_lambda": 0.94, "normalize": True},
    "Pendulum-v1": {
        "n_envs": 4,
        "n_steps": 1024,
        "gamma": 0.9,
        "learning_rate": 1e-3,
        "use_sde": True,
        "sde_sample_freq": 4,
    },
}


def _model(kind, task, seed=0, n_envs=1, normalize=False, **settings):
    env = make_vec_env(task, n_envs, seed)
    return kind("MlpPolicy", VecNormalize(env) if normalize else env, seed=seed, device="cpu", **settings)


def _rate(model, rollouts=4):
    return rollouts * work.ROLLOUT / side_by_side(lambda: model.learn(rollouts * work.ROLLOUT), rounds=3)[0]


def ppo_rate(task):
    return _rate(_model(stable_baselines3.PPO, task, **work.PPO))


def trpo_rate(task):
    import sb3_contrib

    return _rate(_model(sb3_contrib.TRPO, task, **work.TRPO))


class _UntilSolved(BaseCallback):
    """Checks before each rollout, giving up early when it is hopeless, and keeps the time that this takes."""

    def __init__(self, task):
        super().__init__()
        self.task, self.solved, self.checking = task, False, 0.0
        self.envs = [gymnasium.make(task) for _ in range(100)]

    def _returns(self, count):
        live = {i: self.envs[i].reset(seed=self.num_timesteps + i)[0] for i in range(count)}
        totals, scaler = np.zeros(count), self.model.get_vec_normalize_env()
        while live:
            observations = np.array(list(live.values()))
            actions, _ = self.model.predict(
                scaler.normalize_obs(observations) if scaler else observations, deterministic=True
            )
            for i, action in zip(list(live), actions):
                live[i], reward, terminated, truncated, _ = self.envs[i].step(action)
                totals[i] += reward
                if terminated or truncated:
                    del live[i]
        return totals

    def _on_rollout_start(self):
        start, threshold = time.perf_counter(), work.THRESHOLDS[self.task]
        few = self._returns(5)
        self.solved = few.mean() + few.std() >= threshold and self._returns(100).mean() >= threshold
        self.checking += time.perf_counter() - start

    def _on_step(self):
        return not self.solved


def _solve(task, seed):
    """The seconds of training, and of checking."""
    model, callback = _model(stable_baselines3.PPO, task, seed, **TUNED[task]), _UntilSolved(task)
    spent = seconds(lambda: model.learn(100_000 if task == "CartPole-v1" else work.BUDGET, callback))
    return spent - callback.checking if callback.solved else math.inf, callback.checking


def time_to_solve(task, seeds=3):
    return statistics.median(_solve(task, seed)[0] for seed in range(work.FIRST_SEED, work.FIRST_SEED + seeds))


def solve_cart_pole(seed):
    """Returns the seconds not to be counted: the checks are this file's, not the library's."""
    return _solve("CartPole-v1", seed)[1]


def act_seconds():
    model = _model(stable_baselines3.PPO, "Pendulum-v1")
    observations = np.random.default_rng(0).normal(size=(3000, 3)).astype(np.float32)
    return statistics.median(seconds(lambda row=row: model.predict(row, deterministic=True)) for row in observations)
