"""A model too large for one host: pipeline and tensor parallelism on one slice.

srun --tpu-topology=4x4x4 python pipeline.py --stages=4 --width=8192

Each stage of the pipeline has one layer, whose hidden units are split among the stage's devices.
The weights are made where they live, so no host ever holds more than its own part.
"""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

Weights = dict[str, jax.Array]

LAYOUT = {"up": Spec("stage", None, "tensor"), "down": Spec("stage", "tensor", None)}
MICROBATCHES, ROWS = 8, 16
LEARNING_RATE = 0.1


def initial_weights(stages: int, width: int) -> Weights:
    up, down = jax.random.split(jax.random.key(0))
    return {
        "up": jax.random.normal(up, (stages, width, 4 * width)) / width**0.5,
        "down": jax.random.normal(down, (stages, 4 * width, width)) / (4 * width) ** 0.5,
    }


def batch(step: jax.Array | int, width: int) -> jax.Array:
    key = jax.random.fold_in(jax.random.key(1), step)
    return jax.random.normal(key, (MICROBATCHES, ROWS, width))


def pipelined_loss(weights: Weights, inputs: jax.Array) -> jax.Array:
    """Runs on each device, with its part of one layer. Stage s has microbatch m at tick m + s."""
    stage, stages = jax.lax.axis_index("stage"), jax.lax.axis_size("stage")
    onward = [(each, (each + 1) % stages) for each in range(stages)]

    def tick(arrived: jax.Array, now: jax.Array) -> tuple[jax.Array, jax.Array]:
        rows = jnp.where(stage == 0, inputs[now % MICROBATCHES], arrived)
        rows += jax.lax.psum(jnp.tanh(rows @ weights["up"][0]) @ weights["down"][0], "tensor")
        error = jnp.mean((rows - jnp.sin(inputs[(now - stage) % MICROBATCHES])) ** 2)
        is_output = (stage == stages - 1) & (now >= stage)
        return jax.lax.ppermute(rows, "stage", onward), jnp.where(is_output, error, 0)

    nothing = jax.lax.pcast(jnp.zeros_like(inputs[0]), "stage", to="varying")
    _, errors = jax.lax.scan(tick, nothing, jnp.arange(MICROBATCHES + stages - 1))
    total: jax.Array = jax.lax.psum(errors.sum(), "stage")
    return total / MICROBATCHES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", type=int, default=2)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    stages, width = arguments.stages, arguments.width

    jax.distributed.initialize()
    if jax.device_count() % stages or 4 * width * stages % jax.device_count():
        parser.error(f"{jax.device_count()} devices do not divide evenly by --stages and --width")
    # On TPUs this goes by the chips' coordinates, and gives the last axis the closest links.
    shape = (stages, jax.device_count() // stages)
    devices = mesh_utils.create_device_mesh(shape, allow_split_physical_axes=True)
    mesh = Mesh(devices, ("stage", "tensor"))
    placed = {name: NamedSharding(mesh, spec) for name, spec in LAYOUT.items()}
    loss = jax.shard_map(pipelined_loss, mesh=mesh, in_specs=(LAYOUT, Spec()), out_specs=Spec())

    @functools.partial(jax.jit, donate_argnums=0)
    def train_step(weights: Weights, step: jax.Array) -> tuple[Weights, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(weights, batch(step, width))
        return jax.tree.map(
            lambda old, slope: old - LEARNING_RATE * slope, weights, gradients
        ), value

    weights = jax.jit(lambda: initial_weights(stages, width), out_shardings=placed)()
    for step in range(1, arguments.steps + 1):
        weights, value = jax.block_until_ready(train_step(weights, np.int32(step)))
        if jax.process_index() == 0:
            print(f"step {step} loss {float(value):.7f}", flush=True)

    held = sum(part.data.size for each in weights.values() for part in each.addressable_shards)
    total = sum(each.size for each in weights.values())
    print(f"process {jax.process_index()} holds {held} of {total} weights")


if __name__ == "__main__":
    main()
