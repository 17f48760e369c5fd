"""PPO, TRPO and LFA-NPG against finite differences and plain NumPy, on their own rollouts."""

import numpy as np
import pytest
import scipy.stats
from gymnasium.spaces import Box, Discrete

import fastrl
from fastrl.agents import trpo
from fastrl.kernels.advantage import TERMINAL, estimate_advantages
from fastrl.kernels.jit import kernel
from tests import reference
from tests.agents.test_online import Logged
from tests.probes import Recorder, arrays, clock
from tests.reference import finite_differences

SPACES = [Discrete(3), Box(-1.0, 1.0, (2,))]
PLAIN = {"normalize_observations": False, "normalize_rewards": False, "n_envs": 1, "n_steps": 150}
fisher_product = kernel(trpo.fisher_product)


class Update:
    """One update of an agent with random weights, and what went into it."""

    def __init__(self, kind, space, **settings):
        self.env = Logged(Recorder(space))
        self.agent = agent = kind(self.env, **PLAIN | settings)
        rng = np.random.default_rng(0)
        for name, view in agent._arrays().items():
            if name in ("actor", "critic"):
                view[:] = rng.normal(0.0, 0.4, view.shape)
        self.before = {name: array.astype(float) for name, array in arrays(agent).items()}
        self.history = agent.learn(150)
        self.after = arrays(agent)
        table, size = self.after["rollout.table"][:150].astype(float), agent.spaces.action_size
        self.states, self.actions, self.logged = table[:, :2], table[:, 2 : 2 + size], table[:, -3]
        self.hidden = settings.get("net_arch", ())
        self.outputs = agent.spaces.choices or size

    def policy(self, weights):
        return reference.mlp(weights, (2, *self.hidden, self.outputs), self.states)

    def value(self, weights, states):
        return reference.mlp(weights, (2, *self.hidden, 1), np.atleast_2d(states))[0][:, 0]

    def advantages(self, value):
        config, advantages, trace = self.agent.config, [], 0.0
        for state, _, reward, following, terminated, ended in reversed(self.env.transitions):
            delta = reward + (not terminated) * config.gamma * value(following) - value(state)
            advantages.append(trace := delta + (not ended) * config.gamma * config.gae_lambda * trace)
        return np.array(advantages[::-1])


def test_advantages_by_hand():
    advantages = np.zeros(4)
    rewards, values, successors = (
        np.array([1.0, 2, 3, 4]),
        np.array([10.0, 20, 30, 40, 50]),
        np.array([2, 3, TERMINAL, 4]),
    )
    kernel(estimate_advantages)(rewards, values, successors, 0.5, 0.5, advantages)
    assert advantages.tolist() == [6 - 27 / 4, 2 - 11 / 4, -27, -11]


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("net_arch", [(), (7,), (5, 6, 3)])
def test_ppo_is_adam_on_the_clipped_loss(space, net_arch):
    settings = {"n_epochs": 3, "learning_rate": 0.03, "ent_coef": 0.1, "clip_range": 0.1, "max_grad_norm": 0.3}
    run = Update(fastrl.PPO, space, net_arch=net_arch, **settings)
    split, weights = len(run.before["actor"]), np.concatenate([run.before["actor"], run.before["critic"]])
    old = reference.log_probability(*run.policy(weights[:split]), run.actions)
    np.testing.assert_allclose(run.logged, old, atol=1e-5)
    advantages = run.advantages(lambda state: run.value(weights[split:], state)[0])
    targets, advantages = advantages + run.value(weights[split:], run.states), scipy.stats.zscore(advantages)

    def loss(w):
        policy = run.policy(w[:split])
        ratio = np.exp(reference.log_probability(*policy, run.actions) - old)
        gain = np.minimum(ratio * advantages, ratio.clip(0.9, 1.1) * advantages) + 0.1 * reference.entropy(*policy)
        return np.mean(0.5 * (run.value(w[split:], run.states) - targets) ** 2 - gain)

    mean = square = 0.0
    for step in 1, 2, 3:
        gradient = finite_differences(loss, weights, 1e-7)
        gradient *= min(1.0, 0.3 / np.linalg.norm(gradient))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights = weights - 0.03 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-5)
    np.testing.assert_allclose(np.concatenate([run.after["actor"], run.after["critic"]]), weights, atol=2e-4)
    assert run.history.diagnostics["clip_fraction"] > 0


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_trpo_takes_the_natural_gradient_step(space):
    run = Update(fastrl.TRPO, space, net_arch=(4, 3), cg_max_steps=50, target_kl=1e-3)
    weights, learner = run.before["actor"], run.agent._learner
    advantages = scipy.stats.zscore(run.advantages(lambda state: run.value(run.before["critic"], state)[0]))
    gradient = finite_differences(
        lambda w: np.mean(advantages * reference.log_probability(*run.policy(w), run.actions)), weights
    )
    np.testing.assert_allclose(learner.vectors[trpo.GRADIENT, : len(weights)], gradient, atol=1e-5)

    old = run.policy(weights)
    kl = lambda w: reference.divergence(old, run.policy(w))  # noqa: E731
    fisher = finite_differences(lambda w: finite_differences(kl, w, 1e-4), weights, 1e-4) + 0.1 * np.eye(len(weights))
    step, natural = run.after["actor"] - weights, np.linalg.solve(fisher, gradient)
    length = np.sqrt(2e-3 / (natural @ gradient))
    assert any(np.allclose(step, length * 0.8**tries * natural, atol=1e-4) for tries in range(3))
    assert run.history.diagnostics["kl"] == pytest.approx(kl(run.after["actor"].astype(float)), rel=1e-2)
    assert 0 < run.history.diagnostics["kl"] <= 1e-3

    direction, product = np.zeros((2, learner.vectors.shape[1]), np.float32)
    direction[: len(weights)] = np.random.default_rng(1).normal(size=len(weights))
    learner.actor.network.weights[: len(weights)] = weights
    fisher_product(learner, run.agent._loop.config, direction, product)
    np.testing.assert_allclose(product[: len(weights)], fisher @ direction[: len(weights)], atol=1e-4)


def test_a_failed_line_search_leaves_the_policy():
    run = Update(fastrl.TRPO, SPACES[1], net_arch=(4,), target_kl=1e4, line_search_max_iter=1)
    np.testing.assert_array_equal(run.after["actor"], run.before["actor"])
    assert run.history.diagnostics["kl"] == 0


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_lfa_npg_is_lstd_and_a_natural_step(space):
    run = Update(fastrl.LFANPG, space, features="raw", critic_inertia=0.0)
    config, weights = run.agent.config, run.before["actor"]

    def phi(s):
        return np.array([1.0, s[0], s[1], s[0] * s[0], s[0] * s[1], s[1] * s[1]])

    a, b, trace = np.zeros((6, 6)), np.zeros(6), 0.0
    for state, _, reward, following, terminated, ended in run.env.transitions:
        trace = phi(state) + config.gamma * config.gae_lambda * trace
        a += np.outer(trace, phi(state) - (not terminated) * config.gamma * phi(following))
        b, trace = b + trace * reward, trace * (not ended)
    critic = np.linalg.solve(a + np.diag(1e-3 * (abs(np.diag(a)) + 150) * (np.arange(6) > 0)), b)
    assert run.agent.value([0.3, -0.5]) == pytest.approx(critic @ phi([0.3, -0.5]), rel=1e-3)

    advantages = scipy.stats.zscore(run.advantages(lambda state: critic @ phi(state)))
    psi = finite_differences(lambda w: reference.log_probability(*run.policy(w), run.actions), weights)
    fisher, gradient = psi @ psi.T / 150, psi @ advantages / 150
    if isinstance(space, Box):
        action = np.array([0, 0, 1, 1, 0, 1, 0, 1])
        fisher *= action == action[:, None]
    natural = np.linalg.solve(fisher + np.diag(0.01 * np.diag(fisher) + config.damping), gradient)
    step = np.sqrt(2 * config.target_kl / (natural @ gradient)) * natural
    np.testing.assert_allclose(run.after["actor"] - weights, step, atol=2e-4)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_follow_the_policy(space):
    env = Recorder(space)
    agent = fastrl.PPO(env, net_arch=(), n_steps=1000, log_std_init=-2.0)
    agent._arrays()["actor"][2 * (agent.spaces.choices or 2) :][:2] = 0.5, -0.3
    agent.learn(7992)
    if isinstance(space, Discrete):
        expected = np.exp([0.5, -0.3, 0]) / np.exp([0.5, -0.3, 0]).sum()
        assert scipy.stats.chisquare(np.bincount(env.actions), 7992 * expected).pvalue > 0.001
    else:
        for samples, mean in zip(np.transpose(env.actions), (0.5, -0.3)):
            assert scipy.stats.kstest(samples, scipy.stats.norm(mean, np.exp(-2)).cdf).pvalue > 0.001


@pytest.mark.parametrize("kind", [fastrl.PPO, fastrl.TRPO, fastrl.LFANPG])
def test_the_plant_gets_the_clipped_action_and_the_likelihood_the_sample(kind):
    env = Recorder()
    agent = kind(env, n_envs=4, n_steps=50, log_std_init=np.log(10))
    agent.learn(196)
    table = arrays(agent)["rollout.table"][:196]
    assert 8 < table[:, 2].std() < 12
    np.testing.assert_array_equal(np.ravel(env.actions), table[:, 2].clip(-1, 1))
    np.testing.assert_allclose(table[:, -3], scipy.stats.norm.logpdf(table[:, 2], 0, 10), atol=1e-5)


def test_ppos_first_ratio_is_one():
    agent = fastrl.PPO("Pendulum-v1", n_envs=3, n_steps=50, batch_size=150, n_epochs=1, log_std_init=np.log(10))
    diagnostics = agent.learn(1500).diagnostics
    assert diagnostics["steps"].tolist() == list(range(150, 1501, 150))
    assert not diagnostics["kl"].any()
    assert not diagnostics["clip_fraction"].any()


def test_ppo_stops_early_at_its_target_kl():
    updates = []
    for target in None, 1e-4:
        agent = fastrl.PPO("CartPole-v1", n_envs=8, n_steps=64, batch_size=128, n_epochs=5, target_kl=target)
        agent.learn(512)
        updates.append(round(np.log(arrays(agent)["adam.decay"][0]) / np.log(0.9)))
    assert 0 < updates[1] < updates[0] == 20


def test_the_schedule_scales_the_step():
    agent = fastrl.TRPO("CartPole-v1", n_envs=8, n_steps=64, target_kl=0.01, schedule_steps=5120, schedule_floor=0.1)
    diagnostics = agent.learn(10_240).diagnostics
    limits = 0.01 * np.interp(diagnostics["steps"], [0, 5120], [1, 0.1])
    assert (diagnostics["kl"] <= limits).all()
    assert np.median(diagnostics["kl"] / limits) > 0.3


@pytest.mark.parametrize("kind", [fastrl.PPO, fastrl.TRPO, fastrl.LFANPG])
def test_odd_sizes_and_empty_signals(kind):
    with pytest.raises(ValueError, match="at least 2"):
        kind(clock(), n_envs=1, n_steps=1)
    batch = {} if kind is fastrl.LFANPG else {"batch_size": 64}
    for actions in None, Discrete(2):
        for task, n_envs, n_steps in (
            (clock(actions), 1, 65),
            (clock(actions, reward=0), 131, 1),
            (clock(actions), 1, 2),
        ):
            agent = kind(task, n_envs=n_envs, n_steps=n_steps, **batch)
            start = arrays(agent)["actor"]
            assert len(agent.learn(1310).diagnostics["kl"]) >= 10
            assert np.isfinite(arrays(agent)["actor"]).all()
            assert np.isfinite(agent.value([1.0, 1.0]))
            assert task.params["reward"] or np.array_equal(arrays(agent)["actor"], start)
