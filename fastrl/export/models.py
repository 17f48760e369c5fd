"""Each kind of greedy policy as the template that computes it, and the numbers that the template needs."""

from typing import Any

import numpy as np

from fastrl.agents import Agent, actor_critic, cacla, encoders, linear_actor
from fastrl.kernels import derivative_free, maximizers, newton, projected_newton, surface
from fastrl.kernels.mlp import MLP

_FUNCTIONS = {encoders.SAME: "", encoders.SIN: "sin", encoders.COS: "cos"}
_SEARCHES = {
    maximizers.Safeguarded: "newton",
    maximizers.Printed: "newton_printed",
    maximizers.Projected: "projected_newton",
    derivative_free.Grid: "grid",
    derivative_free.CrossEntropy: "cross_entropy",
    derivative_free.NelderMead: "nelder_mead",
}


def describe_model(agent: Agent) -> dict[str, Any]:
    match model := agent._model():
        case actor_critic.Actor():
            return _mlp(_layers(model.network))
        case cacla.Actor():
            hidden, output, offset = model.network.arrays("").values()
            return _mlp([(hidden[:-1].T, hidden[-1]), (output, offset)])
        case linear_actor.Actor():
            return _linear(model, agent.config.features)
        case maximizers.Critic():
            return _critic(model)
    raise TypeError(f"{type(agent).__name__} has no C template")


def _layers(network: MLP) -> list[tuple[np.ndarray, np.ndarray]]:
    weights = network.weights
    return [
        (weights[start:biases].reshape(outputs, inputs), weights[biases : biases + outputs])
        for inputs, outputs, _, start, biases, _ in network.layers.tolist()
    ]


def _mlp(layers: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, Any]:
    return {"template": "mlp.c.jinja", "layers": layers, "uses_tanh": len(layers) > 1}


def _linear(actor: linear_actor.Actor, features: Any) -> dict[str, Any]:
    if callable(features):
        raise ValueError(
            f"the feature function {features.__name__} is Python, and cannot be exported; move it into the "
            "plant's observe function and compute it in C yourself, or use built-in features"
        )
    basis = actor.basis
    terms = [(index, _FUNCTIONS[kind]) for index, kind in actor.encoder.terms]
    return {
        "template": "linear.c.jinja",
        "layers": _layers(actor.network),
        "uses_tanh": False,
        "products": basis.products[: basis.policy_products],
        "waves": basis.waves,
        "first_wave": basis.first_wave,
        **({"terms": terms} if features == "paper" else {}),
    }


def _critic(critic: maximizers.Critic) -> dict[str, Any]:
    hidden, output, _ = critic.surface.network.arrays("").values()
    observed, convex = critic.surface.observed, critic.surface.convex
    modules = derivative_free, maximizers, newton, projected_newton, surface
    return {
        "template": "q.c.jinja",
        "search_template": f"maximizers/{_SEARCHES[type(critic.search)]}.c.jinja",
        "search": critic.search,
        "state_weights": hidden[:observed].T,
        "action_weights": hidden[observed:-1].T,
        "biases": hidden[-1],
        "output_weights": output[0],
        "convex": convex,
        "uses_tanh": not convex,
        **{module.__name__.rpartition(".")[2]: module for module in modules},  # for their constants
    }
