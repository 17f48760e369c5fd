"""The convex network's fit in plain NumPy, for one action and rewards of -1 and 0: a check and a baseline."""

import numpy as np
import scipy.linalg

from fastrl.agents import fitted_q, newton_q


def refit(agent):
    """One more compiled fit, with the memory and the scales as they are."""
    agent._state.progress["stage"] = newton_q.FITTING
    newton_q._learn(agent._state, agent._fit, agent._network, agent.seed, 10**6)


def _climb(z, u, v, a, steps):
    """Safeguarded Newton steps for all states at once."""
    root = np.sqrt(1 + (z + a[:, None] * u) ** 2)
    value, radius = (root - 1) @ v, np.ones_like(a)
    for _ in range(steps):
        slope, curvature = ((z + a[:, None] * u) / root) @ (v * u), root**-3 @ (v * u * u)
        trial = np.clip(a + slope / (np.maximum(np.abs(slope), 1e-12) / radius - curvature), -1, 1)
        trial_root = np.sqrt(1 + (z + trial[:, None] * u) ** 2)
        reached = (trial_root - 1) @ v
        better = reached > value
        radius = np.where(better, 2 * radius, 0.5 * np.maximum(np.abs(trial - a), 1e-9))
        a, value = np.where(better, trial, a), np.maximum(reached, value)
        root = np.where(better[:, None], trial_root, root)
    return a, value


def _chance(output):
    f = np.maximum(-output, 0)
    return f / (1 + f)


def plain_fit(agent):
    """What `refit` makes of W, b and c, early in a run and while the whole memory fits in one batch."""
    config, scaler, replay, network = agent.config, agent._scaler, agent._state.replay, agent._network
    rows = np.vstack([rows[:seen] for rows, seen in zip(replay.rows, replay.seen)])
    failed, size, units = np.arange(len(rows)) >= replay.seen[0], len(scaler.mean), network.units
    now, after = (np.clip((rows[:, i : i + size] - scaler.mean) * scaler.gain, -10, 10) for i in (0, size + 1))
    x = np.c_[now, rows[:, size], np.ones(len(rows))]
    w, v = np.append(network.hidden[:, :units], network.offset).astype(float), network.output[0, :units].astype(float)
    strength = np.sqrt(len(rows) / 300)
    shares = np.repeat([1] * size + [fitted_q.ACTION_DECAY, fitted_q.BIAS_DECAY], units)
    decay, path = strength * config.weight_decay * np.append(shares, 0), []
    for sweep in range(2 * config.n_sweeps):
        fresh, hidden = sweep % fitted_q.SWEEPS_PER_SAMPLE == 0, w[:-1].reshape(-1, units)
        if fresh:
            greedy = rows[:, size]
        greedy, best = _climb(after @ hidden[:size] + hidden[-1], hidden[size], v, greedy, 2 if fresh else 1)
        z = x @ hidden
        root = np.sqrt(1 + z * z)
        output = (root - 1) @ v + w[-1]
        p = _chance(output)
        error = p - np.where(failed, 1, config.gamma * _chance(best + w[-1])) - np.maximum(output, 0)
        slope = (1 - p) ** 2
        back = slope[:, None] * v * z / root
        if fresh:
            weights = np.where(failed, 0.005, 1) / ((p + 0.002) * (1.001 - p))
            jacobian = np.c_[(x[:, :, None] * back[:, None, :]).reshape(len(x), -1), slope]
            jacobian *= np.sqrt(weights)[:, None]
            normal = jacobian.T @ jacobian
            factor = scipy.linalg.cho_factor(normal + np.diag(1e-4 * normal.diagonal() + decay + 0.02 * strength))
        pull = weights * error
        step = scipy.linalg.cho_solve(factor, np.append(x.T @ (pull[:, None] * back), pull @ slope) - decay * w)
        w = w + step * min(1, fitted_q.RADIUS / np.linalg.norm(step))
        path.append(w)
    w = np.mean(path[config.n_sweeps :], axis=0)
    return w[:-1].reshape(-1, units), w[-1]
