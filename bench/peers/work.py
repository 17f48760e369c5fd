"""The work that every contender is given. Each contender's module has a function for each job that it does."""

import importlib
import json
import sys

THRESHOLDS = {"CartPole-v1": 475.0, "Acrobot-v1": -100.0, "Pendulum-v1": -200.0}
BUDGET = 1_000_000
"""Steps after which a run counts as never solved."""
FIRST_SEED = 2_000_000

# The same work: separate 64x64 tanh actor and critic, float32.
PPO = {"n_envs": 8, "n_steps": 128, "n_epochs": 4, "batch_size": 256, "learning_rate": 3e-4}
TRPO = {
    "n_envs": 8,
    "n_steps": 128,
    "batch_size": 128,
    "cg_max_steps": 15,
    "n_critic_updates": 10,
    "learning_rate": 1e-3,
}
ROLLOUT = 8 * 128

if __name__ == "__main__":
    contender, job, arguments = json.loads(sys.argv[1])
    print(json.dumps(getattr(importlib.import_module(f"bench.peers.{contender}"), job)(*arguments)))
