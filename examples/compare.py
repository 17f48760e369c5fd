"""Three algorithms, 20 seeds each, and a report that says which is best and how sure that is."""

import fastrl

if __name__ == "__main__":
    fastrl.sweep.run(algo=["lfa-npg", "ppo", "trpo"], env="Acrobot-v1", seeds=20, steps=30_000, out="acrobot")
