"""The toy model and data that the training examples share. Put your own in their place."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

Weights = dict[str, ArrayLike]

BATCH, FEATURES, HIDDEN = 768, 16, 256
LEARNING_RATE = 0.02


def initial_weights() -> Weights:
    random = np.random.default_rng(0)
    return {
        "in": random.standard_normal((FEATURES, HIDDEN), np.float32) / FEATURES**0.5,
        "out": random.standard_normal(HIDDEN, np.float32) / HIDDEN**0.5,
    }


def batch(step: int) -> np.ndarray:
    """Depends on the step alone, so that the result does not depend on the hardware."""
    return np.random.default_rng([1, step]).standard_normal((BATCH, FEATURES), np.float32)


def loss(weights: Weights, rows: jax.Array) -> jax.Array:
    """These rows' share of the batch's mean squared error."""
    predicted = jnp.tanh(rows @ weights["in"]) @ weights["out"]
    return jnp.sum((predicted - jnp.sin(rows[:, 0])) ** 2) / BATCH


def descend(weights: Weights, gradients: Weights) -> Weights:
    return {name: weights[name] - LEARNING_RATE * gradients[name] for name in weights}


@jax.jit
def train_step(weights: Weights, rows: jax.Array) -> tuple[Weights, jax.Array]:
    value, gradients = jax.value_and_grad(loss)(weights, rows)
    return descend(weights, gradients), value


def spread(value: ArrayLike, mesh: Mesh, *axes: str | None) -> jax.Array:
    """Splits what every process has a copy of, each dimension over that axis of the mesh."""
    array = np.asarray(value)
    sharding = NamedSharding(mesh, PartitionSpec(*axes))
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])
