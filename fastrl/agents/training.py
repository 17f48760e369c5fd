"""One call of `learn`: it hands the learner's kernel short chunks of the budget, and collects what happened."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.agents import solved
from fastrl.agents.history import History
from fastrl.agents.policy import Player, next_chunk
from fastrl.envs.batch import EPISODE, NEVER
from fastrl.envs.simulator import LOG_SIZE
from fastrl.errors import DivergedError


class Training:
    def __init__(
        self, agent: Any, steps: int | None, episodes: int | None, successes: int, between: Callable[[], Any]
    ) -> None:
        """`successes` is 0 unless the call is to stop once the task is solved."""
        self.agent, self.task, self.between = agent, agent.env, between
        self.batch = agent._simulator.batch
        self.frame, self.width = self.batch.frame, len(self.batch.slots)
        self.step_goal = NEVER if steps is None else agent.steps + agent._spare_steps + steps
        self.episode_goal = NEVER if episodes is None else agent.episodes + episodes
        self.streak_goal = successes if successes and self.task.goal else NEVER
        self.player = Player(self.task, solved.EPISODES) if successes and not self.task.goal else None
        self.reached = False
        self.elapsed = 0.0
        self.episodes, self.seconds = [np.zeros(0, EPISODE)], [np.zeros(0)]
        self.diagnostics: list[np.ndarray] = []

    def run(self) -> History:
        agent, frame = self.agent, self.frame
        frame["streak_limit"] = self.streak_goal
        if frame["streak"] >= self.streak_goal:  # an earlier call's success does not count again
            frame["streak"] = 0
        try:
            agent._start()
            self._chunk(0)  # compiles, and takes up the episodes that the last call had no room for
            self.elapsed = 0.0
            self._loop()
        except BaseException as error:
            self._collect(agent.steps, 0.0)
            if isinstance(error, DivergedError):
                error.history = self._history(False)
            raise
        finally:
            if self.player:
                self.player.close()
        spare = self.step_goal - agent.steps
        agent._spare_steps = spare if spare < self.width else 0
        return self._history(self._solved())

    def _loop(self) -> None:
        agent = self.agent
        policy: Any = self.player and agent._policy()
        check_at = solved.next_check(agent.steps, agent._check_interval) if self.player else NEVER
        rounds = agent._first_chunk if self.task.compiled else 1
        while True:
            if agent._unfinished():
                self._chunk(0)
            elif self.player and agent.steps >= check_at:
                self.reached = solved.reaches_threshold(
                    self.player, policy, agent.seed, agent.steps, solved.STAGES, self.between
                )
                check_at = solved.next_check(agent.steps, agent._check_interval)
            elif self._done():
                return
            else:
                steps, elapsed = agent.steps, self.elapsed
                self._chunk(min(rounds * self.width, min(self.step_goal, check_at) - steps))
                rounds = next_chunk(rounds, (agent.steps - steps) // self.width, self.elapsed - elapsed)
            self.between()

    def _done(self) -> bool:
        self.reached = self.reached or bool(self.frame["streak"] >= self.streak_goal)
        spent = self.agent.steps + self.width > self.step_goal or self.agent.episodes >= self.episode_goal
        return self.reached or spent

    def _chunk(self, steps: int) -> None:
        if not self.task.compiled:
            self.agent._start()  # a check or the callback may have used the same environment object
        before, start = self.agent.steps, time.perf_counter()
        self.frame["step_limit"] = before + steps
        self.frame["log_limit"] = min(LOG_SIZE, self.episode_goal - self.agent.episodes)
        self.agent._train()
        self._collect(before, time.perf_counter() - start if steps or self.elapsed else 0.0)

    def _collect(self, before: int, seconds: float) -> None:
        """Empty the log. Episodes past the budget, which ended on the same step as its last, stay for the next call."""
        agent, log, logged = self.agent, self.batch.log, int(self.frame["logged"])
        if count := min(logged, self.episode_goal - agent.episodes):
            episodes = log[:count].copy()
            log[: logged - count] = log[count:logged]
            self.frame["logged"] = logged - count
            agent.episodes += count
            self.episodes.append(episodes)
            self.seconds.append((episodes["steps"] - before) * (seconds / max(agent.steps - before, 1)) + self.elapsed)
        self.elapsed += seconds
        if (rows := agent._take_diagnostics()) is not None:
            self.diagnostics.append(rows)

    def _solved(self) -> bool | Callable[[], bool]:
        agent, task = self.agent, self.task
        if self.reached or not task.solvable:
            return self.reached
        if task.goal:
            return self.streak_goal in (1, NEVER) and any(part["survived"].any() for part in self.episodes)
        return functools.partial(
            solved.full_check, task, _detach(agent._policy(), agent._shared_policy), agent.seed, agent.steps
        )

    def _history(self, outcome: bool | Callable[[], bool]) -> History:
        rows: Any = _join(self.diagnostics) if self.diagnostics else np.zeros(0)
        names = rows.dtype.names or ()
        if names and self.agent._diagnostics:
            names = ("steps", *self.agent._diagnostics)
        diagnostics = {name: rows[name].copy() for name in names}
        return History(_join(self.episodes), np.concatenate(self.seconds), diagnostics, outcome)


def _join(parts: list[np.ndarray]) -> np.ndarray:
    """np.concatenate for structured arrays of one type, without its slow search for a common type."""
    return np.frombuffer(b"".join(part.tobytes() for part in parts), parts[0].dtype)


def _detach(policy: Any, twin: Any) -> Any:
    """`policy` with its own copy of the agent's weights, which are the arrays that it shares with `twin`."""
    if isinstance(policy, tuple) and hasattr(policy, "_fields"):
        return type(policy)(*map(_detach, policy, twin))
    return policy.copy() if isinstance(policy, np.ndarray) and np.may_share_memory(policy, twin) else policy
