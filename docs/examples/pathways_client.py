"""A client of Pathways: one process, on the head, that sees the chips of every slice.

tpuslice pathways --tpu-topology=4x4x4 --tpu-slices=2 python pathways_client.py

It does not call jax.distributed.initialize(), and is not started with srun.
"""

import argparse

import jax
import pathwaysutils

import model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps

    pathwaysutils.initialize()  # before anything asks JAX for a device
    mesh = jax.sharding.Mesh(jax.devices(), "data")
    weights: model.Weights = {
        name: model.spread(value, mesh) for name, value in model.initial_weights().items()
    }
    for step in range(1, steps + 1):
        weights, loss = model.train_step(weights, model.spread(model.batch(step), mesh, "data"))
        print(f"step {step} loss {float(loss):.7f} on {mesh.size} devices", flush=True)


if __name__ == "__main__":
    main()
