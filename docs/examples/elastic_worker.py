"""What every host runs under elastic_head.py. Each slice is a JAX program of its own."""

import json
import os
import time
from multiprocessing.connection import Client, Connection
from pathlib import Path

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

import model

INVITATION = Path(os.environ["TPUSLICE_MEMBERS"] + ".invitation")


def call_in() -> Connection:
    """The head's command starts only once enough slices run."""
    while True:
        try:
            host, port, key = json.loads(INVITATION.read_text())
            link = Client((host, port), authkey=key.encode())
        except OSError:
            time.sleep(0.2)
        else:
            names = ("TPUSLICE_SLICE_ID", "SLURM_JOB_ID", "SLURM_RESTART_COUNT")
            link.send(tuple(int(os.environ.get(name, "0")) for name in names))
            return link


def main() -> None:
    # It would take SIGTERM as a notice only, and a worker has nothing to save.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize()
    mesh = jax.sharding.Mesh(jax.devices(), "data")
    loss_and_gradients = jax.jit(jax.value_and_grad(model.loss))
    head = call_in() if jax.process_index() == 0 else None
    placeholder = (0, 0, 0, model.initial_weights())
    while True:
        step, place, team_size, weights = broadcast_one_to_all(head.recv() if head else placeholder)
        # The batch is dealt in blocks that have a row for each device.
        blocks = model.batch(int(step)).reshape(-1, mesh.size, model.FEATURES)
        rows = blocks[place::team_size].reshape(-1, model.FEATURES)
        weights = {name: model.spread(value, mesh) for name, value in weights.items()}
        share = jax.tree.map(
            np.asarray, loss_and_gradients(weights, model.spread(rows, mesh, "data"))
        )
        if head:
            head.send(share)


if __name__ == "__main__":
    main()
