"""How well the learners learn, on seeds that no tuning has used: `python -m bench.quality [SECTION ...]`."""

import sys

import gymnasium
import joblib
import numpy as np

import fastrl
from bench import hard_plants, more_plants, plants  # noqa: F401

FIRST_SEED = 3_000_000
BUDGET = 300_000
ON_POLICY = fastrl.PPO, fastrl.TRPO, fastrl.LFANPG


def over_seeds(function, count, backend="threading"):
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    return np.array(joblib.Parallel(-1, backend=backend)(map(joblib.delayed(function), seeds))).T


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def poles():
    """200 seeds, at most 1,000 episodes."""
    row("learner", "task", "noise", "solved", "median episodes", "all 10 test episodes")
    noises = {}, {"gaussian_action_noise": 0.1}, {"uniform_action_noise": 0.5}
    for kind in fastrl.NMSarsa, fastrl.CACLA:
        for name, noise in [*(("SinglePole-v0", noise) for noise in noises), ("DoublePole-v0", {})]:

            def run(seed, kind=kind, task=fastrl.make(name, **noise)):  # noqa: B008
                agent = kind(task, seed)
                solved = agent.learn(episodes=1000, until_solved=True).solved
                return solved, agent.episodes if solved else np.inf, fastrl.evaluate(agent, 10, seed).survived.all()

            solved, episodes, tested = over_seeds(run, 200)
            row(kind.name, name, noise, f"{solved.mean():.1%}", np.median(episodes), f"{tested.mean():.1%}")


def standard():
    """100 seeds: until solved, and then on to the end of the budget."""
    row("learner", "task", "solved", "median steps", "solved at 300,000", "median return then")
    for kind in ON_POLICY:
        for name in "CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0":

            def run(seed, kind=kind, name=name):
                agent = kind(name, seed)
                steps = agent.steps if agent.learn(BUDGET, until_solved=True).solved else np.inf
                agent.learn(BUDGET - agent.steps)
                return steps, fastrl.evaluate(agent, 100, seed).returns.mean()

            steps, final = over_seeds(run, 100)
            kept = np.mean(final >= fastrl.make(name).reward_threshold)
            row(
                kind.name,
                name,
                f"{np.isfinite(steps).mean():.0%}",
                np.median(steps),
                f"{kept:.0%}",
                f"{np.median(final):.1f}",
            )


def own_plants():
    """9 seeds: the share of the gap from a random policy to the designed controller, median (and least)."""
    row("plant", *(kind.name for kind in ON_POLICY))
    for name, plant in plants.PLANTS.items():
        plants.references(name)

        def run(seed, kind, plant=plant):
            agent = kind(plant, seed)
            agent.learn(BUDGET)
            return plants.gap_closed(agent)

        gaps = [over_seeds(lambda seed, kind=kind: run(seed, kind), 9) for kind in ON_POLICY]
        row(name, *(f"{np.median(gap):.0%} ({gap.min():.0%})" for gap in gaps))


def lunar_lander():
    """5 seeds of PPO with its defaults. It needs `pip install "gymnasium[box2d]"`."""

    def run(seed):
        agent = fastrl.PPO(gymnasium.make("LunarLander-v3"), seed)
        solved = agent.learn(1_000_000, until_solved=True).solved
        return agent.steps if solved else np.inf

    row("steps to a mean return of 200", *over_seeds(run, 5, "loky"))


if __name__ == "__main__":
    for section in poles, standard, own_plants, lunar_lander:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{section.__name__}: {section.__doc__}")
            section()
