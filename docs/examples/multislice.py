"""Tensor parallelism within each slice, and data parallelism across the slices.

srun --tpu-topology=4x4x4 --tpu-slices=2 python multislice.py

Activations are summed over a slice's own fast links. Only gradients cross between slices.
"""

import argparse
import os

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

import model


def mesh_of_slices() -> jax.sharding.Mesh:
    """A row for each slice."""
    slice_of_process = process_allgather(int(os.environ["MEGASCALE_SLICE_ID"]))
    devices = sorted(jax.devices(), key=lambda d: (slice_of_process[d.process_index], d.id))
    rows = np.reshape(devices, (int(os.environ["MEGASCALE_NUM_SLICES"]), -1))
    return jax.sharding.Mesh(rows, ("data", "tensor"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps

    jax.distributed.initialize()
    mesh = mesh_of_slices()
    whole = model.initial_weights()
    weights: model.Weights = {
        "in": model.spread(whole["in"], mesh, None, "tensor"),
        "out": model.spread(whole["out"], mesh, "tensor"),
    }
    for step in range(1, steps + 1):
        weights, loss = model.train_step(weights, model.spread(model.batch(step), mesh, "data"))
        # A process that runs far ahead of its devices can hang in their collectives.
        loss.block_until_ready()
        if jax.process_index() == 0:
            print(f"step {step} loss {float(loss):.7f}", flush=True)

    [[row, _]] = np.argwhere(mesh.devices == jax.local_devices()[0])
    units = weights["out"].addressable_data(0).size
    print(f"slice {os.environ['MEGASCALE_SLICE_ID']}: row {row}, {units} hidden units a device")


if __name__ == "__main__":
    main()
