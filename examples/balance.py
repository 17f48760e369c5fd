"""Balance the double pole, then save the controller, film it and export it as C."""

import fastrl

agent = fastrl.NewtonQ("DoublePole-v0", seed=0)
history = agent.learn(episodes=1000, until_solved=True, successes=3)
print(f"Solved: {history.solved}, in {agent.episodes} episodes and {1000 * history.seconds[-1]:.0f} ms")

agent.save("double_pole.npz")
fastrl.export_c(agent, "double_pole.c")
fastrl.plot.learning_curve(history, "double_pole.png")
tilted = fastrl.make("DoublePole-v0", start_angle=0.03)
fastrl.plot.animate(fastrl.record(agent, env=tilted), "double_pole.gif", seconds=5)
