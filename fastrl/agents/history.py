"""What a call of `learn` returns."""

from collections.abc import Callable
from typing import Any

import numpy as np


class History:
    """The episodes that one call of `learn` finished, in order.

    Attributes:
        returns: Each episode's plain sum of rewards, exploration included.
        lengths: Its number of steps.
        survived: Whether it reached the time limit without terminating.
        steps: The agent's total of steps when it ended.
        seconds: Time spent learning in this call when it ended, without compiling and checking.
        diagnostics: For learners that update in batches, arrays with an entry per update; "steps" says when.
    """

    def __init__(
        self,
        episodes: np.ndarray,
        seconds: np.ndarray,
        diagnostics: dict[str, np.ndarray],
        solved: bool | Callable[[], bool],
    ) -> None:
        self.returns, self.lengths = episodes["total"].copy(), episodes["length"].copy()
        self.survived, self.steps = episodes["survived"].copy(), episodes["steps"].copy()
        self.seconds, self.diagnostics, self._solved = seconds, diagnostics, solved

    @property
    def solved(self) -> bool:
        """Whether the task was solved in this call; False if it has no goal and no reward threshold.

        A threshold that `learn` did not need to check is checked here, on the policy that the call left.
        """
        if callable(self._solved):
            self._solved = self._solved()
        return self._solved

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_solved": self.solved}

    def __repr__(self) -> str:
        recent = f", mean return of the last ten {self.returns[-10:].mean():.4g}" if len(self.returns) else ""
        known = "" if callable(self._solved) else f", solved={self._solved}"
        return f"<History: {len(self.returns)} episodes{recent}{known}>"
