"""rejax and gymnax. The tuned settings are those in rejax's repository."""

import math
import statistics
import time

import gymnax
import jax
import jax.numpy as jnp
import rejax
from rejax.evaluate import evaluate

from bench.peers import work
from bench.timing import side_by_side

TANH, SWISH = {"agent_kwargs": {"activation": "tanh"}}, {"agent_kwargs": {"activation": "swish"}}
SMALL = TANH | {"num_envs": 5, "num_steps": 100, "num_epochs": 5, "num_minibatches": 5, "learning_rate": 7.5e-4}
SMALL |= {"max_grad_norm": 0.5, "gamma": 0.99, "gae_lambda": 0.95, "clip_eps": 0.2, "ent_coef": 0.01, "vf_coef": 0.5}
LARGE = SWISH | {"num_envs": 100, "num_steps": 100, "num_epochs": 10, "num_minibatches": 10, "learning_rate": 1e-3}
LARGE |= {"max_grad_norm": 10, "gamma": 0.995, "ent_coef": 0.0, "normalize_observations": True}
SAC = {"num_envs": 1, "buffer_size": 10_000, "fill_buffer": 256, "batch_size": 256, "learning_rate": 0.01}
SAC |= {"polyak": 0.98, "normalize_observations": True}
TUNED = {
    ("CartPole-v1", "PPO"): SMALL,
    ("Acrobot-v1", "PPO"): SMALL | {"normalize_observations": True},
    ("Pendulum-v1", "PPO"): LARGE,
    ("Pendulum-v1", "SAC"): SAC,
}


def _iterations(algo, count):
    return lambda state: jax.lax.fori_loop(0, count, lambda _, state: algo.train_iteration(state), state)


def ppo_rate(task, seeds):
    """Steps per second over all seeds, which run under vmap if there are several."""
    sizes = {"num_envs": 8, "num_steps": 128, "num_epochs": 4, "num_minibatches": 4}
    algo = rejax.PPO.create(env=task, learning_rate=work.PPO["learning_rate"], max_grad_norm=0.5, **sizes, **TANH)
    rollouts = max(96 // seeds, 6)

    def train(key):
        return _iterations(algo, rollouts)(algo.init_state(key)).actor_ts.params

    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    run, argument = (jax.jit(train), keys[0]) if seeds == 1 else (jax.jit(jax.vmap(train)), keys)
    return seeds * rollouts * work.ROLLOUT / side_by_side(lambda: jax.block_until_ready(run(argument)), rounds=3)[0]


def _solver(task, name):
    """A function of a seed that trains until solved and returns the seconds, without those of the checks."""
    algo = getattr(rejax, name).create(env=task, **TUNED[task, name])
    iterations, steps = (250, 250) if name == "SAC" else (1, algo.num_envs * algo.num_steps)
    advance, start = jax.jit(_iterations(algo, iterations)), jax.jit(algo.init_state)

    @jax.jit
    def score(state, key):
        def act(observation, _):
            if algo.normalize_observations:
                observation = algo.normalize_obs(state.obs_rms_state, observation)
            mode = algo.actor.apply(state.actor_ts.params, observation[None], method="_action_dist").mode()
            return jnp.squeeze(2.0 * jnp.tanh(mode) if name == "SAC" else mode)

        return evaluate(act, key, algo.env, algo.env_params, 100, algo.env_params.max_steps_in_episode)[1].mean()

    def solve(seed):
        state, spent = start(jax.random.PRNGKey(seed)), 0.0
        for check in range(work.BUDGET // steps):
            before = time.perf_counter()
            state = jax.block_until_ready(advance(state))
            spent += time.perf_counter() - before
            if score(state, jax.random.PRNGKey(check)) >= work.THRESHOLDS[task]:
                return spent
        return math.inf

    return solve


def time_to_solve(task, name, seeds=5):
    solve = _solver(task, name)
    solve(0)  # compiles
    return statistics.median(solve(seed) for seed in range(work.FIRST_SEED, work.FIRST_SEED + seeds))


def solve_cart_pole(seed):
    assert math.isfinite(_solver("CartPole-v1", "PPO")(seed))


def step_rate(task, count):
    env, params = gymnax.make(task)
    rounds = 100_000 if count == 1 else 500

    def wander(key):
        def step(state, key):
            action = env.action_space(params).sample(key)
            observation, state, reward, _, _ = env.step(key, state, action, params)
            return state, reward + observation.sum()

        return jax.lax.scan(step, env.reset(key, params)[1], jax.random.split(key, rounds))[1].sum()

    keys = jax.random.split(jax.random.PRNGKey(0), count)
    run, argument = (jax.jit(wander), keys[0]) if count == 1 else (jax.jit(jax.vmap(wander)), keys)
    return count * rounds / side_by_side(lambda: jax.block_until_ready(run(argument)), rounds=3)[0]
