"""Each kind of greedy policy as the template that computes it, and the numbers that the template needs."""

from typing import Any

import numpy as np

from fastrl.agents import Agent, actor_critic, cacla, encoders, linear_actor
from fastrl.kernels.mlp import MLP

_FUNCTIONS = {encoders.SAME: "", encoders.SIN: "sin", encoders.COS: "cos"}


def describe_model(agent: Agent) -> dict[str, Any]:
    match model := agent._model():
        case actor_critic.Actor():
            return _mlp(_layers(model.network))
        case cacla.Actor():
            hidden, output, offset = model.network.arrays("").values()
            return _mlp([(hidden[:-1].T, hidden[-1]), (output, offset)])
        case linear_actor.Actor():
            return _linear(model, agent.config.features)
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
